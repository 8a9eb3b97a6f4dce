//! Short cuts for the commonest calls of the hook: an aligned scalar in plain mapped data.
//!
//! Each either does all that the general path would, or does nothing and gives `false`.

use super::filter::Reason;
use super::table::{Cache, Coverage};
use super::{Machine, Watch};
use crate::bytes::bytes;
use crate::changes::is_change;
use crate::shadow::{State, Writer};

/// What a scalar's line calls for.
enum Need<'a> {
    Nothing,
    Plain(&'a Machine, &'a Coverage),
    More,
}

impl Watch {
    #[inline(always)]
    fn need<'a>(&'a self, cache: &'a mut Cache, address: usize, len: usize) -> Need<'a> {
        match (self.filter.reasons(address), self.machine.get()) {
            (0, _) => Need::Nothing,
            (reasons, Some(machine)) if reasons == Reason::Listed as u8 => {
                let coverage = self.table.coverage_at(cache, address);
                let is_plain = address + len <= coverage.range.end && coverage.ghost.is_none();
                if is_plain { Need::Plain(machine, coverage) } else { Need::More }
            }
            _ => Need::More,
        }
    }

    #[inline(always)]
    pub(super) fn try_load(&self, cache: &mut Cache, address: usize, len: usize) -> bool {
        match self.need(cache, address, len) {
            Need::Nothing => true,
            Need::Plain(machine, coverage) => coverage.twins().all(|twin| {
                let state = machine.shadow.uniform(twin.on_device(&bytes(address, len)).start, len);
                state.is_some_and(|state| state != State::Newest)
            }),
            Need::More => false,
        }
    }

    /// # Safety
    /// The program is about to store `new` at `address`.
    #[inline(always)]
    pub(super) unsafe fn try_store<const LEN: usize>(
        &'static self,
        cache: &mut Cache,
        address: usize,
        new: [u8; LEN],
        code: usize,
    ) -> bool {
        let (shadow, twin) = match self.need(cache, address, LEN) {
            Need::Nothing => return true,
            Need::Plain(machine, coverage)
                if coverage.declared.is_none() && address.is_multiple_of(LEN) =>
            {
                let mut twins = coverage.twins();
                match (twins.next(), twins.next()) {
                    (None, _) => return true,
                    (Some(twin), None) => (machine.shadow, twin),
                    _ => return false,
                }
            }
            _ => return false,
        };
        let range = bytes(address, LEN);
        // SAFETY: as this function requires.
        let (old, on_device) =
            (unsafe { (address as *const [u8; LEN]).read() }, twin.on_device(&range));
        match shadow.uniform(on_device.start, LEN) {
            None | Some(State::Newest) => return false,
            _ if old == new => return true,
            Some(State::Undefined) => {}
            Some(state) => {
                if !twin.device_content(&range).is_some_and(|theirs| is_change(theirs, &new)) {
                    return false;
                }
                if state == State::Synced {
                    shadow.set_scalar(on_device.start, LEN, State::Stale);
                }
                shadow.set_writer(address, Writer::at(code));
                self.note_outdated(twin);
            }
        }
        twin.fingerprint.replace_scalar(address, old, new);
        true
    }
}
