"""Whether equations are the whole truth about their data, and if not, whether they are of use."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hode.core.findings.fit import VerdictLabel
from hode.core.inference.problem import Problem
from hode.core.inference.solution import CheckedSolution
from hode.core.model.system import OPERATORS, Model, Vocabulary
from hode.core.search.misfit import CLEAR, Diagnosis

USEFUL = 0.8  # of the variance, that an approximation explains
_NO_BETTER_THAN_NOISE = 0.5  # of the variance
_NETWORK_BETTER = 3.0  # times
_REMEMBERED = 10.0  # nats for a further state: enough, although drift is known only on a grid
_UNDECIDED = -1.5  # nats of evidence for a misfit against drift


class Verdict(NamedTuple):
    """Whether the data determine the equations, with the reasons in words."""

    label: VerdictLabel
    reasons: list[str]


def verdict_on_misfit(
    problem: Problem, checked: CheckedSolution, misfits: Sequence[str]
) -> Verdict | None:
    """Return `approximate` or `poor-fit`, or None if the equations may be the whole truth."""
    names, misses = [one.name for one in problem.model.observed], checked.misses(problem)
    explained = 1 - (misses / problem.spread) ** 2
    if np.all(explained < _NO_BETTER_THAN_NOISE):
        reason = "The equations explain less than half of the variation in the data."
        return Verdict("poor-fit", [*misfits, reason])
    if not misfits:
        return None
    if not np.mean(explained) >= USEFUL:
        worst = int(np.argmin(explained))
        reason = f"The equations explain only {max(explained[worst], 0):.0%} of the variation in"
        return Verdict("poor-fit", [*misfits, f"{reason} {names[worst]}."])
    scales = (kind.scale and f" in {kind.scale}" for kind in problem.model.noise)
    listed = "; ".join(
        f"{percent(share)} in {name} (RMS miss {miss:.2g}{scale})"
        for name, share, miss, scale in zip(names, explained, misses, scales, strict=True)
    )
    return Verdict("approximate", [*misfits, f"Of the variation, the equations explain {listed}."])


def percent(share: float) -> str:
    """Return a share with the digits that show how far it falls short of the whole."""
    digits = int(np.clip(-np.log10(max(1 - share, 1e-9)) - 0.5, 0, 4))
    return f"{np.clip(share, 0, 0.999999):.{digits}%}"


def signs_of_misfit(
    problem: Problem,
    checked: CheckedSolution,
    diagnosis: Diagnosis,
    network_misses: np.ndarray | None = None,
) -> Iterator[str]:
    """Yield a sentence for each sign that the residuals are more than noise."""
    observation, names = problem.observation, [one.name for one in problem.model.observed]
    structure, excess = observation.structure, observation.overdispersion(checked.noise)
    for j in np.flatnonzero(excess > 1).tolist():
        expected = "its stated standard deviations."
        if observation.noise[j].counted:
            expected = "those of Poisson counts. `noise: negative-binomial` allows for that."
        times = f"{np.sqrt(excess[j]):.2g} times"
        yield f"The residuals of {names[j]} are {times} as large as {expected}"
    if diagnosis.patterns:
        listed = " and ".join(names[j] for j in diagnosis.patterns)
        yield f"The residuals of {listed} follow a pattern that is too smooth to be noise."
    elif diagnosis.misfit > CLEAR:
        yield "The residuals follow a pattern that depends on the state, so some term is missing."
    elif diagnosis.pattern > CLEAR and not structure.drifts:
        yield "The residuals follow a pattern, and are not the independent errors of this fit."
    elif structure.drifts and diagnosis.instead > _UNDECIDED:
        yield "The residuals follow a pattern, which could be drift or a missing term."
    elif structure.drifts and diagnosis.memory > _REMEMBERED:
        yield "The residuals follow a pattern, which the past explains better than any drift does."
    for name, covariate in diagnosis.trends:
        yield (
            f"The random effect on {name} follows {covariate}, so the equations lack a dependence "
            "on it, or a law is not of the form that they say."
        )
    if network_misses is not None and not structure.drifts:
        ratios = checked.misses(problem) / np.maximum(network_misses, problem.floor)
        for j in np.flatnonzero(ratios > _NETWORK_BETTER).tolist():
            yield f"The network fits {names[j]} {ratios[j]:.2g} times closer than any equation."
        if np.any(ratios > _NETWORK_BETTER):
            yield _what_might_help(problem.model)


def _what_might_help(model: Model) -> str:
    """Return advice for a law that a network can follow, and that the search has not found."""
    steps = ["read its shape in the figure `rates`, and give that under `tokens` or `candidates`"]
    vocabularies = [unknown.vocabulary for unknown in model.unknowns]
    if any(one.operators != OPERATORS or one.power < Vocabulary().power for one in vocabularies):
        steps.insert(0, "allow more `tokens`, `operators` or `power`")
    if model.covariates:
        steps.append(
            "let a parameter vary between experiments, which a network tells apart by their columns"
        )
    steps.append("raise `distill.rounds`")
    return (
        f"So a closer law exists. To find it, {'; or '.join(steps)}. Within the range of the data, "
        "the network's forecast may be the better one."
    )
