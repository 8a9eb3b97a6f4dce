use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use offsim_runtime::device::DamageKind;
use offsim_runtime::{DeviceAddr, DeviceSpan};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::heap::{GuardBudget, Heap, LARGE, SMALL_GUARDS, SMALL_GUARDS_PER_ORIGIN};
use super::*;
use crate::Error;
use crate::agent::Agents;

const CAPACITY: usize = 64 << 20;

/// A heap, and the pages that a device process would have after following its changes.
struct Fixture {
    heap: Heap,
    pages: BTreeMap<usize, usize>,
    live_guards: GuardBudget,
    _arena: Arena,
}

impl Fixture {
    fn new() -> Self {
        let arena = Arena::new(1 << 30).unwrap();
        let live_guards = GuardBudget::default();
        let viewers = Agents::gpu(0);
        // SAFETY: the fixture keeps the arena, and this is its only heap.
        let heap = unsafe {
            Heap::new(arena.region(0, 1 << 30), CAPACITY, 256, 0, viewers, live_guards.clone())
        };
        Self { heap, pages: BTreeMap::new(), live_guards, _arena: arena }
    }

    /// Uses up the guards for small blocks from origin 0.
    fn without_small_guards() -> Self {
        let mut fixture = Self::new();
        for _ in 0..SMALL_GUARDS + SMALL_GUARDS_PER_ORIGIN {
            let address = fixture.heap.allocate(1, 0).unwrap();
            fixture.heap.free(address).unwrap();
        }
        fixture
    }

    fn kernel_reaches(&mut self, address: DeviceAddr) -> bool {
        let mut changes = Vec::new();
        self.heap.take_changes(0, &mut changes);
        for change in changes {
            match change {
                PageChange::Map { address, len, .. } => {
                    assert_eq!(self.pages.insert(address, len), None)
                }
                PageChange::Seal { address, len } => {
                    // One seal can cover several neighbours, but no part of one.
                    let sealed = self.pages.extract_if(address..address + len, |_, _| true);
                    let sealed: Vec<_> = sealed.map(|(start, len)| start..start + len).collect();
                    let ends = (sealed[0].start, sealed[sealed.len() - 1].end);
                    assert_eq!(ends, (address, address + len));
                }
            }
        }
        self.pages
            .range(..=address.0)
            .next_back()
            .is_some_and(|(start, len)| address.0 < start + len)
    }

    fn bytes(&mut self, span: DeviceSpan, intent: Intent) -> &mut [u8] {
        // SAFETY: the heap has checked the range, and the borrow keeps everything else away.
        unsafe { std::slice::from_raw_parts_mut(self.heap.open(span, intent).unwrap(), span.len()) }
    }

    fn is_guarded(&mut self, size: usize, origin: usize) -> bool {
        let address = self.heap.allocate(size, origin).unwrap();
        !self.kernel_reaches(address + size.next_multiple_of(256))
    }
}

#[test]
fn large_blocks_and_new_origins_keep_their_guards_past_the_budget() {
    assert!(Fixture::new().is_guarded(10, 0));
    let mut fixture = Fixture::without_small_guards();
    assert!(!fixture.is_guarded(10, 0) && !fixture.is_guarded(LARGE - 1, 0));
    assert!(fixture.is_guarded(LARGE, 0) && fixture.is_guarded(10, 1));
}

#[test]
fn the_largest_blocks_keep_their_guards_however_many_are_live() {
    let mut fixture = Fixture::new();
    fixture.live_guards.0.store(20_000, Ordering::Relaxed);
    assert!(!fixture.is_guarded(LARGE, 0) && fixture.is_guarded(64 << 10, 0));
    fixture.live_guards.0.store(30_000, Ordering::Relaxed);
    assert!(!fixture.is_guarded(64 << 10, 0) && fixture.is_guarded(1 << 20, 0));
}

#[test]
fn what_is_not_overwritten_is_poison_even_on_reused_pages() {
    let mut fixture = Fixture::new();
    for _ in 0..2 {
        let block = fixture.heap.allocate(10_000, 0).unwrap();
        fixture.bytes((block + 5).span(3), Intent::Overwrite).fill(1);
        let mut expected = vec![poison::fresh(0); 10_000];
        expected[5..8].fill(1);
        assert!(fixture.bytes(block.span(10_000), Intent::Keep) == expected);
        fixture.bytes(block.span(10_000), Intent::Keep).fill(2);
        fixture.heap.free(block).unwrap();
    }
}

#[test]
fn a_write_to_any_byte_of_padding_is_noticed_once() {
    for mut fixture in [Fixture::new(), Fixture::without_small_guards()] {
        for offset in 100..256 {
            let block = fixture.heap.allocate(100, 0).unwrap();
            let view = fixture.heap.open(block.span(100), Intent::Keep).unwrap();
            // SAFETY: the padding is mapped too.
            unsafe { view.add(offset).write(0) };
            fixture.heap.check_after_kernel(block);
            fixture.heap.free(block).unwrap();
            let found: Vec<_> =
                fixture.heap.damage.drain(..).map(|damage| (damage.address, damage.kind)).collect();
            assert_eq!(found, [(block + offset, DamageKind::Overrun)]);
        }
    }
}

#[test]
fn capacity_goes_in_units_of_the_alignment_and_comes_back() {
    let mut heap = Fixture::new();
    let most = heap.heap.allocate(CAPACITY - 257, 0).unwrap();
    assert!(matches!(heap.heap.allocate(257, 0), Err(Error::OutOfMemory)));
    heap.heap.allocate(1, 0).unwrap();
    assert!(matches!(heap.heap.allocate(1, 0), Err(Error::OutOfMemory)));
    heap.heap.free(most).unwrap();
    assert!(heap.heap.free(most).is_err() && heap.heap.allocate(CAPACITY - 256, 0).is_ok());
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn blocks_keep_their_bytes_and_bounds(
        steps in prop::collection::vec((1..6000usize, any::<bool>(), any::<bool>()), 1..200),
    ) {
        let mut fixture = Fixture::without_small_guards();
        let mut live: Vec<(DeviceSpan, u8)> = Vec::new();
        for (tag, (size, frees, launches)) in (0..).zip(steps) {
            let block = fixture.heap.allocate(size, size % 2).unwrap().span(size);
            prop_assert_eq!(block.start().0 % 256, 0);
            prop_assert_eq!(fixture.heap.block_at(block.start() + (size - 1)), Some(block));
            prop_assert!(fixture.heap.block_at(block.end()).is_none());
            prop_assert!(fixture.heap.open(block.start().span(size + 1), Intent::Keep).is_none());
            fixture.bytes(block, Intent::Overwrite).fill(tag);
            live.push((block, tag));
            if frees {
                let (gone, _) = live.swap_remove(size % live.len());
                fixture.heap.free(gone.start()).unwrap();
                prop_assert!(fixture.heap.block_at(gone.start()).is_none());
                let must_fault = launches && gone.len() >= LARGE;
                prop_assert!(!must_fault || !fixture.kernel_reaches(gone.start()));
            }
        }
        for (block, tag) in live {
            prop_assert!(fixture.kernel_reaches(block.start() + (block.len() - 1)));
            prop_assert!(fixture.bytes(block, Intent::Keep).iter().all(|&byte| byte == tag));
        }
        fixture.heap.check_all();
        prop_assert_eq!(&fixture.heap.damage, &[]);
    }
}
