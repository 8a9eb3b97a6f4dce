//! Performs the plans of the data constructs, and the routines that read or change the table.

use crate::device::{Access, Route};
use crate::mapping::{
    Clauses, Counts, EnterPlan, ExitPlan, MapError, MapItem, Mapping, Shortfall, Storage, Table,
    Transfer, plan_enter, plan_exit, plan_update,
};
use crate::runtime::DeviceState;
use crate::{
    Block, Construct, DeviceAddr, DeviceId, Error, Event, HostAddr, HostSpan, List, Operation,
    Pointer, Result, Runtime, Site,
};

impl Runtime {
    /// Enters a data environment, then gives the device address of the base of each of
    /// `lookups` that is mapped. If it fails, the table is as it was.
    ///
    /// # Safety
    /// The items that are copied, and the pointers that are attached, are valid host memory.
    pub unsafe fn enter_data(
        &self,
        device: DeviceId,
        clauses: &Clauses,
        lookups: &[MapItem],
        site: &'static Site,
    ) -> Result<Vec<Option<DeviceAddr>>> {
        self.construct(device, Construct::EnterData, &clauses.items, site, |state| {
            let mut table = state.table.write();
            // SAFETY: as this function requires.
            unsafe { self.enter(state, &mut table, clauses, site) }?;
            Ok(lookups
                .iter()
                .map(|item| Some(table.resolve(item.span)?.translate(item.base)))
                .collect())
        })
    }

    /// Leaves a data environment. If it fails before all data is back, the table is as it was.
    ///
    /// # Safety
    /// The items that are copied are valid host memory, which nothing else is using.
    pub unsafe fn exit_data(
        &self,
        device: DeviceId,
        items: &[MapItem],
        site: &'static Site,
    ) -> Result<()> {
        // SAFETY: as this function requires.
        self.construct(device, Construct::ExitData, items, site, |state| unsafe {
            self.exit(state, items, site)
        })
    }

    /// Performs a `target update`.
    ///
    /// # Safety
    /// As for [`Runtime::exit_data`].
    pub unsafe fn update(
        &self,
        device: DeviceId,
        items: &[MapItem],
        site: &'static Site,
    ) -> Result<()> {
        self.construct(device, Construct::Update, items, site, |state| {
            let table = state.table.read();
            let transfers = state.planned(plan_update(&table, items, self.model))?;
            // SAFETY: as this function requires.
            unsafe { self.transfer_all(state, &transfers, site) }
        })
    }

    /// The device address that corresponds to a mapped host byte.
    pub fn mapped_address(
        &self,
        device: DeviceId,
        address: HostAddr,
    ) -> Result<Option<DeviceAddr>> {
        let table = self.ready(device)?.table.read();
        Ok(table.containing(address).map(|mapping| mapping.translate(address)))
    }

    /// Whether there is such an address, which is quicker to say.
    pub fn is_present(&self, device: DeviceId, address: HostAddr) -> Result<bool> {
        Ok(self.ready(device)?.table.read().contains(address))
    }

    /// Makes the caller's memory at `storage` the device copy of `host`, until disassociated.
    pub fn associate(
        &self,
        device: DeviceId,
        host: HostSpan,
        storage: DeviceAddr,
        site: &'static Site,
    ) -> Result<()> {
        if host.start().is_null() || storage.is_null() || host.is_empty() {
            return Err(Error::InvalidArgument("a pointer is null or the size is 0"));
        }
        let state = self.ready(device)?;
        self.validate(Pointer::Device(device, storage), host.len(), Access::Write)?;
        let mut table = state.table.write();
        if let Some(existing) = table.overlapping(host).next() {
            let repeats = existing.storage == Storage::Associated
                && (existing.host, existing.device) == (host, storage);
            return repeats
                .then_some(())
                .ok_or(Error::InvalidArgument("the host range is already mapped"));
        }
        let mapping = Mapping {
            host,
            base: host.start(),
            device: storage,
            storage: Storage::Associated,
            counts: Counts::default(),
            name: None,
            site,
        };
        self.operate(site, Operation::Associate { device, host, storage }, |_| {
            table.insert(mapping);
            self.emit(site, Event::Mapped { device, mapping: &mapping });
            Ok(())
        })
    }

    /// Undoes [`Runtime::associate`].
    pub fn disassociate(
        &self,
        device: DeviceId,
        host: HostAddr,
        site: &'static Site,
    ) -> Result<()> {
        let mut table = self.state(device)?.table.write();
        let mapping = *table
            .containing(host)
            .filter(|mapping| {
                mapping.storage == Storage::Associated && mapping.host.start() == host
            })
            .ok_or(Error::InvalidArgument(
                "the host pointer is not associated with device memory",
            ))?;
        if mapping.counts.holds > 0 {
            return Err(Error::InvalidArgument("the mapping is held by `ompx_hold`"));
        }
        let operation =
            Operation::Disassociate { device, host: mapping.host, storage: mapping.device };
        self.operate(site, operation, |_| {
            table.remove(host);
            self.emit(site, Event::Unmapped { device, mapping: &mapping });
            Ok(())
        })
    }

    pub(crate) fn construct<T>(
        &self,
        device: DeviceId,
        construct: Construct,
        items: &[MapItem],
        site: &'static Site,
        body: impl FnOnce(&DeviceState) -> Result<T>,
    ) -> Result<T> {
        let state = self.ready(device)?;
        self.emit(site, Event::Begin { device, construct, items });
        let result = body(state);
        self.emit(site, Event::End { device, construct });
        result
    }

    /// # Safety
    /// As for [`Runtime::enter_data`].
    pub(crate) unsafe fn enter(
        &self,
        state: &DeviceState,
        table: &mut Table,
        clauses: &Clauses,
        site: &'static Site,
    ) -> Result<Vec<Shortfall>> {
        let alignment = state.backend.info().alignment;
        let mut plan = EnterPlan::default();
        state.planned(plan_enter(table, clauses, self.model, alignment, site, &mut plan))?;

        let mut allocated = 0;
        let prepared = plan
            .fresh
            .iter_mut()
            .try_for_each(|mapping| self.give_storage(state, mapping).inspect(|()| allocated += 1));
        // SAFETY: as this function requires.
        if let Err(error) = prepared.and_then(|()| unsafe { self.populate(state, &plan, site) }) {
            for mapping in &plan.fresh[..allocated] {
                // The first error is the cause; a failure to clean up would only hide it.
                let _ = self.release_storage(state, mapping, site);
            }
            return Err(error);
        }

        let device = state.id;
        for mapping in &plan.fresh {
            table.insert(*mapping);
            self.emit(site, Event::Mapped { device, mapping });
        }
        self.recount(device, table, &plan.recounts, site);
        for write in &plan.pointers {
            if let Some(value) = write.value.map(|value| value.resolve(&plan.fresh)) {
                table.attach(write.pointer, value);
                self.emit(site, Event::Attached { device, pointer: write.pointer.start(), value });
            }
        }
        for &index in &plan.unmatched {
            self.emit(site, Event::Unmatched { device, item: &clauses.items[index] });
        }
        Ok(plan.shortfalls)
    }

    /// # Safety
    /// As for [`Runtime::exit_data`].
    pub(crate) unsafe fn exit(
        &self,
        state: &DeviceState,
        items: &[MapItem],
        site: &'static Site,
    ) -> Result<()> {
        let mut table = state.table.write();
        let mut plan = ExitPlan::default();
        state.planned(plan_exit(&table, items, self.model, &mut plan))?;
        // SAFETY: as this function requires.
        unsafe { self.transfer_all(state, &plan.downloads, site) }?;
        self.recount(state.id, &mut table, &plan.recounts, site);
        let mut outcome = Ok(());
        for mapping in plan.removals.iter().filter_map(|&start| table.remove(start)) {
            self.emit(site, Event::Unmapped { device: state.id, mapping: &mapping });
            outcome = outcome.and(self.release_storage(state, &mapping, site));
        }
        outcome
    }

    fn recount(
        &self,
        device: DeviceId,
        table: &mut Table,
        recounts: &[(HostAddr, Counts)],
        site: &'static Site,
    ) {
        for &(start, counts) in recounts {
            if let Some(mapping) = table.set_counts(start, counts) {
                self.emit(site, Event::Recounted { device, mapping });
            }
        }
    }

    fn give_storage(&self, state: &DeviceState, mapping: &mut Mapping) -> Result<()> {
        let padding = match mapping.storage {
            Storage::Owned { padding } => usize::from(padding),
            Storage::PointerSlot => 0,
            _ => return Ok(()),
        };
        let Some(block) = state.block_of(mapping) else { return Ok(()) };
        let unallocated = Block { span: DeviceAddr(0).span(mapping.host.len()), ..block };
        let block = self.allocate_block(state, unallocated, padding)?;
        mapping.device = block.span.start();
        self.emit(mapping.site, Event::Allocated(&block));
        Ok(())
    }

    fn release_storage(
        &self,
        state: &DeviceState,
        mapping: &Mapping,
        site: &'static Site,
    ) -> Result<()> {
        let Some((allocation, block)) = mapping.allocation().zip(state.block_of(mapping)) else {
            return Ok(());
        };
        self.free_block(&block, allocation, site)
    }

    /// Copies in the data, then the attached pointers over it.
    ///
    /// # Safety
    /// As for [`Runtime::enter_data`].
    unsafe fn populate(
        &self,
        state: &DeviceState,
        plan: &EnterPlan,
        site: &'static Site,
    ) -> Result<()> {
        if plan.uploads.is_empty() && plan.pointers.is_empty() {
            return Ok(());
        }
        let mut staged = Vec::new();
        for write in &plan.pointers {
            let start = staged.len();
            // SAFETY: the caller vouches for the pointers that are attached.
            staged.extend(unsafe {
                std::slice::from_raw_parts(write.pointer.start().as_ptr(), write.pointer.len())
            });
            if let Some(value) = write.value {
                let value = value.resolve(&plan.fresh).0.to_ne_bytes();
                staged[start..start + value.len()].copy_from_slice(&value);
            }
        }
        let uploads = plan.uploads.iter().map(|&(span, place, name)| {
            let route = Route::Upload { from: span.start(), to: place.resolve(&plan.fresh) };
            Transfer { route, len: span.len(), name }
        });
        let mut next = HostAddr::of(staged.as_ptr());
        let pointers = plan.pointers.iter().map(|write| {
            let route = Route::Upload { from: next, to: write.at.resolve(&plan.fresh) };
            next = next + write.pointer.len();
            Transfer { route, len: write.pointer.len(), name: None }
        });
        // SAFETY: the caller vouches for the items, and `staged` outlives the copies.
        unsafe { self.transfer_all(state, &uploads.chain(pointers).collect::<List<_>>(), site) }
    }
}

impl DeviceState {
    fn planned<T>(&self, plan: std::result::Result<T, Box<MapError>>) -> Result<T> {
        plan.map_err(|error| Error::Map(self.id, error))
    }
}
