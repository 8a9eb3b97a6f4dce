//! The hook of checked device code.
//!
//! It keeps the shadow up to date and leaves bad accesses in the launch's mailbox. The host, which
//! knows the blocks, makes findings of them.

pub(crate) mod footprint;

use offsim_instrument::hooks::{GLOBAL_PADDING, Global, Link, Op};
use offsim_process::memory::PAGE;
use offsim_process::stack::Stack;
use offsim_runtime::device::Access;
use offsim_sim::checker::{annex_of_device_process, kernel_tag, set_epilogue};

use crate::array::Array;
use crate::bytes::{
    ADDRESSES, Bytes, as_filled, bytes, content, is_checked_function, moved, words_of,
};
use crate::changes::{Grain, for_each_change, is_pointer};
use crate::race::Mode;
use crate::shadow::mailbox::Report;
use crate::shadow::{self, Flaw, Shadow, State, Use, Writer, around};
use crate::{LEFT_FRAMES, busy};

/// Starts to check a device module, if the host does check this run.
///
/// # Errors
/// If the shadow cannot be mapped.
pub fn attach(link: &mut Link, globals: &[Global]) -> std::io::Result<()> {
    if let Some((file, offset)) = annex_of_device_process()
        && rustix::fs::fstat(file)?.st_size as usize > offset
    {
        shadow::open(file, offset)?;
    }
    let Some(shadow) = shadow::existing() else { return Ok(()) };
    for &Global { address, len } in globals {
        // So that what constructors write shows.
        shadow.set(bytes(address, len), State::Synced);
        shadow.set_flaw(bytes(address + len, GLOBAL_PADDING), Flaw::Outside);
    }
    set_epilogue(footprint::deliver);
    *link = Link { table: shadow.table(), hook: Some(hook) };
    Ok(())
}

/// Forgets a device module's variables.
pub fn detach(globals: &[Global]) {
    let Some(shadow) = shadow::existing() else { return };
    for &Global { address, len } in globals {
        shadow.mark(bytes(address + len, GLOBAL_PADDING), false);
        shadow.set(bytes(address, len + GLOBAL_PADDING), State::Newest);
    }
}

crate::hook!(hook => on_operation);

/// One call of the hook. Its `unsafe` methods require that the program is about to make the access,
/// so that a fault on its bytes is the program's own.
struct Call {
    shadow: &'static Shadow,
    code: usize,
}

unsafe extern "C" fn on_operation(address: usize, len: usize, value: usize, op: Op, code: usize) {
    let Some(shadow) = shadow::existing() else { return };
    let range = bytes(address, len);
    if range.end > ADDRESSES.end {
        return;
    }
    if shadow.wants_all() {
        footprint::note(shadow, op, &range, value, code);
    }
    let state =
        (1..=size_of::<u64>()).contains(&len).then(|| shadow.uniform(address, len)).flatten();
    // SAFETY: the program is about to do what `op` says.
    unsafe {
        match (op, state) {
            (Op::Load, Some(State::Newest | State::Synced)) | (Op::Store, Some(State::Newest)) => {}
            // The first write of an element, which has to be fast too.
            (Op::Store, Some(state @ (State::Synced | State::Undefined))) => {
                let new = &value.to_ne_bytes()[..len];
                let stays =
                    is_pointer(new) || (state == State::Synced && is_held(address, len, value));
                shadow.set_scalar(address, len, if stays { State::Synced } else { State::Newest });
            }
            (Op::LoadArray, _) => Array::at(address).iter().for_each(|array| {
                let access = |op, run: Bytes| on_operation(run.start, run.len(), 0, op, code);
                array.for_each_run(|run| {
                    access(Op::LoadBytes, run.clone());
                    if shadow.has(run.clone(), State::Undefined) {
                        array.numbers_in(run).for_each(|it| access(Op::Load, it));
                    }
                });
            }),
            (Op::WroteArray, _) => Array::at(address).iter().for_each(|array| {
                array.for_each_run(|run| on_operation(run.start, run.len(), 0, Op::Wrote, code));
            }),
            (Op::Lend | Op::LendHandle, _) if is_checked_function(value) => {}
            _ => busy::during(|| perform(Call { shadow, code }, op, range, value)),
        }
    }
}

/// # Safety
/// The bytes, at most 8, are readable.
#[inline(always)]
unsafe fn is_held(address: usize, len: usize, value: usize) -> bool {
    // SAFETY: as this function requires.
    unsafe {
        match len {
            8 => (address as *const usize).read_unaligned() == value,
            4 => (address as *const u32).read_unaligned() == value as u32,
            _ => content(&bytes(address, len)).iter().eq(&value.to_ne_bytes()[..len]),
        }
    }
}

/// # Safety
/// The program is about to do what `op` says.
#[inline(never)]
unsafe fn perform(call: Call, op: Op, range: Bytes, value: usize) {
    let (shadow, address, len) = (call.shadow, range.start, range.len());
    // SAFETY: as this function requires.
    unsafe {
        match op {
            Op::Load | Op::AtomicLoad => call.load(range, Use::Value),
            Op::LoadBytes => call.load(range, Use::SomeBytes),
            Op::LoadPart => call.load(range, Use::Part),
            Op::Store => call.store(range, &value.to_ne_bytes()[..len]),
            Op::StoreBytes | Op::AtomicStore => call.overwrite(range),
            Op::AtomicUpdate if call.is_inside(&range, Access::Write) => {
                call.load(range.clone(), Use::Value);
                shadow.set(range, State::Newest);
            }
            Op::Wrote => {
                call.sign(&range);
                call.overwrite(range);
            }
            Op::Copy => call.copy(range, bytes(value, len)),
            Op::Fill => call.fill(range, value as u8),
            Op::Lend => call.lend(address),
            Op::LendHandle => words_of(&range).for_each(|it| call.lend(it)),
            Op::Leave | Op::Undeclare => shadow.set(range, State::Newest),
            // A copy may have left flaws in what was freed there.
            Op::Allocated if address != 0 => shadow.forgive(range),
            Op::Unwound => shadow.forgive(address.saturating_sub(LEFT_FRAMES)..address),
            _ => {}
        }
    }
}

impl Call {
    #[cold]
    fn report(&self, flaw: Flaw, access: Access, run: &Bytes, len: usize) {
        let (Some(tag), &Self { shadow, code }) = (kernel_tag(), self) else { return };
        shadow.mailbox(tag.get()).add(code, flaw, run, || {
            let address = run.start;
            let carry = shadow.carry_at(address).filter(|_| flaw != Flaw::Stale);
            Report { code, flaw, access, address, len, carry, stack: Stack::capture() }
        });
    }

    #[inline]
    fn is_inside(&self, range: &Bytes, access: Access) -> bool {
        let outside = self.shadow.flaws(range.clone()).find(|&(_, flaw)| flaw == Flaw::Outside);
        let report = |(run, _): (Bytes, _)| self.report(Flaw::Outside, access, &run, range.len());
        outside.map(report).is_none()
    }

    unsafe fn load(&self, range: Bytes, usage: Use) {
        if !self.is_inside(&range, Access::Read) {
            return;
        }
        let shadow = self.shadow;
        let is_undefined = || {
            let needed = usage.undefined_for_a_finding(&range);
            let flawed = shadow
                .flaws(needed.clone())
                .filter(|it| matches!(it.1, Flaw::Undefined | Flaw::Outside));
            let mut near = shadow.flaws(around(&range)).filter(|it| it.1 == Flaw::Undefined);
            flawed.map(|(run, _)| run.len()).sum::<usize>() == needed.len()
                // SAFETY: as the type requires, and it is the same page.
                && near.all(|(run, _)| shadow.is_poison(unsafe { content(&run) }))
        };
        let is_bad = |(run, flaw): &(Bytes, Flaw)| match flaw {
            Flaw::Undefined => *run == range && is_undefined(),
            _ => usage != Use::Part,
        };
        if let Some((run, flaw)) = shadow.flaws(range.clone()).find(is_bad) {
            self.report(flaw, Access::Read, &run, range.len());
        }
    }

    fn overwrite(&self, range: Bytes) {
        if self.is_inside(&range, Access::Write) {
            self.shadow.set(range, State::Newest);
        }
    }

    fn store(&self, range: Bytes, new: &[u8]) {
        if self.is_inside(&range, Access::Write) {
            self.shadow.set(range, if is_pointer(new) { State::Synced } else { State::Newest });
        }
    }

    /// A struct assignment leaves the members that it does not change in step with the host.
    unsafe fn replace(&self, range: Bytes, new: &[u8]) {
        for (run, state) in self.shadow.states(range.clone()) {
            let set = |part| self.shadow.set(part, State::Newest);
            match state {
                State::Newest => {}
                State::Synced => {
                    // SAFETY: as the type requires.
                    let (old, new) = (unsafe { content(&run) }, &new[moved(&run, range.start, 0)]);
                    for_each_change(run.start, old, new, Grain::Byte, set);
                }
                State::Undefined | State::Stale => set(run),
            }
        }
    }

    /// Inline code names the writer of the first line only.
    fn sign(&self, range: &Bytes) {
        if range.len() > size_of::<u64>() {
            self.shadow.set_writers(range.clone(), |_| Writer::at(self.code));
        }
    }

    unsafe fn copy(&self, range: Bytes, source: Bytes) {
        if !(self.is_inside(&source, Access::Read) & self.is_inside(&range, Access::Write)) {
            return;
        }
        let carried = self.shadow.carried(source.clone(), range.start, self.code);
        if carried.iter().any(|&(_, flaw)| flaw == Flaw::Tainted) {
            kernel_tag().inspect(|tag| self.shadow.mailbox(tag.get()).note_tainted());
        }
        self.sign(&range);
        // SAFETY: as the type requires.
        unsafe { self.replace(range, content(&source)) };
        carried.into_iter().for_each(|(run, flaw)| self.shadow.set_flaw(run, flaw));
    }

    unsafe fn fill(&self, range: Bytes, byte: u8) {
        if self.is_inside(&range, Access::Write) {
            self.sign(&range);
            // SAFETY: as the type requires.
            as_filled(range, byte, |part, new| unsafe { self.replace(part, new) });
        }
    }

    /// Code without hooks may write from `address` on, for all we know up to the end of the block.
    /// A page of good bytes ends the search, or a loop that lends each element would take too long.
    fn lend(&self, mut address: usize) {
        let next_flaw = |from| self.shadow.flaws(bytes(from, PAGE)).next();
        while let Some((run, _)) = next_flaw(address).filter(|&(_, flaw)| flaw != Flaw::Outside) {
            address = run.end;
            self.shadow.set(run, State::Synced);
        }
    }
}

/// How `op` uses the bytes at its address, and those at its value.
#[inline(always)]
pub(crate) fn modes(op: Op) -> [Option<Mode>; 2] {
    match op {
        Op::Load | Op::LoadBytes | Op::LoadPart => [Some(Mode::Read), None],
        Op::Store | Op::StoreBytes | Op::Fill | Op::Wrote => [Some(Mode::Write), None],
        Op::AtomicLoad | Op::AtomicStore | Op::AtomicUpdate => [Some(Mode::Atomic), None],
        Op::Copy => [Some(Mode::Write), Some(Mode::Read)],
        _ => [None, None],
    }
}
