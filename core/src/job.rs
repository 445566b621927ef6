//! Which run a process belongs to, read from what launchers put in the environment.

use crate::options::{self, variable};

/// Open MPI's job id has only 16 bits of its own, so its random transport key is added.
const MPI_JOB: [&str; 4] =
    ["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_precondition_transports", "PMI_JOBID"];

/// `mpirun` inside a Slurm allocation passes on its daemon's `SLURM_PROCID`, so that comes last.
const RANK: [&str; 4] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];

/// Slurm numbers its batch, extern and interactive steps from here up.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Job {
    pub run_id: Option<String>,
    pub rank: Option<u32>,
}

impl Job {
    pub fn from_environment(explicit_run_id: Option<String>) -> Self {
        Self::detect(explicit_run_id, |name| Some(options::read(name)?.to_string_lossy().into_owned()))
    }

    fn detect(explicit_run_id: Option<String>, read: impl Fn(&str) -> Option<String>) -> Self {
        let slurm = slurm_step(&read);
        let mut mpi: Vec<String> = MPI_JOB.iter().filter_map(|name| read(name)).collect();
        let rank = RANK
            .iter()
            .filter(|&&name| name != "SLURM_PROCID" || slurm.is_some())
            .find_map(|name| read(name)?.parse().ok());
        let launcher = if mpi.is_empty() {
            slurm.map(|step| format!("slurm:{step}"))
        } else {
            // A requeued job keeps its id, and with it the names that Slurm gives to MPI.
            mpi.extend(read("SLURM_RESTART_COUNT"));
            Some(format!("mpi:{}", mpi.join(":")))
        };
        Self { run_id: explicit_run_id.or_else(|| read(variable::RUN_ID)).or(launcher), rank }
    }
}

/// A batch script or an interactive shell is not one run: programs started there replace each other's traces.
fn slurm_step(read: &impl Fn(&str) -> Option<String>) -> Option<String> {
    let job = read("SLURM_JOB_ID")?;
    let step: u32 = read("SLURM_STEP_ID")?.parse().ok()?;
    if step >= FIRST_SPECIAL_STEP || read("SLURM_PTY_PORT").is_some() {
        return None;
    }
    let restart = read("SLURM_RESTART_COUNT").unwrap_or_else(|| "0".into());
    Some(format!("{job}.{step}.{restart}"))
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
    fn only_a_real_slurm_step_is_a_run() {
        let step = detect("SLURM_JOB_ID=7 SLURM_STEP_ID=2 SLURM_PROCID=5");
        assert_eq!(step, Job { run_id: Some("slurm:7.2.0".into()), rank: Some(5) });
        for shell in ["", "SLURM_STEP_ID=4294967290", "SLURM_STEP_ID=0 SLURM_PTY_PORT=1"] {
            assert_eq!(detect(&format!("SLURM_JOB_ID=7 SLURM_PROCID=0 {shell}")), Job::default());
        }
    }

    #[test]
    fn mpi_outranks_slurm_and_our_own_id_outranks_both() {
        let both = "SLURM_JOB_ID=7 SLURM_STEP_ID=2 SLURM_PROCID=1 PMIX_NAMESPACE=99 OMPI_COMM_WORLD_RANK=6";
        assert_eq!(detect(both), Job { run_id: Some("mpi:99".into()), rank: Some(6) });
        assert_eq!(detect(&format!("{both} PPAMLTRACER_RUN_ID=x")).run_id.as_deref(), Some("x"));
    }
}
