//! Hands out a device's lanes, each to one thread at a time.

use parking_lot::{Condvar, Mutex};

/// `T` is what serves a lane that has been started.
pub struct Lanes<T> {
    state: Mutex<State<T>>,
    freed: Condvar,
    most: usize,
}

struct State<T> {
    idle: Vec<usize>,
    started: Vec<T>,
}

impl<T> Lanes<T> {
    pub fn new(most: usize) -> Self {
        let state = State { idle: Vec::new(), started: Vec::new() };
        Self { state: Mutex::new(state), freed: Condvar::new(), most }
    }

    /// Takes an idle lane, or has `start` start the next one, or else waits.
    pub fn take<E>(&self, start: impl FnOnce(usize) -> Result<T, E>) -> Result<usize, E> {
        let mut state = self.state.lock();
        while state.idle.is_empty() && state.started.len() == self.most {
            self.freed.wait(&mut state);
        }
        if let Some(index) = state.idle.pop() {
            return Ok(index);
        }
        let index = state.started.len();
        state.started.push(start(index)?);
        Ok(index)
    }

    pub fn give_back(&self, index: usize) {
        self.state.lock().idle.push(index);
        self.freed.notify_one();
    }

    /// What serves each started lane, in order.
    pub fn retire(&mut self) -> Vec<T> {
        std::mem::take(&mut self.state.get_mut().started)
    }
}
