"""Censored values, counts and increments, against SciPy's distributions and optimiser."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import minimize
from support import (
    csv_of,
    fit_parameters,
    imported,
    inputs_of,
    integrate,
    problem_from,
    script_from,
)

from hode.core.data.numbers import split_limit
from hode.core.errors import InputError
from hode.core.model.noise import NOISE_MODELS, POISSON
from hode.core.model.observation import ObservationModel
from hode.core.pipeline.provenance import digest

DECAY = """
data: {file: table.csv}
model:
  equations: {x: -k*x}
  parameters: {k: {guess: 0.2, min: 0}}
  initial: {x: {guess: 5}}
  observe: [x]
  noise: normal
"""
EPIDEMIC = """
data: {file: table.csv}
model:
  equations: {S: -beta*S*I/3000, I: beta*S*I/3000 - gamma*I}
  parameters: {beta: {guess: 0.8, min: 0}, gamma: {guess: 0.3, min: 0}}
  start: 0
  initial: {S: 2995, I: 5}
  observe: {cases: {increment: -S}}
  noise: poisson
"""
TIMES, DAYS = np.linspace(0, 10, 31), np.arange(61.0)


def new_cases(beta, gamma, days=DAYS):
    def rates(s, i):
        return [-beta * s * i / 3000, beta * s * i / 3000 - gamma * i]

    return -np.diff(integrate(rates, [2995, 5], days)[0])


def negative_binomial(mean, dispersion):
    return stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean))


def best(cost, start):
    options = {"xatol": 1e-7, "fatol": 1e-9}
    return minimize(cost, start, method="Nelder-Mead", options=options)


@pytest.mark.parametrize("noise", ["normal", "lognormal"])
def test_censored_values_enter_by_their_probability(tmp_path, noise):
    link, back = (np.log, np.exp) if noise == "lognormal" else (np.asarray, np.asarray)
    values = back(link(10 * np.exp(-0.5 * TIMES)) + 0.4 * np.random.default_rng(0).normal(size=31))
    below, above = values < 1, values > 8
    cells = np.where(below, "<1", np.where(above, "> 8", values.astype(str)))
    table = csv_of("t,x", zip(TIMES, cells, strict=True))
    found = fit_parameters(problem_from(tmp_path, DECAY, table, f"model.noise={noise}")).findings

    def cost(numbers):
        at = stats.norm(link(numbers[1] * np.exp(-numbers[0] * TIMES)), abs(numbers[2]))
        exact = at.logpdf(link(values)) - (np.log(values) if noise == "lognormal" else 0)
        return -np.where(below, at.logcdf(link(1)), np.where(above, at.logsf(link(8)), exact)).sum()

    wanted = best(cost, [0.5, 10, 0.4])
    fitted = [found.parameters["k"].value, found.initial["x"].value, found.noise["x"]]
    assert fitted == pytest.approx(wanted.x, rel=2e-3)
    assert found.scores.neg_log_likelihood == pytest.approx(wanted.fun, abs=1e-3)
    assert found.noise_model["x"].censored == below.sum() + above.sum() > 15
    assert found.verdict == "determined"


def test_limits_read_alike_from_signs_and_from_a_column(tmp_path):
    values, sides = [9, 5.5, 3, 1.5, 0.5, 0.5], [-1, 0, 0, 0, 1, 1]
    flagged = csv_of("t,x,blq", zip(range(6), values, sides, strict=True))
    signed = "t;x\n0;≥9\n1;5,5\n2;3\n3;1,5\n4;<0,5\n5;<= 0,5\n"
    for table, overrides in ((flagged, ["data.censored=blq"]), (signed, [])):
        record = inputs_of(tmp_path, DECAY, table, *overrides).dataset.train
        assert record.values[:, 0].tolist() == values
        assert record.censored[:, 0].tolist() == sides
    assert record.rmse(np.array([[20, 5.5, 3, 1.5, 0.1, 3.5]])) == pytest.approx(np.sqrt(9 / 6))


@given(st.sampled_from(["<", ">", "≤", ">="]), st.floats(-1e9, 1e9), st.sampled_from(["", " "]))
def test_a_limit_splits_into_its_side_and_its_number(sign, value, gap):
    side, included, text = split_limit(f"{sign}{gap}{value!r}")
    assert (side == 1, included, float(text)) == (sign in "<≤", sign in ("≤", ">="), value)
    assert split_limit(repr(value)) is None


ROWS = "t,x,blq\n0,9,0\n1,5,0\n2,3,0\n3,2,0\n"


@pytest.mark.parametrize(
    ("config", "table", "overrides", "message"),
    [
        (DECAY, ROWS + "4,1,2\n", ["data.censored=blq"], "csv:6: column 'blq': expected 1"),
        (DECAY, ROWS + "4,,1\n", ["data.censored=blq"], "its cell must hold the limit"),
        (DECAY, ROWS + "4,<1,-1\n", ["data.censored=blq"], "contradicts the sign"),
        (DECAY, "t,x\n0,9\n1,5\n2,<3\n3,<3\n", [], "2 uncensored measurements"),
        (DECAY, ROWS + "4,<1,0\n", ["method=paper"], "method: paper cannot fit"),
        (DECAY, ROWS + "<4,1,0\n", [], "only a measurement in a table of times may be"),
        (DECAY, ROWS + "4,1.5,0\n", ["model.noise=poisson"], "1.5 is not a count"),
        (DECAY, ROWS, ["model.noise=poisson", "data.sd=t"], "follows from its mean"),
        (DECAY, ROWS, ["model.noise=proportional", "model.initial.x=0"], "measures 9 on line 2"),
        (EPIDEMIC, "t,cases\n0,3\n1,4\n2,6\n3,9\n", [], "set model.start to when"),
        (EPIDEMIC, "t,cases\n1,3\n", ["method=paper"], "method: paper cannot fit counts"),
    ],
)
def test_what_cannot_be_fitted_is_refused(tmp_path, config, table, overrides, message):
    with pytest.raises(InputError, match=message):
        inputs_of(tmp_path, config, table, *overrides)


@given(st.integers(0, 5000), st.floats(-3, 3), st.sampled_from([POISSON, 0.01, 0.5, 3]))
def test_deviance_residuals_give_the_probability_of_a_count(count, log_ratio, dispersion):
    mean, kind = (count + 0.5) * np.exp(log_ratio), NOISE_MODELS["negative-binomial"]
    model = ObservationModel.of((kind,), np.array([[count]], float))
    model.dispersion[:] = dispersion
    wanted = stats.poisson(mean) if dispersion == POISSON else negative_binomial(mean, dispersion)
    found = model.estimate_from(model.residuals(np.array([[mean]])), 0.0).neg_log_likelihood
    assert found == pytest.approx(-wanted.logpmf(count), rel=1e-5, abs=1e-5)


@given(st.integers(2, 200), st.floats(-1.5, 1.5), st.sampled_from([-1.0, 1.0]))
def test_a_censored_count_has_about_its_probability(limit, log_ratio, side):
    mean = limit * np.exp(log_ratio)
    values, sides = np.array([[limit]], float), np.array([[side]])
    model = ObservationModel.of((NOISE_MODELS["poisson"],), values, censored=sides)
    found = stats.norm.sf(model.residuals(np.array([[mean]]))[0, 0])
    wanted = stats.poisson.cdf(limit - 1, mean) if side > 0 else stats.poisson.sf(limit, mean)
    assert found == pytest.approx(wanted, abs=0.02)


@pytest.mark.parametrize("noise", ["poisson", "negative-binomial"])
def test_counts_per_day_are_fitted_by_their_likelihood(tmp_path, noise):
    """A day without a count still ends its interval."""

    def distribution(beta, gamma, dispersion=None):
        mean = new_cases(beta, gamma)
        return negative_binomial(mean, abs(dispersion)) if dispersion else stats.poisson(mean)

    true = [0.5, 0.2] if noise == "poisson" else [0.5, 0.2, 0.15]
    counts, kept = distribution(*true).rvs(random_state=1), DAYS[1:] % 7 > 0
    table = csv_of("t,cases", zip(DAYS[1:], np.where(kept, counts, None), strict=True))
    found = fit_parameters(problem_from(tmp_path, EPIDEMIC, table, f"model.noise={noise}")).findings
    wanted = best(lambda numbers: -distribution(*numbers).logpmf(counts)[kept].sum(), true)
    assert (counts[kept] == 0).any()
    assert [x.value for x in found.parameters.values()] == pytest.approx(wanted.x[:2], rel=2e-3)
    assert found.scores.neg_log_likelihood == pytest.approx(wanted.fun, abs=0.02)
    if noise != "poisson":
        assert found.noise_model["cases"].dispersion == pytest.approx(wanted.x[2], rel=0.05)


def test_poisson_is_not_trusted_on_counts_that_vary_more(tmp_path):
    counts = negative_binomial(new_cases(0.5, 0.2), 0.05).rvs(random_state=2)
    table = csv_of("t,cases", zip(DAYS[1:], counts, strict=True))
    found = fit_parameters(problem_from(tmp_path, EPIDEMIC, table)).findings
    assert found.verdict == "approximate"
    assert "negative-binomial" in found.reasons[0]


def test_the_script_gives_increments_between_its_times(tmp_path):
    module = imported(script_from(tmp_path, EPIDEMIC, "t,cases\n1,3\n2,4\n3,6\n"))
    wanted = new_cases(0.8, 0.3, np.array([0, 2, 3, 10.0]))
    assert module["predict"]([2, 3, 10])["cases"] == pytest.approx(wanted, rel=1e-6)


def test_a_fit_is_not_reused_for_another_kind_of_noise(tmp_path):
    studies = (inputs_of(tmp_path, DECAY, ROWS, f"model.noise={x}").study for x in NOISE_MODELS)
    assert len({digest(study.model) for study in studies}) == len(NOISE_MODELS)
