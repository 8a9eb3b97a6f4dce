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

thread_local! {
    static NO_YIELD_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// For one waiter at a time.
#[repr(C)]
pub struct Doorbell {
    rings: AtomicU32,
    sleeping: AtomicU32,
    ringer_cpu: AtomicU32,
}

fn current_cpu() -> u32 {
    // SAFETY: it has no preconditions.
    unsafe { libc::sched_getcpu() as u32 }
}

impl Doorbell {
    pub fn rings(&self) -> u32 {
        self.rings.load(Ordering::Acquire)
    }

    pub fn ring(&self) {
        self.ringer_cpu.store(current_cpu(), Ordering::Relaxed);
        self.rings.fetch_add(1, Ordering::SeqCst);
        self.wake();
    }

    /// Ends a [`Doorbell::sleep`] early.
    pub fn wake(&self) {
        if self.sleeping.load(Ordering::SeqCst) != 0 {
            // It fails only for a bad address.
            let _ = futex::wake(&self.rings, Flags::empty(), 1);
        }
    }

    /// Waits a few microseconds for the count to differ from `seen`, and says whether it does.
    pub fn poll(&self, seen: u32) -> bool {
        // Spinning cannot help a peer that needs this very processor.
        let is_apart = self.ringer_cpu.load(Ordering::Relaxed) != current_cpu();
        if is_apart && self.spin(seen) {
            return true;
        }
        let (start, spin) = (Instant::now(), if is_apart { SPIN } else { Duration::ZERO });
        let mut now = start;
        while self.rings() == seen {
            if now - start < spin {
                if self.spin(seen) {
                    break;
                }
                now = Instant::now();
            } else if now - start < YIELD && NO_YIELD_UNTIL.get().is_none_or(|until| until <= now) {
                std::thread::yield_now();
                let took = now.elapsed();
                now += took;
                if took > SLOW_YIELD {
                    NO_YIELD_UNTIL.set(Some(now + MAX_BAN.min(took * BAN_FACTOR)));
                }
            } else {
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
        self.sleeping.store(1, Ordering::SeqCst);
        // A changed count, a signal and a timeout all just end the sleep.
        let _ = futex::wait(&self.rings, Flags::empty(), seen, timeout.as_ref());
        self.sleeping.store(0, Ordering::SeqCst);
        self.rings() != seen
    }

    /// Waits for as long as it takes the count to differ from `seen`.
    pub fn wait(&self, seen: u32) {
        if !self.poll(seen) {
            while !self.sleep(seen, None) {}
        }
    }
}
