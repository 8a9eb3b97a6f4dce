//! Reads operations, answers, setups and traits.

use std::str::FromStr;

use super::MODIFIERS;
use super::cursor::{Cursor, Parsed};
use crate::*;

const SETUP_WORDS: [&str; 3] = ["devices", "memory", "schedule"];
const OPERATIONS: &str = "an operation: alloc, free, grant, write, point, fill, words, copy, rect, probe, \
    stray, enter, exit, update, target, associate, disassociate, stream, record, await, wait, read, \
    follow, present, accessible, mappings or allocations";

macro_rules! from_str {
    ($($name:ty => $method:ident),*) => {$(
        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Parsed<Self> {
                let mut cursor = Cursor::new(text);
                let value = cursor.$method()?;
                cursor.end().map(|()| value)
            }
        }
    )*};
}
from_str!(Op => op, Answer => answer, Setup => whole_setup, Traits => traits);

impl Cursor<'_> {
    fn buffer(&mut self) -> Parsed<Buffer> {
        self.name('b', "a buffer", Buffer::LIMIT).map(Buffer)
    }

    fn device(&mut self) -> Parsed<Device> {
        self.name('d', "a device", Device::LIMIT).map(Device)
    }

    fn stream(&mut self) -> Parsed<Stream> {
        self.name('s', "a stream", Stream::LIMIT).map(Stream)
    }

    fn event(&mut self) -> Parsed<Event> {
        self.name('e', "an event", Event::LIMIT).map(Event)
    }

    fn size(&mut self) -> Parsed<usize> {
        self.number(Scenario::MAX_BYTES as u64).map(|size| size as usize)
    }

    fn byte(&mut self) -> Parsed<u8> {
        self.number(u8::MAX.into()).map(|byte| byte as u8)
    }

    fn count(&mut self) -> Parsed<u32> {
        self.number(u32::MAX.into()).map(|count| count as u32)
    }

    /// A C `int`. A hexadecimal one may have its sign bit set.
    fn int(&mut self) -> Parsed<i32> {
        match self.accept("-") {
            true => self.number(1 << 31).map(|value| (value as i32).wrapping_neg()),
            false => self.count().map(u32::cast_signed),
        }
    }

    fn after<T>(&mut self, token: &str, value: fn(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.expect(token).and_then(|()| value(self))
    }

    fn optional<T>(&mut self, token: &str, value: fn(&mut Self) -> Parsed<T>) -> Parsed<Option<T>> {
        self.accept(token).then(|| value(self)).transpose()
    }

    fn pool(&mut self) -> Parsed<Pool> {
        type OfDevice = Option<fn(Device) -> Pool>;
        let pools: [(OfDevice, _); 4] = [
            (None, "pageable"),
            (Some(Pool::Device), "device"),
            (Some(Pool::Pinned), "pinned"),
            (Some(Pool::Managed), "managed"),
        ];
        self.one_of(&pools)?.map_or(Ok(Pool::Pageable), |pool| self.device().map(pool))
    }

    fn byte_of_buffer(&mut self) -> Parsed<Spot> {
        let spot = self.buffer()?.at(self.after("[", Self::size)?);
        self.expect("]").map(|()| spot)
    }

    fn section(&mut self) -> Parsed<Section> {
        let section =
            self.buffer()?.section(self.after("[", Self::size)?, self.after(":", Self::size)?);
        self.expect("]").map(|()| section)
    }

    fn spot(&mut self) -> Parsed<Spot> {
        let spot = self.byte_of_buffer()?;
        Ok(Spot { copy_on: self.optional("@", Self::device)?, ..spot })
    }

    fn range(&mut self) -> Parsed<(Spot, usize)> {
        let section = self.section()?;
        Ok((Spot { copy_on: self.optional("@", Self::device)?, ..section.start() }, section.len))
    }

    fn side(&mut self) -> Parsed<Side> {
        let side = match self.accept("host") {
            true => Side::Host,
            false if self.is_at_name('d') => Side::Device(self.device()?),
            false => return self.expected("`host:` or a device such as `d0:`"),
        };
        self.expect(":").map(|()| side)
    }

    fn pointer(&mut self) -> Parsed<Pointer> {
        Ok(Pointer { side: self.side()?, spot: self.spot()? })
    }

    fn pointer_range(&mut self) -> Parsed<(Pointer, usize)> {
        let (side, (spot, len)) = (self.side()?, self.range()?);
        Ok((Pointer { side, spot }, len))
    }

    fn probe(&mut self) -> Parsed<Probe> {
        let ((from, len), to) = (self.range()?, self.after("->", Self::spot)?);
        Ok(Probe { from, to, len, add: self.optional("add", Self::byte)?.unwrap_or(0) })
    }

    fn sizes(&mut self) -> Parsed<Vec<usize>> {
        let mut sizes = vec![self.size()?];
        while self.accept(",") {
            sizes.push(self.size()?);
        }
        Ok(sizes)
    }

    fn rect(&mut self) -> Parsed<Transfer> {
        let (from, to) = (self.pointer()?, self.after("->", Self::pointer)?);
        let (element, volume) =
            (self.after("element", Self::size)?, self.after("volume", Self::sizes)?);
        let mut placements = |word| -> Parsed<Vec<Placement>> {
            let (offsets, dimensions) =
                (self.after(word, Self::sizes)?, self.after("of", Self::sizes)?);
            if volume.len() > Scenario::MAX_RANK
                || [offsets.len(), dimensions.len()] != [volume.len(); 2]
            {
                return Err(format!(
                    "a rectangle's five lists have one length, of at most {}",
                    Scenario::MAX_RANK
                ));
            }
            Ok(offsets
                .into_iter()
                .zip(dimensions)
                .map(|(offset, dimension)| Placement { offset, dimension })
                .collect())
        };
        let placements = placements("from")?.into_iter().zip(placements("to")?);
        let axes =
            volume.iter().zip(placements).map(|(&count, (from, to))| Axis { count, from, to });
        Ok(Transfer::Rect { from, to, element, axes: axes.collect() })
    }

    fn clause(&mut self, items: &mut Vec<Item>, attachments: &mut Vec<Attachment>) -> Parsed<()> {
        if self.accept("attach") {
            self.expect("(")?;
            let styles = [(AttachWhen::Always, "always"), (AttachWhen::Changed, "changed")];
            let when = match self.is_at_name('b') {
                true => AttachWhen::New,
                false => self.one_of(&styles).and_then(|when| self.expect(":").map(|()| when))?,
            };
            let (pointer, pointee) =
                (self.byte_of_buffer()?, self.after("->", Self::byte_of_buffer)?);
            attachments.push(Attachment { pointer, pointee, when });
        } else {
            let words =
                [&MODIFIERS[..], &[(Modifiers::empty(), "alloc"), (Modifiers::empty(), "release")]]
                    .concat();
            let mut modifiers = self.one_of(&words)?;
            while self.accept(",") {
                modifiers |= self.one_of(&words)?;
            }
            let section = self.after("(", Self::section)?;
            items.push(Item {
                section,
                base: self.optional("base", Self::size)?.unwrap_or(0),
                modifiers,
            });
        }
        if items.len().max(attachments.len()) > Scenario::MAX_CLAUSES {
            return Err(format!(
                "a construct has at most {} list items, and as many attachments",
                Scenario::MAX_CLAUSES
            ));
        }
        self.expect(")")
    }

    /// Without a directive it is `target`, whose probe follows the clauses.
    fn construct(&mut self, directive: Option<Directive>) -> Parsed<Op> {
        let (device, mut items, mut attachments) = (self.device()?, Vec::new(), Vec::new());
        while !(self.is_at_end() || self.is_at("probe") || self.is_at("failing")) {
            self.clause(&mut items, &mut attachments)?;
        }
        let directive = directive
            .map_or_else(|| self.after("probe", Self::probe).map(Directive::Target), Ok)?;
        let failure = self.optional("failing", |cursor| match cursor.accept("copy") {
            true => Ok(Failure::Copy),
            false => cursor.after("allocation", Self::size).map(Failure::Allocation),
        })?;
        Ok(Op::Construct(Construct { directive, device, items, attachments, failure }))
    }

    fn queued(&mut self, transfer: Transfer) -> Parsed<Op> {
        Ok(Op::Transfer(transfer, self.optional("in", Self::stream)?))
    }

    fn op(&mut self) -> Parsed<Op> {
        let start = *self;
        Ok(match &*self.take().to_ascii_lowercase() {
            "alloc" => {
                Op::Allocate { buffer: self.buffer()?, size: self.size()?, pool: self.pool()? }
            }
            "free" => Op::Free { buffer: self.buffer()?, pool: self.pool()? },
            "grant" => {
                let (buffer, mut peers) = (self.buffer()?, Vec::new());
                while !self.is_at_end() {
                    peers.push(self.device()?);
                }
                Op::Grant { buffer, peers }
            }
            "write" => {
                let (to, len) = self.range()?;
                Op::Write { to, len, first: self.byte()? }
            }
            "point" => Op::Point { at: self.spot()?, to: self.after("->", Self::spot)? },
            "fill" => {
                let ((to, len), value) = (self.pointer_range()?, self.int()?);
                self.queued(Transfer::Fill { to, len, value })?
            }
            "words" => {
                let ((to, len), word) = (self.pointer_range()?, self.count()?);
                self.queued(Transfer::Words { to, len, word })?
            }
            "copy" => {
                let ((from, len), to) = (self.pointer_range()?, self.after("->", Self::pointer)?);
                self.queued(Transfer::Copy { from, to, len })?
            }
            "rect" => self.rect().and_then(|rect| self.queued(rect))?,
            "probe" => Op::Probe(self.device()?, self.probe()?, self.optional("in", Self::stream)?),
            "stray" => Op::Stray(self.device()?, self.spot()?),
            "enter" => self.construct(Some(Directive::Enter))?,
            "exit" => self.construct(Some(Directive::Exit))?,
            "update" => self.construct(Some(Directive::Update))?,
            "target" => self.construct(None)?,
            "associate" => Op::Associate {
                device: self.device()?,
                host: self.section()?,
                storage: self.after("->", Self::spot)?,
            },
            "disassociate" => Op::Disassociate { device: self.device()?, host: self.spot()? },
            "stream" => Op::Open(self.stream()?, self.device()?),
            "record" => Op::Record(self.event()?, self.after("in", Self::stream)?),
            "await" => Op::Await(self.event()?, self.after("in", Self::stream)?),
            "wait" => Op::Wait(self.stream()?),
            "read" => self.range().map(|(at, len)| Op::Query(Query::Read { at, len }))?,
            "follow" => Op::Query(Query::Follow {
                at: self.spot()?,
                origin: self.after("from", Self::spot)?,
            }),
            "present" => Op::Query(Query::Present { device: self.device()?, at: self.spot()? }),
            "accessible" => self
                .pointer_range()
                .map(|(pointer, len)| Op::Query(Query::Accessible { pointer, len }))?,
            "mappings" => Op::Query(Query::Mappings(self.device()?)),
            "allocations" => Op::Query(Query::Allocations),
            _ => return start.expected(OPERATIONS),
        })
    }

    fn bytes(&mut self) -> Parsed<Vec<Option<u8>>> {
        let byte = |digits: &[u8]| match digits {
            b"??" => Some(None),
            &[high, low] => Some(Some(
                (char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?) as u8,
            )),
            _ => None,
        };
        match self.peek().as_bytes().chunks(2).map(byte).collect::<Option<Vec<_>>>() {
            Some(bytes) if !self.take().is_empty() => Ok(bytes),
            _ => self.expected("two hexadecimal digits, or `??`, for each byte"),
        }
    }

    fn table(&mut self) -> Parsed<Vec<TableRow>> {
        let mut rows = Vec::new();
        while !self.is_at_end() {
            let section = self.section()?;
            self.expect("=")?;
            let references = (!self.accept("inf")).then(|| self.count()).transpose()?;
            rows.push(TableRow {
                section,
                references,
                holds: self.optional("+", Self::count)?.unwrap_or(0),
            });
        }
        Ok(rows)
    }

    fn answer(&mut self) -> Parsed<Answer> {
        let start = *self;
        let reason = |cursor: &mut Self| {
            cursor.accept(":");
            cursor.take_rest().to_owned()
        };
        Ok(match &*self.take().to_ascii_lowercase() {
            "done" => Answer::Done,
            "refused" => Answer::Refused(reason(self)),
            "fault" => Answer::Fault,
            "yes" => Answer::Truth(true),
            "no" => Answer::Truth(false),
            "bytes" => Answer::Bytes(self.bytes()?),
            "offset" => Answer::Offset(
                (!self.accept("far")).then(|| self.int().map(|it| it as isize)).transpose()?,
            ),
            "table" => Answer::Table(self.table()?),
            "count" => Answer::Count(self.count()? as usize),
            "misaligned" => self.expect("fill").map(|()| Answer::MisalignedFill)?,
            "broke" => Answer::Broke(reason(self)),
            "hung" => Answer::Hung,
            _ => return start.expected("an answer"),
        })
    }

    fn device_count(&mut self) -> Parsed<usize> {
        let start = *self;
        match self.number(Device::LIMIT as u64) {
            Ok(count @ 1..) => Ok(count as usize),
            _ => start.expected(&format!("a number of devices from 1 to {}", Device::LIMIT)),
        }
    }

    pub(super) fn starts_setup(&self) -> bool {
        SETUP_WORDS.iter().any(|word| self.is_at(word))
    }

    /// Changes what the rest of the line sets.
    pub(super) fn setup(&mut self, setup: &mut Setup) -> Parsed<()> {
        while !self.is_at_end() {
            match self.one_of(&SETUP_WORDS.map(|word| (word, word)))? {
                "devices" => setup.devices = self.device_count()?,
                "memory" => {
                    setup.memory = self
                        .one_of(&[(Memory::Discrete, "discrete"), (Memory::Unified, "unified")])?
                }
                _ => setup.schedule = self.number(u64::MAX)?,
            }
            self.accept(",");
        }
        Ok(())
    }

    fn whole_setup(&mut self) -> Parsed<Setup> {
        let mut setup = Setup::default();
        self.setup(&mut setup).map(|()| setup)
    }

    fn traits(&mut self) -> Parsed<Traits> {
        let devices = self.after("devices", Self::device_count)?;
        self.expect(",").and_then(|()| self.expect("peers"))?;
        let peers = self.one_of(&[
            (PeerAccess::Never, "never"),
            (PeerAccess::OnRequest, "granted"),
            (PeerAccess::Always, "always"),
        ])?;
        self.expect(",").and_then(|()| self.expect("features"))?;
        let names: Vec<_> =
            Features::all().iter_names().map(|(name, feature)| (feature, name)).collect();
        let mut features = Features::empty();
        while !self.is_at_end() {
            features |= self.one_of(&names)?;
        }
        Ok(Traits { devices, features, peers })
    }
}
