//! A counter that one side rings and the other waits on, across processes.
//!
//! A futex alone costs about 15 microseconds a round trip, and spinning alone starves the other
//! side on a crowded machine. So a waiter spins, then yields, then sleeps.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rustix::thread::futex::{self, Flags, Timespec};

const SPIN: Duration = Duration::from_micros(4);
/// Reading the clock takes as long as an answer may, so it is read after this many spins.
const SPINS_PER_LOOK: usize = 16;
const YIELD: Duration = Duration::from_micros(50);
/// A yield this slow went to an unrelated, busy process.
const SLOW_YIELD: Duration = Duration::from_micros(500);
const BAN_FACTOR: u32 = 20;
const MAX_BAN: Duration = Duration::from_millis(200);

/// A yield this slow ran another thread, so the processor is crowded.
const CROWDED_YIELD: Duration = Duration::from_nanos(1500);
/// In a crowd, two sides that give up early are seldom running at once. This outlasts the peer's
/// wait for its processor, and then they stay in step for a time slice.
const LONG_SPIN: Duration = Duration::from_micros(200);

thread_local! {
    static YIELDS: Ban = const { Ban::new() };
    static LONG_SPINS: Ban = const { Ban::new() };
    static LAST_YIELD: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Keeps a thread for a while from a way of waiting that did harm.
struct Ban(Cell<Option<Instant>>);

impl Ban {
    const fn new() -> Self {
        Self(Cell::new(None))
    }

    fn holds_at(&self, now: Instant) -> bool {
        self.0.get().is_some_and(|until| until > now)
    }

    fn impose(&self, length: Duration) {
        self.0.set(Some(Instant::now() + length));
    }
}

/// The lowest bit of a bell's state, below the count.
const SLEEPING: u32 = 1;
const RING: u32 = 2;

/// For one waiter at a time.
///
/// A spinning waiter takes the cache line back between any two of the ringer's accesses, so a ring
/// is one atomic operation.
#[repr(C)]
pub struct Doorbell {
    state: AtomicU32,
    ringer_cpu: AtomicU32,
}

pub fn current_cpu() -> u32 {
    // SAFETY: it has no preconditions.
    unsafe { libc::sched_getcpu() as u32 }
}

impl Doorbell {
    pub fn rings(&self) -> u32 {
        self.state.load(Ordering::Acquire) / RING
    }

    pub fn ring(&self) {
        let cpu = current_cpu();
        if self.ringer_cpu.load(Ordering::Relaxed) != cpu {
            self.ringer_cpu.store(cpu, Ordering::Relaxed);
        }
        self.wake_from(self.state.fetch_add(RING, Ordering::SeqCst));
    }

    /// Ends a [`Doorbell::sleep`] early.
    pub fn wake(&self) {
        self.wake_from(self.state.load(Ordering::SeqCst));
    }

    fn wake_from(&self, state: u32) {
        if state & SLEEPING != 0 {
            // It fails only for a bad address.
            let _ = futex::wake(&self.state, Flags::empty(), 1);
        }
    }

    /// Whether the last ring came from the processor that runs this thread.
    pub fn was_rung_from_here(&self) -> bool {
        self.ringer_cpu.load(Ordering::Relaxed) == current_cpu()
    }

    /// Waits briefly for the count to differ from `seen`, and says whether it does.
    pub fn poll(&self, seen: u32) -> bool {
        // Spinning cannot help a peer that needs this very processor.
        let is_apart = !self.was_rung_from_here();
        if is_apart && self.spin(seen) {
            return true;
        }
        let start = Instant::now();
        let may_yield = !YIELDS.with(|ban| ban.holds_at(start));
        if is_apart {
            let is_long =
                LAST_YIELD.get() > CROWDED_YIELD && !LONG_SPINS.with(|ban| ban.holds_at(start));
            if self.spin_until(seen, start + if is_long { LONG_SPIN } else { SPIN }) {
                return true;
            }
            if is_long {
                // The peer is at real work, and may want this processor for it.
                LONG_SPINS.with(|ban| ban.impose(LONG_SPIN));
            }
        }
        may_yield && self.yield_a_while(seen)
    }

    fn yield_a_while(&self, seen: u32) -> bool {
        let mut now = Instant::now();
        let end = now + YIELD;
        while self.rings() == seen {
            if now >= end {
                return false;
            }
            std::thread::yield_now();
            let took = now.elapsed();
            now += took;
            LAST_YIELD.set(took);
            if took > SLOW_YIELD {
                YIELDS.with(|ban| ban.impose(MAX_BAN.min(took * BAN_FACTOR)));
            }
        }
        true
    }

    fn spin_until(&self, seen: u32, end: Instant) -> bool {
        while !self.spin(seen) {
            if Instant::now() >= end {
                return false;
            }
        }
        true
    }

    fn spin(&self, seen: u32) -> bool {
        (0..SPINS_PER_LOOK).any(|_| {
            std::hint::spin_loop();
            self.rings() != seen
        })
    }

    /// Sleeps until the count differs from `seen`, or less, and says whether it does.
    pub fn sleep(&self, seen: u32, timeout: Option<Duration>) -> bool {
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        self.state.fetch_or(SLEEPING, Ordering::SeqCst);
        // A changed count, a signal and a timeout all just end the sleep.
        let _ = futex::wait(&self.state, Flags::empty(), seen * RING + SLEEPING, timeout.as_ref());
        self.state.fetch_and(!SLEEPING, Ordering::SeqCst);
        self.rings() != seen
    }

    /// Waits for as long as it takes the count to differ from `seen`.
    pub fn wait(&self, seen: u32) {
        if !self.poll(seen) {
            while !self.sleep(seen, None) {}
        }
    }
}
