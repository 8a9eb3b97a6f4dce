//! The simulator as `libcuda`, over [`offsim_sim::cuda`].

mod contexts;
mod devices;
mod entry_points;
mod memory;
mod modules;
mod streams;
mod transfers;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use offsim_gpu::cuda::{CUDA_SUCCESS, Status};
use offsim_sim::cuda::{Code, Cuda, CudaError, Result};
use offsim_sim::{Error, Vendor};

use super::Simulator;
use crate::call::Call;

/// Each device's primary context, and how often it is retained.
static CONTEXTS: OnceLock<Vec<(Cuda, AtomicUsize)>> = OnceLock::new();

fn refused<T>(code: Code, why: &'static str) -> Result<T> {
    Err(CudaError::refusal(code, why))
}

fn invalid<T>(why: &'static str) -> Result<T> {
    refused(Code::InvalidValue, why)
}

fn unsupported<T>(what: &'static str) -> Result<T> {
    Err(Error::Unsupported(what).into())
}

fn live<T>(found: Option<T>) -> Result<T> {
    found.map_or(refused(Code::InvalidHandle, "it is no live handle of that kind"), Ok)
}

fn require_flags(flags: u32, known: u32) -> Result<()> {
    if flags & !known == 0 { Ok(()) } else { invalid("there is no such flag") }
}

fn initialize() -> Result<()> {
    let Some(Simulator { platform, devices, .. }) = super::start(Vendor::Cuda) else {
        return refused(
            Code::NoDevice,
            "the simulated devices are not CUDA's, or are those of the parent of a `fork`",
        );
    };
    let contexts =
        (0..devices.len()).map(|device| Ok((platform.cuda(device)?, AtomicUsize::new(0))));
    contexts.collect::<Result<_>>().map(|contexts| _ = CONTEXTS.set(contexts))
}

fn simulator() -> Result<&'static Simulator> {
    let simulator = super::existing().filter(|_| CONTEXTS.get().is_some());
    simulator.map_or(
        refused(Code::NotInitialized, "`cuInit` has not been called, or was before a `fork`"),
        Ok,
    )
}

fn all_contexts() -> Result<&'static [(Cuda, AtomicUsize)]> {
    simulator().map(|_| CONTEXTS.get().map_or(&[][..], Vec::as_slice))
}

fn retained(device: usize) -> Result<&'static Cuda> {
    match &all_contexts()?[device] {
        (context, count) if count.load(Ordering::Acquire) > 0 => Ok(context),
        _ => refused(Code::ContextIsDestroyed, "the primary context is not retained"),
    }
}

fn finish(call: Call, result: Result<()>) -> Status {
    let is_answer = |error: &&CudaError| {
        matches!(error.code, Code::NotReady | Code::PeerAccessAlreadyEnabled | Code::NotFound)
            || error.code == Code::InvalidValue
                && ["cuPointerGetAttribute", "cuFuncGetParamInfo"].contains(&call.name())
    };
    super::conclude(call, result.as_ref().err().filter(|error| !is_answer(error)));
    result.map_or_else(|error| error.code as Status, |()| CUDA_SUCCESS)
}
