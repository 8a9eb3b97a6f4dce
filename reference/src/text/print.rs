//! Writes operations, answers, setups and traits.

use std::fmt::{Display, Formatter, Result, from_fn};

use super::MODIFIERS;
use crate::*;

macro_rules! display {
    ($($name:ty: |$value:pat_param, $f:ident| $body:expr;)*) => {$(
        impl Display for $name {
            fn fmt(&self, $f: &mut Formatter<'_>) -> Result {
                let $value = self;
                $body
            }
        }
    )*};
}

display! {
    Buffer: |Buffer(number), f| write!(f, "b{number}");
    Device: |Device(number), f| write!(f, "d{number}");
    Stream: |Stream(number), f| write!(f, "s{number}");
    Event: |Event(number), f| write!(f, "e{number}");
    Section: |Section { buffer, offset, len }, f| write!(f, "{buffer}[{offset}:{len}]");
    Spot: |Spot { buffer, offset, copy_on }, f| write!(f, "{buffer}[{offset}]{}", after("@", *copy_on));
    Pointer: |Pointer { side, spot }, f| write!(f, "{side}:{spot}");
    Side: |side, f| match side {
        Side::Host => f.write_str("host"),
        Side::Device(device) => device.fmt(f),
    };
    Pool: |pool, f| match pool {
        Pool::Pageable => f.write_str("pageable"),
        Pool::Device(device) => write!(f, "device {device}"),
        Pool::Pinned(device) => write!(f, "pinned {device}"),
        Pool::Managed(device) => write!(f, "managed {device}"),
    };
    Probe: |&Probe { from, to, len, add }, f| {
        write!(f, "{} -> {to}{}", range(from, len), after(" add ", Some(add).filter(|&add| add != 0)))
    };
    Attachment: |Attachment { pointer, pointee, when }, f| {
        let when = match when {
            AttachWhen::New => "",
            AttachWhen::Always => "always: ",
            AttachWhen::Changed => "changed: ",
        };
        write!(f, "attach({when}{pointer} -> {pointee})")
    };
    TableRow: |&TableRow { section, references, holds }, f| {
        let references = references.map_or("inf".into(), |count| count.to_string());
        write!(f, "{section}={references}{}", after("+", Some(holds).filter(|&holds| holds > 0)))
    };
    Setup: |Setup { devices, memory, schedule }, f| {
        let memory = if *memory == Memory::Unified { "unified" } else { "discrete" };
        write!(f, "devices {devices}, memory {memory}, schedule {schedule}")
    };
    Features: |features, f| {
        joined(features.iter_names().map(|(name, _)| name.to_lowercase()), " ").fmt(f)
    };
    Traits: |Traits { devices, features, peers }, f| {
        let peers = match peers {
            PeerAccess::Never => "never",
            PeerAccess::OnRequest => "granted",
            PeerAccess::Always => "always",
        };
        write!(f, "devices {devices}, peers {peers}, features {features}")
    };
    Situations: |situations, f| joined(situations.iter().map(Situation::name), ", ").fmt(f);
    Skip: |skip, f| match skip {
        Skip::Undefined(reason) => write!(f, "it is undefined: {reason}"),
        Skip::Lacks(features) if features.contains(Features::CHOICES) => {
            f.write_str("OpenMP leaves its result open")
        }
        Skip::Lacks(features) => write!(f, "the device lacks a feature: {features}"),
    };
}

fn after(prefix: &str, value: Option<impl Display>) -> impl Display {
    from_fn(move |f| value.iter().try_for_each(|value| write!(f, "{prefix}{value}")))
}

fn joined(values: impl Iterator<Item = impl Display>, separator: &str) -> String {
    values.map(|value| value.to_string()).collect::<Vec<_>>().join(separator)
}

fn range(start: Spot, len: usize) -> impl Display {
    from_fn(move |f| {
        write!(f, "{}{}", start.buffer.section(start.offset, len), after("@", start.copy_on))
    })
}

/// On one line, and with nothing that starts a comment.
fn reason(text: &str) -> impl Display {
    let text = text.replace(|c: char| c.is_control() || c == '#', " ").trim().to_owned();
    after(": ", Some(text).filter(|text| !text.is_empty()))
}

fn write_item(f: &mut Formatter<'_>, item: Item, directive: Directive) -> Result {
    let (mut rest, mut words) = (item.modifiers, Vec::new());
    for (modifier, word) in MODIFIERS {
        if rest.contains(modifier) {
            rest -= modifier;
            words.push(word);
        }
    }
    if !item.modifiers.intersects(Modifiers::TO | Modifiers::FROM | Modifiers::DELETE) {
        words.push(if directive == Directive::Exit { "release" } else { "alloc" });
    }
    let base = after(" base ", Some(item.base).filter(|&base| base != 0));
    write!(f, " {}({}{base})", words.join(","), item.section)
}

impl Display for Construct {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (word, probe) = match self.directive {
            Directive::Enter => ("enter", None),
            Directive::Exit => ("exit", None),
            Directive::Update => ("update", None),
            Directive::Target(probe) => ("target", Some(probe)),
        };
        write!(f, "{word} {}", self.device)?;
        self.items.iter().try_for_each(|&item| write_item(f, item, self.directive))?;
        self.attachments.iter().try_for_each(|attachment| write!(f, " {attachment}"))?;
        write!(f, "{}", after(" probe ", probe))?;
        match self.failure {
            None => Ok(()),
            Some(Failure::Allocation(number)) => write!(f, " failing allocation {number}"),
            Some(Failure::Copy) => f.write_str(" failing copy"),
        }
    }
}

impl Display for Transfer {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match *self {
            Self::Fill { to, len, value: value @ ..0 } => {
                write!(f, "fill {}:{} {value}", to.side, range(to.spot, len))
            }
            Self::Fill { to, len, value } => {
                write!(f, "fill {}:{} {value:#04x}", to.side, range(to.spot, len))
            }
            Self::Words { to, len, word } => {
                write!(f, "words {}:{} {word:#010x}", to.side, range(to.spot, len))
            }
            Self::Copy { from, to, len } => {
                write!(f, "copy {}:{} -> {to}", from.side, range(from.spot, len))
            }
            Self::Rect { from, to, element, ref axes } => {
                let list = |field: fn(&Axis) -> usize| joined(axes.iter().map(field), ",");
                write!(f, "rect {from} -> {to} element {element} volume {}", list(|it| it.count))?;
                write!(
                    f,
                    " from {} of {}",
                    list(|it| it.from.offset),
                    list(|it| it.from.dimension)
                )?;
                write!(f, " to {} of {}", list(|it| it.to.offset), list(|it| it.to.dimension))
            }
        }
    }
}

impl Display for Query {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match *self {
            Self::Read { at, len } => write!(f, "read {}", range(at, len)),
            Self::Follow { at, origin } => write!(f, "follow {at} from {origin}"),
            Self::Present { device, at } => write!(f, "present {device} {at}"),
            Self::Accessible { pointer, len } => {
                write!(f, "accessible {}:{}", pointer.side, range(pointer.spot, len))
            }
            Self::Mappings(device) => write!(f, "mappings {device}"),
            Self::Allocations => f.write_str("allocations"),
        }
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Allocate { buffer, size, pool } => write!(f, "alloc {buffer} {size} {pool}"),
            Self::Free { buffer, pool } => write!(f, "free {buffer} {pool}"),
            Self::Grant { buffer, peers } => {
                write!(f, "grant {buffer}")?;
                peers.iter().try_for_each(|peer| write!(f, " {peer}"))
            }
            Self::Write { to, len, first } => write!(f, "write {} {first:#04x}", range(*to, *len)),
            Self::Point { at, to } => write!(f, "point {at} -> {to}"),
            Self::Transfer(transfer, stream) => write!(f, "{transfer}{}", after(" in ", *stream)),
            Self::Probe(device, probe, stream) => {
                write!(f, "probe {device} {probe}{}", after(" in ", *stream))
            }
            Self::Stray(device, at) => write!(f, "stray {device} {at}"),
            Self::Construct(construct) => construct.fmt(f),
            Self::Associate { device, host, storage } => {
                write!(f, "associate {device} {host} -> {storage}")
            }
            Self::Disassociate { device, host } => write!(f, "disassociate {device} {host}"),
            Self::Open(stream, device) => write!(f, "stream {stream} {device}"),
            Self::Record(event, stream) => write!(f, "record {event} in {stream}"),
            Self::Await(event, stream) => write!(f, "await {event} in {stream}"),
            Self::Wait(stream) => write!(f, "wait {stream}"),
            Self::Query(query) => query.fmt(f),
        }
    }
}

impl Display for Answer {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Done => f.write_str("done"),
            Self::Refused(why) => write!(f, "refused{}", reason(why)),
            Self::Fault => f.write_str("fault"),
            Self::Truth(truth) => f.write_str(if *truth { "yes" } else { "no" }),
            Self::Bytes(bytes) => {
                f.write_str("bytes ")?;
                bytes.iter().try_for_each(|byte| match byte {
                    Some(byte) => write!(f, "{byte:02x}"),
                    None => f.write_str("??"),
                })
            }
            Self::Offset(Some(offset)) => write!(f, "offset {offset}"),
            Self::Offset(None) => f.write_str("offset far"),
            Self::Table(rows) => {
                f.write_str("table")?;
                rows.iter().try_for_each(|row| write!(f, " {row}"))
            }
            Self::Count(count) => write!(f, "count {count}"),
            Self::MisalignedFill => f.write_str("misaligned fill"),
            Self::Broke(how) => write!(f, "broke{}", reason(how)),
            Self::Hung => f.write_str("hung"),
        }
    }
}
