//! What the constructs do to a data environment, after OpenMP 5.1's section 2.21.7.

use super::memory::Data;
use super::table::{Kind, Mapping};
use super::{Model, Outcome, defined_if, undefined};
use crate::{
    AttachWhen, Attachment, Construct, Device, Directive, Failure, Features, Item, Modifiers as M,
    POINTER, Pool, Section, Situation,
};

/// A list item, and the index of the mapping that it lies in.
type Found = (Item, usize);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    To,
    From,
}

impl Model {
    pub(super) fn construct(&mut self, construct: &Construct) -> Outcome {
        let &Construct { directive, device, ref items, ref attachments, failure } = construct;
        self.require_device(device)?;
        for (index, item) in items.iter().enumerate() {
            self.check_item(directive, *item, &items[..index])?;
        }
        let takes_attachments = matches!(directive, Directive::Enter | Directive::Target(_));
        defined_if(takes_attachments || attachments.is_empty(), "only an entry attaches")?;
        for &Attachment { pointer, pointee, .. } in attachments {
            self.check_attachment(pointer, pointee)?;
        }
        if failure.is_some() {
            self.require(Features::INSIGHT)?;
            defined_if(
                !matches!(directive, Directive::Target(_)),
                "only data constructs are made to fail",
            )?;
        }

        match directive {
            Directive::Enter => {
                self.note(Situation::Enter);
                self.enter(device, items, attachments)?;
            }
            Directive::Exit => {
                self.note(Situation::Exit);
                let found = self.find_mapped(device, items)?;
                self.leave(&found)?;
            }
            Directive::Update => {
                self.note(Situation::Update);
                self.update(device, items)?;
            }
            Directive::Target(probe) => {
                self.note(Situation::Target);
                self.host_byte(probe.from).and(self.host_byte(probe.to))?;
                let entered =
                    self.enter(device, &[items, &probe.captures()[..]].concat(), attachments)?;
                let from = self.captured(device, probe.from, probe.len)?;
                let to = self.captured(device, probe.to, probe.len)?;
                self.run_probe(device, from, to, probe)?;
                self.leave(&entered)?;
            }
        }

        let situation = match failure {
            None => return Ok(()),
            Some(Failure::Allocation(n)) if (1..=self.current.allocations).contains(&n) => {
                Situation::AllocationFails
            }
            Some(Failure::Copy) if self.current.has_copied => Situation::CopyFails,
            Some(_) => return undefined("the call that is to fail is not made"),
        };
        self.refuse(situation)
    }

    /// Whether a compiler could have made the item.
    fn check_item(&mut self, directive: Directive, item: Item, earlier: &[Item]) -> Outcome {
        self.host_section(item.section).and(self.address(item.section.buffer, item.base))?;
        let is_allowed = match directive {
            Directive::Update => [M::TO, M::FROM].contains(&(item.modifiers - M::PRESENT)),
            Directive::Exit => true,
            Directive::Enter | Directive::Target(_) => !item.is(M::DELETE),
        };
        defined_if(is_allowed, "the construct does not take these modifiers")?;
        self.choice_if(item.is(M::HOLD | M::DELETE))?;
        self.choice_if(item.is(M::IMPLICIT) && !matches!(directive, Directive::Target(_)))?;
        for other in earlier.iter().filter(|other| other.section.common(item.section).is_some()) {
            if directive == Directive::Update {
                defined_if(other.is(M::TO) == item.is(M::TO), "it updates bytes both ways")?;
            }
            let is_member = self.note_if(other.section.covers(item.section), Situation::Member);
            defined_if(
                is_member || !item.section.covers(other.section),
                "a member precedes its struct",
            )?;
            // A struct's own item moves nothing, and its members agree with it on all else.
            let per_member = M::TO | M::FROM | M::ALWAYS;
            let is_struct = !other.modifiers.intersects(per_member | M::IMPLICIT)
                && other.modifiers == item.modifiers - per_member;
            self.choice_if(!is_member || !is_struct || directive == Directive::Update)?;
        }
        Ok(())
    }

    fn check_attachment(&mut self, pointer: crate::Spot, pointee: crate::Spot) -> Outcome {
        self.require(Features::ATTACH)?;
        let slot = self.host_section(Section { len: POINTER, ..self.host_byte(pointer)? })?;
        let data = self.host_section(self.host_byte(pointee)?)?;
        defined_if(slot.offset % POINTER == 0, "the pointer is misaligned")?;
        defined_if(self.load_pointer(slot)?.block == data.block, "it points into another buffer")
    }

    fn find(&mut self, device: Device, item: Item) -> Outcome<Lookup> {
        if item.section.len == 0 {
            return Ok(self.matching(device, item.section)?.map_or(Lookup::Absent, Lookup::In));
        }
        let overlapping = self.overlapping(device, item.section);
        let in_place =
            overlapping.iter().filter(|&&it| self.mappings[it].kind == Kind::InPlace).count();
        match overlapping[..] {
            [] => Ok(Lookup::Absent),
            [index] if self.mappings[index].host.covers(item.section) => Ok(Lookup::In(index)),
            _ if in_place == overlapping.len() => Ok(Lookup::PartlyInPlace),
            _ if in_place > 0 => undefined("it is partly in place and partly a copy"),
            [index] if item.is(M::IMPLICIT) => {
                // OpenMP speaks only of a part that lies inside.
                self.choice_if(
                    !item.section.covers(self.mappings[index].host) || item.is(M::ALWAYS),
                )?;
                self.note(Situation::ImplicitPart);
                Ok(Lookup::In(index))
            }
            _ if item.is(M::IMPLICIT) => {
                undefined("several mapped parts stand for an implicit item")
            }
            _ => self.refuse(Situation::Conflict),
        }
    }

    fn check_presence(&mut self, item: Item, is_present: bool) -> Outcome {
        match item.is(M::PRESENT) && !self.is_unified() {
            true if !is_present => return self.refuse(Situation::NotPresent),
            is_required => self.note_if(is_required, Situation::RequiresPresence),
        };
        Ok(())
    }

    /// All modifiers of the items that lie in one mapping, which counts once for them all.
    fn modifiers_in(&mut self, index: usize, found: &[Found]) -> Outcome<M> {
        let items: Vec<Item> = found.iter().filter(|it| it.1 == index).map(|it| it.0).collect();
        let Some(first) = items.first() else { return Ok(M::empty()) };
        let is_capture = |item: &Item| item.section.len == 0 && item.is(M::IMPLICIT);
        let is_apart = |it: &Item| !is_capture(it) && !first.section.covers(it.section);
        self.note_if(items[1..].iter().any(is_apart), Situation::SharesMapping);
        self.note_if(self.mappings[index].kind == Kind::Associated, Situation::Associated);
        let counting = |item: &Item| item.modifiers & (M::HOLD | M::DELETE);
        self.choice_if(items.iter().any(|it| counting(it) != counting(first) && !is_capture(it)))?;
        let all: M = items.iter().map(|item| item.modifiers).collect();
        self.note_if(all.contains(M::HOLD), Situation::Holds);
        Ok(all)
    }

    /// Gives the items that have a mapping.
    fn enter(
        &mut self,
        device: Device,
        items: &[Item],
        attachments: &[Attachment],
    ) -> Outcome<Vec<Found>> {
        let old = self.mappings.len();
        let mut found = Vec::new();
        // Pointers come last, as they may point into what the construct maps.
        let (data, pointers) = (
            items.iter().filter(|it| it.section.len > 0),
            items.iter().filter(|it| it.section.len == 0),
        );
        for &item in data.chain(pointers) {
            let lookup = self.find(device, item)?;
            if lookup != Lookup::PartlyInPlace {
                self.check_presence(item, matches!(lookup, Lookup::In(index) if index < old))?;
            }
            match lookup {
                Lookup::In(index) => found.push((item, index)),
                Lookup::Absent if item.section.len > 0 => {
                    found.push((item, self.create(device, item)?))
                }
                Lookup::Absent | Lookup::PartlyInPlace => {}
            }
        }
        for index in distinct(&found) {
            let is_held = self.modifiers_in(index, &found)?.contains(M::HOLD);
            self.note_if(index < old, Situation::Retains);
            let mapping = &mut self.mappings[index];
            *if is_held { &mut mapping.holds } else { &mut mapping.references } += 1;
        }
        for &(item, index) in found.iter().filter(|(item, _)| item.is(M::TO)) {
            self.move_if(index >= old, item, index, Direction::To)?;
        }
        attachments.iter().try_for_each(|&attachment| self.attach(device, attachment, old))?;
        Ok(found)
    }

    fn create(&mut self, device: Device, item: Item) -> Outcome<usize> {
        self.note(Situation::Creates);
        let (kind, storage) =
            if self.is_unified() && !self.note_if(item.is(M::CLOSE), Situation::Close) {
                self.note(Situation::InPlace);
                (Kind::InPlace, self.host_section(item.section)?)
            } else {
                self.current.allocations += 1;
                (Kind::Copy, self.add_block(None, Pool::Device(device), item.section.len))
            };
        self.mappings.push(Mapping::new(device, item.section, item.base, kind, storage));
        Ok(self.mappings.len() - 1)
    }

    /// The mappings from index `old` on are this construct's.
    fn attach(&mut self, device: Device, attachment: Attachment, old: usize) -> Outcome {
        let Attachment { pointer, pointee, when } = attachment;
        let slot = pointer.buffer.section(pointer.offset, POINTER);
        let holder =
            self.containing(device, slot).filter(|&it| self.mappings[it].kind != Kind::InPlace);
        self.choice_if(
            when == AttachWhen::Changed
                || holder.is_none() && !self.overlapping(device, slot).is_empty(),
        )?;
        let Some(holder) = holder else {
            self.note(Situation::AttachesNothing);
            return Ok(());
        };
        let host_value = self.load_pointer(self.host_section(slot)?)?;
        let copy = self.mappings[holder].translate(slot.offset);
        match self.matching(device, pointee.buffer.section(pointee.offset, 0))? {
            Some(data) if when != AttachWhen::New || holder >= old || data >= old => {
                let value = self.mappings[data].translate(host_value.offset);
                let attached = &mut self.mappings[holder].attached;
                let was_attached = attached.extract_if(.., |it| it.0 == slot.offset).count() > 0;
                self.store(copy, &Data::pointer(value))?;
                self.mappings[holder].attached.push((slot.offset, host_value));
                self.note(Situation::Attaches);
                self.note_if(was_attached, Situation::Reattaches);
                self.current.has_copied |= when != AttachWhen::Changed || !was_attached;
            }
            // The compiler has copied nothing into a pointer that it maps only to attach.
            None if when == AttachWhen::Changed && holder >= old => {
                self.store(copy, &Data::pointer(host_value))?
            }
            _ => self.note(Situation::AttachesNothing),
        }
        Ok(())
    }

    fn find_mapped(&mut self, device: Device, items: &[Item]) -> Outcome<Vec<Found>> {
        let mut found = Vec::new();
        for &item in items {
            match self.find(device, item)? {
                Lookup::In(index) => {
                    self.check_presence(item, true).map(|()| found.push((item, index)))?
                }
                Lookup::Absent => {
                    self.check_presence(item, false).map(|()| self.note(Situation::Absent))?
                }
                Lookup::PartlyInPlace => {}
            }
        }
        Ok(found)
    }

    fn leave(&mut self, found: &[Found]) -> Outcome {
        // From the last, so that a removal leaves the other indices alone.
        for index in distinct(found).into_iter().rev() {
            let all = self.modifiers_in(index, found)?;
            let Mapping { mut references, mut holds, kind, storage, .. } = self.mappings[index];
            if all.contains(M::HOLD) {
                self.choice_if(holds == 0)?;
                holds = holds.saturating_sub(1);
            } else if all.contains(M::DELETE) {
                self.note_if(references > 1, Situation::Deletes);
                references = 0;
            } else {
                references = references.saturating_sub(1);
            }
            (self.mappings[index].references, self.mappings[index].holds) = (references, holds);
            self.note_if(references == 0 && holds > 0, Situation::HoldKeeps);
            let ends = references + holds == 0 && kind != Kind::Associated;
            self.note(if ends { Situation::Removes } else { Situation::Releases });

            for &(item, _) in found.iter().filter(|(item, of)| *of == index && item.is(M::FROM)) {
                self.move_if(ends, item, index, Direction::From)?;
            }
            if ends && self.mappings.remove(index).kind == Kind::Copy {
                self.remove_block(storage.block)?;
            }
        }
        Ok(())
    }

    fn update(&mut self, device: Device, items: &[Item]) -> Outcome {
        self.find_mapped(device, items)?.into_iter().try_for_each(|(item, index)| {
            self.move_if(
                true,
                item,
                index,
                if item.is(M::TO) { Direction::To } else { Direction::From },
            )
        })
    }

    /// Copies an item's mapped bytes if that `is_due` or it has `always`, but for attached pointers.
    fn move_if(&mut self, is_due: bool, item: Item, index: usize, direction: Direction) -> Outcome {
        let (mapping, host) = (self.mappings[index].clone(), self.address(item.section.buffer, 0)?);
        let is_changed =
            |&(at, old): &(usize, _)| self.get(host.advanced(at), POINTER).pointers != [(0, old)];
        self.note_if(mapping.attached.iter().any(is_changed), Situation::HostPointerChanged);
        let bytes = item.section.common(mapping.host).filter(|_| mapping.kind != Kind::InPlace);
        let Some(bytes) = bytes else { return Ok(()) };
        if !is_due && !self.note_if(item.is(M::ALWAYS), Situation::Always) {
            self.note(Situation::Stays);
            return Ok(());
        }
        self.note(if direction == Direction::To {
            Situation::MovesTo
        } else {
            Situation::MovesFrom
        });
        let mut pointers = mapping.attached.clone();
        pointers
            .retain(|&(offset, _)| bytes.common(bytes.buffer.section(offset, POINTER)).is_some());
        pointers.sort_unstable_by_key(|&(offset, _)| offset);
        for &(offset, _) in &pointers {
            self.note(Situation::SkipsPointer);
            self.choice_if(!bytes.covers(bytes.buffer.section(offset, POINTER)))?;
        }

        let starts = [bytes.offset].into_iter().chain(pointers.iter().map(|it| it.0 + POINTER));
        let ends = pointers.iter().map(|it| it.0).chain([bytes.range().end]);
        for (start, end) in starts.zip(ends).filter(|(start, end)| start < end) {
            let sides = (host.advanced(start), mapping.translate(start));
            let (from, to) = if direction == Direction::To { sides } else { (sides.1, sides.0) };
            let data = self.load(from, end - start)?;
            self.store(to, &data)?;
            self.current.has_copied = true;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lookup {
    In(usize),
    Absent,
    /// Data that is used in place cannot conflict, so the item is passed over.
    PartlyInPlace,
}

/// The mappings that some item lies in, in order.
fn distinct(found: &[Found]) -> Vec<usize> {
    let mut indices: Vec<_> = found.iter().map(|&(_, index)| index).collect();
    indices.sort_unstable();
    indices.dedup();
    indices
}
