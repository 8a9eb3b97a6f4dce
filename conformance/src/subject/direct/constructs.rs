//! A scenario's constructs, in the types that the ABI's decoder gives the runtime.

use offsim_reference::{self as scenario, Construct, Directive, Item, Modifiers, POINTER};
use offsim_runtime::mapping::{Attach, AttachWhen, Clauses, MapItem, MapType};
use offsim_runtime::{Argument, HostAddr, Region, Result};

use super::Session;
use super::session::{PROBE_ENTRY, SITE, id};
use crate::subject::Addresses;

const MAP_TYPES: [(Modifiers, MapType); 8] = [
    (Modifiers::TO, MapType::TO),
    (Modifiers::FROM, MapType::FROM),
    (Modifiers::ALWAYS, MapType::ALWAYS),
    (Modifiers::DELETE, MapType::DELETE),
    (Modifiers::CLOSE, MapType::CLOSE),
    (Modifiers::PRESENT, MapType::PRESENT),
    (Modifiers::HOLD, MapType::HOLD),
    (Modifiers::IMPLICIT, MapType::IMPLICIT),
];

impl Session {
    fn item(&self, item: Item) -> MapItem {
        let (base, begin) = self.base_and_begin(item);
        let map_type =
            MAP_TYPES.into_iter().filter(|&(it, _)| item.is(it)).map(|(_, it)| it).collect();
        MapItem {
            base: HostAddr(base),
            ..MapItem::new(HostAddr(begin).span(item.section.len), map_type)
        }
    }

    /// # Safety
    /// The model allows it.
    unsafe fn attach(&self, attachment: scenario::Attachment) -> Attach {
        let pointer = HostAddr(self.own(attachment.pointer));
        Attach {
            pointer: pointer.span(POINTER),
            // SAFETY: the model has checked that host memory holds a pointer there.
            value: unsafe { pointer.as_ptr().cast::<HostAddr>().read_unaligned() },
            pointee: HostAddr(self.own(attachment.pointee)),
            when: match attachment.when {
                scenario::AttachWhen::New => AttachWhen::EitherIsNew,
                scenario::AttachWhen::Always => AttachWhen::Always,
                scenario::AttachWhen::Changed => AttachWhen::Changed,
            },
        }
    }

    /// # Safety
    /// The model allows it.
    pub(super) unsafe fn construct(&self, construct: &Construct) -> Result<()> {
        self.watch.lock().failure = construct.failure;
        let (runtime, device) = (&self.runtime, id(construct.device));
        let items = construct.items.iter().map(|&item| self.item(item)).collect();
        // SAFETY: as this method requires.
        unsafe {
            let attachments = construct.attachments.iter().map(|&it| self.attach(it)).collect();
            let mut clauses = Clauses { items, attachments };
            match construct.directive {
                Directive::Enter => runtime.enter_data(device, &clauses, &[], SITE).map(drop),
                Directive::Exit => runtime.exit_data(device, &clauses.items, SITE),
                Directive::Update => runtime.update(device, &clauses.items, SITE),
                Directive::Target(probe) => {
                    let captures = probe.captures().map(|item| self.item(item));
                    clauses.items.extend(captures);
                    let literals =
                        [probe.len, probe.add.into()].map(|value| Argument::Literal(value, None));
                    let arguments = [captures.map(Argument::Mapped), literals].concat();
                    runtime.launch(
                        device,
                        &Region {
                            kernel: PROBE_ENTRY,
                            clauses,
                            arguments: arguments.into(),
                            ..Region::default()
                        },
                        SITE,
                    )
                }
            }
        }
    }
}
