//! Keeps a lane's thread off the processor of the host thread that it serves.
//!
//! Sharing one costs two context switches for every command, and Linux does not part two threads
//! that take turns.

use rustix::thread::{sched_getaffinity, sched_setaffinity};

use crate::protocol::current_cpu;

/// A move takes three system calls, and may not last.
const COMMANDS_BEFORE_A_MOVE: u32 = 256;

#[derive(Default)]
pub struct Placement {
    commands_beside_the_host: u32,
}

impl Placement {
    pub fn note_command(&mut self, is_beside_the_host: bool) {
        let count = &mut self.commands_beside_the_host;
        *count = if is_beside_the_host { *count + 1 } else { 0 };
        if *count == COMMANDS_BEFORE_A_MOVE {
            *count = 0;
            // It fails where there is no other processor, and staying is only slower.
            let _ = leave_this_processor();
        }
    }
}

fn leave_this_processor() -> rustix::io::Result<()> {
    let allowed = sched_getaffinity(None)?;
    let mut others = allowed;
    others.unset(current_cpu() as usize);
    sched_setaffinity(None, &others)?;
    sched_setaffinity(None, &allowed)
}

#[cfg(test)]
mod tests {
    use rustix::thread::CpuSet;

    use super::*;

    #[test]
    fn a_move_leaves_the_allowed_processors_as_they_were() {
        let mut only_this = CpuSet::new();
        only_this.set(current_cpu() as usize);
        for allowed in [sched_getaffinity(None).unwrap(), only_this] {
            sched_setaffinity(None, &allowed).unwrap();
            assert_eq!(leave_this_processor().is_ok(), allowed.count() > 1);
            assert_eq!(sched_getaffinity(None).unwrap(), allowed);
        }
    }
}
