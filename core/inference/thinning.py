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
        some = _of_some_subjects(record, *enough)
        if some is record:
            return problem
        return replace(
            Problem.of(problem.model, some), time_scale=problem.time_scale, origin=problem.origin
        )
    needed = _ROWS_PER_TIME_SCALE * np.sum(record.ends - record.starts) / problem.time_scale
    if (stride := int(len(record.times) / max(_ENOUGH_ROWS, needed))) < 2:
        return problem
    keep = np.zeros(len(record.times), bool)
    for rows in record.slices:
        keep[rows.stop - 1] = True
        for measured in record.measured[rows].T:
            indices = rows.start + np.flatnonzero(measured)
            keep[indices[:: max(min(stride, len(indices) // _LEAST_KEPT), 1)]] = True
    if keep.all():
        return problem
    return replace(Problem.of(problem.model, record.rows(keep)), origin=problem.origin)


def _of_some_subjects(record: Record, least: int, measurements: int) -> Record:
    """Return the record of evenly spaced subjects. The rest have one empty row, at their start."""
    stride = min(record.counts.min() / measurements, record.subject_count / least)
    if (chosen := record.subjects % max(stride, 1) < 1).all():
        return record
    some = record.rows(chosen[record.experiment] | (np.diff(record.experiment, prepend=-1) > 0))
    kept = chosen[some.experiment]
    values = np.where(kept[:, None], some.values, np.nan)
    return replace(
        some,
        times=np.where(kept, some.times, some.starts[some.experiment]),
        values=values,
        outliers=None,
    )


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
