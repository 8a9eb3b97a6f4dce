//! Code objects, executables and their symbols.

use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;

use offsim_decode::strings::text;
use offsim_gpu::hsa::*;
use offsim_sim::hsa::{Code, HsaError, Result};
use offsim_sim::{Agent, Error};
use parking_lot::Mutex;

use super::agents::{architecture, gpu, handle_of};
use super::{finish, hsa, invalid, iterate, live, no_attribute, refused, simulator};
use crate::call::Call;
use crate::driver::launch::Function;
use crate::driver::module::{Module, Unfit};
use crate::driver::table::Table;
use crate::driver::{Out, driver_calls, list, site_of};

pub const KERNARG_ALIGNMENT: u32 = 16;

/// Readers, and the code objects that came before them.
static READERS: Table<Arc<[u8]>> = Table::new();
static EXECUTABLES: Table<Arc<Mutex<State>>> = Table::new();
/// A kernel's handle is its kernel object too.
static SYMBOLS: Table<Symbol> = Table::new();

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Open,
    Frozen,
}

#[derive(Clone)]
struct Symbol {
    executable: Handle,
    module: Arc<Module>,
    name: Arc<str>,
    /// Its index among the image's kernels. `None` for a variable.
    kernel: Option<usize>,
}

fn executable(handle: Handle) -> Result<Arc<Mutex<State>>> {
    hsa().and(live(EXECUTABLES.get(handle), Code::InvalidExecutable))
}

fn is_frozen(symbol: &Symbol) -> bool {
    executable(symbol.executable).is_ok_and(|it| *it.lock() == State::Frozen)
}

pub fn kernel_object(handle: Handle) -> Option<Function> {
    let Symbol { module, kernel, .. } = SYMBOLS.get(handle).filter(is_frozen)?;
    Some(Function { module, index: kernel? })
}

fn read(start: *const u8, len: usize) -> Result<Handle> {
    if len == 0 {
        return invalid("the code object is empty");
    }
    // SAFETY: the program says that it has so many bytes.
    hsa().and_then(|_| Ok(READERS.add(unsafe { list(start, len) }?.into())))
}

fn load(call: Call, handle: Handle, agent: Handle, reader: Handle) -> Result<()> {
    if *executable(handle)?.lock() == State::Frozen {
        return refused(Code::FrozenExecutable, "nothing is added to a frozen executable");
    }
    let (gpu, bytes) = (gpu(agent)?, live(READERS.get(reader), Code::InvalidCodeObjectReader)?);
    let module = Module::load(simulator()?, gpu, &architecture(gpu)?, bytes, site_of(call))
        .map_err(|unfit| match unfit {
            Unfit::Damaged(why) => {
                HsaError { code: Code::InvalidCodeObject, cause: Error::Setup(why) }
            }
            Unfit::OtherGpu(why) => {
                HsaError { code: Code::IncompatibleArguments, cause: Error::Setup(why) }
            }
            Unfit::Twin(error) => Error::Native(error).into(),
        })?;
    let kernels = module
        .image
        .kernels
        .iter()
        .enumerate()
        .map(|(index, it)| (format!("{}.kd", it.name), Some(index)));
    for (name, kernel) in
        kernels.chain(module.image.variables.iter().map(|it| (it.name.clone(), None)))
    {
        SYMBOLS.add(Symbol {
            executable: handle,
            module: Arc::clone(&module),
            name: name.into(),
            kernel,
        });
    }
    Ok(())
}

fn find(handle: Handle, name: Option<String>, agent: Option<Handle>) -> Result<Handle> {
    let gpu = executable(handle).and(agent.map(gpu).transpose())?;
    let found = SYMBOLS.all(|it| {
        it.executable == handle
            && Some(&*it.name) == name.as_deref()
            && Some(it.module.device) == gpu
    });
    found.first().map_or(
        refused(Code::InvalidSymbolName, "the executable has no such symbol for that agent"),
        |&(symbol, _)| Ok(symbol),
    )
}

/// Addresses are 0 until the executable is frozen.
fn describe(handle: Handle, symbol: &Symbol, attribute: u32, out: Out<u8>) -> Result<()> {
    let Symbol { module, name, .. } = symbol;
    let once_frozen = |address| if is_frozen(symbol) { address } else { 0 };
    let variable = || module.variable(name).map(|it| it.expect("the symbol is the image's"));
    match (attribute, symbol.kernel.map(|index| &module.image.kernels[index])) {
        (HSA_EXECUTABLE_SYMBOL_INFO_TYPE, kernel) => {
            out.put(kernel.map_or(HSA_SYMBOL_KIND_VARIABLE, |_| HSA_SYMBOL_KIND_KERNEL))
        }
        (HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH, _) => out.put(name.len() as u32),
        (HSA_EXECUTABLE_SYMBOL_INFO_NAME, _) => out.put_bytes(name.as_bytes()),
        (HSA_EXECUTABLE_SYMBOL_INFO_AGENT, _) => out.put(handle_of(Agent::Gpu(module.device))),
        (HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS, None) => {
            out.put(once_frozen(variable()?.start().0))
        }
        (HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE, None) => out.put(variable()?.len() as u32),
        (HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, Some(_)) => out.put(once_frozen(handle)),
        (HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE, Some(it)) => {
            out.put(it.argument_bytes as u32)
        }
        (HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT, Some(_)) => {
            out.put(KERNARG_ALIGNMENT)
        }
        (HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE, Some(it)) => out.put(it.group_bytes),
        (HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE, Some(it)) => {
            out.put(it.private_bytes)
        }
        (HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK, Some(it)) => {
            out.put(it.has_dynamic_stack)
        }
        _ => no_attribute(),
    }
}

driver_calls! {
    fn hsa_code_object_reader_create_from_memory(start: *const u8, len: usize, out: Out<Handle>) {
        out.set(|| read(start, len))
    }

    fn hsa_code_object_reader_create_from_file(file: c_int, out: Out<Handle>) {
        let bytes = std::fs::read(format!("/proc/self/fd/{file}")).or(refused(Code::InvalidFile, "the file cannot be read"))?;
        out.set(|| read(bytes.as_ptr(), bytes.len()))
    }

    fn hsa_code_object_deserialize(start: *const u8, len: usize, _options: usize, out: Out<Handle>) {
        out.set(|| read(start, len))
    }

    fn hsa_code_object_reader_destroy | hsa_code_object_destroy(handle: Handle) {
        hsa().and(live(READERS.remove(handle), Code::InvalidCodeObjectReader)).map(drop)
    }

    fn hsa_executable_create | hsa_executable_create_alt(_profile: u32, _mode: u32, _options: usize, out: Out<Handle>) {
        out.set(|| hsa().map(|_| EXECUTABLES.add(Arc::new(Mutex::new(State::Open)))))
    }

    fn hsa_executable_load_agent_code_object[call](handle: Handle, agent: Handle, reader: Handle, _options: usize, loaded: Out<Handle>) {
        load(call, handle, agent, reader).map(|()| loaded.set_if_asked(reader))
    }

    fn hsa_executable_load_code_object[call](handle: Handle, agent: Handle, code_object: Handle) {
        load(call, handle, agent, code_object)
    }

    fn hsa_executable_freeze(handle: Handle) {
        match std::mem::replace(&mut *executable(handle)?.lock(), State::Frozen) {
            State::Open => Ok(()),
            State::Frozen => refused(Code::FrozenExecutable, "it is frozen already"),
        }
    }

    /// Its code objects were checked as they were loaded.
    fn hsa_executable_validate(handle: Handle, out: Out<u32>) {
        out.set(|| executable(handle).map(|_| 0))
    }

    fn hsa_executable_destroy(handle: Handle) {
        executable(handle)?;
        EXECUTABLES.remove(handle);
        SYMBOLS.remove_all(|it| it.executable == handle);
        Ok(())
    }

    fn hsa_executable_get_symbol_by_name(handle: Handle, name: *const c_char, agent: Option<&Handle>, out: Out<Handle>) {
        // SAFETY: the program passes null or a C string.
        out.set(|| find(handle, unsafe { text(name) }, agent.copied()))
    }

    fn hsa_executable_get_symbol(handle: Handle, _module: usize, name: *const c_char, agent: Handle, _convention: i32, out: Out<Handle>) {
        // SAFETY: the program passes null or a C string.
        out.set(|| find(handle, unsafe { text(name) }, Some(agent)))
    }

    fn hsa_executable_iterate_symbols(handle: Handle, visitor: Option<unsafe extern "C" fn(Handle, Handle, *mut c_void) -> Status>, data: *mut c_void) {
        let (_, Some(visitor)) = (executable(handle)?, visitor) else { return invalid("the callback is null") };
        let symbols = SYMBOLS.all(|it| it.executable == handle).into_iter().map(|(symbol, _)| symbol);
        // SAFETY: it is the program's own function, with its own data.
        iterate(symbols, |symbol| unsafe { visitor(handle, symbol, data) })
    }

    fn hsa_executable_symbol_get_info(handle: Handle, attribute: u32, out: Out<u8>) {
        describe(handle, &hsa().and(live(SYMBOLS.get(handle), Code::InvalidExecutableSymbol))?, attribute, out)
    }
}
