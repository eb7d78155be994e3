"""Noise that grows with the measured value: its variance is a constant plus a square."""

from dataclasses import replace

import numpy as np

from hode.core.data.record import Record

_FLOORS = (1e6, *np.geomspace(3, 1e-3, 16))  # the constant part, as a share of the typical value
_EVIDENCE = 4.0  # nats by which another shape of the noise must be more likely
_EVIDENCE_EACH = 0.7  # and for each quantity


def rescattered(record: Record, predicted: np.ndarray) -> Record | None:
    """The record with the scatter that best suits its misses; None if its own does about as well.

    `predicted` is shaped like the record's values.
    """
    if record.stated:
        return None
    scatter, gain = np.ones(record.values.shape), 0.0
    for j, rows in enumerate(record.measured.T):
        level, misses = predicted[rows, j], record.values[rows, j] - predicted[rows, j]
        if not (level.any() and misses.any()):
            continue
        shapes = np.hypot(np.sqrt(np.mean(level**2)) * np.array(_FLOORS)[:, None], level)
        shapes /= np.exp(np.log(shapes).mean(axis=1, keepdims=True))
        squares = np.sum((misses / shapes) ** 2, axis=1)
        scatter[rows, j] = shapes[np.argmin(squares)]
        before = np.sum((misses * record.weights[rows, j]) ** 2)
        gain += len(level) / 2 * np.log(before / squares.min()) - _EVIDENCE_EACH
    return replace(record, scatter=scatter) if gain > _EVIDENCE else None
