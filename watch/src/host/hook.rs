//! The hook of checked host code.

use std::cell::RefCell;

use offsim_instrument::hooks::{Hook, Op};
use offsim_process::stack::bounds_of_this_thread;

use super::filter::Reason;
use super::objects::Origin;
use super::table::Cache;
use super::writes::{Author, New};
use super::{Watch, existing};
use crate::array::Array;
use crate::bytes::{ADDRESSES, Bytes, as_filled, bytes, is_checked_function, words_of};
use crate::race::{Mode, Toucher, stack_at};
use crate::shadow::Use;
use crate::{LEFT_FRAMES, busy};

#[derive(Default)]
struct Thread {
    cache: Cache,
    stack: Option<Bytes>,
}

thread_local! {
    static THREAD: RefCell<Thread> = RefCell::default();
}

crate::hook!(hook => on_operation);

pub fn entry() -> Hook {
    hook
}

unsafe extern "C" fn on_operation(address: usize, len: usize, value: usize, op: Op, code: usize) {
    let Some(watch) = existing() else { return };
    // It does nothing in a signal handler that has interrupted it, or while the thread ends.
    let _ = THREAD.try_with(|thread| {
        let Ok(mut thread) = thread.try_borrow_mut() else { return };
        let range = bytes(address, len);
        // SAFETY: the program is about to do what `op` says.
        unsafe {
            if range.end <= ADDRESSES.end
                && !watch.try_scalar(&thread.cache, op, &range, value, code)
            {
                busy::unless_busy(|| watch.perform(&mut thread, op, range, value, code));
            }
        }
    });
}

impl Thread {
    fn stack(&mut self) -> &Bytes {
        self.stack.get_or_insert_with(bounds_of_this_thread)
    }
}

/// Its `unsafe` methods require that the program is about to do what `op` says, so that a fault on
/// its bytes is the program's own.
impl Watch {
    #[inline(always)]
    unsafe fn try_scalar(
        &'static self,
        cache: &Cache,
        op: Op,
        range: &Bytes,
        value: usize,
        code: usize,
    ) -> bool {
        let mode = match op {
            Op::Load => Mode::Read,
            Op::Store => Mode::Write,
            _ => return false,
        };
        if self.recording().is_some_and(|order| !order.try_access(code, mode, range)) {
            return false;
        }
        let at = range.start;
        // SAFETY: as the type requires.
        unsafe {
            match (op, range.len()) {
                (Op::Load, len @ ..=8) => self.try_load(cache, at, len),
                (Op::Store, 8) => self.try_store(cache, at, value.to_ne_bytes(), code),
                (Op::Store, 4) => self.try_store(cache, at, (value as u32).to_ne_bytes(), code),
                (Op::Store, 2) => self.try_store(cache, at, (value as u16).to_ne_bytes(), code),
                (Op::Store, 1) => self.try_store(cache, at, [value as u8], code),
                _ => false,
            }
        }
    }

    #[inline(never)]
    unsafe fn perform(
        &'static self,
        thread: &mut Thread,
        op: Op,
        range: Bytes,
        value: usize,
        code: usize,
    ) {
        let (address, cache, author) = (range.start, &mut thread.cache, Author::Code(code));
        if let Some(order) = self.recording() {
            let [at_address, at_value] = crate::kernel::modes(op);
            at_value.inspect(|&mode| order.access(code, mode, bytes(value, range.len())));
            at_address.inspect(|&mode| order.access(code, mode, range.clone()));
            if matches!(op, Op::Leave | Op::Undeclare) {
                order.access(code, Mode::End, range.clone());
            }
            if op == Op::Synchronize || at_address == Some(Mode::Atomic) {
                order.synchronize();
            }
        }
        // SAFETY: as this function requires.
        unsafe {
            match op {
                Op::Load | Op::AtomicLoad => self.read(cache, range, Use::Value, code),
                Op::LoadBytes => self.read(cache, range, Use::SomeBytes, code),
                Op::LoadPart => self.read(cache, range, Use::Part, code),
                Op::Store => {
                    let new = &value.to_ne_bytes()[..range.len()];
                    self.write(cache, range, New::Coming(new), author);
                }
                Op::StoreBytes | Op::AtomicStore => self.write(cache, range, New::Unknown, author),
                Op::AtomicUpdate => {
                    self.read(cache, range.clone(), Use::Value, code);
                    self.write(cache, range, New::Unknown, author);
                }
                Op::Copy => self.copy(cache, range, value, code),
                Op::Fill if self.is_wanted(&range) => {
                    as_filled(range, value as u8, |part, new| {
                        self.write(cache, part, New::Coming(new), author)
                    });
                }
                Op::Wrote => self.write(cache, range, New::InPlace, author),
                Op::Lend if self.is_wanted(&bytes(address, 1)) && !is_checked_function(value) => {
                    self.lend(cache, address, code);
                }
                Op::LendHandle if !is_checked_function(value) => {
                    words_of(&range).for_each(|pointer| self.lend(cache, pointer, code));
                }
                Op::LoadArray => Array::at(address).iter().for_each(|array| {
                    array.for_each_run(|run| {
                        self.perform(thread, Op::LoadBytes, run.clone(), 0, code);
                        if self.filter.has(&run, Reason::Undefined) {
                            let read = |it| self.read(&mut thread.cache, it, Use::Value, code);
                            array.numbers_in(run).for_each(read);
                        }
                    });
                }),
                Op::WroteArray => Array::at(address).iter().for_each(|array| {
                    array.for_each_run(|run| self.perform(thread, Op::Wrote, run, 0, code));
                }),
                Op::Allocated if address != 0 => {
                    self.end_object(&range);
                    self.objects.insert(range, Origin::Heap(code));
                }
                Op::Free => self.free(address, code),
                // A coroutine's variables lie in the heap.
                Op::Declared if thread.stack().contains(&address) => {
                    self.objects.insert(range, Origin::Stack);
                }
                Op::Undeclare => {
                    self.objects.remove(address);
                    self.end_object(&range);
                }
                Op::Leave => self.end_object(&range),
                Op::Unwound if thread.stack().contains(&address) => {
                    let left = thread.stack().start..address;
                    self.objects.remove_frames(&left).iter().for_each(|it| self.end_object(it));
                    self.end_object(&(left.start.max(address - LEFT_FRAMES)..address));
                }
                Op::Abort => self.flush(),
                Op::Started => self.start_main(),
                _ => {}
            }
        }
    }

    #[inline]
    pub(super) fn is_wanted(&self, range: &Bytes) -> bool {
        self.filter.has(range, Reason::Listed) || self.filter.has(range, Reason::Undefined)
    }

    fn free(&'static self, address: usize, code: usize) {
        let Some(object) = self.objects.remove(address) else { return };
        self.recording()
            .inspect(|order| order.free(object.clone(), || Toucher::Free(stack_at(code))));
        self.end_object(&object);
    }

    fn start_main(&self) {
        for variable in
            self.table.read().declared.values().filter(|it| !it.is_past_constructors.get())
        {
            variable.changes().for_each(|part| variable.set_changed(&part, false));
            variable.is_past_constructors.set(true);
        }
    }
}
