"""Batched fits, and long records."""

from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from scipy.optimize import curve_fit
from support import SETTINGS, integrate, monomial, problem_of

from hode.core.distill.conclude import Plan, distill
from hode.core.dynamics import batch
from hode.core.fit.ensemble import gather
from hode.core.fit.tasks import in_turn
from hode.core.fit.thinning import thinned
from hode.core.fit.train import train
from hode.core.pipeline.workers import Workers
from hode.core.selection import posterior
from hode.core.selection.refit import SEARCH, Trial, refit


@pytest.fixture
def batched(monkeypatch):
    """Workers that take the CPU for a GPU."""
    monkeypatch.setattr(batch, "accelerator", lambda: jax.devices("cpu")[0])
    monkeypatch.setattr(batch, "SIZE", 3)
    monkeypatch.setattr(batch, "_vectorised", {})
    reporter = SimpleNamespace(task=lambda label, total: nullcontext(lambda amount: None))
    return Workers(2, reporter, SimpleNamespace(log=lambda message: None))


def test_batched_members_and_refits_agree_with_single_ones(batched):
    times = np.linspace(0, 4, 25)
    values = integrate(lambda x: [x - x**2], [0.1], times)[0]
    values += 0.01 * np.random.default_rng(0).normal(size=25)
    problem = problem_of(
        "equations: {x: f}, unknown: {f: x}, initial: {x: 0.1}, observe: x", times, values
    )
    member = partial(train, problem, SETTINGS, 0)
    for one, other in zip(batched("", member, range(4)), map(member, range(4)), strict=True):
        np.testing.assert_allclose(one.checked.residuals, other.checked.residuals, atol=1e-6)
    fit = problem.first_fit()._replace(noise=np.full(1, 0.01))
    laws = [(monomial(1, "x"), monomial(-0.5, *"x" * power)) for power in (0, 2, 3, 4)]
    trials, work = [Trial((law,), fit) for law in laws], partial(refit, problem, SEARCH)
    scores = [[r.evidence.score() for r in tasks("", work, trials)] for tasks in (batched, in_turn)]
    np.testing.assert_allclose(*scores, rtol=1e-7)
    assert len(batch._vectorised) == 2


def test_a_failing_task_does_not_leave_a_batch_waiting(batched):
    with pytest.raises(ZeroDivisionError):
        batched("", lambda k: 1 / k, range(7))


def test_a_long_record_is_searched_thinned_and_fitted_whole(monkeypatch):
    monkeypatch.setattr(posterior, "DRAWS", 2)
    times, rng = np.linspace(0, 4, 6000), np.random.default_rng(1)
    values = 3 * np.exp(-0.8 * times) + 0.05 * rng.normal(size=6000)
    section = (
        "equations: {x: f}, unknown: {f: {of: x, tokens: polynomial}}, initial: {x: 3}, observe: x"
    )
    problem = problem_of(section, times, values)
    coarse = thinned(problem)
    assert (len(coarse.record.times), coarse.record.times[-1]) == (2001, 4)
    ensemble = gather(coarse, [train(coarse, SETTINGS, 0, 0)])
    [term] = distill(problem, ensemble, Plan(), in_turn).answer["coefficients"]["f"]
    [rate], covariance = curve_fit(lambda t, k: 3 * np.exp(k * t), times, values, [-1])
    assert (term["term"], term["value"]) == ("x", pytest.approx(rate, rel=1e-5))
    assert term["stderr"] == pytest.approx(np.sqrt(covariance[0, 0]), rel=0.01)
