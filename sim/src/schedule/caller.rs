//! What is known of the calling thread.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Error, Result};

/// Never reused, unlike a `pthread_t`. Not `std`'s, whose handle takes the loader's lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ThreadId(u64);

thread_local! {
    static ID: Cell<Option<ThreadId>> = const { Cell::new(None) };
    /// Set while this thread runs a user's closure, whose own operation could never end first.
    static IN_CLOSURE: Cell<bool> = const { Cell::new(false) };
}

/// Runs a user's closure.
pub(crate) fn as_closure<T>(body: impl FnOnce() -> T) -> T {
    let outer = IN_CLOSURE.replace(true);
    let result = body();
    IN_CLOSURE.set(outer);
    result
}

/// Fails inside a user's closure.
pub(crate) fn refuse_in_closure() -> Result<()> {
    if IN_CLOSURE.get() { Err(Error::NotPermitted) } else { Ok(()) }
}

pub(super) fn is_in_closure() -> bool {
    IN_CLOSURE.get()
}

pub(crate) fn this_thread() -> ThreadId {
    static THREADS: AtomicU64 = AtomicU64::new(0);
    let id = ID.get().unwrap_or_else(|| ThreadId(THREADS.fetch_add(1, Ordering::Relaxed)));
    ID.set(Some(id));
    id
}
