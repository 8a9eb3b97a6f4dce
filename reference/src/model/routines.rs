//! Allocation, copies, fills, kernels and queries.

use super::memory::{Address, Data};
use super::order::Access;
use super::{Model, Outcome, defined_if, undefined};
use crate::{
    Answer, Axis, Buffer, Device, Features, POINTER, PeerAccess, Placement, Pointer, Pool, Probe,
    Query, Side, Situation, Spot, Transfer,
};

impl Model {
    fn require_pool(&self, pool: Pool) -> Outcome {
        pool.device().map_or(Ok(()), |device| self.require_device(device))?;
        match pool {
            Pool::Pinned(_) => self.require(Features::PINNED),
            Pool::Managed(_) => self.require(Features::MANAGED),
            Pool::Pageable | Pool::Device(_) => Ok(()),
        }
    }

    pub(super) fn allocate(&mut self, buffer: Buffer, size: usize, pool: Pool) -> Outcome {
        self.require_pool(pool)?;
        defined_if(size > 0, "the size is 0")?;
        defined_if(self.address(buffer, 0).is_err(), "the buffer is allocated already")?;
        self.note(match pool {
            Pool::Pageable => Situation::AllocatePageable,
            Pool::Device(_) => Situation::AllocateDevice,
            Pool::Pinned(_) => Situation::AllocatePinned,
            Pool::Managed(_) => Situation::AllocateManaged,
        });
        self.add_block(Some(buffer), pool, size);
        Ok(())
    }

    pub(super) fn free(&mut self, buffer: Buffer, call: Pool) -> Outcome {
        self.note(Situation::Free);
        self.require_pool(call)?;
        let block = self.address(buffer, 0)?.block;
        let pool = self.block(block).pool;
        self.choice_if(call != pool)?;
        match (pool, call) {
            (Pool::Pinned(_), Pool::Pinned(_)) => {}
            (Pool::Managed(_), Pool::Managed(_) | Pool::Device(_)) => {}
            _ if pool == call => {}
            (_, Pool::Pageable) => return undefined("`free` is given a device's memory"),
            _ => return self.refuse(Situation::WrongFree),
        }
        let is_mapped = self.mappings.iter().any(|mapping| mapping.host.buffer == buffer);
        defined_if(!is_mapped && !self.is_lent(block), "the buffer is mapped or associated")?;
        self.remove_block(block)
    }

    pub(super) fn grant(&mut self, buffer: Buffer, peers: &[Device]) -> Outcome {
        self.note(Situation::Grant);
        self.require(Features::GRANTS)?;
        peers.iter().try_for_each(|&peer| self.require_device(peer))?;
        let at = self.address(buffer, 0)?;
        let block = self.block(at.block);
        let is_for_peers = matches!(block.pool, Pool::Device(owner) if !peers.contains(&owner));
        defined_if(is_for_peers, "only other devices are granted, and only a device's memory")?;
        let (size, revokes) =
            (block.data.bytes.len(), block.peers.iter().any(|it| !peers.contains(it)));
        if self.traits.peers == PeerAccess::Never && !peers.is_empty() {
            return self.refuse(Situation::Unreachable);
        }
        self.note_if(revokes, Situation::GrantRevokes);
        self.block_mut(at.block).peers = peers.to_vec();
        self.order_access(at, size, Access::Write)
    }

    pub(super) fn write(&mut self, to: Spot, len: usize, first: u8) -> Outcome {
        self.note(Situation::Write);
        let to = self.locate_range(to, len)?;
        self.store(to, &Data::of((0..len).map(|index| Some(first.wrapping_add(index as u8)))))
    }

    pub(super) fn point(&mut self, at: Spot, to: Spot) -> Outcome {
        self.note(Situation::Point);
        let (at, to) = (self.locate_range(at, POINTER)?, self.locate(to)?);
        self.store(at, &Data::pointer(to))
    }

    /// One end of a transfer, `skip` bytes on from its pointer.
    fn operand(&mut self, pointer: Pointer, skip: usize, len: usize) -> Outcome<Address> {
        let base = self.locate(pointer.spot)?;
        defined_if(self.fits(base, skip.saturating_add(1)), "it starts outside its memory")?;
        let (at, pool) = (base.advanced(skip), self.block(base.block).pool);
        let reaches = self.reaches(pointer.side, at, len)?;
        let is_borrowed = match pool {
            Pool::Pageable => pointer.side != Side::Host,
            Pool::Device(_) => pointer.side == Side::Host,
            Pool::Pinned(_) | Pool::Managed(_) => false,
        };
        self.choice_if(is_borrowed)?;
        let is_queued = self.current.stream.is_some();
        defined_if(
            !is_queued || reaches && !is_borrowed,
            "a stream takes only memory of its side",
        )?;
        if reaches { Ok(at) } else { self.refuse(Situation::Refused) }
    }

    fn route(&mut self, from: Side, to: Side) -> Outcome {
        self.note(match (from, to) {
            (Side::Host, Side::Host) => Situation::WithinHost,
            (Side::Host, _) => Situation::Upload,
            (_, Side::Host) => Situation::Download,
            _ if from == to => Situation::WithinDevice,
            _ => Situation::BetweenDevices,
        });
        let Some(own) = self.enqueue()?.map(Side::Device) else { return Ok(()) };
        let is_own = [(own, own), (own, Side::Host), (Side::Host, own)].contains(&(from, to));
        defined_if(is_own, "the stream is of another device")
    }

    pub(super) fn transfer(&mut self, transfer: &Transfer) -> Outcome {
        match *transfer {
            Transfer::Fill { to, len, value } => {
                let is_queued = self.current.stream.is_some();
                self.require(if is_queued { Features::MEMSET_ASYNC } else { Features::MEMSET })?;
                self.note(Situation::Fill);
                self.route(to.side, to.side)?;
                if self.is_empty(len == 0, [to])? {
                    return Ok(());
                }
                let to = self.operand(to, 0, len)?;
                let (start, end) = (to.offset, to.offset + len);
                self.note_if(start % 4 != 0, Situation::FillHead);
                self.note_if(end % 4 != 0, Situation::FillTail);
                self.note_if(start.div_ceil(4) < end / 4, Situation::FillWords);
                self.note_if(!(0..128).contains(&value), Situation::FillHighBits);
                self.store(to, &Data::of(vec![Some(value.to_le_bytes()[0]); len]))
            }
            Transfer::Words { to, len, word } => {
                self.require(Features::INSIGHT)?;
                self.note(Situation::Words);
                self.route(to.side, to.side)?;
                let at = self.locate_range(to.spot, len)?;
                let is_aligned = to.spot.copy_on.is_none() && (at.offset | len) % 4 == 0;
                let is_its = to.side != Side::Host && self.block(at.block).pool != Pool::Pageable;
                let is_sound = is_aligned && is_its && self.reaches(to.side, at, len)?;
                defined_if(
                    is_sound,
                    "a device fills only aligned words of a buffer that it reaches",
                )?;
                self.store(at, &Data::of(word.to_le_bytes().repeat(len / 4).into_iter().map(Some)))
            }
            Transfer::Copy { from, to, len } => {
                self.note(Situation::Copy);
                let whole = Placement { offset: 0, dimension: len };
                self.copy(from, to, 1, &[Axis { count: len, from: whole, to: whole }])
            }
            Transfer::Rect { from, to, element, ref axes } => {
                self.note(Situation::Rect);
                self.note_if(axes.len() > 2, Situation::RectSheets);
                self.note_if(element >= 8, Situation::RectWide);
                self.note_if(axes.iter().any(|axis| axis.count > 4), Situation::RectLong);
                defined_if(element > 0 && !axes.is_empty(), "it has no element size or no axis")?;
                self.choice_if(axes.iter().any(|axis| axis.count == 0))?;
                self.copy(from, to, element, axes)
            }
        }
    }

    /// A transfer of nothing still needs good pointers.
    fn is_empty<const N: usize>(&mut self, is_empty: bool, ends: [Pointer; N]) -> Outcome<bool> {
        for pointer in ends.into_iter().filter(|_| is_empty) {
            let at = self.locate(pointer.spot)?;
            defined_if(self.reaches(pointer.side, at, 1)?, "the pointer is not of its side")?;
        }
        Ok(self.note_if(is_empty, Situation::Empty))
    }

    /// A rectangle is its rows, and a plain copy is one row.
    fn copy(&mut self, from: Pointer, to: Pointer, element: usize, axes: &[Axis]) -> Outcome {
        self.route(from.side, to.side)?;
        // A refusal is no excuse for the other pointer.
        self.locate(from.spot).and(self.locate(to.spot))?;
        if self.is_empty(axes.iter().any(|axis| axis.count == 0), [from, to])? {
            return Ok(());
        }
        let sticks_out = |axis: &Axis| {
            [axis.from, axis.to].iter().any(|it| it.offset + axis.count > it.dimension)
        };
        self.choice_if(sticks_out(&axes[0]))?;
        if axes[1..].iter().any(sticks_out) {
            defined_if(self.current.stream.is_none(), "a stream takes only sound rectangles")?;
            return self.refuse(Situation::RectSticksOut);
        }

        // The byte offset of the element at `index` along each axis.
        let place = |side: fn(&Axis) -> Placement, index: &dyn Fn(usize) -> usize| {
            let along = |outer: usize, (number, axis): (usize, &Axis)| {
                outer
                    .saturating_mul(side(axis).dimension)
                    .saturating_add(side(axis).offset + index(number))
            };
            axes.iter().enumerate().fold(0, along).saturating_mul(element)
        };
        let mut end = |pointer, side| {
            let first = place(side, &|_| 0);
            let len = (place(side, &|axis| axes[axis].count - 1) - first).saturating_add(element);
            self.operand(pointer, first, len).map(|at| (at, len, first))
        };
        let (source, destination) = (end(from, |axis| axis.from), end(to, |axis| axis.to));
        let ((from, from_len, from_first), (to, to_len, to_first)) = match (source, destination) {
            (_, skipped @ Err(super::Stop::Skip(_))) => return skipped.map(drop),
            (source, destination) => (source?, destination?),
        };
        defined_if(!from.overlaps(from_len, to, to_len), "the copy overlaps itself")?;
        self.access(from, from_len, Access::Read).and(self.access(to, to_len, Access::Write))?;

        let (row, outer) = axes.split_last().expect("there is an axis");
        for number in 0..outer.iter().map(|axis| axis.count).product() {
            let index = |axis: usize| {
                let Some((this, inner)) = outer[axis..].split_first() else { return 0 };
                number / inner.iter().map(|it| it.count).product::<usize>() % this.count
            };
            let data = self
                .get(from.advanced(place(|it| it.from, &index) - from_first), row.count * element);
            self.put(to.advanced(place(|it| it.to, &index) - to_first), &data);
        }
        Ok(())
    }

    pub(super) fn launch(&mut self, device: Device, probe: Probe) -> Outcome {
        defined_if(
            self.enqueue()?.is_none_or(|own| own == device),
            "the stream is of another device",
        )?;
        let (from, to) = (self.locate(probe.from)?, self.locate(probe.to)?);
        self.run_probe(device, from, to, probe)
    }

    pub(super) fn run_probe(
        &mut self,
        device: Device,
        from: Address,
        to: Address,
        probe: Probe,
    ) -> Outcome {
        self.note(Situation::Probe);
        let Probe { len, add, .. } = probe;
        for at in [from, to] {
            defined_if(
                len > 0 && self.reaches(Side::Device(device), at, len)?,
                "the kernel would fault",
            )?;
        }
        defined_if(from == to || !from.overlaps(len, to, len), "the kernel races with itself")?;
        if (from, add) == (to, 0) {
            // It changes nothing, not even a pointer of which it covers a part.
            return self.access(to, len, Access::Write);
        }
        let mut data = self.load(from, len)?;
        if add != 0 {
            data = Data::of(data.bytes.iter().map(|byte| byte.map(|byte| byte.wrapping_add(add))));
        }
        self.store(to, &data)
    }

    pub(super) fn stray(&mut self, device: Device, at: Spot) -> Outcome {
        self.note(Situation::Stray);
        self.require(Features::FAULTS)?;
        let at = self.locate(at)?;
        defined_if(!self.reaches(Side::Device(device), at, 1)?, "the kernel would not fault")?;
        self.has_faulted = true;
        defined_if(self.order.pending.is_empty(), "work is queued")
    }

    pub(super) fn answer(&mut self, query: Query) -> Outcome<Answer> {
        let truth = match query {
            Query::Read { at, len } => {
                self.note(Situation::Read);
                let at = self.locate_range(at, len)?;
                return Ok(Answer::Bytes(self.load(at, len)?.bytes));
            }
            Query::Follow { at, origin } => {
                self.note(Situation::Follow);
                let (at, origin) = (self.locate_range(at, POINTER)?, self.locate(origin)?);
                let value = self.load_pointer(at)?;
                defined_if(value.block == origin.block, "it points into other memory")?;
                return Ok(Answer::Offset(Some(value.offset.wrapping_sub(origin.offset) as isize)));
            }
            Query::Mappings(device) => {
                self.note(Situation::Mappings);
                self.require(Features::INSIGHT).and(self.require_device(device))?;
                return Ok(Answer::Table(self.table(device)));
            }
            Query::Allocations => {
                self.note(Situation::Allocations);
                self.require(Features::INSIGHT)?;
                return Ok(Answer::Count(
                    self.blocks.iter().filter(|it| it.pool != Pool::Pageable).count(),
                ));
            }
            Query::Present { device, at } => {
                self.note(Situation::Present);
                self.require_device(device)?;
                let byte = self.host_byte(at)?;
                self.containing(device, byte).is_some()
            }
            Query::Accessible { pointer, len } => {
                self.note(Situation::Accessible);
                self.require(Features::ACCESSIBLE)?;
                defined_if(len > 0, "the size is 0")?;
                let at = self.locate(pointer.spot)?;
                self.reaches(pointer.side, at, len)?
            }
        };
        self.note(if truth { Situation::Yes } else { Situation::No });
        Ok(Answer::Truth(truth))
    }
}
