//! A device that does queued work as late as the trait allows, and records what it is asked.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use offsim_runtime::device::*;
use offsim_runtime::{DeviceAddr, DeviceSpan, HostAddr, HostSpan};
use parking_lot::Mutex;

/// How far a locked range's device address is from the host's.
pub const ALIAS: usize = 1 << 20;
/// What every global of an image holds.
pub const DEVICE_FUNCTION: usize = 0xf00;

#[derive(Clone, Copy, Debug)]
pub enum Work {
    Copy(Route, usize),
    Fill(DeviceAddr, u32, usize),
}

#[derive(Default)]
pub struct State {
    /// A block's device address is where its bytes really are.
    pub blocks: BTreeMap<DeviceAddr, (Box<[u32]>, usize)>,
    pub log: Vec<(Stream, Work)>,
    /// The number of allocations, copies and launches that succeed before one fails.
    pub fails_after: Option<usize>,
    /// Those of the last kernel, each with the first eight bytes of the block that it starts.
    pub arguments: Vec<(usize, Option<usize>)>,
    pub locked: Vec<HostSpan>,
    queues: HashMap<Stream, Vec<Work>>,
}

pub struct LazyDevice {
    info: DeviceInfo,
    images: AtomicUsize,
    pub state: Mutex<State>,
}

impl LazyDevice {
    pub fn new() -> Arc<Self> {
        Arc::new(Self::discrete())
    }

    pub fn reaching_pageable_memory() -> Arc<Self> {
        let mut device = Self::discrete();
        device.info.reaches_pageable_memory = true;
        Arc::new(device)
    }

    fn discrete() -> Self {
        let info = DeviceInfo {
            name: "lazy".into(),
            uid: "lazy".into(),
            alignment: 4,
            reaches_pageable_memory: false,
        };
        Self { info, images: AtomicUsize::new(0), state: Mutex::default() }
    }

    fn may_fail(&self) -> Result<()> {
        let mut state = self.state.lock();
        let left = state.fails_after;
        state.fails_after = left.and_then(|left| left.checked_sub(1));
        if left == Some(0) { Err(DeviceError::CopyFailed) } else { Ok(()) }
    }

    fn queue(&self, stream: Stream, work: Work) -> Result<()> {
        self.may_fail()?;
        let mut state = self.state.lock();
        state.log.push((stream, work));
        state.queues.get_mut(&stream).unwrap().push(work);
        Ok(())
    }
}

fn unsupported<T>() -> Result<T> {
    Err(DeviceError::Unsupported("this, on the lazy device,".into()))
}

// SAFETY: its blocks are boxes of its own, and a synchronization drains the stream.
unsafe impl Device for LazyDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, request: AllocationRequest) -> Result<DeviceAddr> {
        self.may_fail()?;
        let mut words: Box<[u32]> = vec![0; request.size.div_ceil(4)].into();
        let address = DeviceAddr(words.as_mut_ptr() as usize);
        self.state.lock().blocks.insert(address, (words, request.size));
        Ok(address)
    }

    fn free(&self, address: DeviceAddr) -> Result<()> {
        let mut state = self.state.lock();
        let (_, len) = state.blocks.remove(&address).expect("freed twice");
        let is_on_it = |work: &Work| match *work {
            Work::Fill(at, ..)
            | Work::Copy(Route::Upload { to: at, .. } | Route::Download { from: at, .. }, _) => {
                address.span(len).contains(at)
            }
            Work::Copy(Route::Within { from, to }, _) => {
                [from, to].iter().any(|&at| address.span(len).contains(at))
            }
        };
        assert!(!state.queues.values().flatten().any(is_on_it), "freed with work in flight");
        Ok(())
    }

    fn query_pointer(&self, address: DeviceAddr) -> PointerInfo {
        let state = self.state.lock();
        let span = state
            .blocks
            .iter()
            .map(|(start, (_, len))| start.span(*len))
            .find(|span| span.contains(address));
        span.map_or(PointerInfo::Unknown, |span| PointerInfo::Allocated {
            span,
            pool: Pool::Device,
        })
    }

    fn create_stream(&self) -> Result<Stream> {
        let queues = &mut self.state.lock().queues;
        let stream = Stream(queues.len());
        queues.insert(stream, Vec::new());
        Ok(stream)
    }

    fn destroy_stream(&self, stream: Stream) -> Result<()> {
        self.synchronize(stream)
    }

    fn synchronize(&self, stream: Stream) -> Result<()> {
        for work in self.state.lock().queues.get_mut(&stream).unwrap().drain(..) {
            let (from, to, len) = match work {
                Work::Copy(Route::Upload { from, to }, len) => (from.0, to.0, len),
                Work::Copy(Route::Download { from, to }, len) => (from.0, to.0, len),
                Work::Copy(Route::Within { from, to }, len) => (from.0, to.0, len),
                Work::Fill(start, word, count) => {
                    // SAFETY: the runtime fills only aligned words of a block, as the tests assert.
                    unsafe { std::slice::from_raw_parts_mut(start.0 as *mut u32, count) }
                        .fill(word);
                    continue;
                }
            };
            // SAFETY: the trait keeps both ends valid until now.
            unsafe { std::ptr::copy(from as *const u8, to as *mut u8, len) };
        }
        Ok(())
    }

    unsafe fn copy(&self, stream: Stream, route: Route, len: usize) -> Result<()> {
        self.queue(stream, Work::Copy(route, len))
    }

    fn fill_words(&self, stream: Stream, start: DeviceAddr, word: u32, count: usize) -> Result<()> {
        assert!(start.0.is_multiple_of(4) && count > 0, "{count} words at {start}");
        self.queue(stream, Work::Fill(start, word, count))
    }

    fn lock_host(&self, span: HostSpan) -> Result<DeviceAddr> {
        self.state.lock().locked.push(span);
        Ok(DeviceAddr(span.start().0 + ALIAS))
    }

    fn unlock_host(&self, address: HostAddr) -> Result<()> {
        let locked = &mut self.state.lock().locked;
        locked.remove(
            locked.iter().position(|span| span.start() == address).expect("it is not locked"),
        );
        Ok(())
    }

    fn can_run(&self, _: &[u8]) -> bool {
        true
    }

    fn grant_access(&self, _: DeviceAddr, _: &[&dyn Device]) -> Result<()> {
        unsupported()
    }
    fn record_event(&self, _: Stream) -> Result<StreamEvent> {
        unsupported()
    }
    fn wait_event(&self, _: Stream, _: StreamEvent) -> Result<()> {
        unsupported()
    }
    fn destroy_event(&self, _: StreamEvent) -> Result<()> {
        unsupported()
    }
    unsafe fn copy_rows(&self, _: Stream, _: Route, _: Rows) -> Result<()> {
        unsupported()
    }
    unsafe fn load_image(&self, _: &Arc<[u8]>) -> Result<Image> {
        Ok(Image(self.images.fetch_add(1, Ordering::Relaxed)))
    }
    fn unload_image(&self, _: Image) -> Result<()> {
        Ok(())
    }
    fn find_global(&self, _: Image, _: &str) -> Result<DeviceSpan> {
        static POINTER: usize = DEVICE_FUNCTION;
        Ok(DeviceAddr(&raw const POINTER as usize).span(size_of::<usize>()))
    }
    fn find_kernel(&self, _: Image, _: &str) -> Result<Kernel> {
        Ok(Kernel(0))
    }
    fn bind_indirect_calls(&self, _: Image, _: &[(HostAddr, DeviceAddr)]) -> Result<()> {
        Ok(())
    }
    unsafe fn launch(&self, _: Stream, _: Kernel, _: Grid, args: &[usize]) -> Result<()> {
        let mut state = self.state.lock();
        let first_word = |&arg: &usize| {
            let (words, _) = state.blocks.get(&DeviceAddr(arg)).filter(|(_, len)| *len >= 8)?;
            Some(words[0] as usize | (words[1] as usize) << 32)
        };
        state.arguments = args.iter().map(|arg| (*arg, first_word(arg))).collect();
        drop(state);
        self.may_fail()
    }
}
