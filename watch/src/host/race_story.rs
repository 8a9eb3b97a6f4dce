//! The words of a finding about a race.

use offsim_check::block::item_label;
use offsim_check::session::AccessFinding;
use offsim_check::{Actor, Finding, Kind, Role, Trace};

use super::Machine;
use super::reports::SiteKey;
use super::stories::{device_trace, host_trace};
use crate::race::{Conflict, Mode, Party, Space, Toucher, Worker};

/// A verb as in "it reads" and in "it may be reading".
struct Verb(&'static str, &'static str);

pub fn key(Conflict { earlier, later, .. }: &Conflict) -> SiteKey {
    let code = match &later.touch.by {
        Toucher::Code(frames) | Toucher::Free(frames) | Toucher::Kernel { frames, .. } => frames[0],
        Toucher::Map(_, site) | Toucher::Private(site) | Toucher::Transfer(site) => {
            std::ptr::from_ref(*site) as usize
        }
    };
    SiteKey::new(code, Kind::UnsynchronizedAccess, later.touch.name.or(earlier.touch.name))
}

impl Party {
    fn place(&self, machine: Option<&Machine>) -> Trace {
        match &self.touch.by {
            Toucher::Code(frames) | Toucher::Free(frames) => host_trace(frames),
            Toucher::Kernel { device, frames, site } => {
                let code = machine.map(|machine| device_trace(machine, *device, frames));
                code.unwrap_or_default().or(Trace::of_site(site))
            }
            Toucher::Map(_, site) | Toucher::Private(site) | Toucher::Transfer(site) => {
                Trace::of_site(site)
            }
        }
    }

    fn who(&self) -> String {
        let deferred = if self.worker == Worker::Deferred { "deferred " } else { "" };
        match self.touch.by {
            Toucher::Code(_) | Toucher::Free(_) => "the host".into(),
            Toucher::Kernel { device, .. } => format!("a {deferred}kernel on {device}"),
            Toucher::Map(_, site) | Toucher::Private(site) | Toucher::Transfer(site) => {
                let is_write = self.touch.mode == Mode::Write;
                match (Actor::at(site), self.touch.space) {
                    (Actor::Construct, Space::PresenceOn(_)) => format!("a {deferred}construct"),
                    (Actor::Construct, space) if (space == Space::Memory) == is_write => {
                        format!("a {deferred}copy to the host")
                    }
                    (Actor::Construct, _) => format!("a {deferred}copy to the device"),
                    (routine, _) => routine.to_string(),
                }
            }
        }
    }

    fn verb(&self) -> Verb {
        match (&self.touch.by, self.touch.space, self.touch.mode) {
            (Toucher::Free(_), ..) => Verb("frees", "freeing"),
            (Toucher::Transfer(site), ..) if site.entry_point.contains("free") => {
                Verb("frees", "freeing")
            }
            (_, Space::PresenceOn(_), Mode::Write) => Verb("changes", "changing"),
            (_, Space::PresenceOn(_), _) => Verb("needs", "using"),
            (.., Mode::End) => Verb("ends the life of", "ending the life of"),
            (.., Mode::Write) => Verb("writes", "writing"),
            _ => Verb("reads", "reading"),
        }
    }
}

pub fn tell(conflict: &Conflict, machine: Option<&Machine>) -> AccessFinding {
    let Conflict { earlier, later, is_across_threads, .. } = conflict;
    let reversed = is_across_threads.then(|| Box::new(finding(later, earlier, machine)));
    AccessFinding { finding: finding(earlier, later, machine), reversed }
}

fn finding(earlier: &Party, later: &Party, machine: Option<&Machine>) -> Finding {
    let name = later.touch.name.or(earlier.touch.name);
    let item = name.map_or_else(|| "data".into(), |_| item_label(name, 0));
    let what = match later.touch.space {
        Space::Memory => item,
        Space::CopyOn(_) => format!("the device copy of {item}"),
        Space::PresenceOn(_) => format!("the mapping of {item}"),
    };
    let (Verb(does, _), Verb(did, doing)) = (later.verb(), earlier.verb());
    let message =
        format!("{} {does} {what} while {} may be {doing} it", later.who(), earlier.who());
    let mut finding = Finding::new(Kind::UnsynchronizedAccess, message, later.place(machine))
        .about(name)
        .note(Role::Concurrent, format!("{} {did} it", earlier.who()), earlier.place(machine));
    for (party, which) in [(earlier, "that"), (later, "this")] {
        if let Toucher::Kernel { site, .. } = party.touch.by {
            let message = format!("{which} kernel is the target region");
            finding = finding.note(Role::Launched, message, Trace::of_site(site));
        }
    }
    if matches!(earlier.touch.by, Toucher::Private(_)) {
        finding = finding.detail(
            "clang copies a `firstprivate` struct, array or lambda only when the task runs",
        );
    }
    finding.detail("nothing orders the two, whichever ran first this time").help(match (earlier.worker, later.worker) {
        (Worker::Deferred, Worker::Host) => {
            "wait for the deferred work first, with `taskwait`, a `taskgroup`, a barrier or `depend`"
        }
        _ => "order the two with `depend` clauses on the same variable, or wait between them",
    })
}
