"""What a config asks of a finished fit: derived quantities and profile likelihoods."""

from collections.abc import Sequence
from functools import partial

from hode.core.analysis.conclusion import Conclusion, ranking_of
from hode.core.analysis.derived import derived_values
from hode.core.analysis.estimates import numbers_by_name, with_numbers_changed
from hode.core.analysis.profile_likelihood import profile_likelihood
from hode.core.expression.tree import names, substitute
from hode.core.findings.estimates import FittedValue
from hode.core.findings.fit import Findings
from hode.core.inference.problem import Fit, Problem
from hode.core.model.system import Quantity
from hode.core.search.ranking import Ranking
from hode.core.tasks import Tasks


def with_requested(
    problem: Problem,
    conclusion: Conclusion,
    derived: Sequence[Quantity],
    profiled: Sequence[str],
    tasks: Tasks,
) -> Conclusion:
    """Return the conclusion with these quantities, and the profiles of these estimates."""
    if not (derived or profiled):
        return conclusion
    findings, system = conclusion.findings, conclusion.reported
    ranking = ranking_of(problem, system) if findings.refitted else None
    findings = _with_derived(problem, findings, derived, system.solution.fit, ranking)
    if profiled and ranking:
        findings = _with_profiles(problem, findings, profiled, ranking, tasks)
    elif profiled:
        note = "Equations that were not refitted have no profile likelihood."
        findings = findings.updated(notes=(*findings.notes, note))
    return conclusion._replace(findings=findings)


def _with_derived(
    problem: Problem,
    findings: Findings,
    derived: Sequence[Quantity],
    fit: Fit,
    ranking: Ranking | None,
) -> Findings:
    """Add each quantity, and to each experiment those that differ between them."""
    model, shown, each = problem.model, {}, {}
    differing = {e.name for e in model.per_experiment} | {*model.covariates} - {
        *problem.record.common
    }
    for quantity in derived:
        values = derived_values(problem, quantity, fit, ranking)
        shown[quantity.name] = values[0]
        if (own := substitute(quantity.formula, model.individual)) != quantity.formula:
            each[quantity.name] = derived_values(
                problem, quantity._replace(formula=own), fit, ranking
            )
        if findings.experiments and differing.intersection(names(quantity.formula)):
            shown[quantity.name] = values[0].updated(per_experiment=True)
            each.setdefault(quantity.name, values)
    if each:
        experiments = [
            one.updated(derived={name: values[index] for name, values in each.items()})
            for index, one in enumerate(findings.experiments)
        ]
        findings = findings.updated(experiments=experiments)
    return findings.updated(derived=shown) if shown else findings


def _with_profiles(
    problem: Problem, findings: Findings, wanted: Sequence[str], ranking: Ranking, tasks: Tasks
) -> Findings:
    """Add the profile of each wanted number. `all` also takes the fitted numbers of the laws."""
    shared, numbers = [e.name for e in problem.model.shared], numbers_by_name(findings.coefficients)
    fitted = [name for name, one in numbers.items() if not getattr(one, "held", False)]
    chosen = [*shared, *fitted] if "all" in wanted and "all" not in shared else list(wanted)
    places = list(map([*shared, *numbers].index, chosen))
    found = dict(
        zip(
            chosen,
            tasks("Profiling", partial(profile_likelihood, problem, ranking), places),
            strict=True,
        )
    )

    def profiled(name: str | None, entry: FittedValue) -> FittedValue:
        return entry.updated(profile=found[name][0]) if name in found else entry

    profiles = {name: profile for name, (_, profile) in found.items()}
    return with_numbers_changed(findings, profiled).updated(profiles=profiles)
