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
    fn need<'a>(&'a self, cache: &'a Cache, address: usize, len: usize) -> Need<'a> {
        match (self.filter.reasons(address), self.machine.get()) {
            (reasons, _) if reasons & !(Reason::Contended as u8) == 0 => Need::Nothing,
            (reasons, Some(machine)) if reasons & Reason::Undefined as u8 == 0 => {
                let is_plain = |it: &&Coverage| address + len <= it.range.end && it.ghost.is_none();
                let coverage = self.table.cached(cache, address).filter(is_plain);
                coverage.map_or(Need::More, |coverage| Need::Plain(machine, coverage))
            }
            _ => Need::More,
        }
    }

    #[inline(always)]
    pub(super) fn try_load(&self, cache: &Cache, address: usize, len: usize) -> bool {
        match self.need(cache, address, len) {
            Need::Nothing => true,
            Need::Plain(machine, coverage) => {
                for twin in coverage.twins() {
                    let state =
                        machine.shadow.uniform(twin.on_device(&bytes(address, len)).start, len);
                    if state.is_none_or(|state| state == State::Newest) {
                        return false;
                    }
                }
                !coverage.count_load()
            }
            Need::More => false,
        }
    }

    /// # Safety
    /// The program is about to store `new` at `address`.
    #[inline(always)]
    pub(super) unsafe fn try_store<const LEN: usize>(
        &self,
        cache: &Cache,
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
            Some(State::Synced) if shadow.has_taint() => return false,
            _ if old == new => return true,
            Some(State::Undefined) => {}
            Some(state) => {
                if !twin.device_content(&range).is_some_and(|theirs| is_change(theirs, &new))
                    || !self.order.has_signed(&twin.host_authors)
                {
                    return false;
                }
                if state == State::Synced {
                    shadow.set_scalar(on_device.start, LEN, State::Stale);
                }
                shadow.set_writer(address, Writer::at(code));
                self.has_flaws[twin.block.device.0 as usize].set(true);
            }
        }
        twin.fingerprint.replace_scalar(address, old, new);
        true
    }
}
