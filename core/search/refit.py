"""Put a candidate back into the ODE and fit its numbers to the measurements."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from hode.core.expression.tree import Name, Number, chain, substitute, weight_name
from hode.core.inference import scales
from hode.core.inference.multiple_shooting import Round, Shooting
from hode.core.inference.noise_update import with_noise_after
from hode.core.inference.problem import FIRST_SPREAD, Fit, Problem
from hode.core.inference.stiffness import rough_path
from hode.core.inference.thinning import refined
from hode.core.laws.constraints import clipped, has_pole, is_restricted, obeys
from hode.core.laws.hill import is_reversed
from hode.core.laws.latent_terms import anchors
from hode.core.laws.terms import Candidate, all_terms, count_numbers
from hode.core.model.latent import latent_states
from hode.core.model.parameters import Parameters
from hode.core.model.system import OPERATORS
from hode.core.propose.proposal import Proposal
from hode.core.search.evidence import Evidence, evidence_of
from hode.core.solvers.tape import Tape, TooLarge, assemble, weight_capacity

# The rounds of a refit: to screen a proposal, to score it in the search, and to polish a finalist.
SCREEN = (Round(2, 6, 0.3),)
SEARCH = (Round(30, 12, 0.1), Round(1e3, 12))
NEARBY = (Round(1e3, 16),)  # in place of those, beside a leader that explains the data
POLISH = (Round(1e4, 30, 1e-3), Round(1e6, 30, 1e-6))

LARGEST_TAPE = 4  # times the usual tape, for laws that the search itself lengthens

_COLLAPSE = 5.0  # the factor by which a latent state may shrink in the last round
_STEP_SHARE = 0.1  # of the squared residuals
_MOST_SUBSTEPS = 16  # more than the reference needed: a candidate that stiff is not worth the time


@dataclass(frozen=True, eq=False)
class Refit(Proposal):
    """A candidate fitted to the measurements, with its evidence."""

    evidence: Evidence

    @property
    def parameters(self) -> Parameters:
        """The fitted numbers, without the padding of the tape."""
        padded = self.fit.parameters
        return padded._replace(law=padded.law[: count_numbers(all_terms(self.candidate))])


def natural_sizes(problem: Problem, proposal: Proposal) -> tuple[np.ndarray, float]:
    """Return the size that each number would have without cancellation, and a prior's shear.

    That of a coefficient makes its term as large as the whole law. Beside a constant term only a
    term's variation counts, so that the origin of a scale such as kelvin does not. The constant
    must then cancel the terms' means, and is as large as they are. Its prior is not that wide,
    since it follows them: the shear is the logarithm of the factor between the two.
    """
    arguments, ones = problem.arguments_along(proposal.fit), np.ones(len(problem.mesh.time))
    sizes, shear = [], 0.0
    for law in filter(None, proposal.candidate):
        with np.errstate(all="ignore"):
            bare = np.array([t._replace(coefficient=1.0).values(arguments) * ones for t in law])
            whole = np.sqrt(np.mean(([t.coefficient for t in law] @ bare) ** 2))
            own = whole / np.sqrt(np.mean(bare**2, axis=1))
            if not law[0].factors:
                own[1:] = whole / scales.spread(bare[1:])
                own[0] = np.hypot(whole, np.linalg.norm(own[1:] * bare[1:].mean(axis=1)))
                shear += np.nan_to_num(np.log(own[0] / whole), posinf=0.0)
        for term, size in zip(law, own, strict=True):
            sizes += [size, *np.abs(term.numbers[1:])]
    return np.where(np.isfinite(sizes) & (np.array(sizes) > 0), sizes, 1.0), shear


def tape_size_for(problem: Problem, proposal: Proposal) -> int:
    """Return the size of the smallest tape that holds a candidate, as a power of two."""
    return _assembled(problem, proposal.candidate)[1]


def _assembled(problem: Problem, candidate: Candidate) -> tuple[Tape, int]:
    """Return a candidate on the smallest tape that holds it, and that tape's size."""
    model, slots, tape_size = problem.model, (Name(weight_name(i)) for i in count()), 1
    laws = [chain("+", [t.expression(slots) for t in law] or [Number(0.0)]) for law in candidate]
    laws = [substitute(law, problem.clock) for law in laws]
    while True:
        with suppress(TooLarge):
            tape = assemble(
                list(map(clipped, model.unknowns, laws)), model.argument_names, tape_size
            )
            return tape, tape_size
        tape_size *= 2


def prepare(problem: Problem, proposal: Proposal) -> tuple[Shooting, Fit]:
    """Return the shooting problem of a candidate, and its start."""
    terms, (tape, tape_size) = (
        all_terms(proposal.candidate),
        _assembled(problem, proposal.candidate),
    )
    numbers = np.array([number for term in terms for number in term.numbers])
    free = [not (t.unit and i == 0) for t in terms for i in range(len(t.numbers))]
    natural = natural_sizes(problem, proposal)[0]
    scale = np.hypot(natural, numbers) * free
    scale[list(anchors(problem.model, proposal.candidate, natural).values())] = 0.0
    padding = (0, weight_capacity(len(proposal.candidate), tape_size) - len(numbers))
    fit = proposal.fit.with_law(np.pad(numbers, padding))
    return Shooting(problem, tape, np.pad(scale, padding)), fit


def on_all_rows(coarse: Problem, problem: Problem, proposal: Proposal) -> Proposal:
    """Return a candidate that was fitted to a thinned problem as a start for the whole one.

    The subjects of a population that were cut short are solved to their ends.
    """
    start = Proposal(
        proposal.candidate, refined(proposal.fit, coarse, problem), entered=proposal.entered
    )
    if coarse is problem or not problem.model.effects:
        return start
    shooting, fit = prepare(problem, start)
    states = rough_path(problem, shooting.law, fit).states
    nodes = np.where(np.isnan(states), fit.nodes, states)
    return replace(start, fit=fit._replace(nodes=nodes, substeps=proposal.fit.substeps))


def refit(
    problem: Problem,
    plans: tuple[Round, ...],
    proposal: Proposal,
    hopeless: float = np.inf,
    tape_size: float = np.inf,
    substeps: float = np.inf,
    inflation: float = 1.0,
) -> Refit | None:
    """Return a candidate fitted to the measurements, with its evidence.

    It is None if the candidate cannot be evaluated along the record, exceeds `tape_size`, or is
    ruled out. The rounds end early once its negative log-likelihood exceeds `hopeless`, and finer
    steps are not what it lacks. So many `substeps` are known to be fine enough, and coarser
    ones will do under a variance `inflation`.
    """
    if not _allowed(problem, proposal, signed=False):
        return None
    assumed = problem.observation.assumed_sd
    shooting, fit = prepare(problem, proposal)
    if problem.model.effects and not isinstance(proposal, Refit):
        fit = _with_fresh_law_effects(problem, fit)
    if len(fit.parameters.law) > tape_size * weight_capacity(len(proposal.candidate)):
        return None
    shooting = shooting._replace(rows_that_count=problem.record.counts.sum() / inflation)
    resolved = fit.substeps >= substeps
    for plan in plans:
        if plan is plans[-1] and plans is not SCREEN and not resolved:
            most = max(_MOST_SUBSTEPS, 2 * proposal.fit.substeps)
            fit, found = shooting.resolved(fit, plan, most)
        else:
            fit, found, _ = shooting.run(fit, plan)
        if not np.isfinite(found.merit):
            return None
        fit, shrunk = _with_latent_sizes(problem, fit)
        if shrunk and plan is plans[-1]:
            return None
        jacobian_noise, (fit, neg_log_likelihood) = fit.noise, with_noise_after(problem, fit, found)
        if neg_log_likelihood > hopeless and plan is not plans[-1]:
            finer = fit._replace(noise=jacobian_noise, substeps=2 * fit.substeps)
            change = shooting.run(finer, plan._replace(iterations=0))[1].whitened - found.whitened
            if not np.sum(change[..., 0] ** 2) > _STEP_SHARE * found.merit:
                break
    fitted = Proposal(proposal.candidate, fit, entered=proposal.entered).with_numbers(
        fit.parameters.law
    )
    if _is_degenerate(problem, fitted) or not _allowed(problem, fitted, signed=plans is not SCREEN):
        return None
    natural, shear = natural_sizes(problem, fitted)
    sizes = problem.typical_sizes(fit, natural)
    padding = np.s_[1 + sizes.common_size : 1 + fit.parameters.common_size]
    whitened = np.delete(found.whitened, padding, axis=2)
    whitened *= (assumed(jacobian_noise) / assumed(fit.noise))[:, None]
    linearised = found._replace(whitened=whitened)
    evidence = evidence_of(problem, fitted, neg_log_likelihood, sizes, shear, linearised)
    if not np.isfinite(evidence.score()):
        return None
    return Refit(fitted.candidate, fit, evidence, entered=proposal.entered)


def _with_fresh_law_effects(problem: Problem, fit: Fit) -> Fit:
    """Return a start without the random effects that belonged to the numbers of another law."""
    of_laws = np.array([effect.number is not None for effect in problem.model.effects])
    effects = fit.parameters.per_experiment * ~of_laws[:, None]
    spreads = np.diag(np.where(of_laws, FIRST_SPREAD, fit.effect_sd))
    return fit._replace(parameters=fit.parameters._replace(per_experiment=effects), spreads=spreads)


def _with_latent_sizes(problem: Problem, fit: Fit) -> tuple[Fit, bool]:
    """Return a fit with the present sizes of its latent states, and whether one has collapsed.

    Gaps are measured in those sizes, so they have not been closed in a state that has shrunk.
    Its origin is arbitrary, so its mean does not count: a large coefficient could amplify the
    gaps of a state that is all but constant, and follow any data with them.
    """
    if not (latent := list(latent_states(problem.model))):
        return fit, False
    sizes, spread = fit.sizes.copy(), np.std(fit.nodes[latent], axis=1)
    sizes[latent] = np.where(spread > 0, spread, sizes[latent])
    return fit._replace(sizes=sizes), bool(np.any(_COLLAPSE * sizes < fit.sizes))


def _is_degenerate(problem: Problem, fitted: Proposal) -> bool:
    """Whether a fit has turned a Hill function round, or moved a pole into the record."""
    tuned = [term for term in all_terms(fitted.candidate) if len(term.numbers) > 1]
    if any(is_reversed(factor) for term in tuned for factor in term.factors):
        return True
    arguments = problem.arguments_along(fitted.fit) if tuned and not fitted.entered else None
    return bool(arguments and any(has_pole(term, arguments) for term in tuned))


def _allowed(problem: Problem, proposal: Proposal, signed: bool) -> bool:
    """Whether a candidate keeps to what the user has stated.

    Its sign counts only if `signed`, which is for candidates that are fitted closely. One that the
    user entered may have any operator.
    """
    unknowns = problem.model.unknowns
    if proposal.entered:
        unknowns = tuple(
            u._replace(vocabulary=u.vocabulary._replace(operators=OPERATORS)) for u in unknowns
        )
    pairs = zip(unknowns, proposal.candidate, strict=True)
    if not (restricted := [(unknown, law) for unknown, law in pairs if is_restricted(unknown)]):
        return True
    arguments = problem.arguments_along(proposal.fit)
    return all(obeys(unknown, law, arguments, signed) for unknown, law in restricted)
