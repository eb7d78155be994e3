"""Pareto fronts and Pareto sets of discovered systems, as findings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import starmap
from typing import Any

from hode.core.config.discovery import Discovery
from hode.core.expression.tree import Expr, substitute
from hode.core.findings.base import NOTHING
from hode.core.findings.systems import EvolutionRun, FrontSystem, Objectives
from hode.core.laws.explicit import solve_system
from hode.core.laws.relations import System, pareto_front, system_complexity, system_error
from hode.core.model.system import Quantity
from hode.core.propose.evolution.species import Evolved


def describe_system(discovery: Discovery, system: System) -> dict[str, Any]:
    """Return the fields of an `EquationSystem` for a system of relations."""
    explicit, tokens = solve_system(discovery, system), dict(discovery.user_tokens)
    rates = {s: substitute(tree, tokens) for s, tree in explicit.of_states(discovery).items()}
    implicit = [substitute(tree, tokens) for tree in explicit.implicit]
    return {"rates": rates} | ({"implicit_equations": implicit} if implicit else {})


def describe_front(
    discovery: Discovery,
    reported: System,
    front: Sequence[System],
    runs: Sequence[Evolved],
    clock: Mapping[str, Expr] = NOTHING,
) -> dict[str, Any]:
    """Return the fields that a discovery adds to its findings. `clock` is as in `Problem`."""
    discovery = replace(
        discovery, user_tokens=(*discovery.user_tokens, *starmap(Quantity, clock.items()))
    )
    return {
        "complexity": system_complexity(reported),
        "error": system_error(reported),
        "front": [_point(discovery, system) for system in front],
        "evolution": [_pareto_set(discovery, run.pareto_set) for run in runs],
    }


def _point(discovery: Discovery, system: System) -> FrontSystem:
    """Return a system with its complexity and its error."""
    complexity, error = system_complexity(system), system_error(system)
    return FrontSystem(**describe_system(discovery, system), complexity=complexity, error=error)


def _pareto_set(discovery: Discovery, systems: Sequence[System]) -> EvolutionRun:
    """Return the systems with the two objectives of each equation."""
    front, entries = pareto_front(systems), []
    for system in systems:
        objectives = {
            variable: Objectives(complexity=relation.complexity, error=relation.error)
            for variable, relation in zip(discovery.variables, system, strict=True)
        }
        point = _point(discovery, system)
        entries.append(point.updated(objectives=objectives, on_front=system in front))
    return EvolutionRun(pareto_set=tuple(entries))
