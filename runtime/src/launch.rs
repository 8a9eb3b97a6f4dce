//! Runs a target region: maps its data, builds its arguments, launches, unmaps.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::device::{DeviceError, Grid, Route};
use crate::mapping::{Clauses, MapItem, MapType, Shortfall, Table, Transfer};
use crate::runtime::DeviceState;
use crate::{
    Block, Construct, DeviceAddr, DeviceId, Error, Event, FailedLaunch, HostAddr, HostSpan, List,
    Name, Purpose, Result, Runtime, Site,
};

/// One execution of a `target` construct.
#[derive(Clone, Debug, Default)]
pub struct Region {
    /// The host address of its [`Entry`](crate::Entry).
    pub kernel: HostAddr,
    /// What it maps.
    pub clauses: Clauses,
    /// What it gets its own copies of. A copy starts with the original's bytes if it has `TO`.
    pub privates: Vec<MapItem>,
    /// Pointers inside those copies that must be translated.
    pub patches: Vec<PointerPatch>,
    /// The kernel's parameters.
    pub arguments: List<Argument>,
    /// Its teams and threads.
    pub grid: Grid,
}

/// A kernel's parameter.
#[derive(Clone, Copy, Debug)]
pub enum Argument {
    /// A scalar or a device pointer, passed as it is.
    Literal(usize, Name),
    /// The device address of the item's base or, if it is not mapped, the host's.
    Mapped(MapItem),
    /// The address of the copy of [`Region::privates`] at this index.
    Private(usize),
}

/// A pointer inside one of [`Region::privates`], such as a lambda's capture.
#[derive(Clone, Copy, Debug)]
pub struct PointerPatch {
    /// Where the original is.
    pub pointer: HostAddr,
    /// Its value on the host.
    pub value: HostAddr,
    /// The data that it points to.
    pub pointee: HostSpan,
}

impl Runtime {
    /// Runs a target region to its end. If the device fails, the region's references are dropped
    /// all the same. After a kernel's fault they stay, as evidence.
    ///
    /// # Safety
    /// The region's host ranges are valid, and its arguments suit the kernel.
    pub unsafe fn launch(
        &self,
        device: DeviceId,
        region: &Region,
        site: &'static Site,
    ) -> Result<()> {
        self.construct(device, Construct::Target, &region.clauses.items, site, |state| {
            let symbols = state.libraries.symbols.read();
            let kernel = symbols.kernels.get(&region.kernel).map(|all| all[0].clone());
            let has_indirect_functions = !symbols.functions.is_empty();
            drop(symbols);
            let kernel = kernel.ok_or(Error::NoImage(device))?;

            let mut privates = Vec::new();
            // SAFETY: as this function requires.
            let outcome =
                self.allocate_privates(state, region, site, &mut privates).and_then(|()| unsafe {
                    let mut table = state.table.write();
                    let shortfalls = self.enter(state, &mut table, &region.clauses, site)?;
                    let patches = patch_values(&table, region, &privates);
                    let mut args = arguments(&table, region, &privates);
                    drop(table);
                    if has_indirect_functions {
                        translate_functions(state, region, &mut args);
                    }

                    let ran = self
                        .initialize_privates(state, region, &privates, &patches, site)
                        .and_then(|()| {
                            self.emit(
                                site,
                                Event::Launch { device, kernel: &kernel.name, region, args: &args },
                            );
                            let ran = self.on_stream(state, site, |stream| {
                                state.check(state.backend.launch(
                                    stream,
                                    kernel.handle,
                                    region.grid,
                                    &args,
                                ))
                            });
                            self.emit(site, Event::KernelEnded { device });
                            ran
                        });
                    let leave = |dropped| {
                        self.exit(state, &exit_items(&region.clauses, &shortfalls, dropped), site)
                    };
                    let without_results = MapType::PRESENT | MapType::FROM;
                    match ran {
                        Err(Error::Device(
                            _,
                            DeviceError::Fault(_) | DeviceError::FaultElsewhere(_),
                        )) => ran,
                        Err(_) => ran.and(leave(without_results)),
                        // Nobody else can drop the region's references, so they go in any case.
                        Ok(()) => match leave(MapType::PRESENT) {
                            left @ Err(Error::Device(
                                _,
                                DeviceError::CopyFailed | DeviceError::Lost,
                            )) => left.and(leave(without_results)),
                            left => left,
                        },
                    }
                });

            if let Err(Error::Device(_, DeviceError::Fault(fault))) = outcome {
                return Err(Error::Launch(Box::new(FailedLaunch { device, fault, privates })));
            }
            privates.iter().fold(outcome, |outcome, block| {
                outcome.and(self.free_block(block, block.span.start(), site))
            })
        })
    }

    fn allocate_privates(
        &self,
        state: &DeviceState,
        region: &Region,
        site: &'static Site,
        blocks: &mut Vec<Block>,
    ) -> Result<()> {
        for item in &region.privates {
            let block = Block {
                device: state.id,
                span: DeviceAddr(0).span(item.span.len().max(1)),
                purpose: Purpose::Private(item.span.start()),
                name: item.name,
                site,
            };
            let block = self.allocate_block(state, block, 0)?;
            self.emit(site, Event::Allocated(&block));
            blocks.push(block);
        }
        Ok(())
    }

    /// # Safety
    /// The originals are valid host memory.
    unsafe fn initialize_privates(
        &self,
        state: &DeviceState,
        region: &Region,
        blocks: &[Block],
        patches: &[(DeviceAddr, DeviceAddr)],
        site: &'static Site,
    ) -> Result<()> {
        if blocks.is_empty() {
            return Ok(());
        }
        let mut transfers = List::new();
        for (item, block) in region.privates.iter().zip(blocks) {
            if item.map_type.contains(MapType::TO) && !item.span.is_empty() {
                let route = Route::Upload { from: item.span.start(), to: block.span.start() };
                transfers.push(Transfer { route, len: item.span.len(), name: item.name });
            }
        }
        transfers.extend(patches.iter().map(|(at, value)| {
            let route = Route::Upload { from: HostAddr::of(value), to: *at };
            Transfer { route, len: size_of::<DeviceAddr>(), name: None }
        }));
        // SAFETY: the caller vouches for the originals, and `patches` outlives the copies.
        unsafe { self.transfer_all(state, &transfers, site) }
    }
}

/// Where the kernel's private copy of the byte at `address` is.
fn private_address(region: &Region, blocks: &[Block], address: HostAddr) -> Option<DeviceAddr> {
    region.privates.iter().zip(blocks).find_map(|(item, block)| {
        item.span.contains(address).then(|| block.span.start() + (address - item.span.start()))
    })
}

/// The address and new value of each patched pointer whose pointee the kernel has.
fn patch_values(table: &Table, region: &Region, blocks: &[Block]) -> Vec<(DeviceAddr, DeviceAddr)> {
    let patched = |patch: &PointerPatch| {
        let value = match table.resolve(patch.pointee) {
            Some(mapping) => mapping.translate(patch.value),
            None => private_address(region, blocks, patch.value)?,
        };
        Some((private_address(region, blocks, patch.pointer)?, value))
    };
    region.patches.iter().filter_map(patched).collect()
}

fn arguments(table: &Table, region: &Region, blocks: &[Block]) -> SmallVec<[usize; 16]> {
    let value = |argument: &Argument| match *argument {
        Argument::Literal(value, _) => value,
        Argument::Mapped(item) => {
            table.resolve(item.span).map_or(item.base.0, |mapping| mapping.translate(item.base).0)
        }
        Argument::Private(index) => {
            let item = region.privates[index];
            (blocks[index].span.start() + (item.base - item.span.start())).0
        }
    };
    region.arguments.iter().map(value).collect()
}

/// Replaces captured pointers to `indirect` functions by the device's.
fn translate_functions(state: &DeviceState, region: &Region, args: &mut [usize]) {
    let symbols = state.libraries.symbols.read();
    for (argument, value) in region.arguments.iter().zip(args) {
        if let Argument::Mapped(item) = argument
            && let Some(function) = symbols.functions.get(&item.base)
        {
            *value = function.0;
        }
    }
}

/// The items to unmap. What took no reference must not drop one of a mapping that this region, or
/// another thread, has made since.
fn exit_items<'a>(
    clauses: &'a Clauses,
    shortfalls: &[Shortfall],
    dropped: MapType,
) -> Cow<'a, [MapItem]> {
    if shortfalls.is_empty() && !clauses.items.iter().any(|it| it.map_type.intersects(dropped)) {
        return Cow::Borrowed(&clauses.items);
    }
    let mut shortfalls = shortfalls.iter().peekable();
    let counted = |(index, item): (usize, &MapItem)| {
        let span =
            shortfalls.next_if(|(short, _)| *short == index).map_or(Some(item.span), |it| it.1)?;
        Some(MapItem { span, map_type: item.map_type - dropped, ..*item })
    };
    clauses.items.iter().enumerate().filter_map(counted).collect()
}
