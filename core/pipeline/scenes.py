"""The fits of a run, solved along the training data and along any held-out record."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hode.core.config.load import Study
from hode.core.data.dataset import Dataset
from hode.core.dynamics import system
from hode.core.expression.evaluate import evaluate
from hode.core.expression.parse import read_back
from hode.core.fit.bands import bands_of
from hode.core.fit.course import Course, mean_course
from hode.core.fit.ensemble import Ensemble
from hode.core.fit.forecast import curve_points, even_times, follow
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
        members, trained_on = self.ensemble.members, self.ensemble.problem
        return min(members, key=lambda index: members[index].misfit(trained_on))


def scene_of(
    study: Study, dataset: Dataset, fitted: Fitted, forecast: bool, workers: Workers
) -> Scene:
    """With the truth and the members."""
    problem, ensemble, _ = fitted
    even = even_times(problem, dataset.ends if forecast else dataset.train.ends)
    points = curve_points(even, dataset.train, *[dataset.validation] * forecast)
    scene = _with_members(Scene(study.model, dataset, even=even, points=points), fitted, workers)
    if study.truth:
        scene = replace(scene, truth=true_course(study.model, study.truth, points))
    if ensemble:
        window = curve_points(even_times(problem, dataset.train.ends), dataset.train)
        first = next(iter(ensemble.members.values()))
        scene = replace(
            scene,
            untrained=follow(ensemble.problem, window, first.untrained),
            losses={index: (m.steps, m.losses) for index, m in ensemble.members.items()},
            adam_steps=study.config.train.adam_steps,
        )
    if forecast and study.held_out and dataset.held_out:
        other = Problem(study.held_out.model, dataset.held_out.train)
        points = curve_points(even_times(other, other.record.ends), other.record)
        refitted = needs_fitting(problem, other)
        held_out = Scene(other.model, dataset.held_out, points=points, refitted=refitted)
        scene = replace(scene, held_out=_with_members(held_out, fitted, workers))
    return scene


def with_equations(scene: Scene, fitted: Fitted, workers: Workers) -> Scene:
    problem, _, conclusion = fitted
    if scene.held_out:
        scene = replace(scene, held_out=with_equations(scene.held_out, fitted, workers))
    if not conclusion:
        return (
            scene
            if scene.model.unknowns
            else replace(scene, equations=scene.members[fitted.closest])
        )
    equations, *draws = _courses(
        scene, problem, problem, [conclusion.solution, *conclusion.draws], workers
    )
    scene = replace(scene, equations=equations, bands=bands_of(draws) if draws else None)
    if "fronts" in conclusion.answer and scene.dataset.train is problem.record:
        return replace(scene, regressed=_regressed(problem, scene, conclusion))
    return scene


def _with_members(scene: Scene, fitted: Fitted, workers: Workers) -> Scene:
    if not (ensemble := fitted.ensemble):
        return scene
    solutions = [member.checked.solution for member in ensemble.members.values()]
    courses = _courses(scene, fitted.problem, ensemble.problem, solutions, workers)
    members = dict(zip(ensemble.members, courses, strict=True))
    return replace(scene, members=members, network=mean_course(courses))


def _courses(
    scene: Scene,
    whole: Problem,
    fitted_to: Problem,
    solutions: Sequence[Solution],
    workers: Workers,
) -> list[Course]:
    assert scene.points is not None
    if scene.dataset.train is whole.record:
        return workers("Solving", partial(follow, fitted_to, scene.points), solutions)
    label, other = "Solving the held-out record", Problem(scene.model, scene.dataset.train)
    solutions = workers(label, partial(carried_over, whole, other), solutions)
    return workers(label, partial(follow, other, scene.points), solutions)


def _regressed(problem: Problem, scene: Scene, conclusion: Conclusion) -> Course:
    model, mean = scene.model, scene.network
    assert mean is not None
    states = np.array([mean.series[state] for state in model.states])
    values = system.arguments(model, problem.setting(conclusion.solution.fit, mean.points), states)
    arguments, ones = dict(zip(model.argument_names, values, strict=True)), np.ones(len(mean.times))
    laws = conclusion.answer["unknowns"].items()
    return Course(mean.points, {u: evaluate(read_back(text), arguments) * ones for u, text in laws})
