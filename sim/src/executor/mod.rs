//! The host's side of running kernels: it hands out lanes, sends commands and waits.

mod lanes;
mod spawn;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use offsim_process::stdio::Stream;
use offsim_process::thread::Thread;
use offsim_runtime::device::{DeviceError, FaultCause};
use parking_lot::Mutex;

use self::lanes::Lanes;
use crate::DeviceProgram;
use crate::kernel;
use crate::memory::{Arena, Region};
use crate::protocol::{
    Command, Control, DeathCause, Identity, LANES, Lane, Outcome, PAYLOAD, Process,
};

/// How often a waiting host checks that the device process is still there.
const WATCH_INTERVAL: Duration = Duration::from_millis(25);

/// The processors that kernels may run on.
#[derive(Clone, Copy)]
pub struct CpuSet(pub(crate) libc::cpu_set_t);

impl CpuSet {
    /// Those of the calling thread. Take them early: libomp may pin the thread later.
    pub fn of_this_thread() -> Self {
        // SAFETY: zero is the empty set, and the call writes no more than its size. On failure
        // the set stays empty, which leaves the device's threads as they inherit.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut set);
            Self(set)
        }
    }

    pub(crate) fn count(&self) -> u32 {
        // SAFETY: the set is initialized.
        unsafe { libc::CPU_COUNT(&self.0) as u32 }
    }
}

/// Why a command did not succeed.
pub enum Failure {
    /// A kernel's thread stopped the device.
    Fault(RawFault),
    /// The device could not carry out this command, and lives on.
    Command(String),
    Device(DeviceError),
}

/// A fault as the device recorded it.
pub struct RawFault {
    pub cause: FaultCause,
    /// Whether it is known to belong to another lane's kernel.
    pub elsewhere: bool,
    pub frames: Vec<RawFrame>,
}

pub struct RawFrame {
    pub path: PathBuf,
    pub bias: usize,
    pub offset: usize,
}

pub struct Executor {
    /// Valid while `arena` is.
    control: &'static Control,
    arena: Arc<Arena>,
    /// `None` if kernels run in this process.
    lifeline: Option<spawn::Lifeline>,
    /// With a lane's thread, if that is in this process.
    lanes: Lanes<Option<Thread>>,
    /// Held to read the output. True once the last words have been passed on.
    reader: Mutex<bool>,
}

/// Exclusive use of a lane.
pub struct Turn<'a> {
    executor: &'a Executor,
    index: usize,
}

impl Executor {
    /// Kernels run in a process of `program`, or else in this one.
    ///
    /// # Safety
    /// `region` is an untouched part of `arena` with room for a `Control`, used by nothing else.
    pub unsafe fn start(
        arena: Arc<Arena>,
        region: Region,
        identity: Identity,
        program: Option<&DeviceProgram>,
    ) -> Result<Self, DeviceError> {
        // SAFETY: zeroes are a valid `Control`, and no other thread or process knows it yet.
        let control = unsafe {
            let control = &*(region.view as *const Control);
            control.identity.set(identity);
            let mut attributes = std::mem::zeroed();
            libc::pthread_mutexattr_init(&mut attributes);
            libc::pthread_mutexattr_setpshared(&mut attributes, libc::PTHREAD_PROCESS_SHARED);
            libc::pthread_mutexattr_setrobust(&mut attributes, libc::PTHREAD_MUTEX_ROBUST);
            libc::pthread_mutex_init(control.alive.as_ptr(), &attributes);
            control
        };
        let mut executor = Self {
            control,
            arena,
            lifeline: None,
            lanes: Lanes::new(LANES),
            reader: Mutex::new(false),
        };
        match program {
            None => kernel::catch_in_host_process(),
            Some(program) => {
                let failed = |why: String| {
                    DeviceError::Backend(format!(
                        "cannot start {}: {why}",
                        program.executable.display()
                    ))
                };
                let memory = executor.arena.file();
                let memory = memory.ok_or_else(|| {
                    failed("the program has closed the descriptor of device memory".into())
                })?;
                let lifeline =
                    spawn::spawn(program, memory, region.file_offset, identity.default_threads);
                executor.lifeline = Some(lifeline.map_err(|error| failed(error.to_string()))?);
                if executor.process().is_none() {
                    return Err(failed(
                        String::from_utf8_lossy(&executor.last_words()).trim().into(),
                    ));
                }
            }
        }
        Ok(executor)
    }

    pub fn identity(&self) -> Identity {
        // SAFETY: it is set before the executor exists, and never again.
        unsafe { self.control.identity.get() }
    }

    pub fn process(&self) -> Option<Process> {
        // SAFETY: the device sets it before `start` returns, and never again.
        Some(unsafe { self.control.process.get() }).filter(|process| process.id != 0)
    }

    /// Takes a lane, and waits if all are busy.
    pub fn turn(&self) -> Result<Turn<'_>, Failure> {
        let index = self.lanes.take(|index| {
            // SAFETY: `drop` retires the lane, or else keeps the arena for ever.
            let start = || unsafe { kernel::start_lane(self.control, index) };
            let thread = self.lifeline.is_none().then(start).transpose().map_err(|error| {
                let why = format!("cannot start a device thread: {error}");
                Failure::Device(DeviceError::Backend(why))
            })?;
            self.control.new_lane.ring();
            Ok(thread)
        })?;
        Ok(Turn { executor: self, index })
    }

    fn relay_output(&self) {
        if !self.control.output.is_empty() {
            let _only_reader = self.reader.lock();
            self.control.output.drain(Stream::write);
        }
    }

    fn last_words(&self) -> Vec<u8> {
        // SAFETY: any bytes are valid, and the device is dead.
        unsafe { self.control.last_words.get() }.into_iter().take_while(|&byte| byte != 0).collect()
    }

    fn process_is_gone(&self) -> bool {
        let alive = self.control.alive.as_ptr();
        // SAFETY: the mutex is initialized. Unlocking it unrepaired makes every later try fail
        // too, and takes it off this thread's robust list.
        self.lifeline.is_some()
            && match unsafe { libc::pthread_mutex_trylock(alive) } {
                libc::EBUSY => false,
                libc::ENOTRECOVERABLE => true,
                // SAFETY: as above.
                _ => unsafe { libc::pthread_mutex_unlock(alive) >= 0 },
            }
    }

    /// Says why the device has stopped, to the holder of `lane`.
    #[cold]
    fn failure(&self, lane: usize) -> Failure {
        self.relay_output();
        if !std::mem::replace(&mut *self.reader.lock(), true) {
            Stream::Err.write(&self.last_words());
        }
        let death = &self.control.death;
        if !death.is_published() {
            let why = "the device process was killed; if nobody did that, \
             the machine may be out of memory";
            return Failure::Device(DeviceError::Backend(why.into()));
        }
        // SAFETY: the record is complete once it is published, and never changes.
        unsafe {
            let cause = match death.cause.get() {
                DeathCause::Fault(cause) => cause,
                DeathCause::Refusal => {
                    let what = String::from_utf8_lossy(death.refusal.get().as_bytes()).into_owned();
                    return Failure::Device(DeviceError::Unsupported(what));
                }
            };
            let stack = death.stack.get();
            let frames = stack.frames().iter().zip(&death.objects).map(|(&address, object)| {
                let (bias, path) = object.get();
                RawFrame {
                    path: OsStr::from_bytes(path.as_bytes()).into(),
                    bias,
                    offset: address.wrapping_sub(bias),
                }
            });
            let elsewhere = death.lane.get().is_some_and(|guilty| guilty != lane);
            Failure::Fault(RawFault { cause, elsewhere, frames: frames.collect() })
        }
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        let threads: Vec<_> = self.lanes.retire().into_iter().flatten().collect();
        if !threads.is_empty() && self.control.death.is_published() {
            // Threads of the faulted kernel are stuck in this memory for good.
            return std::mem::forget(Arc::clone(&self.arena));
        }
        for (thread, lane) in threads.into_iter().zip(&self.control.lanes) {
            // SAFETY: no `Turn` is left, so the host has every lane's turn.
            unsafe { lane.command.set(Command::Retire) };
            lane.request.ring();
            thread.join();
        }
    }
}

impl Turn<'_> {
    fn lane(&self) -> &Lane {
        &self.executor.control.lanes[self.index]
    }

    /// Has the device carry out one command.
    ///
    /// # Safety
    /// The payload is what the command calls for, and its addresses are valid on the device.
    pub unsafe fn send<T: Copy>(
        &mut self,
        command: Command,
        payload: &[T],
    ) -> Result<[usize; 2], Failure> {
        // SAFETY: the host has the turn, and the caller vouches for the command.
        self.exchange(|lane| unsafe {
            lane.set_payload(payload);
            lane.command.set(command);
        })
    }

    /// As [`Turn::send`], for a command that is often the same as the last.
    ///
    /// # Safety
    /// Likewise.
    pub unsafe fn send_words(
        &mut self,
        command: Command,
        words: &[usize],
    ) -> Result<[usize; 2], Failure> {
        // SAFETY: as this function requires. A lane that has answered has had a command.
        unsafe {
            match self.lane().reply.rings() {
                0 => self.send(command, words),
                _ => self.exchange(|lane| lane.repeat_or_set(command, words)),
            }
        }
    }

    /// Lets `prepare` write a command while the host has the turn, and waits for its outcome.
    fn exchange(&mut self, prepare: impl FnOnce(&Lane)) -> Result<[usize; 2], Failure> {
        let (executor, lane) = (self.executor, self.lane());
        let seen = lane.reply.rings();
        // A lane whose last command was never answered belongs to a dead device.
        if executor.control.death.is_published() || lane.request.rings() != seen {
            return Err(executor.failure(self.index));
        }
        prepare(lane);
        lane.request.ring();
        let mut answered = lane.reply.poll(seen);
        while !answered {
            if executor.control.death.is_published() {
                return Err(executor.failure(self.index));
            }
            executor.relay_output();
            answered = lane.reply.sleep(seen, Some(WATCH_INTERVAL));
            if !answered && executor.process_is_gone() {
                return Err(executor.failure(self.index));
            }
        }
        executor.relay_output();
        // SAFETY: the reply gave the turn back.
        unsafe {
            match lane.outcome.get() {
                Outcome::Done(values) => Ok(values),
                Outcome::Failed(len) => {
                    Err(Failure::Command(String::from_utf8_lossy(lane.payload(len)).into()))
                }
            }
        }
    }

    /// Sends `items` in as many commands as it takes. `command` gets each part's first index and
    /// length.
    ///
    /// # Safety
    /// As for [`Turn::send`].
    pub unsafe fn send_all<T: Copy>(
        &mut self,
        items: &[T],
        command: impl Fn(usize, usize) -> Command,
    ) -> Result<(), Failure> {
        let most = PAYLOAD / size_of::<T>();
        for (index, part) in items.chunks(most).enumerate() {
            // SAFETY: as this function requires.
            unsafe { self.send(command(index * most, part.len()), part) }?;
        }
        Ok(())
    }

    /// Reads the device process's own memory.
    ///
    /// # Safety
    /// The range is readable there.
    pub unsafe fn read(&mut self, address: usize, into: &mut [u8]) -> Result<(), Failure> {
        for (index, part) in into.chunks_mut(PAYLOAD).enumerate() {
            // SAFETY: as this function requires; the reply leaves the bytes in the payload.
            unsafe {
                self.send::<u8>(
                    Command::Read { address: address + index * PAYLOAD, count: part.len() },
                    &[],
                )?;
                part.copy_from_slice(self.lane().payload(part.len()));
            }
        }
        Ok(())
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.executor.lanes.give_back(self.index);
    }
}
