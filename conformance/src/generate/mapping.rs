//! Proposes constructs, attachments and associations.

use offsim_reference::{
    AttachWhen, Attachment, Construct, Device, Directive, Failure, Item, Modifiers as M, Op,
    POINTER, Pool, Query, Section, Side, Spot,
};

use super::Builder;
use super::memory::Area;

fn area_of(section: Section) -> Area {
    Area { start: section.start(), len: section.len, pool: Pool::Pageable }
}

impl Builder<'_> {
    fn host_buffer(&mut self) -> Option<Section> {
        let area = self.area(|it| it.pool.owner() == Side::Host)?;
        Some(area.start.buffer.section(0, area.len))
    }

    fn mapped(&mut self, device: Device) -> Option<Section> {
        let mapped: Vec<_> =
            self.model.mapped().filter(|it| it.0 == device).map(|it| it.1).collect();
        self.pick(&mapped)
    }

    /// Mostly on a grid of pointers, so that sections meet end to end and hold whole pointers.
    fn part_of(&mut self, whole: Section) -> Section {
        let (start, len) = self.part(area_of(whole));
        let (first, end) =
            (start.offset / POINTER * POINTER, (start.offset + len).next_multiple_of(POINTER));
        let on_grid =
            whole.buffer.section(first, end - first).common(whole).filter(|_| !self.chance(25));
        on_grid.unwrap_or(whole.buffer.section(start.offset, len))
    }

    /// `mapped` is the chance, in percent, that it lies in a mapping.
    fn section(&mut self, device: Device, mapped: usize) -> Option<Section> {
        let section = match self.chance(mapped).then(|| self.mapped(device)).flatten() {
            Some(mapping) if self.chance(40) => self.part_of(mapping),
            Some(mapping) => mapping,
            None => self.host_buffer().map(|whole| self.part_of(whole))?,
        };
        Some(if self.chance(8) { Section { len: 0, ..section } } else { section })
    }

    fn modifiers(&mut self, directive: Directive) -> M {
        let (both, none) = (M::TO | M::FROM, M::empty());
        let (types, odds): ([M; 4], &[(M, usize)]) = match directive {
            Directive::Update => ([M::TO, M::FROM, M::TO, M::FROM], &[(M::PRESENT, 10)]),
            Directive::Enter => (
                [M::TO, M::TO, both, none],
                &[
                    (M::ALWAYS, 20),
                    (M::HOLD, 12),
                    (M::PRESENT, 8),
                    (M::CLOSE, 15),
                    (M::IMPLICIT, 4),
                ],
            ),
            Directive::Exit => (
                [M::FROM, M::FROM, both, none],
                &[
                    (M::ALWAYS, 20),
                    (M::HOLD, 12),
                    (M::PRESENT, 8),
                    (M::DELETE, 15),
                    (M::IMPLICIT, 4),
                ],
            ),
            Directive::Target(_) => (
                [both, M::TO, M::FROM, none],
                &[
                    (M::ALWAYS, 20),
                    (M::HOLD, 8),
                    (M::PRESENT, 8),
                    (M::CLOSE, 15),
                    (M::IMPLICIT, 25),
                ],
            ),
        };
        let map_type = types[self.below(types.len())];
        odds.iter()
            .filter(|&&(_, percent)| self.chance(percent))
            .fold(map_type, |all, &(it, _)| all | it)
    }

    fn item(&mut self, section: Section, directive: Directive) -> Item {
        let size = self.model.buffer(section.buffer).map_or(1, |(whole, _)| whole.len);
        let base = [0, 0, section.offset, self.below(size)][self.below(4)];
        Item { section, base, modifiers: self.modifiers(directive) }
    }

    fn items(&mut self, directive: Directive, device: Device, mapped: usize) -> Option<Vec<Item>> {
        let section = self.section(device, mapped)?;
        let mut items = vec![self.item(section, directive)];
        if section.len > 0 && directive != Directive::Update && self.chance(12) {
            // A struct and some members, as the compiler passes them.
            let per_member = M::TO | M::FROM | M::ALWAYS;
            items[0].modifiers -= per_member;
            for _ in 0..self.within(1..=2) {
                let modifiers = items[0].modifiers | self.modifiers(directive) & per_member;
                items.push(Item { section: self.part_of(section), modifiers, ..items[0] });
            }
        }
        while items.len() < 4 && self.chance(25) {
            let section = self.section(device, mapped)?;
            items.push(self.item(section, directive));
        }
        Some(items)
    }

    fn data_construct(&mut self, directive: Directive, mapped: usize) -> Option<()> {
        let device = self.device();
        let mut construct =
            Construct::new(directive, device, self.items(directive, device, mapped)?);
        if self.chance(8) {
            let allocation = Failure::Allocation(self.within(1..=construct.items.len()));
            construct.failure = Some(if self.chance(50) { allocation } else { Failure::Copy });
        }
        self.propose(Op::Construct(construct))
    }

    pub(super) fn enter(&mut self) -> Option<()> {
        self.data_construct(Directive::Enter, 40)
    }

    pub(super) fn exit(&mut self) -> Option<()> {
        self.data_construct(Directive::Exit, 88)
    }

    pub(super) fn update(&mut self) -> Option<()> {
        self.data_construct(Directive::Update, 88)
    }

    pub(super) fn target(&mut self) -> Option<()> {
        let device = self.device();
        let (from, to) = (self.section(device, 50)?, self.section(device, 50)?);
        let to = if self.chance(50) { from } else { to };
        let directive = Directive::Target(self.probe_between(area_of(from), area_of(to)));
        let mut items = Vec::new();
        for section in if from == to { vec![from] } else { vec![from, to] } {
            match self.below(10) {
                9 => {}
                8 => {
                    let item = self.item(self.model.buffer(section.buffer)?.0, directive);
                    items.push(Item { modifiers: item.modifiers | M::IMPLICIT, ..item });
                }
                _ => items.push(self.item(section, directive)),
            }
        }
        if self.chance(20) {
            items.extend(self.items(directive, device, 50)?);
        }
        self.propose(Op::Construct(Construct::new(directive, device, items)))
    }

    /// Stores a host pointer, and gives its place and its value.
    pub(super) fn point(&mut self) -> Option<(Spot, Spot)> {
        let (holder, data) = (self.host_buffer()?, self.host_buffer()?);
        let at = holder.buffer.at(self.below((holder.len / POINTER).min(3)) * POINTER);
        let to = data.buffer.at(if self.chance(50) { self.below(data.len) } else { 0 });
        self.propose(Op::Point { at, to }).map(|()| (at, to))
    }

    /// A section around `inner`: the mapping that it lies in, or itself with some more.
    fn around(&mut self, device: Device, inner: Section) -> Option<Section> {
        let mapped =
            self.model.mapped().find(|&(on, it)| on == device && it.common(inner).is_some());
        let (whole, _) = self.model.buffer(inner.buffer)?;
        let first = inner.offset.saturating_sub(POINTER * self.below(2));
        let wider =
            whole.buffer.section(first, inner.range().end - first + POINTER * self.below(2));
        mapped.map(|(_, section)| section).or(wider.common(whole))
    }

    pub(super) fn attach(&mut self) -> Option<()> {
        let (device, holder) = (self.device(), self.host_buffer()?);
        let pointers = self.model.pointers(holder.start(), holder.len);
        let (pointer, value) = match self.pick(&pointers).filter(|_| !self.chance(30)) {
            Some(pointer) => pointer,
            None => self.point()?,
        };
        let data = self.part_of(self.model.buffer(value.buffer)?.0);
        let data = self.around(device, data)?;
        let holder = self.around(device, pointer.buffer.section(pointer.offset, POINTER))?;
        let directive = match self.chance(20) {
            true => Directive::Target(self.probe_between(area_of(data), area_of(data))),
            false => Directive::Enter,
        };
        let mut construct = Construct::new(directive, device, Vec::new());
        for section in [holder, data] {
            if !self.chance(20) {
                construct.items.push(self.item(section, directive));
            }
        }
        let when = [AttachWhen::New, AttachWhen::New, AttachWhen::Always, AttachWhen::Changed]
            [self.below(4)];
        construct.attachments.push(Attachment { pointer, pointee: data.start(), when });
        construct.failure = self.chance(4).then_some(Failure::Copy);
        self.propose(Op::Construct(construct))
    }

    pub(super) fn associate(&mut self) -> Option<()> {
        let storage =
            self.area(|it| matches!(it.pool, Pool::Device(_)) && it.start.copy_on.is_none())?;
        let device = if self.chance(10) { self.device() } else { storage.pool.device()? };
        let host = self.section(device, 25)?;
        let room = storage.len.saturating_sub(host.len);
        let storage = storage.start.advanced([0, room, self.within(0..=room)][self.below(3)]);
        self.propose(Op::Associate { device, host, storage })?;
        if self.chance(15) { self.propose(Op::Associate { device, host, storage }) } else { None }
    }

    pub(super) fn disassociate(&mut self) -> Option<()> {
        let device = self.device();
        let associated: Vec<_> =
            self.model.table(device).into_iter().filter(|it| it.references.is_none()).collect();
        let host = match self.pick(&associated).filter(|_| !self.chance(20)) {
            Some(row) => row.section,
            None => self.section(device, 80)?,
        };
        self.propose(Op::Disassociate { device, host: host.start() })
    }

    pub(super) fn ask_about_mappings(&mut self) -> Option<()> {
        let device = self.device();
        let section = self.section(device, 70)?;
        let query = match self.below(10) {
            9 => Query::Mappings(device),
            8 => Query::Allocations,
            6 | 7 => {
                let pointers = self.model.pointers(section.start().on(device), section.len);
                self.pick(&pointers).map(|(at, origin)| Query::Follow { at, origin })?
            }
            5 => Query::Read { at: section.start().on(device), len: section.len },
            edge => {
                let offset =
                    [section.offset.saturating_sub(1), section.range().end, section.offset]
                        [edge % 3];
                Query::Present { device, at: section.buffer.at(offset) }
            }
        };
        self.propose(Op::Query(query))
    }
}
