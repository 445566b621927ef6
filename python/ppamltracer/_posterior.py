"""The draws in the results of PyMC and nutpie."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from ._fit import Fit


def variables_in(result: Any, length: int | None = None) -> dict[str, Any]:
    """By name, from ArviZ's `InferenceData`, a `DataTree` or one of PyMC's traces. Nothing is read from a store yet."""
    if hasattr(result, "get_values"):
        return variables_in_traces(list(result._straces.values()), _tuning_in(result))
    if hasattr(result, "straces"):
        return {
            name: draws
            for name, draws in result.posterior.arrays()
            if draws.attrs["_ARRAY_DIMENSIONS"][:2] == ["chain", "draw"]
        }
    arrays = result["posterior"].data_vars.items()
    return {str(name): it.variable[:, :length] for name, it in arrays if it.dims[:2] == ("chain", "draw")}


def _tuning_in(trace: Any) -> int:
    draws = trace.report.n_draws
    return 0 if draws is None else int(len(trace) - draws)


def variables_in_traces(traces: list[Any], tuning: int) -> dict[str, Any]:
    """From PyMC's record of each chain, which begins with so many iterations of tuning."""
    return {name: [trace.get_values(name, burn=tuning) for trace in traces] for name in traces[0].varnames}


def diagnose(fit: Fit, variables: dict[str, Any], free: Collection[str]) -> None:
    """Free ones come first. Transformed ones, whose names end in two underscores, say nothing more."""
    for name in sorted(variables, key=lambda name: name not in free):
        draws = variables[name]
        kind = (draws[0] if isinstance(draws, list) else draws).dtype.kind
        if kind in "biuf" and name in free:
            fit._add_draws(name, draws, "free" if kind == "f" else "discrete")
        elif kind in "biuf" and not name.endswith("__"):
            fit._add_draws(name, draws, "derived")


def free_names(model: Any) -> set[str]:
    """Of a PyMC model, or else of the one whose `with` block we are in."""
    import pymc

    return {variable.name for variable in pymc.modelcontext(model).free_RVs}


def add_whole_chains(fit: Fit, result: Any, seconds: float) -> None:
    """For a sampler that does not report on its chains."""
    statistics = result["sample_stats"]
    has_warm_up = hasattr(result, "warmup_sample_stats") and "n_steps" in result["warmup_sample_stats"]
    steps = [result[group]["n_steps"].values for group in ["warmup_sample_stats", "sample_stats"] if has_warm_up]
    chains, draws = statistics["diverging"].shape
    warm_up = steps[0].shape[1] if steps else result["posterior"].attrs.get("tuning_steps", 0)
    for number, chain in enumerate(fit.add_chains(chains, warm_up=warm_up, draws=draws, in_step=True)):
        gradients = sum(int(stage[number].sum()) for stage in steps) if steps else None
        divergences = statistics["diverging"].values[number].sum()
        chain.advance(warm_up + draws, gradients=gradients, divergences=divergences, seconds=seconds)
        if not warm_up:
            chain._forget_iterations()
