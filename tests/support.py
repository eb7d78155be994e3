"""Models and data for tests. Reference solutions come from SciPy."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp

from hode.core.config.document import read_document
from hode.core.config.load import load_study
from hode.core.config.resolve import resolve_model
from hode.core.config.schema import validate
from hode.core.data.record import Record
from hode.core.expression.tree import Name
from hode.core.fit.problem import Problem
from hode.core.propose.terms import Factor, term

CONFIGS = Path(__file__).parent.parent / "configs"


def model_of(section):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.yaml")
        path.write_text(f"model: {{{section}}}", encoding="utf-8")
        document = read_document(path)
    return resolve_model(document, validate(document).model)


def study_of(text, *overrides):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "study.yaml")
        path.write_text(text, encoding="utf-8")
        return load_study(path, overrides)


def discovery_of(section, space="", method="default"):
    data = f"{{file: unread, space: [{space}]}}"
    return study_of(f"{{method: {method}, data: {data}, discover: {{{section}}}}}").discovery


def integrate(field, start, times):
    """(states, times)"""
    span = times[0], times[-1]
    return solve_ivp(lambda t, u: field(*u), span, start, "DOP853", times, rtol=1e-12, atol=1e-13).y


def problem_of(section, times, *columns):
    return Problem(model_of(section), Record(times[0], times, np.column_stack(columns)))


def monomial(coefficient, *names):
    return term([Factor(Name(name)) for name in names], coefficient)


def in_turn(label, work, items):
    return [work(item) for item in items]
