//! Makes each of the program's call sites once.

use offsim_decode::AddressCache;
use offsim_decode::strings::{self, parse_ident, text};
use offsim_process::stack::Stack;
use offsim_runtime::{CodeAddress, CodeObject, Site, Timing};

use crate::call::Call;
use crate::libomp::Ident;

/// By return address, entry point and directive. `None` where libomp is the caller.
static SITES: AddressCache<(usize, usize, usize), Option<&'static Site>> = AddressCache::new();

pub fn forget_addresses() {
    SITES.clear();
    strings::forget_addresses();
}

/// The site of a routine's call.
pub fn of_call(call: Call) -> &'static Site {
    // SAFETY: null is allowed.
    unsafe { of_directive(call, std::ptr::null()) }
}

/// # Safety
/// `ident` is null or the compiler's.
pub unsafe fn of_directive(call: Call, ident: *const Ident) -> &'static Site {
    let timing = || match call.name().ends_with("_async") || call.name().contains("_nowait_") {
        true => Timing::Deferred,
        false => Timing::InTheCall,
    };
    // SAFETY: as this function requires.
    unsafe { with_timing(call, ident, timing) }
}

/// Likewise, where the entry point's name does not give the timing away.
///
/// # Safety
/// As for [`of_directive`].
pub unsafe fn with_timing(
    call: Call,
    ident: *const Ident,
    timing: impl Fn() -> Timing,
) -> &'static Site {
    let at = |address: usize| {
        SITES.get_or((address, call.name().as_ptr() as usize, ident as usize), || {
            // SAFETY: as this function requires.
            let source = unsafe { ident.as_ref().and_then(|ident| text(ident.source)) }
                .and_then(|text| parse_ident(&text));
            let caller = CodeAddress::in_this_process(address);
            let relayed = source.is_none() && caller.as_ref().is_some_and(is_runtime_code);
            let (entry_point, return_address, timing) = (call.name(), address + 1, timing());
            let site = Site { entry_point, source, caller, return_address, timing };
            (!relayed).then(|| &*Box::leak(Box::new(site)))
        })
    };
    // `omp_alloc` reaches us through libomp.
    at(call.return_address() - 1)
        .or_else(|| Stack::capture().frames().iter().find_map(|&frame| at(frame)))
        .unwrap_or(Site::UNKNOWN)
}

fn is_runtime_code(address: &CodeAddress) -> bool {
    let CodeObject::File(path) = &address.object else { return false };
    offsim_process::libomp::is_libomp(path) || path.ends_with(offsim_check::session::LIBRARY_FILE)
}
