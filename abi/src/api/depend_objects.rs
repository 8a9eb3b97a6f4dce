//! The lists of depend objects that the async routines take, as clang or as gcc lays them out.

use std::ffi::c_int;

use offsim_decode::{AddressCache, slice};
use offsim_runtime::{CodeObject, Site};

use crate::libomp::Dependence;

/// An array of `omp_depend_t`.
pub struct DependObjects {
    pub count: c_int,
    /// Each of clang's points to its records; the one before them holds their number.
    pub objects: *const *const Dependence,
}

/// What gcc and gfortran put in the array itself.
#[derive(Clone, Copy)]
#[repr(C)]
struct GccObject {
    address: usize,
    kind: usize,
}

impl GccObject {
    fn dependence(self) -> Option<Dependence> {
        let kind = match self.kind {
            1 => Dependence::IN,
            2 | 3 => Dependence::IN_OUT,
            4 => Dependence::MUTEX,
            5 => Dependence::SET,
            _ => return None,
        };
        Some(Dependence { address: self.address, len: 0, kind })
    }
}

/// Clang's `depobj` directive calls this function, and gcc's calls none.
fn may_make_clangs_objects(site: &'static Site) -> bool {
    static ANSWERS: AddressCache<usize, bool> = AddressCache::new();
    ANSWERS.get_or(std::ptr::from_ref(site) as usize, || match &site.caller {
        Some(caller) if let CodeObject::File(path) = &caller.object => {
            std::fs::read(path).map_or(true, |file| offsim_sim::elf::imports(&file, "__kmpc_alloc"))
        }
        _ => true,
    })
}

impl DependObjects {
    /// The dependences, or what is wrong with the list.
    ///
    /// # Safety
    /// The list is the program's.
    pub unsafe fn read(&self, site: &'static Site) -> Result<Vec<Dependence>, &'static str> {
        let count = match usize::try_from(self.count) {
            Ok(0) => return Ok(Vec::new()),
            Ok(count) if !self.objects.is_null() => count,
            _ => return Err("the list of depend objects is null or has a negative length"),
        };
        let (of_gcc, unset) =
            (self.objects.cast::<GccObject>(), "a depend object is not initialized");
        // SAFETY: as this function requires. The second word is gcc's kind or clang's next object,
        // and is not read where the list may end before it.
        unsafe {
            if (count > 1 || !may_make_clangs_objects(site)) && (*of_gcc).dependence().is_some() {
                return slice(of_gcc, count)
                    .iter()
                    .map(|it| it.dependence().ok_or(unset))
                    .collect();
            }
            let mut dependences = Vec::new();
            for &object in slice(self.objects, count) {
                if object.is_null() {
                    return Err(unset);
                }
                dependences.extend_from_slice(slice(object, (*object.sub(1)).address));
            }
            Ok(dependences)
        }
    }
}
