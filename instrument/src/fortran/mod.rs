//! What flang's IR needs besides the hooks.

pub mod device_calls;
pub mod launch_lines;
pub mod map_names;
pub mod runtime;
