"""Reports the chains of one `MCMC.run` of NumPyro's, for the helpers and for `--auto`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, Callable

import jax
import numpy
from numpyro import util
from numpyro.infer import MCMC

from . import _jax_compiling, _posterior
from ._fit import Fit
from ._jax_values import can_call_back, has_persistent_cache, named_leaves
from ._numpyro_loop import Observer, Report, last_iteration, observing
from ._replace import replaced

#: What a chain goes through, as `on_stage` is told.
WARM_UP, SAMPLING, DONE = range(3)


def _most_steps(kernel: Any) -> int | None:
    kernel = getattr(kernel, "inner_kernel", kernel)
    if getattr(kernel, "_algo", None) != "NUTS":
        return None
    depth = kernel._max_tree_depth
    return int(2 ** (depth[1] if isinstance(depth, tuple) else depth) - 1)


def has_compiled_loop(mcmc: Any) -> bool:
    return not mcmc.progress_bar or (mcmc.num_chains > 1 and mcmc.chain_method not in ("sequential", "vectorized"))


def obstacle_to_calling_back(mcmc: Any) -> str | None:
    if util._DISABLE_CONTROL_FLOW_PRIM:
        return "NumPyro's control flow primitives are disabled"
    if callable(mcmc.chain_method) and mcmc.chain_method is not jax.vmap and mcmc.num_chains > 1:
        return "the chains of this chain_method cannot be told apart"
    return None if can_call_back() else "JAX cannot call back on this platform"


class Chains:
    """`on_stage` gets a chain's number, or `None` for vectorised ones, and the stage that it has entered."""

    def __init__(self, fit: Fit, mcmc: Any, on_stage: Callable[[int | None, int], object]) -> None:
        self._fit, self._mcmc, self._on_stage = fit, mcmc, on_stage
        self.is_all_warm_up = mcmc._collection_params["phase"] == "warmup" and mcmc.post_warmup_state is None
        self.warm_up = mcmc.num_warmup if mcmc.post_warmup_state is None else 0
        self._draws = 0 if self.is_all_warm_up else mcmc.num_samples
        #: For each chain that has begun, how many iterations it has reported.
        self._done: dict[int, int] = {}
        _jax_compiling.listen(jax)
        self._began_ns = _jax_compiling.running_ns()
        self._are_vectorised = mcmc.chain_method in ("vectorized", jax.vmap)

    def observer(self, on_report: Callable[[Report], object], may_call_back: bool) -> Observer | None:
        """`None` if the loop cannot report. `on_report` must lead to `take`."""
        may_call_back = may_call_back and obstacle_to_calling_back(self._mcmc) is None
        reports = may_call_back or not has_compiled_loop(self._mcmc)
        in_step = self._are_vectorised or not reports
        self._chains = self._fit.add_chains(
            self._mcmc.num_chains, warm_up=self.warm_up, draws=self._draws, in_step=in_step
        )
        return Observer(self.warm_up, _most_steps(self._mcmc.sampler), on_report, may_call_back) if reports else None

    def has_reported(self) -> bool:
        return bool(self._done)

    def take(self, report: Report) -> None:
        numbers = self._numbers_in(report)
        for place, number in enumerate(numbers):
            self._done[number] = report.stop
            if report.stop == 0:
                self._chains[number].start()
                continue
            gradients, divergences, cut_off, step_size = (
                None if figures is None else numpy.ravel(figures)[place]
                for figures in (*report.counts, report.step_size)
            )
            self._chains[number].advance(
                report.stop - report.start,
                gradients=gradients,
                divergences=divergences,
                max_depth_draws=cut_off,
                step_size=step_size,
            )
        if report.stop in (0, self.warm_up, report.length):
            stage = DONE if report.stop == report.length else WARM_UP if report.stop < self.warm_up else SAMPLING
            self._on_stage(numbers[0] if len(numbers) == 1 else None, stage)

    def _numbers_in(self, report: Report) -> list[int]:
        everyone = list(range(len(self._chains)))
        if report.chain is not None:
            return [report.chain]
        if self._are_vectorised or numpy.size(report.counts.gradients) > 1:
            return everyone
        # Chains that run in turn do not say which they are, but only one can be at that iteration.
        before = None if report.stop == 0 else report.start
        return [next(number for number in everyone if self._done.get(number) == before)]

    def finish(self, loops_ns: int | None = None) -> None:
        """For when the run has returned, and its results are ready. `loops_ns` is its time without initialisation."""
        mcmc = self._mcmc
        fields = {} if self.is_all_warm_up or mcmc.thinning > 1 else mcmc.get_extra_fields(group_by_chain=True)
        energies, diverging = (numpy.asarray(fields[it]) if it in fields else None for it in ["energy", "diverging"])
        seconds = (loops_ns or _jax_compiling.running_ns() - self._began_ns) / 1e9
        step_sizes = last_iteration(mcmc.last_state)[2]
        for number, chain in enumerate(self._chains):
            if not self._done:
                divergences = None if diverging is None else diverging[number].sum()
                step_size = None if step_sizes is None else numpy.ravel(step_sizes)[number]
                chain.advance(self.warm_up + self._draws, divergences=divergences, step_size=step_size, seconds=seconds)
            if energies is not None:
                chain.add_energies(energies[number].tolist())

    def _mark_divergences(self) -> None:
        diverging = self._mcmc.get_extra_fields(group_by_chain=True).get("diverging")
        for chain, flags in zip(self._chains, [] if diverging is None else numpy.asarray(diverging)):
            chain.mark_divergent(numpy.flatnonzero(flags).tolist())

    def diagnose(self) -> None:
        if self.is_all_warm_up:
            return
        self._mark_divergences()
        samples, latent = self._mcmc.get_samples(group_by_chain=True), getattr(self._mcmc.last_state, "z", None)
        variables = named_leaves(samples)
        derived = {}
        if isinstance(samples, dict) and isinstance(latent, dict):
            # A deterministic site is among the samples, but not in the kernel's state.
            derived = named_leaves({site: samples[site] for site in samples if site not in latent})
        _posterior.diagnose(self._fit, variables, variables.keys() - derived.keys())


@contextlib.contextmanager
def following_any_run(fit: Fit) -> Iterator[None]:
    """For a block in which another library runs NumPyro."""
    original = MCMC.run

    def run(mcmc: Any, *args: Any, **kwargs: Any) -> None:
        chains = Chains(fit, mcmc, lambda *_: None)
        observer = chains.observer(chains.take, not has_persistent_cache())
        with observing(observer) if observer else contextlib.nullcontext():
            original(mcmc, *args, **kwargs)
            jax.block_until_ready(mcmc.last_state)
        chains.finish()

    with replaced(MCMC, "run", run):
        yield
