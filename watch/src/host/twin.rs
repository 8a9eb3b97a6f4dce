//! Host data that has, had or will have a copy on a device.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use offsim_check::Finding;
use offsim_runtime::{Block, Location, Site};
use parking_lot::Mutex;

use super::fingerprint::Fingerprint;
use super::lending::Loan;
use super::writes::Author;
use crate::bytes::{Bytes, content, moved};
use crate::race::{Authors, ByteSet};
use crate::shadow::Writer;
use crate::shadow::plane::{Plane, runs};

/// Something that happens once, or seldom.
#[derive(Default)]
pub struct Flag(AtomicBool);

impl Flag {
    #[inline]
    pub fn get(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Leaves the cache line shared if nothing changes.
    #[inline]
    pub fn set(&self, value: bool) {
        if self.get() != value {
            self.0.store(value, Relaxed);
        }
    }
}

/// What the constructs have done in one direction.
#[derive(Clone, Default)]
pub struct Traffic {
    /// The last copy, and its host bytes.
    pub last: Option<(&'static Site, Bytes)>,
    /// The last construct since then that asks for a copy, and makes none as the data stays mapped.
    pub skipped: Option<&'static Site>,
}

#[derive(Clone, Default)]
pub struct Dealings {
    pub up: Traffic,
    pub down: Traffic,
    /// The download from another device that last changed the host's data.
    pub from_peer: Option<&'static Site>,
    /// The last routine that has written the device's side.
    pub by_routine: Option<&'static Site>,
    pub lent: Option<Loan>,
}

/// A mapping. The state of its bytes is at their device addresses.
pub struct Twin {
    pub host: Bytes,
    pub block: Block,
    /// Where the host can read the device's bytes, unless they lie in an image.
    pub view: OnceLock<usize>,
    pub fingerprint: Arc<Fingerprint>,
    /// The host's object has ended, so its addresses are another's.
    pub is_orphan: Flag,
    /// Both sides have written the same bytes, so a copy back may be meant to restore the device's.
    pub is_contested: Flag,
    /// Its device keeps a version of its own, whatever the host fetches from others.
    pub is_replica: Flag,
    /// A kernel has been given it.
    pub is_used: Flag,
    /// A kernel can reach it without naming it: it is global, or a pointer was attached to it.
    pub is_reachable: Flag,
    /// A kernel without hooks may have written any of it.
    pub is_unfollowed: Flag,
    /// The host's bytes that count as in step though the device had written them.
    pub forgiven: Mutex<ByteSet>,
    pub host_authors: Authors,
    /// Also whoever has launched any kernel on its device, if it is reachable.
    pub device_authors: Authors,
    pub dealings: Mutex<Dealings>,
}

impl Twin {
    pub fn new(host: Bytes, block: Block) -> Arc<Self> {
        Arc::new(Self {
            fingerprint: Arc::new(Fingerprint::blank(host.clone())),
            host,
            block,
            view: OnceLock::new(),
            is_orphan: Flag::default(),
            is_contested: Flag::default(),
            is_replica: Flag::default(),
            is_used: Flag::default(),
            is_reachable: Flag::default(),
            is_unfollowed: Flag::default(),
            forgiven: Mutex::default(),
            host_authors: Authors::default(),
            device_authors: Authors::default(),
            dealings: Mutex::default(),
        })
    }

    /// All of it has been copied.
    pub fn note_in_step(&self) {
        self.is_unfollowed.set(false);
        self.is_contested.set(false);
        *self.forgiven.lock() = ByteSet::default();
    }

    #[inline]
    pub fn on_device(&self, part: &Bytes) -> Bytes {
        moved(part, self.host.start, self.block.span.start().0)
    }

    pub fn on_host(&self, part: &Bytes) -> Bytes {
        moved(part, self.block.span.start().0, self.host.start)
    }

    /// The device's version of some of the host's bytes.
    #[inline]
    pub fn device_content(&self, part: &Bytes) -> Option<&[u8]> {
        // SAFETY: a view stays readable, and `part` lies in the mapping.
        self.view.get().map(|&view| unsafe { content(&moved(part, self.host.start, view)) })
    }
}

/// Host data whose newer value is lost. Its bytes are `Stale` at their own addresses.
pub struct Ghost {
    /// That of the fingerprint, which has to see every write in it.
    pub host: Bytes,
    pub fingerprint: Arc<Fingerprint>,
    /// All from here on is forgiven.
    pub lent_from: AtomicUsize,
    /// Of the newer value.
    pub authors: Authors,
    pub story: Story,
}

/// A finding that lacks only its place, and who last wrote the bytes.
#[derive(Clone)]
pub struct Story {
    pub finding: Finding,
    pub writer: Option<Location>,
}

/// A `declare target` variable, which a device that starts later finds as it was initialized.
pub struct Declared {
    pub host: Bytes,
    /// A bit for each byte, and the plane's slack.
    changed: Box<[AtomicU8]>,
    /// Whether `changed` leaves out what constructors did, which run on the device too.
    pub is_past_constructors: Flag,
    last_writer: AtomicUsize,
    /// The last download that has changed it.
    from_device: Mutex<Option<&'static Site>>,
}

impl Declared {
    pub fn new(host: Bytes) -> Self {
        let len = host.len().div_ceil(8) + Plane::<1>::SLACK;
        // SAFETY: zero is a valid byte.
        let changed = unsafe { Box::new_zeroed_slice(len).assume_init() };
        let (is_past_constructors, last_writer, from_device) = Default::default();
        Self { host, changed, is_past_constructors, last_writer, from_device }
    }

    pub fn set_author(&self, author: Author) {
        match author {
            Author::Code(code) if self.last_writer.load(Relaxed) != code => {
                self.last_writer.store(code, Relaxed)
            }
            Author::Download(_, site) => *self.from_device.lock() = Some(site),
            _ => {}
        }
    }

    pub fn author(&self) -> (Writer, Option<&'static Site>) {
        (Writer::at(self.last_writer.load(Relaxed)), *self.from_device.lock())
    }

    fn plane(&self) -> Plane<1> {
        // SAFETY: it has a cell for each of the variable's bytes, and is not kept.
        unsafe { Plane::new(self.changed.as_ptr().cast_mut().cast()) }
    }

    pub fn set_changed(&self, part: &Bytes, is_changed: bool) {
        self.plane().fill(moved(part, self.host.start, 0), is_changed.into());
    }

    pub fn changes(&self) -> impl Iterator<Item = Bytes> {
        let all = runs(0..self.host.len(), |rest| self.plane().first_run(rest));
        all.filter(|&(_, bit)| bit != 0).map(|(run, _)| moved(&run, 0, self.host.start))
    }
}
