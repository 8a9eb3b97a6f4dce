//! Proposes allocations, transfers, kernels and stream operations.

use offsim_reference::{
    Axis, Buffer, Device, Event, Op, Placement, Pointer, Pool, Probe, Query, Side, Spot, Stream,
    Transfer,
};

use super::{Builder, Scale};

const MOST_BUFFERS: usize = 7;
const EVENTS: usize = 3;

/// A buffer or a mapped copy, whole.
#[derive(Clone, Copy)]
pub(super) struct Area {
    pub start: Spot,
    pub len: usize,
    pub pool: Pool,
}

impl Builder<'_> {
    pub(super) fn allocate_first(&mut self) {
        self.allocate_in(Pool::Pageable);
        let device = self.device();
        self.allocate_in(Pool::Device(device));
        for _ in 0..self.within(1..=2) {
            self.allocate();
        }
    }

    fn pool(&mut self) -> Pool {
        let device = self.device();
        let (pageable, own) = (Pool::Pageable, Pool::Device(device));
        [pageable, pageable, own, own, Pool::Pinned(device), Pool::Managed(device)][self.below(6)]
    }

    pub(super) fn allocate(&mut self) -> Option<()> {
        let pool = self.pool();
        self.allocate_in(pool)
    }

    fn allocate_in(&mut self, pool: Pool) -> Option<()> {
        let buffer =
            (0..MOST_BUFFERS as u8).map(Buffer).find(|&it| self.model.buffer(it).is_none())?;
        let size = match self.below(100) {
            50.. if self.scale == Scale::Large => self.within(4090..=4700),
            _ if self.scale == Scale::Large => self.within(256..=1100),
            98.. => 256,
            70.. => self.within(1..=70),
            _ => 8 * self.within(3..=8),
        };
        self.propose(Op::Allocate { buffer, size, pool })?;
        let first = self.below(256) as u8;
        if self.chance(10) {
            None
        } else {
            self.propose(Op::Write { to: buffer.at(0), len: size, first })
        }
    }

    pub(super) fn free(&mut self) -> Option<()> {
        let buffers: Vec<_> = self.model.buffers().collect();
        let (whole, pool) = self.pick(&buffers).filter(|_| buffers.len() > 2)?;
        let pool = if self.chance(30) { self.pool() } else { pool };
        self.propose(Op::Free { buffer: whole.buffer, pool })
    }

    pub(super) fn grant(&mut self) -> Option<()> {
        let Area { start, pool, .. } =
            self.area(|it| matches!(it.pool, Pool::Device(_)) && it.start.copy_on.is_none())?;
        let peers = self
            .model
            .devices()
            .filter(|&it| Some(it) != pool.device() && self.chance(60))
            .collect();
        self.propose(Op::Grant { buffer: start.buffer, peers })
    }

    pub(super) fn area(&mut self, is_wanted: impl Fn(&Area) -> bool) -> Option<Area> {
        let buffers =
            self.model.buffers().map(|(it, pool)| Area { start: it.start(), len: it.len, pool });
        let copies = self.model.mapped().map(|(device, it)| Area {
            start: it.start().on(device),
            len: it.len,
            pool: Pool::Device(device),
        });
        let areas: Vec<_> = buffers.chain(copies).filter(is_wanted).collect();
        self.pick(&areas)
    }

    /// An area that work on `device` can usually use, or any.
    fn area_for(&mut self, device: Option<Device>) -> Option<Area> {
        let is_usable = |it: &Area| {
            it.pool != Pool::Pageable
                && [Side::Host, Side::Device(device.unwrap_or(Device(0)))]
                    .contains(&it.pool.owner())
        };
        if device.is_none() || self.chance(15) { self.area(|_| true) } else { self.area(is_usable) }
    }

    /// Where `len` bytes can lie in an area: often at one of its ends.
    fn place(&mut self, area: Area, len: usize) -> Spot {
        let room = area.len.saturating_sub(len);
        area.start.advanced([0, room, self.within(0..=room), self.within(0..=room)][self.below(4)])
    }

    pub(super) fn part(&mut self, area: Area) -> (Spot, usize) {
        let len = match self.below(8) {
            0..3 => self.within(1..=area.len.min(12)),
            3 => area.len,
            _ => self.within(1..=area.len),
        };
        (self.place(area, len), len)
    }

    /// The same, but now and then empty or too long.
    fn daring_part(&mut self, area: Area) -> (Spot, usize) {
        let (spot, len) = self.part(area);
        let rest = area.start.offset + area.len - spot.offset;
        match self.below(25) {
            24 => (spot, 0),
            22.. => (spot, rest + self.within(1..=4)),
            _ => (spot, len),
        }
    }

    /// Mostly the side whose memory it is.
    fn side(&mut self, area: Area) -> Side {
        let is_shared = matches!(area.pool, Pool::Pinned(_) | Pool::Managed(_));
        match self.below(20) {
            19 => Side::Host,
            roll if roll >= 17 || is_shared && roll >= 8 => Side::Device(self.device()),
            _ => area.pool.owner(),
        }
    }

    /// The stream of the next transfer or kernel, with its device.
    fn queue(&mut self) -> (Option<Stream>, Option<Device>) {
        let streams = if self.streams.is_empty() || self.chance(15) {
            Vec::new()
        } else {
            self.streams.clone()
        };
        self.pick(&streams).unzip()
    }

    /// Work that would race with other streams may be ordered after them by events.
    fn propose_work(&mut self, op: Op) -> Option<()> {
        let Some(stream) = op.queued_on() else { return self.propose(op) };
        self.propose(op.clone()).or_else(|| {
            let busy = |&(other, _): &(Stream, _)| other != stream && self.model.is_busy(other);
            let others: Vec<_> = self.model.streams().filter(busy).collect();
            let (other, _) = self.pick(&others)?;
            let event = Event(self.below(EVENTS) as u8);
            let ordered = [Op::Record(event, other), Op::Await(event, stream), op];
            let mut trial = self.model.clone();
            ordered.iter().try_for_each(|op| self.known.step(&mut trial, op).ok().map(drop))?;
            ordered.into_iter().try_for_each(|op| self.propose(op))
        })
    }

    /// An area and its side, for the end of a transfer that is on the stream's device, if there is one.
    fn near_end(&mut self, device: Option<Device>) -> Option<(Area, Side)> {
        let area = self.area_for(device)?;
        Some((area, device.map_or_else(|| self.side(area), Side::Device)))
    }

    /// The source and the destination.
    fn ends(&mut self, device: Option<Device>) -> Option<[(Area, Side); 2]> {
        let (near, far) = (self.near_end(device)?, self.area(|_| true)?);
        let far = (far, self.side(far));
        Some(if self.chance(50) { [near, far] } else { [far, near] })
    }

    pub(super) fn write(&mut self) -> Option<()> {
        let area = self.area(|_| true)?;
        let ((to, len), first) = (self.part(area), self.below(256) as u8);
        self.propose(Op::Write { to, len, first })
    }

    fn word(&mut self) -> u32 {
        u32::from_le_bytes([(); 4].map(|()| self.below(256) as u8))
    }

    pub(super) fn fill(&mut self) -> Option<()> {
        let (stream, device) = self.queue();
        let (area, side) = self.near_end(device)?;
        let (spot, len) = self.daring_part(area);
        let word = self.word().cast_signed();
        let value = [word & 0x7f, word & 0xff, word % 256, word][self.below(4)];
        self.propose_work(Op::Transfer(
            Transfer::Fill { to: spot.seen_from(side), len, value },
            stream,
        ))
    }

    pub(super) fn fill_words(&mut self) -> Option<()> {
        let (stream, device) = self.queue();
        let device = device.unwrap_or_else(|| self.device());
        let area = self.area_for(Some(device))?;
        let (spot, len) = self.part(area);
        let to = Spot { offset: spot.offset / 4 * 4, ..spot }.seen_from(Side::Device(device));
        let word = self.word();
        self.propose_work(Op::Transfer(
            Transfer::Words { to, len: len.next_multiple_of(4), word },
            stream,
        ))
    }

    pub(super) fn copy(&mut self) -> Option<()> {
        let (stream, device) = self.queue();
        let [(from, from_side), (to, to_side)] = self.ends(device)?;
        let (_, len) = self.daring_part(Area { len: from.len.min(to.len), ..from });
        let (from, to) =
            (self.place(from, len).seen_from(from_side), self.place(to, len).seen_from(to_side));
        self.propose_work(Op::Transfer(Transfer::Copy { from, to, len }, stream))
    }

    pub(super) fn rect(&mut self) -> Option<()> {
        let (stream, device) = self.queue();
        let [(from, from_side), (to, to_side)] = self.ends(device)?;
        let element = [1, 1, 2, 3, 4, 8, 8, 16][self.below(8)].min(from.len).min(to.len);
        // In elements: what is left of each array for the axes that are still to come.
        let (mut room, mut axes) = ([from.len / element, to.len / element], Vec::new());
        for _ in 0..self.within(1..=4) {
            let most = if self.chance(25) { 20 } else { 3 };
            let count = self.within(1..=room[0].min(room[1]).min(most));
            let [from, to] = room.each_mut().map(|room| {
                let dimension = self.within(count..=(*room).min(count + 2));
                *room /= dimension;
                Placement { offset: self.within(0..=dimension - count), dimension }
            });
            axes.push(Axis { count, from, to });
        }
        let odd = self.below(axes.len());
        match self.below(40) {
            39 => axes[odd].count = 0,
            38 => axes[odd].from.offset += 1,
            37 => axes[odd].to.offset += 1,
            _ => {}
        }
        let size = |side: fn(&Axis) -> Placement| {
            element * axes.iter().map(|it| side(it).dimension).product::<usize>()
        };
        let from = self.place(from, size(|it| it.from)).seen_from(from_side);
        let to = self.place(to, size(|it| it.to)).seen_from(to_side);
        self.propose_work(Op::Transfer(Transfer::Rect { from, to, element, axes }, stream))
    }

    /// A probe from part of one area to part of another, or in place.
    pub(super) fn probe_between(&mut self, from: Area, to: Area) -> Probe {
        let (_, len) = self.part(Area { len: from.len.min(to.len), ..from });
        let source = self.place(from, len);
        let to = if from.start == to.start { source } else { self.place(to, len) };
        Probe { from: source, to, len, add: self.below(4) as u8 }
    }

    pub(super) fn probe(&mut self) -> Option<()> {
        let (stream, device) = self.queue();
        let device = device.unwrap_or_else(|| self.device());
        let (from, to) = (self.area_for(Some(device))?, self.area_for(Some(device))?);
        let probe = self.probe_between(from, to);
        self.propose_work(Op::Probe(device, probe, stream))
    }

    pub(super) fn stray(&mut self) -> Option<()> {
        for (stream, _) in self.streams.clone() {
            self.propose(Op::Wait(stream));
        }
        let device = self.device();
        let area = self.area(|it| {
            it.pool == Pool::Pageable || matches!(it.pool, Pool::Device(it) if it != device)
        })?;
        let at = self.place(area, 1);
        self.propose(Op::Stray(device, at))
    }

    pub(super) fn ask_about_reach(&mut self) -> Option<()> {
        let area = self.area(|_| true)?;
        let side = if self.chance(50) { self.side(area) } else { Side::Device(self.device()) };
        let (spot, len) = self.daring_part(area);
        let query = match self.chance(15) {
            true => Query::Read { at: spot, len },
            false => Query::Accessible { pointer: Pointer { side, spot }, len },
        };
        self.propose(Op::Query(query))
    }

    pub(super) fn open_streams(&mut self) {
        for stream in (0..self.within(1..=3) as u8).map(Stream) {
            let device = self.device();
            self.propose(Op::Open(stream, device));
        }
        self.streams = self.model.streams().collect();
    }

    pub(super) fn synchronize(&mut self) -> Option<()> {
        let streams = self.streams.clone();
        let ((first, _), (second, _)) = (self.pick(&streams)?, self.pick(&streams)?);
        let event = Event(self.below(EVENTS) as u8);
        match self.below(6) {
            0 | 1 => {
                self.model.is_busy(first).then_some(()).and_then(|()| self.propose(Op::Wait(first)))
            }
            2 => self.propose(Op::Record(event, first)),
            3 => self.propose(Op::Await(event, second)),
            _ if first == second => None,
            _ => self
                .propose(Op::Record(event, first))
                .and_then(|()| self.propose(Op::Await(event, second))),
        }
    }
}
