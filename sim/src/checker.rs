//! What a checker of single accesses needs from a platform for native kernels.
//!
//! Such a checker has one half in the host and one among the kernels. They share an annex to the
//! file of device memory, and tell launches apart by a tag.

use std::num::NonZeroUsize;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, OnceLock};

use offsim_runtime::{DeviceAddr, DeviceSpan};

use crate::Platform;
pub use crate::kernel::kernel_tag;
pub use crate::memory::MAX_POISON;
use crate::memory::{Intent, poison};
use crate::protocol::descriptor;

/// The checker's name for one launch.
pub type Tag = NonZeroUsize;

/// A block with its padding.
#[derive(Clone, Copy, Debug)]
pub enum Cell {
    /// Pages of its own, far from any other block's, which fault once it is freed.
    Guarded(DeviceSpan),
    /// A slot among others, which stays within reach.
    Slot(DeviceSpan),
}

static EPILOGUE: OnceLock<fn(Tag)> = OnceLock::new();

thread_local! {
    static NEXT_TAG: std::cell::Cell<Option<Tag>> = const { std::cell::Cell::new(None) };
}

/// Tags the next kernel that this thread launches through [`Platform::devices`].
pub fn tag_next_launch(tag: Option<Tag>) {
    NEXT_TAG.set(tag);
}

pub(crate) fn take_tag() -> Option<Tag> {
    NEXT_TAG.take()
}

/// Has each tagged kernel of this process end by calling `epilogue`, on its first thread.
pub fn set_epilogue(epilogue: fn(Tag)) {
    EPILOGUE.get_or_init(|| epilogue);
}

pub(crate) fn end_kernel(tag: Tag) {
    EPILOGUE.get().inspect(|epilogue| epilogue(tag));
}

/// In a device process, the file and offset of what [`Platform::annex`] has added.
pub fn annex_of_device_process() -> Option<(BorrowedFd<'static>, usize)> {
    // SAFETY: the identity never changes, and a device process never closes the descriptor.
    unsafe {
        let (start, end) = crate::kernel::process::control()?.identity.get().arena;
        Some((BorrowedFd::borrow_raw(descriptor::MEMORY), end - start))
    }
}

impl Platform {
    /// The file and offset of `len` zeroes that every device process can map too.
    pub fn annex(&self, len: usize) -> Result<(BorrowedFd<'_>, usize), String> {
        self.memory.space.arena.extend(len)
    }

    /// The cell of the live block that holds `address`.
    pub fn cell_at(&self, address: DeviceAddr) -> Option<Cell> {
        self.memory.space.cell_at(address)
    }

    /// Whether an address is one that the allocator hands out.
    pub fn is_in_pools(&self, address: usize) -> bool {
        self.memory.space.arena.addresses().contains(&address)
    }

    /// Where the host can read part of a live block. The address stays readable for as long as the
    /// platform lives.
    pub fn view_of(&self, span: DeviceSpan) -> Option<*const u8> {
        self.memory.space.open(span, Intent::Keep).map(<*mut u8>::cast_const)
    }

    /// Reads a device's instance of a `declare target` variable, if the device still answers.
    pub fn read_global(&self, device: usize, span: DeviceSpan) -> Option<Vec<u8>> {
        let (native, mut bytes) = (self.native.as_ref()?, vec![0; span.len()]);
        native.own_memory_at(device, span.start()).filter(|(own, _)| own.covers(span))?;
        // SAFETY: the device has just said that the range is its own memory.
        let read = native.command(device, |turn| unsafe { turn.read(span.start().0, &mut bytes) });
        read.ok().map(|()| bytes)
    }

    /// What fresh device memory holds.
    pub fn fresh_byte(&self) -> u8 {
        poison::fresh(self.options.seed)
    }

    /// The load bias and bytes of each image that a device has loaded.
    ///
    /// # Panics
    /// If there is no such device.
    pub fn loaded_images(&self, device: usize) -> Vec<(usize, Arc<[u8]>)> {
        self.native.as_ref().map(|native| native.images(device)).unwrap_or_default()
    }
}
