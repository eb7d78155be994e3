"""A record with far more rows than its motion needs, thinned for training and for the search."""

from dataclasses import replace

import numpy as np

from hode.core.data.record import Record
from hode.core.inference.problem import Fit, Problem

_ENOUGH_ROWS = 2000  # thinning leaves at least about this many
_ROWS_PER_TIME_SCALE = 10  # and at least about this many in each time scale
# Subjects, and measurements of each quantity: to find a population's optima, or its laws.
_ENOUGH_FOR_OPTIMA, _ENOUGH_FOR_LAWS = (8, 60), (16, 600)
_LEAST_KEPT = 30  # of one quantity in one experiment


def thinned(problem: Problem) -> Problem:
    """Return the problem with fewer rows, or the same problem if its record is short.

    Every experiment keeps its last row, except in a population.
    """
    record = problem.record
    if problem.model.effects:
        enough = _ENOUGH_FOR_LAWS if problem.model.unknowns else _ENOUGH_FOR_OPTIMA
        return _with_rows(problem, _of_some_subjects(record, *enough))
    needed = _ROWS_PER_TIME_SCALE * np.sum(record.ends - record.starts) / problem.time_scale
    if (stride := int(len(record.times) / max(_ENOUGH_ROWS, needed))) < 2:
        return problem
    keep = np.zeros(len(record.times), bool)
    for rows in record.slices:
        keep[rows.stop - 1] = True
        for measured in record.measured[rows].T:
            indices = rows.start + np.flatnonzero(measured)
            keep[indices[:: max(min(stride, len(indices) // _LEAST_KEPT), 1)]] = True
    return _with_rows(problem, keep)


def _of_some_subjects(record: Record, least: int, measurements: int) -> np.ndarray:
    """Return all rows of evenly spaced subjects, and the first row of each other experiment."""
    subjects = record.subjects[record.experiment]
    stride = min(record.counts.min() / measurements, (subjects.max() + 1) / least)
    return (subjects % max(stride, 1) < 1) | (np.diff(record.experiment, prepend=-1) > 0)


def _with_rows(problem: Problem, keep: np.ndarray) -> Problem:
    """Return the problem with only these rows."""
    if keep.all():
        return problem
    return replace(Problem.of(problem.model, problem.record.rows(keep)), origin=problem.origin)


def refined(fit: Fit, coarse: Problem, problem: Problem) -> Fit:
    """Return a fit to the thinned problem as a start for the whole one."""
    if coarse is problem:
        return fit
    old, new, nodes = coarse.mesh, problem.mesh, np.empty((len(fit.nodes), len(problem.mesh.time)))
    edges = [np.r_[np.flatnonzero(mesh.restart), len(mesh.time)] for mesh in (old, new)]
    for before, after in zip(*(map(slice, cuts, cuts[1:]) for cuts in edges), strict=True):
        nodes[:, after] = [
            np.interp(new.time[after], old.time[before], x[before]) for x in fit.nodes
        ]
    return fit._replace(nodes=nodes, substeps=min(fit.substeps, 1))
