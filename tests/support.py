"""Models and data for tests. Reference solutions come from SciPy."""

import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from scipy.integrate import solve_ivp

from hode.core.analysis.conclusion import Conclusion, FittedSystem
from hode.core.config.document import read_document
from hode.core.config.load import load_study
from hode.core.config.resolve import resolve_model
from hode.core.config.schema import Config, validate
from hode.core.data.points import Points
from hode.core.data.record import Experiment, Record
from hode.core.expression.tree import Name
from hode.core.findings.fit import Findings
from hode.core.inference.ensemble import gather
from hode.core.inference.forecast import even_times
from hode.core.inference.problem import Fit, Problem
from hode.core.inference.solution import Solution
from hode.core.inference.training import TrainingSettings, train
from hode.core.laws.terms import Factor, term
from hode.core.methods.default import DEFAULT
from hode.core.methods.distill import DistillSettings, distill
from hode.core.model.parameters import Parameters
from hode.core.pipeline.inputs import Request, read_inputs
from hode.core.report.script import as_script
from hode.core.solvers.network import Architecture, Network
from hode.core.tasks import in_turn

CONFIGS = Path(__file__).parent.parent / "configs"
SETTINGS = TrainingSettings(Architecture((24,)), 0.5, 25)


def model_of(section):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.yaml")
        path.write_text(f"model: {{{section}}}", encoding="utf-8")
        document = read_document(path)
    return resolve_model(document, validate(document, Config))[0].model


def study_of(text, *overrides):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "study.yaml")
        path.write_text(text, encoding="utf-8")
        return load_study(read_document(path), overrides)


def discovery_of(section, space="", method="default"):
    data = f"{{file: unread, space: [{space}]}}"
    return study_of(f"{{method: {method}, data: {data}, discover: {{{section}}}}}").discovery


def integrate(field, start, times):
    """(states, times)"""
    span = times[0], times[-1]
    return solve_ivp(lambda t, u: field(*u), span, start, "DOP853", times, rtol=1e-12, atol=1e-13).y


def problem_of(section, times, *columns):
    return Problem.of(model_of(section), Record.single(times[0], times, np.column_stack(columns)))


def inputs_of(folder, config, table, *overrides):
    (folder / "study.yaml").write_text(config, encoding="utf-8")
    (folder / "table.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
    return inputs_at(folder / "study.yaml", *overrides)


def inputs_at(path, *overrides):
    return read_inputs(Request(read_document(path), overrides))


def problem_from(folder, config, table, *overrides):
    inputs = inputs_of(folder, config, table, *overrides)
    return Problem.of(inputs.study.model, inputs.dataset.train)


def as_guessed(problem):
    return Solution(Network.unscaled(problem.model, Architecture()), problem.first_fit())


def script_from(folder, config, table, *overrides):
    """`equations.py` at the guesses."""
    inputs = inputs_of(folder, config, table, *overrides)
    problem = Problem.of(inputs.study.model, inputs.dataset.train)
    conclusion = Conclusion(Findings(), FittedSystem(as_guessed(problem), ()))
    even = even_times(problem, problem.record.ends)
    return as_script(inputs.study.written, problem, conclusion, even)


def imported(script):
    exec(script, module := {"__name__": "equations"})
    return module


def csv_of(header, rows):
    cells = (["" if cell is None or cell != cell else str(cell) for cell in row] for row in rows)
    return "\n".join([header, *map(",".join, cells), ""])


def points_at(times, start=0.0):
    return Points.of([Experiment(start)], [np.asarray(times, float)])


def fit_parameters(problem, members=2):
    ensemble = gather(problem, [train(problem, SETTINGS, 0, i) for i in range(members)])
    return distill(DEFAULT, problem, ensemble, DistillSettings(), in_turn)


def monomial(coefficient, *names):
    return term([Factor(Name(name)) for name in names], coefficient)


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def running(session):
    """The live processes that a command started."""
    found = []
    for process in psutil.process_iter(["status"]):
        with suppress(ProcessLookupError):
            if process.info["status"] != "zombie" and os.getsid(process.pid) == session:
                found.append(process)
    return found


def start_near(nodes, noise):
    """A fit with these states at the nodes, and nothing to estimate."""
    return Fit(Parameters(), nodes, np.asarray(noise, float), nodes.std(axis=1))
