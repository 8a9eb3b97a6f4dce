//! offsim's drop-in replacement for libomptarget.
//!
//! `api` holds the C entry points, whose arguments `offsim-decode` reads, and `driver` those of
//! the simulated GPU drivers.
//! The rest puts a runtime, the simulator and a checker together inside someone else's process.
//! The `offsim` package's build script links this crate with the files in `link/`.

mod api;
mod bad_items;
mod call;
mod checked;
mod driver;
mod hardware;
mod host_faults;
mod info;
mod libomp;
mod libraries;
mod nowait;
mod numbering;
mod offload;
mod ompt;
mod own_heap;
mod session;
mod simulation;
mod sites;
mod watchdog;
