"""`predict`: the equations of a finished run, solved in a scenario."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hode.core.analysis.bands import Bands, bands_of
from hode.core.analysis.conclusion import FittedSystem, ranking_of
from hode.core.analysis.posterior import draw_models
from hode.core.analysis.prediction import Variant, beyond_the_data, predicted, virtual_subjects
from hode.core.analysis.steady_state import unsettled
from hode.core.config.steps import decimal_steps
from hode.core.data.nonmem import FIRST_RUN_IN
from hode.core.data.points import Points
from hode.core.data.record import Experiment
from hode.core.data.scenario import ScenarioExperiment
from hode.core.data.trajectory import Trajectory
from hode.core.findings.studies import PredictionFindings
from hode.core.inference.forecast import curve_times
from hode.core.inference.problem import Problem
from hode.core.inference.solution import Solution
from hode.core.pipeline.executor import Executor
from hode.core.pipeline.fitted import stored_fit
from hode.core.pipeline.outputs import Outputs
from hode.core.pipeline.provenance import digest
from hode.core.pipeline.scenario_inputs import ScenarioInputs
from hode.core.report import tables
from hode.core.report.axis_labels import AxisLabels
from hode.core.report.figures import prediction as figures
from hode.core.report.text_tables import weight_text
from hode.core.report.wording import verdict_caveats
from hode.core.store.manifest import EQUATIONS, PREDICTION, SCENARIO

_STEPS = (200, 2000)  # the fewest and the most for a curve, where the scenario gives no step
_STEPS_PER_TIME_SCALE = 5
_KEPT = 4  # sets of draws that a process keeps, since scenarios often come in a series

_recent_draws: dict[str, Sequence[Solution]] = {}


def prediction_outputs(asked: ScenarioInputs, executor: Executor) -> Outputs:
    """Return a prediction, and write its table."""
    problem, _, conclusion = stored_fit(asked.run, asked.fitted, asked.findings, members=False)
    assert conclusion is not None
    scenario, place = asked.scenario, asked.scenario.section.alternative
    system, draws = conclusion.reported, conclusion.draws
    if place and conclusion.alternatives:
        system = conclusion.alternatives[place - 1]
    elif place:
        from hode.core.pipeline import format_1

        system = format_1.refitted_alternative(
            problem, system, asked.findings.alternatives[place - 1]
        )
    if system.candidate is not None and (place or asked.findings.verdict == "poor-fit"):
        draws = _drawn(asked, problem, system, executor)
    experiments = [_counted_by_rows(asked, k) for k in range(len(asked.experiments))]
    smooth = [_round_times(problem, one) for one in asked.experiments]
    rows = Points.of(experiments, times := asked.steps or smooth)
    points = Points.of(experiments, list(map(curve_times, experiments, smooth, times)))
    model, derived = scenario.study.model, scenario.study.source.derived
    variant = Variant(
        model, derived, points, scenario.estimates, scenario.resets, scenario.continues_the_fit
    )
    solve = partial(predicted, problem, variant)
    jobs: list[tuple] = [(one,) for one in (system.solution, *draws)]
    if model.effects:
        typical = system.solution, np.zeros(len(model.effects))
        subjects = virtual_subjects(draws or [system.solution], len(experiments))
        jobs = [typical, *((*subject, True) for subject in subjects)]
    central, *others = executor("Predicting", lambda job: solve(*job), jobs)
    own = solve(system.solution) if model.effects and _known(asked) else None
    bands = (
        None
        if system.candidate is None
        else _around(central, bands_of(others or [central], model.states))
    )
    executor.run.write(PREDICTION, tables.prediction(central, bands, rows, own))
    assert asked.findings.verdict is not None
    findings = PredictionFindings(
        source=asked.findings.run,
        scenario=asked.files[SCENARIO].decode(),
        data=PREDICTION,
        rows=len(rows.time),
        verdict=asked.findings.verdict,
        alternative=place,
        draws=len(draws),
        subjects=len(others) if model.effects else None,
        diverged=central.failure,
        diverged_share=bands.diverged.max() if bands else 0.0,
        notes=(
            *_notes(asked, system),
            *beyond_the_data(problem, variant, system, central),
            *_unsteady(asked, problem, variant, system),
        ),
    )
    dataset = asked.fitted.dataset
    labels = AxisLabels.of(asked.fitted.study, dataset.timing, dataset.titles)
    return Outputs(findings, list(figures.of_prediction(model, central, bands, labels)))


def _counted_by_rows(asked: ScenarioInputs, index: int) -> Experiment:
    """Return an experiment whose increments span the scenario's step, if it has one."""
    experiment, step = asked.experiments[index].experiment, asked.scenario.section.time.step
    if not (asked.steps and step and experiment.tallies):
        return experiment
    rows = np.r_[asked.steps[index][0] - step, asked.steps[index]]
    return replace(experiment, tallies=(rows,) * len(experiment.tallies))


def _unsteady(
    asked: ScenarioInputs, problem: Problem, variant: Variant, system: FittedSystem
) -> Iterator[str]:
    """Say so if the scenario takes longer to reach a steady state than the fit did."""
    doses = asked.fitted.study.config.data.run_in or FIRST_RUN_IN

    def solve(points: Points) -> Trajectory:
        return predicted(
            problem,
            variant._replace(points=points, resets={}, continues_the_fit=False),
            system.solution,
        )

    if name := unsettled(problem, variant.points.experiments, doses, solve):
        yield f"{name} is not at steady state after {doses} doses, which data.run_in sets."


def _known(asked: ScenarioInputs) -> bool:
    """Whether the scenario has an experiment that was trained on."""
    trained = {one.name for one in asked.fitted.dataset.train.experiments}
    return any(one.experiment.name in trained for one in asked.experiments)


def _drawn(
    asked: ScenarioInputs, problem: Problem, system: FittedSystem, executor: Executor
) -> Sequence[Solution]:
    """Return draws of one system's numbers, for which the run has none."""
    seed = asked.fitted.study.config.seed
    key = digest(asked.run.read(EQUATIONS), asked.scenario.section.alternative)
    if key not in _recent_draws:
        if len(_recent_draws) >= _KEPT:
            del _recent_draws[next(iter(_recent_draws))]
        _recent_draws[key] = draw_models(problem, ranking_of(problem, system), seed, executor)[0]
    return _recent_draws[key]


def _round_times(problem: Problem, experiment: ScenarioExperiment) -> np.ndarray:
    """Return times a round step apart that make a smooth curve, and those of the table."""
    _, first, last, listed = experiment
    count = np.clip(_STEPS_PER_TIME_SCALE * (last - first) / problem.time_scale, *_STEPS)
    decade = 10 ** np.floor(np.log10(widest := (last - first) / count))
    step = max(one for one in (decade, 2 * decade, 5 * decade) if one <= widest * 1.001)
    even = decimal_steps(np.ceil(first / step) * step, step, int((last - first) / step) + 1)
    times = np.unique([first, *even, *listed, last])
    return times[(times >= first) & (times <= last)]


def _around(central: Trajectory, bands: Bands) -> Bands:
    """Return bands that hold the prediction, even where most draws have another structure."""

    def widened(edge: Trajectory, outer: np.ufunc) -> Trajectory:
        series = {name: outer(x, central.series[name]) for name, x in edge.series.items()}
        return Trajectory(edge.points, series)

    return Bands(widened(bands.lower, np.minimum), widened(bands.upper, np.maximum), bands.diverged)


def _notes(asked: ScenarioInputs, system: FittedSystem) -> Iterator[str]:
    """Say what the bands do and do not cover."""
    findings, place = asked.findings, asked.scenario.section.alternative
    yield from verdict_caveats(findings)
    if place:
        weight = weight_text(findings.alternatives[place - 1].weight)
        yield f"Alternative {place} holds {weight} of the weight. The bands take it to be true."
    if system.candidate is None:
        yield "The equations were not refitted, so they have no bands."
    if findings.segments > 1 and not asked.scenario.continues_the_fit:
        yield "The record is chaotic, so a single trajectory holds only for a short time."
    for estimate in asked.fitted.study.model.estimated:
        value = asked.scenario.estimates.get(estimate.name)
        if value is not None and not estimate.lower <= value <= estimate.upper:
            yield f"{estimate.name} = {value:g} lies outside of the bounds that the model gives it."
    if asked.fitted.study.model.effects:
        yield (
            "The prediction is that of the typical subject. The bands hold 95% of the population, "
            "with the doubt about it, and without the noise of a measurement."
        )
        return
    known = {one.name for one in asked.fitted.dataset.train.experiments}
    differing = [one.name for one in asked.fitted.study.model.per_experiment if not one.state]
    typical = [name for name in differing if name not in asked.scenario.estimates]
    if (
        typical
        and len(known) > 1
        and any(e.experiment.name not in known for e in asked.experiments)
    ):
        yield (
            f"An experiment that was not trained on gets the median of the fitted "
            f"{', '.join(typical)}. The bands leave out the spread between experiments."
        )
