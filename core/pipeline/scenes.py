"""The fits of a run, solved along the training data and along any held-out record."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hode.core.config.load import Study
from hode.core.data.dataset import Dataset
from hode.core.dynamics import system
from hode.core.dynamics.points import Points
from hode.core.expression.evaluate import evaluate
from hode.core.expression.parse import read_back
from hode.core.fit.bands import bands_of
from hode.core.fit.ensemble import Ensemble
from hode.core.fit.forecast import Course, curve_points, even_times, follow, mean_course
from hode.core.fit.held_out import carried_over, needs_fitting
from hode.core.fit.problem import Problem
from hode.core.fit.trajectory import Solution
from hode.core.pipeline.workers import Workers
from hode.core.report.scene import Scene
from hode.core.report.truth import true_course
from hode.core.selection.answer import Conclusion


class Fitted(NamedTuple):
    problem: Problem
    ensemble: Ensemble | None  # `discover` has none
    conclusion: Conclusion | None

    @property
    def closest(self) -> int:
        """The index of the member that fits best."""
        assert self.ensemble is not None
        members = self.ensemble.members
        return min(members, key=lambda index: members[index].misfit(self.problem))


def scene_of(
    study: Study, dataset: Dataset, fitted: Fitted, forecast: bool, workers: Workers
) -> Scene:
    problem, ensemble, conclusion = fitted
    even = even_times(problem, dataset.ends if forecast else dataset.train.ends)
    points = curve_points(even, dataset.train, *[dataset.validation] * forecast)
    scene = _solved(Scene(study.model, dataset, even=even), fitted, problem, points, workers)
    if study.truth:
        scene = replace(scene, truth=true_course(study.model, study.truth, points))
    if ensemble:
        window = curve_points(even_times(problem, dataset.train.ends), dataset.train)
        scene = replace(
            scene,
            untrained=follow(problem, window, next(iter(ensemble.members.values())).untrained),
            losses={index: (m.steps, m.losses) for index, m in ensemble.members.items()},
            adam_steps=study.config.train.adam_steps,
        )
    if conclusion and "fronts" in conclusion.answer:
        scene = replace(scene, regressed=_regressed(problem, scene, conclusion))
    if forecast and study.held_out and dataset.held_out:
        other = Problem(study.held_out.model, dataset.held_out.train)
        points = curve_points(even_times(other, other.record.ends), other.record)
        held_out = Scene(other.model, dataset.held_out, refitted=needs_fitting(problem, other))
        scene = replace(scene, held_out=_solved(held_out, fitted, other, points, workers))
    return scene


def _solved(scene: Scene, fitted: Fitted, on: Problem, points: Points, workers: Workers) -> Scene:
    problem, ensemble, conclusion = fitted

    def courses(label: str, solutions: Sequence[Solution]) -> list[Course]:
        if on is not problem:
            label = "Solving the held-out record"
            solutions = workers(label, partial(carried_over, problem, on), solutions)
        return workers(label, partial(follow, on, points), solutions)

    if ensemble:
        members = [member.checked.solution for member in ensemble.members.values()]
        solved = dict(zip(ensemble.members, courses("Solving", members), strict=True))
        scene = replace(scene, members=solved, network=mean_course(list(solved.values())))
    if not conclusion:
        return scene if on.model.unknowns else replace(scene, equations=solved[fitted.closest])
    [equations] = courses("Solving", [conclusion.solution])
    draws = courses("Solving plausible models", conclusion.draws)
    return replace(scene, equations=equations, bands=bands_of(draws) if draws else None)


def _regressed(problem: Problem, scene: Scene, conclusion: Conclusion) -> Course:
    model, mean = scene.model, scene.network
    assert mean is not None
    states = np.array([mean.series[state] for state in model.states])
    values = system.arguments(model, problem.setting(conclusion.solution.fit, mean.points), states)
    arguments, ones = dict(zip(model.argument_names, values, strict=True)), np.ones(len(mean.times))
    laws = conclusion.answer["unknowns"].items()
    return Course(mean.points, {u: evaluate(read_back(text), arguments) * ones for u, text in laws})
