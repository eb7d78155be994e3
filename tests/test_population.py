"""Random effects, against quadrature, closed forms and simulated populations."""

import csv
import json
import runpy

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp
from support import csv_of, fit_parameters, inputs_of, monomial, problem_from

from hode.core.analysis.conclusion import ranking_from
from hode.core.analysis.standard_errors import standard_errors
from hode.core.errors import InputError
from hode.core.inference.population.laplace import Laplace
from hode.core.laws.terms import Candidate
from hode.core.model.variance import named_structure
from hode.core.propose.proposal import Proposal
from hode.core.search.refit import SCREEN, SEARCH, prepare

DECAY = """
data: {file: table.csv, experiment: id}
model:
  equations: {x: -k*x}
  parameters:
    k: {guess: 0.3, population: lognormal}
    A: {guess: 50, population: lognormal}
  initial: {x: A}
  observe: [x]
  noise: normal
"""
TIMES = np.array([0.5, 1, 2, 4, 6, 9])
SPREADS = np.array([[0.3, 0], [0.1, 0.2]])


def curves(effects):
    return 50 * np.exp(effects[1])[..., None] * np.exp(-0.3 * np.exp(effects[0])[..., None] * TIMES)


def table_of(values):
    rows = ([i, t, x] for i, own in enumerate(values) for t, x in zip(TIMES, own, strict=True))
    return csv_of("id,t,x", rows)


def simulated(seed, subjects=20, spreads=SPREADS):
    rng = np.random.default_rng(seed)
    clean = curves(spreads @ rng.normal(size=(2, subjects)))
    return table_of(clean + rng.normal(size=clean.shape))


def laplace_at(problem, spreads, sd=1.0, candidate: Candidate = ()):
    """The likelihood at the guesses, where `sd` is the noise or its share of the value."""
    shooting, fit = prepare(problem, Proposal(candidate, problem.first_fit()))
    level = problem.record.values
    problem = problem.with_noise(named_structure(problem.observation, level), level)
    fit = fit._replace(spreads=spreads, substeps=8, noise=sd * problem.observation.typical_sd)
    laplace = Laplace(problem, shooting.law, fit)
    start = np.zeros((problem.record.subjects.max() + 1, len(spreads)))
    return laplace, laplace.modes(fit, laplace.density.start, start)


NOISES = {
    "normal": lambda mean: stats.norm(mean, 1.0),
    "proportional": lambda mean: stats.norm(mean, 0.08 * mean),
    "lognormal": lambda mean: stats.lognorm(0.08, scale=mean),
    "poisson": stats.poisson,
    "negative-binomial": lambda mean: stats.nbinom(10, 1 / (1 + 0.1 * mean)),
}


@pytest.mark.parametrize("noise", NOISES)
def test_the_marginal_likelihood_agrees_with_quadrature(tmp_path, noise):
    rng, counted = np.random.default_rng(0), noise in ("poisson", "negative-binomial")
    values = NOISES[noise](curves(SPREADS @ rng.normal(size=(2, 8)))).rvs(random_state=rng)
    below = (values < 6) & (not counted)
    table = table_of(np.where(below, "<6", values.astype(str)))
    problem = problem_from(tmp_path, DECAY, table, f"model.noise={noise}", "model.start=0")
    found = laplace_at(problem, SPREADS, 1.0 if counted or noise == "normal" else 0.08)[1].value
    grid, step = np.linspace(-5, 5, 301, retstep=True)
    standard = np.reshape(np.meshgrid(grid, grid), (2, -1))
    at, wanted = NOISES[noise](curves(SPREADS @ standard)), 0.0
    for own, limits in zip(values, below, strict=True):
        logs = at.logpmf(own) if counted else np.where(limits, at.logcdf(6), at.logpdf(own))
        wanted -= logsumexp(logs.sum(axis=1) + stats.norm.logpdf(standard).sum(axis=0))
    assert below.any() or counted
    assert found == pytest.approx(wanted - 8 * np.log(step**2), abs=0.06 * 8)  # FOCE's own error


def test_the_gradient_agrees_with_differences(tmp_path):
    """With a learned law, a lag, bounds, increments, limits, and two occasions for a subject."""
    config = """
    data: {file: table.csv, format: nonmem, columns: {x: X, out: OUT}}
    model:
      equations: {x: -loss, y: F*loss}
      unknown: {loss: {of: [x], population: true}}
      parameters:
        F: {guess: 0.6, max: 1, population: lognormal}
        lag: {guess: 0.23, population: normal}
        V: {guess: 2}
      doses: {state: x, column: AMT, lag: lag, scale: 1/V}
      initial: {x: 0, y: 0}
      observe: {x: x, out: {increment: y}}
      noise: {x: combined, out: negative-binomial}
    """
    rng, rows = np.random.default_rng(0), []
    for subject in (1, 2, 2, 3, 4):
        rows.append([subject, 0, 100, 4, None, None])
        for t in TIMES[1:]:
            x = 50 * np.exp(-0.3 * t + 0.2 * rng.normal())
            rows.append([subject, t, 0, 0, x if x > 6 else "<6", rng.poisson(6)])
    problem = problem_from(tmp_path, config, csv_of("ID,TIME,AMT,EVID,X,OUT", rows))
    spreads = np.diag([0.4, 0.03, 0.3, 0.2, 0, 0, 0, 0])
    spreads[2, 0] = 0.1
    laplace, at = laplace_at(
        problem, spreads, 0.2, ((monomial(0.2, "x"), monomial(2e-3, "x", "x")),)
    )
    gradient, numbers = laplace.gradient(at), at.fit.parameters
    for _ in range(3):
        common, entries, noise = (
            0.01 * x * rng.normal(size=np.shape(x))
            for x in (numbers.common, spreads, 1 + 0 * at.noise)
        )

        def value(sign, common=common, entries=entries, noise=noise):
            moved = numbers.with_common(numbers.common + sign * common)
            fit = at.fit._replace(parameters=moved, spreads=spreads + sign * entries)
            return laplace.modes(
                fit, at.noise + sign * noise, at.standard, gradient.curvature
            ).value

        slope = (
            gradient.common @ common + np.sum(gradient.spreads * entries) + gradient.noise @ noise
        )
        assert (value(1) - value(-1)) / 2 == pytest.approx(slope, rel=0.01, abs=2e-4)


def test_a_linear_population_has_the_estimates_and_errors_of_the_textbook(tmp_path):
    """Balanced random intercepts about a common slope (Searle, Casella and McCulloch, 1992)."""
    rng, subjects, rows = np.random.default_rng(1), 15, len(TIMES)
    values = (
        5 + 2 * rng.normal(size=(subjects, 1)) + 0.7 * TIMES + rng.normal(size=(subjects, rows))
    )
    changed = (
        "model.equations.x=k",
        "model.parameters={k: {guess: 1}, A: {guess: 3, population: normal}}",
    )
    found = fit_parameters(problem_from(tmp_path, DECAY, table_of(values), *changed)).findings
    centred = TIMES - TIMES.mean()
    slope = np.mean(values @ centred) / (centred @ centred)
    means = values.mean(axis=1)
    within = np.sum((values - means[:, None] - slope * centred) ** 2) / (subjects * (rows - 1))
    between, widening = means.var() - within / rows, subjects / (subjects - 1)
    k, intercept = found.parameters.values()
    assert [k.value, intercept.value] == pytest.approx(
        [slope, means.mean() - slope * TIMES.mean()], 2e-3
    )
    assert [found.noise["x"], intercept.sd] == pytest.approx(np.sqrt([within, between]), rel=0.01)
    assert k.stderr**2 == pytest.approx(
        widening * within / subjects / (centred @ centred), rel=0.03
    )
    of_between = 2 / subjects * (means.var() ** 2 + (within / rows) ** 2 / (rows - 1))
    assert intercept.sd_stderr**2 == pytest.approx(widening * of_between / 4 / between, rel=0.03)
    kept = between / means.var()
    own = [one.parameters["A"].value - intercept.value for one in found.experiments]
    assert own == pytest.approx(kept * (means - means.mean()), abs=0.02)
    assert intercept.shrinkage == pytest.approx(1 - np.sqrt(kept), abs=0.005)
    covariance = between + within * np.eye(rows)
    normal = stats.multivariate_normal(intercept.value + slope * TIMES, covariance)
    assert found.scores.neg_log_likelihood == pytest.approx(-normal.logpdf(values).sum(), abs=0.01)


@pytest.mark.slow
def test_intervals_cover_and_a_spread_that_is_not_there_goes_to_zero(tmp_path):
    scores, zeros = [], []
    for seed in range(40):
        problem = problem_from(tmp_path, DECAY, simulated(seed, spreads=np.diag([0.3, 0])))
        ranking = ranking_from(problem, Proposal((), problem.first_fit()), (*SCREEN, *SEARCH))
        winner = ranking.finalists[0].refit
        sd = winner.fit.effect_sd[0]
        misses = [*(winner.parameters.shared - [0.3, 50]), sd * np.log(sd / 0.3)]
        scores.append(misses / np.r_[standard_errors(problem, ranking), winner.errors.of_sd[0]])
        zeros.append(winner.fit.effect_sd[1] == 0)
    assert np.all(np.mean(np.abs(scores) < 1.96, axis=0) >= 0.85)
    assert np.std(scores, axis=0) == pytest.approx(1, abs=0.3)
    assert np.mean(zeros) >= 0.85


def test_correlated_effects_are_found_and_a_lack_of_spread_is_said(tmp_path):
    correlated = np.array([[0.3, 0], [0.24, 0.18]])
    table, both = simulated(0, 60, correlated), "model.correlated=[k, A]"
    found = fit_parameters(problem_from(tmp_path, DECAY, table, both)).findings
    [correlation] = found.population.correlations
    assert correlation.between == ("k", "A")
    assert abs(correlation.value - 0.8) < 2.5 * correlation.stderr
    assert correlation.stderr == pytest.approx((1 - correlation.value**2) / np.sqrt(60), rel=0.25)
    found = fit_parameters(
        problem_from(tmp_path, DECAY, simulated(0, 20, np.diag([0.3, 0])))
    ).findings
    assert (found.parameters["A"].sd, found.verdict) == (0, "determined")
    assert "no spread between subjects in A" in found.notes[0]


def test_subjects_without_noise_give_their_own_mean_and_spread(tmp_path):
    effects = SPREADS @ np.random.default_rng(0).normal(size=(2, 10))
    found = fit_parameters(problem_from(tmp_path, DECAY, table_of(curves(effects)))).findings
    typical, sd = np.transpose([(x.value, x.sd) for x in found.parameters.values()])
    assert typical == pytest.approx([0.3, 50] * np.exp(effects.mean(axis=1)), rel=5e-3)
    assert sd == pytest.approx(effects.std(axis=1), rel=0.02)


def test_an_effect_that_follows_a_covariate_is_no_random_one(tmp_path):
    rng, sizes = np.random.default_rng(0), np.linspace(1, 3, 24)
    effects = 0.1 * rng.normal(size=(2, 24)) + [np.log(sizes / 2), np.log(sizes)]
    values = curves(effects) + rng.normal(size=(24, len(TIMES)))
    rows = ([i, sizes[i], *pair] for i in range(24) for pair in zip(TIMES, values[i], strict=True))
    problem = problem_from(tmp_path, DECAY, csv_of("id,size,t,x", rows), "model.initial.x=A*size")
    found = fit_parameters(problem).findings
    assert found.verdict == "approximate"
    assert [reason[:35] for reason in found.reasons[:-1]] == ["The random effect on k follows size"]


@pytest.mark.parametrize(("first", "start"), [(0, 0), (40, 40.5)])
def test_subjects_start_at_zero_if_their_samples_follow_it_closely(tmp_path, first, start):
    rows = ([i, first + t, 9 - t] for i in range(3) for t in TIMES)
    assert set(problem_from(tmp_path, DECAY, csv_of("id,t,x", rows)).record.starts) == {start}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.experiment=null", "it needs data.experiment"),
        ("method=paper", "has no random effects"),
        ("model.parameters.k.guess=-1", "a lognormal value must start above 0"),
        ("model.parameters.A={guess: 1, per_experiment: true}", "set population instead"),
        ("model.correlated=[k, B]", "'B' is no estimate with a population"),
        ("data.where.id=[0, 1]", "at least 3 subjects"),
    ],
)
def test_a_population_that_cannot_be_fitted_is_refused(tmp_path, override, message):
    with pytest.raises(InputError, match=message):
        inputs_of(tmp_path, DECAY, simulated(0), override)


@pytest.mark.slow
def test_the_example_from_its_table_to_a_prediction(hode, tmp_path):
    hode("init", "population", cwd=tmp_path)
    asked = "--set=ensemble.members=2", "--set=uncertainty.profile=[CL]"
    result = json.loads(hode("run", "population.yaml", "--json", *asked, cwd=tmp_path).stdout)
    run, fitted = tmp_path / result["run"], result["parameters"]
    for name, (typical, sd) in {"ka": (1.2, 0.5), "CL": (4, 0.3), "V": (30, 0.2)}.items():
        assert abs(fitted[name]["value"] - typical) < 3 * fitted[name]["stderr"]
        assert abs(fitted[name]["sd"] - sd) < 3 * fitted[name]["sd_stderr"]
    assert result["verdict"] == "determined"
    assert result["forecast"]["held_out"]["refitted"] == []
    lower, upper = fitted["CL"]["profile"].values()
    assert upper - lower == pytest.approx(4.1 * fitted["CL"]["stderr"], rel=0.1)
    figures = {path.stem for path in run.glob("figures/*.png")}
    assert {"individuals", "agreement", "predictive-check"} <= figures

    (tmp_path / "adult.csv").write_text("TIME,AMT,WT\n0,500,70\n")
    scenario = "--set=data.file=adult.csv", "--set=time={stop: 12, step: 4}"
    done = hode("predict", run, "--json", *scenario, cwd=tmp_path)
    with (tmp_path / json.loads(done.stdout)["run"] / "prediction.csv").open() as file:
        row = {name: float(x) for name, x in list(csv.DictReader(file))[1].items()}

    def level(ka, CL, V):
        return 500 * ka / (ka * V - CL) * (np.exp(-4 * CL / V) - np.exp(-4 * ka))

    typical, sd = np.transpose([(x["value"], x["sd"]) for x in fitted.values()])
    correlations = np.eye(3)
    correlations[1, 2] = correlations[2, 1] = result["population"]["correlations"][0]["value"]
    effects = np.random.default_rng(0).multivariate_normal([0] * 3, correlations, 20_000)
    wanted = np.percentile(level(*(typical * np.exp(sd * effects)).T), [2.5, 97.5])
    assert row["C"] == pytest.approx(level(*typical))
    assert [row["C_lower"], row["C_upper"]] == pytest.approx(wanted, rel=0.08)

    curve = np.genfromtxt(run / "trajectories/equations.csv", delimiter=",", names=True)
    own = curve[curve["experiment"] == 2]
    scripted = runpy.run_path(run / "equations.py")["predict"](own["t"], "2")
    assert scripted["C"] == pytest.approx(own["C"], rel=1e-6, abs=1e-9)


@pytest.mark.slow
def test_a_law_is_learned_whose_numbers_vary(hode, tmp_path):
    (tmp_path / "table.csv").write_text(simulated(3, 12))
    (tmp_path / "law.yaml").write_text(DECAY)
    changed = [
        "model.equations.x=-loss",
        "model.unknown={loss: {of: [x], population: true}}",
        "model.parameters={A: {guess: 40, population: lognormal}}",
        "ensemble.members=2",
    ]
    done = hode("run", "law.yaml", "--json", *(f"--set={x}" for x in changed), cwd=tmp_path)
    result = json.loads(done.stdout)
    [term] = result["coefficients"]["loss"]
    assert (term["term"], term["value"]) == ("x", pytest.approx(0.3, abs=3 * term["stderr"]))
    assert term["sd"] == pytest.approx(0.3, abs=3 * term["sd_stderr"])
    own = {name: x["value"] for name, x in result["experiments"][5]["parameters"].items()}
    predict = runpy.run_path(tmp_path / result["run"] / "equations.py")["predict"]
    assert predict(TIMES, 5)["x"] == pytest.approx(own["A"] * np.exp(-own[term["name"]] * TIMES))
