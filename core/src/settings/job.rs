//! Which run a process belongs to, read from what launchers put in the environment.

use super::variable;

/// Open MPI's job id has only 16 bits of its own, so its random transport key is added.
const MPI_JOB: [&str; 3] = ["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_precondition_transports"];

/// Each with its launcher's count of ranks. A launcher that Slurm starts passes on the ranks of its own daemons, in
/// the last two.
const RANK: [(&str, &str); 4] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];

/// Slurm numbers its batch, extern and interactive steps from here up.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

/// Starts the run ids of `ppamltracer run`. Each rank may have a `run` of its own, so they do not outrank the launch.
pub const AUTOMATIC_RUN: &str = "run:";

/// What the environment says of the run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Job {
    /// Processes that have the same one share a trace.
    pub run_id: Option<String>,
    /// The same in all ranks of a launch. Other runs may have it too, such as those of a shell that was launched.
    pub launch: Option<String>,
    /// This process's rank in the launch.
    pub rank: Option<u32>,
    /// How many ranks the launch has.
    pub size: Option<u32>,
}

impl Job {
    pub(crate) fn from_environment(explicit_run_id: Option<String>) -> Self {
        Self::detect(explicit_run_id, |name| Some(variable::read(name)?.to_string_lossy().into_owned()))
    }

    fn detect(explicit_run_id: Option<String>, read: impl Fn(&str) -> Option<String>) -> Self {
        let (slurm, number) = (slurm_step(&read), |name| read(name)?.parse().ok());
        let mut ranks = RANK.into_iter().filter(|&(name, _)| name != "SLURM_PROCID" || slurm.is_some());
        let (rank, size) = ranks.find_map(|(rank, size)| Some((Some(number(rank)?), number(size)))).unwrap_or_default();
        let mut launch: Vec<String> = MPI_JOB.iter().filter_map(|name| read(name)).collect();
        // The ranks of `mpirun` are in different steps. Cray's id is that of the whole job, so it needs the step.
        if launch.is_empty() {
            launch.extend(read("PMI_JOBID").into_iter().chain(slurm));
        }
        let run_id = explicit_run_id.or_else(|| read(variable::RUN_ID));
        let counts = !launch.is_empty() && run_id.as_ref().is_none_or(|id| id.starts_with(AUTOMATIC_RUN));
        // A requeued job keeps its id, and with it the names that Slurm gives to MPI.
        launch.extend(read("SLURM_RESTART_COUNT").into_iter().chain(size.map(|size: u32| format!("n{size}"))));
        Self { run_id, launch: counts.then(|| launch.join(":")), rank, size }
    }
}

/// A batch script or an interactive shell is not a launch.
fn slurm_step(read: &impl Fn(&str) -> Option<String>) -> Option<String> {
    let job = read("SLURM_JOB_ID")?;
    let step: u32 = read("SLURM_STEP_ID")?.parse().ok()?;
    (step < FIRST_SPECIAL_STEP && read("SLURM_PTY_PORT").is_none()).then(|| format!("{job}.{step}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detect(environment: &str) -> Job {
        Job::detect(None, |name| {
            environment.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
        })
    }

    #[test]
    fn only_a_real_slurm_step_is_a_launch() {
        let step = detect("SLURM_JOB_ID=7 SLURM_STEP_ID=2 SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=8");
        assert_eq!(step, Job { run_id: None, launch: Some("7.2:n8".into()), rank: Some(5), size: Some(8) });
        for shell in ["", "SLURM_STEP_ID=4294967290", "SLURM_STEP_ID=0 SLURM_PTY_PORT=1"] {
            assert_eq!(detect(&format!("SLURM_JOB_ID=7 SLURM_PROCID=0 {shell}")), Job::default());
        }
    }

    #[test]
    fn mpi_outranks_slurm_and_the_users_id_outranks_both() {
        let both = "SLURM_JOB_ID=7 SLURM_STEP_ID=2 SLURM_PROCID=1 PMIX_NAMESPACE=99 OMPI_COMM_WORLD_RANK=6";
        assert_eq!(detect(both), Job { launch: Some("99".into()), rank: Some(6), ..Job::default() });
        assert_eq!(detect(&format!("{both} PPAMLTRACER_RUN_ID=x")).launch, None);
        assert_eq!(detect(&format!("{both} PPAMLTRACER_RUN_ID=run:1")).launch, detect(both).launch);
    }
}
