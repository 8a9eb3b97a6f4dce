//! Holds sections and copies to the host objects that they name.

use offsim_check::Kind;
use offsim_runtime::{Name, Pointer, Site};

use super::reports::SiteKey;
use super::transfers::Transfer;
use super::{Watch, stories};
use crate::bytes::{Bytes, covers, overlap};

impl Watch {
    /// Reports a range that sticks out of the host object that it starts in, or that it is reached through.
    pub(super) fn check_extent(&self, range: &Bytes, base: usize, name: Name, site: &'static Site) {
        if range.is_empty() {
            return;
        }
        let through = || self.objects.at(base).filter(|(object, _)| overlap(object, range));
        let key = || SiteKey::new(std::ptr::from_ref(site) as usize, Kind::OutOfBounds, name);
        if let Some((object, origin)) = self.objects.at(range.start).or_else(through)
            && !covers(&object, range)
            && !self.reports.repeat(key(), 1)
        {
            self.reports
                .send(key(), stories::longer_than_object(range, name, &object, origin, site));
        }
    }

    pub(super) fn check_routine(&self, copy: &Transfer) {
        for (pointer, range) in [(copy.from, copy.source()), (copy.to, copy.destination())] {
            if let (Pointer::Host(_), None) = (pointer, copy.construct) {
                self.check_extent(&range, range.start, None, copy.site);
            }
        }
    }
}
