"""Real fits of models with a planted fault, and of sound ones, in three seeds each."""

import os
from pathlib import Path

import pytest
from support import run, summary

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
SEEDS = [11, 12, 13]
#: The kind that must come first, the parameters that it must name, and words that it must have.
PLANTED = {
    "pymc eight_schools": ("funnel", "theta tau", 'pm.Normal("theta_raw", shape=8)'),
    "pymc group_level_predictor": ("funnel", "a sd_a", "* uranium + "),
    "pymc varying_slopes": ("funnel", "b sd_b", "Non-centre b"),
    "pymc random_walk": ("funnel", "walk drift", "cumulative sum"),
    "pymc by_precision": ("funnel", "effects precision", "** -0.5"),
    "pymc uncentred_among_many": ("correlation", "alpha beta", "predictor of beta[3] is not centred"),
    "pymc uncentred_with_groups": ("correlation", "a b", "age - age.mean()"),
    "pymc needless_non_centring": ("correlation", "z sd", "Centre it"),
    "pymc two_intercepts": ("correlation", "a b", "only their sum"),
    "pymc intercept_and_levels": ("correlation", "grand levels", "ZeroSumNormal"),
    "pymc two_legs": ("correlation", "b_left b_right", "nearly the same"),
    "pymc product": ("correlation", "gain efficiency", "only their product"),
    "pymc few_draws": ("not_converged", "a b", "More draws would do"),
    "pymc black_box": ("slow_fallback", "", "decay"),
    "numpyro neals_funnel": ("funnel", "x v", "LocScaleReparam"),
    "numpyro binomial_groups": ("funnel", "logits spread", "LocScaleReparam"),
    "numpyro horseshoe": ("funnel", "beta tau", "LocScaleReparam"),
    "numpyro shifted_in_the_model": ("correlation", "level trend", "centre the predictor of trend"),
    "numpyro design_matrix": ("correlation", "beta", "x[:, 2] is not centred"),
    "numpyro unscaled": ("correlation", "b", "income / income.std()"),
    "numpyro with_the_cache_on": ("correlation", "beta", "x[:, 2] is not centred"),
    "numpyro ability_and_difficulty": ("correlation", "ability difficulty", "sum to zero"),
    "numpyro two_modes": ("not_converged", "root", "different modes"),
    "numpyro fixed_wide_steps": ("stuck", "mean", "No chain moves"),
    "numpyro callback": ("slow_fallback", "", "jax.pure_callback"),
}
SOUND = [
    *(
        f"pymc sound_{name}"
        for name in ["regression", "small_regression", "strong_data", "middling_data", "non_centred"]
    ),
    *(f"pymc sound_{name}" for name in ["5000", "heavy_tails", "change_point", "assignments", "constrained"]),
    *(f"pymc sound_{name}" for name in ["exposure", "ordinal", "walk", "unlike_scales", "interaction"]),
    *(f"pymc sound_{name}" for name in ["zero_inflated", "ordered_mixture"]),
    *(f"numpyro sound_{name}" for name in ["logistic", "mild_offset", "dense_metric", "eight_schools", "5000"]),
    *(f"numpyro sound_{name}" for name in ["beta_binomial", "covariance", "cauchy_data"]),
]


def findings_of_each_fit(model):
    library, name = model.split()
    program = [os.environ["NEWEST_PYTHON"], HERE / f"in_{library}.py", name, *SEEDS]
    run("ppamltracer", "run", "--auto", "--", *program, timeout=900)
    result = summary()
    assert "does not fit" not in result.warnings("auto") and len(result["fits"]) == len(SEEDS)
    return [(fit, [it for it in result["findings"] if it["fit"] == fit["name"]]) for fit in result["fits"]]


@pytest.mark.parametrize("model", PLANTED)
def test_a_planted_cause_is_named_first(model):
    kind, parameters, words = PLANTED[model]
    for fit, findings in findings_of_each_fit(model):
        first = findings[0]
        assert first["kind"] == kind and set(parameters.split()) <= set(first["parameters"]), (fit["name"], first)
        assert words in first["message"] + first["remedy"], first


@pytest.mark.parametrize("model", SOUND)
def test_a_sound_model_gets_no_remedy_for_its_geometry(model):
    for fit, findings in findings_of_each_fit(model):
        # PyMC takes half of the cores for hyperthreads, and leaves them idle. A sound model may also need more draws.
        others = [it for it in findings if it["kind"] != "idle_cores"]
        if fit["ess_bulk"] < 400 or fit["r_hat"] > 1.01:
            others = [it for it in others if not it["message"].endswith("More draws would do.")]
        assert others == []
