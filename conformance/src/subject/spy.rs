//! Stands between the runtime and a device: counts allocations, watches fills, and makes calls fail.

use std::sync::Arc;

use offsim_reference::Failure;
use offsim_runtime::device::*;
use offsim_runtime::{DeviceAddr, DeviceSpan, HostAddr, HostSpan};
use parking_lot::Mutex;

/// What the spies of one machine share.
#[derive(Default)]
pub struct Watch {
    pub allocations: usize,
    pub saw_misaligned_fill: bool,
    /// The call that is to fail.
    pub failure: Option<Failure>,
}

pub struct Spy {
    pub device: Arc<dyn Device>,
    pub watch: Arc<Mutex<Watch>>,
}

impl Spy {
    fn admit_copy(&self) -> Result<()> {
        let failure = self.watch.lock().failure.take_if(|failure| *failure == Failure::Copy);
        failure.map_or(Ok(()), |_| Err(DeviceError::CopyFailed))
    }
}

macro_rules! pass_on {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        fn $name(&self, $($argument: $type),*) -> $result {
            self.device.$name($($argument),*)
        }
    )*};
}

// SAFETY: every call that has an effect goes to a device that keeps the contract.
unsafe impl Device for Spy {
    pass_on! {
        fn info() -> &DeviceInfo;
        fn grant_access(address: DeviceAddr, peers: &[&dyn Device]) -> Result<()>;
        fn lock_host(span: HostSpan) -> Result<DeviceAddr>;
        fn unlock_host(address: HostAddr) -> Result<()>;
        fn query_pointer(address: DeviceAddr) -> PointerInfo;
        fn create_stream() -> Result<Stream>;
        fn destroy_stream(stream: Stream) -> Result<()>;
        fn synchronize(stream: Stream) -> Result<()>;
        fn record_event(stream: Stream) -> Result<StreamEvent>;
        fn wait_event(stream: Stream, event: StreamEvent) -> Result<()>;
        fn destroy_event(event: StreamEvent) -> Result<()>;
        fn can_run(image: &[u8]) -> bool;
        fn unload_image(image: Image) -> Result<()>;
        fn find_global(image: Image, name: &str) -> Result<DeviceSpan>;
        fn find_kernel(image: Image, name: &str) -> Result<Kernel>;
        fn bind_indirect_calls(image: Image, functions: &[(HostAddr, DeviceAddr)]) -> Result<()>;
        fn inspect_memory() -> ();
        fn take_damage() -> Vec<Damage>;
    }

    fn allocate(&self, request: AllocationRequest) -> Result<DeviceAddr> {
        let mut watch = self.watch.lock();
        if let Some(Failure::Allocation(number)) = watch.failure {
            watch.failure = (number > 1).then(|| Failure::Allocation(number - 1));
            watch.failure.ok_or(DeviceError::OutOfMemory)?;
        }
        self.device.allocate(request).inspect(|_| watch.allocations += 1)
    }

    fn free(&self, address: DeviceAddr) -> Result<()> {
        self.device.free(address).inspect(|()| self.watch.lock().allocations -= 1)
    }

    unsafe fn copy(&self, stream: Stream, route: Route, len: usize) -> Result<()> {
        // SAFETY: as this method requires.
        self.admit_copy().and_then(|()| unsafe { self.device.copy(stream, route, len) })
    }

    unsafe fn copy_rows(&self, stream: Stream, route: Route, rows: Rows) -> Result<()> {
        // SAFETY: as this method requires.
        self.admit_copy().and_then(|()| unsafe { self.device.copy_rows(stream, route, rows) })
    }

    /// A bad one is not passed on, as it could stop real hardware.
    fn fill_words(&self, stream: Stream, start: DeviceAddr, word: u32, count: usize) -> Result<()> {
        if !start.0.is_multiple_of(size_of::<u32>()) || count == 0 {
            self.watch.lock().saw_misaligned_fill = true;
            return Err(DeviceError::InvalidArgument("a fill takes one or more aligned words"));
        }
        self.device.fill_words(stream, start, word, count)
    }

    unsafe fn load_image(&self, image: &Arc<[u8]>) -> Result<Image> {
        // SAFETY: as this method requires.
        unsafe { self.device.load_image(image) }
    }

    unsafe fn launch(
        &self,
        stream: Stream,
        kernel: Kernel,
        grid: Grid,
        args: &[usize],
    ) -> Result<()> {
        // SAFETY: as this method requires.
        unsafe { self.device.launch(stream, kernel, grid, args) }
    }
}
