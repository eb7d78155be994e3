"""PySR's child process against a mock, its arguments against its source, and the real thing."""

import ast
import json
import os
import signal
import sys
import time
from contextlib import closing, contextmanager
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from support import CONFIGS

from hode.core.config.sections.stages import PySRSection
from hode.core.expression.evaluate import evaluate
from hode.core.pipeline.executor import Executor
from hode.core.pipeline.pysr import engine, worker
from hode.core.propose.front import Target
from hode.core.store.run import RunDirectory

POINTS = np.random.default_rng(0).normal(size=(2, 20))
TARGET = Target({"S": POINTS[0], "lambda": POINTS[1]}, 3 * POINTS[0] - 1e-7 * POINTS[1])
STUDY = """\
truth: {equations: {x: v, v: -2*x - 0.3*v}, initial: {x: 900, v: 0}, time: {stop: 5, step: 0.2}}
model: {equations: {x: v, v: f}, unknown: {f: [x, v]}, initial: {x: 900, v: 0}, observe: x}
ensemble: {members: 2}
distill: {engine: pysr, rounds: 0, per_member: true}
"""


class Listener:
    def __init__(self):
        self.amounts, self.messages = [], []
        self.note = self.warn = self.messages.append

    @contextmanager
    def task(self, label, total):
        yield self.amounts.append


def mock(folder, behaviour=""):
    """The variables that put the mock behind a wrapper, as `micromamba run` is one."""
    python = f"PYTHONPATH={Path(__file__).parent / 'mock_pysr'} {sys.executable}"
    return {
        "HODE_PYSR_PYTHON": f"sh -c '{python} \"$@\"; exit $?' wrapper",
        "MOCK_PYSR": behaviour,
        "MOCK_PYSR_PID": str(folder / "pid"),
    }


def has_ended(folder):
    for _ in range(200):
        status = os.popen(f"ps -o stat= -p {int((folder / 'pid').read_text())}").read()
        if status.strip()[:1] in ("", "Z"):
            return True
        time.sleep(0.05)
    return False


@pytest.fixture
def search(tmp_path, monkeypatch):
    def run(behaviour="", targets=(TARGET,), **settings):
        for name, value in mock(tmp_path, behaviour).items():
            monkeypatch.setenv(name, value)
        section = PySRSection(**{"populations": 2, "iterations": 2} | settings)
        workers = Executor(2, Listener(), RunDirectory(tmp_path / "runs", "run", 0, {}))
        with closing(engine.PySR(section, workers)) as pysr:
            return pysr("", targets, 0), workers.reporter

    return run


def test_fronts_come_back_in_the_users_names_and_are_reused(search, tmp_path):
    [front], heard = search()
    np.testing.assert_allclose(evaluate(front[-1].expression, TARGET.arguments), TARGET.values)
    assert heard.amounts[-2:] == [0.25, 0.75]
    assert has_ended(tmp_path)
    again, heard = search("offline")
    assert (again, heard.messages) == ([front], ["Reusing 1 of PySR's searches"])


def test_long_searches_in_several_processes_keep_their_order(search):
    targets = [TARGET._replace(values=k * TARGET.values) for k in range(1, 6)]
    fronts, _ = search(targets=targets, populations=1000, iterations=200)
    for front, target in zip(fronts, targets, strict=True):
        np.testing.assert_allclose(evaluate(front[-1].expression, TARGET.arguments), target.values)


def test_the_time_limit_keeps_what_was_found_and_says_so(search):
    [front], heard = search("endless", time_limit=0.2)
    assert len(front) == 2
    assert "time_limit ended 1 of 1 searches early" in heard.messages[0]


def test_compiling_does_not_count_towards_the_time_limit(search):
    assert not search("compiles", time_limit=0.5)[1].messages


@pytest.mark.parametrize(("behaviour", "cause"), [("silent", "no answer"), ("crash", "status 139")])
def test_a_child_that_hangs_or_dies_is_an_error(search, tmp_path, monkeypatch, behaviour, cause):
    monkeypatch.setattr(engine, "_GRACE_SECONDS", 3.0)
    with pytest.raises(engine.PySRError, match=cause):
        search(behaviour, time_limit=0.1)
    assert has_ended(tmp_path)


def test_the_arguments_are_those_of_the_installed_pysr():
    """Version 2 cannot be imported without Julia, so its source is read."""
    source = metadata.distribution("pysr").locate_file("pysr/sr.py").read_text(encoding="utf-8")
    [regressor] = [n for n in ast.parse(source).body if getattr(n, "name", "") == "PySRRegressor"]
    [constructor] = [n for n in regressor.body if getattr(n, "name", "") == "__init__"]
    accepted = {arg.arg: ast.unparse(arg.annotation) for arg in constructor.args.kwonlyargs}
    request = engine.request_for(PySRSection(populations=2, iterations=2), TARGET, 0)
    given = worker.arguments(metadata.version("pysr"), request)
    assert set(given) <= set(accepted)
    for name in ("parallelism", "precision"):
        assert repr(given[name]) in accepted[name]


@pytest.mark.xdist_group("pysr")
@pytest.mark.slow
class TestCommands:
    @pytest.mark.parametrize("command", [None, "no-such-python"])
    def test_a_failed_start_comes_before_training_with_the_way_out(self, hode, tmp_path, command):
        (tmp_path / "study.yaml").write_text(STUDY)
        variables = mock(tmp_path, "offline") | ({"HODE_PYSR_PYTHON": command} if command else {})
        said = hode("run", "study.yaml", cwd=tmp_path, status=1, **variables).stderr
        assert (command or "Julia cannot be downloaded") in said
        assert all(way in said for way in ("HODE_PYSR_PYTHON", "--set distill.engine=native"))
        assert "Training" not in said

    def test_the_default_method_refits_what_pysr_proposes(self, hode, tmp_path):
        (tmp_path / "study.yaml").write_text(STUDY)
        done = hode("distill", "study.yaml", "--json", cwd=tmp_path, **mock(tmp_path))
        result = json.loads(done.stdout)
        assert (result["engine"], result["pysr"]["version"]) == ("pysr", "2.0")
        assert result["truth"]["coefficient_error"] < 1e-6
        terms = result["per_member"]["f"]["terms"]
        assert [term["mean"] for term in terms] == pytest.approx([-0.3, -2], rel=0.02)
        assert "Evolving" not in done.stderr

    @pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
    def test_no_child_outlives_hode(self, hode, tmp_path, number):
        (tmp_path / "study.yaml").write_text(STUDY)
        process = hode.start("run", "study.yaml", cwd=tmp_path, **mock(tmp_path, "silent"))
        while process.poll() is None and not (tmp_path / "pid").exists():
            time.sleep(0.05)
        time.sleep(0.2)
        process.send_signal(number)
        _, said = process.communicate()
        assert process.returncode == (130 if number == signal.SIGINT else -number)
        assert "Traceback" not in said
        assert has_ended(tmp_path)


@pytest.mark.slow
def test_real_pysr_recovers_the_lotka_volterra_equation(hode, tmp_path):
    config = CONFIGS / "paper" / "table1_lotka_volterra3d_0pct.yaml"
    budget = "distill.pysr.populations=15", "distill.pysr.iterations=40"
    process = hode.start("run", config, "--json", *(f"--set={b}" for b in budget), cwd=tmp_path)
    out, said = process.communicate()
    if "cannot start" in said and "HODE_PYSR_PYTHON" not in os.environ:
        pytest.skip(next(line for line in said.splitlines() if "cannot start" in line))
    assert process.returncode == 0, said
    result = json.loads(out)
    assert (result["method"], result["engine"], len(result["members"])) == ("paper", "pysr", 10)
    x, y, z = np.random.default_rng(0).uniform(0.2, 4, (3, 50))
    found = eval(result["equations"]["y"], {"x": x, "y": y, "z": z})
    np.testing.assert_allclose(found / y, -1 + x - z, atol=0.01)
    assert result["truth"]["recovered"]
