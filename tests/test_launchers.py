"""Which processes are one run, under Slurm and MPI. Real `mpirun` is in test_processes.py."""

import socket

import pytest
from support import run, summary, whole

HOST = socket.gethostname().split(".")[0]
STEP = {"SLURM_JOB_ID": 5, "SLURM_STEP_ID": 0}
# What stays the same from one run to the next, and the variable that holds the rank.
LAUNCHERS = {
    "a step": (STEP, "SLURM_PROCID"),
    "pty with PMIx": ({**STEP, "SLURM_PTY_PORT": 1, "PMIX_NAMESPACE": "slurm.pmix.5.0"}, "PMIX_RANK"),
    "pty with PMI": ({**STEP, "SLURM_PTY_PORT": 1, "PMI_JOBID": "5.0"}, "PMI_RANK"),
    "Cray": ({"PMI_JOBID": 5}, "PMI_RANK"),
    "Open MPI 5 in a container": ({"PMIX_NAMESPACE": "prterun-box-1@1"}, "OMPI_COMM_WORLD_RANK"),
}
WRAPPERS = pytest.mark.parametrize("wrapper", [[], ["ppamltracer", "run", "--"]], ids=["bare", "under run"])


@WRAPPERS
@pytest.mark.parametrize("inherited", [STEP, {**STEP, "SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 4}], ids=str)
def test_runs_from_a_shell_or_notebook_under_srun_replace_each_other(driver, wrapper, inherited):
    for _ in range(3):
        run(*wrapper, driver.path, "many_calls", 10, **inherited)
        assert whole().calls == {"a": 10} and not summary().warnings("unclear_run")


@WRAPPERS
@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_ranks_join_and_a_later_launch_with_the_same_id_replaces(driver, launcher, ranks, wrapper):
    shared, variable = LAUNCHERS[launcher]
    for order in [range(ranks), reversed(range(ranks))]:
        for rank in order:
            run(*wrapper, driver.path, "many_calls", 10, **shared, **{variable: rank})
        result = summary("t", "--by", "lane")
        assert result.lane_calls == {f"{HOST} rank {rank}": 10 for rank in range(ranks)}
        assert not result.warnings("unclear_run")


def test_a_rank_that_runs_again_is_pointed_out(driver):
    with driver.paused("pause_midway", 1, **STEP, SLURM_PROCID=1):
        for _ in range(2):
            driver("many_calls", 10, **STEP, SLURM_PROCID=0)
    assert "may add up several runs" in summary().warnings("unclear_run")
    driver("many_calls", 10, **STEP, SLURM_PROCID=0)
    assert summary().calls == {"a": 10} and "1 of 2 ranks" in summary().warnings("unclear_run")


def test_a_ranks_own_children_and_its_programs_under_run_are_no_second_run(driver):
    for rank in range(2):
        script = '"$0" fork_pool 1; "$0" many_calls 1'
        run("ppamltracer", "run", "--", "sh", "-c", script, driver.path, **STEP, SLURM_PROCID=rank)
    driver("fork_pool", 1, **STEP, SLURM_PROCID=2)
    assert whole().calls["a"] == 62 and not summary().warnings("unclear_run")


def test_the_ranks_of_mpich_outrank_those_of_the_daemons_that_slurm_started(driver):
    daemon = {**STEP, "SLURM_PROCID": 0, "PMIX_NAMESPACE": "slurm.pmix.5.0", "PMIX_RANK": 0}
    for rank in range(3):
        driver("many_calls", 1, **daemon, PMI_RANK=rank, PMI_SIZE=3)
    assert whole("t", "--by", "lane").lane_calls == {f"{HOST} rank {rank}": 1 for rank in range(3)}
