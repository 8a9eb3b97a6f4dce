//! A process's place in an MPI job, as its launcher's environment variables give it.

/// The variables for the rank and for the number of ranks. A launcher comes before those that it
/// may run inside, and the first two are Open MPI's and MPICH's.
const LAUNCHERS: [(&str, &str); 3] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    // A batch script has a rank too, but no step.
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];

/// One process of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rank {
    /// Counted from 0.
    pub number: u32,
    /// How many the job has.
    pub size: u32,
}

impl Rank {
    /// `None` unless a launcher has started this process or an ancestor.
    pub fn of_this_process() -> Option<Self> {
        let number = |name| std::env::var(name).ok()?.trim().parse().ok();
        let read = |(rank, size)| Some(Self { number: number(rank)?, size: number(size)? });
        LAUNCHERS.into_iter().find_map(read)
    }
}
