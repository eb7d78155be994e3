"""The Python API, as a script or a notebook calls it."""

import json
import os
import pickle
import signal
import subprocess
import sys
import textwrap
import threading

import nbformat
import numpy as np
import pandas as pd
import psutil
import pydantic
import pytest
import sympy
import xarray as xr
from nbclient import NotebookClient
from scipy.optimize import curve_fit
from support import running, wait_for

import hode
from hode.core.store.catalog import list_runs

pytestmark = pytest.mark.xdist_group("api")

TIMES = np.linspace(0, 10, 41)
LEVELS = 4 - 3 * np.exp(-0.5 * TIMES) + 0.03 * np.random.default_rng(0).normal(size=41)
FRAME = pd.DataFrame({"minute": TIMES, "level in $ per $": LEVELS})
CONFIG = {
    "data": {"time": "minute", "columns": {"x": "level in $ per $"}},
    "model": {
        "equations": {"x": "pump - outflow"},
        "definitions": {"outflow": "k*x"},
        "parameters": {"k": {"guess": 1, "min": 0}, "pump": 2},
        "initial": {"x": {"guess": 0.5}},
        "observe": ["x"],
        "noise": "normal",
        "derived": {"half_life": "log(2)/k"},
    },
    "ensemble": {"members": 2},
    "figures": {"units": {"t": "min"}, "log": "x"},
}


def level(t, k, start, pump=2):
    return pump / k + (start - pump / k) * np.exp(-k * t)


@pytest.fixture(scope="module")
def result():
    return hode.run(CONFIG, data=FRAME, cache=True)


def test_a_mapping_and_a_frame_give_sympy_and_the_covariance_of_scipy(result):
    (k, start), covariance = curve_fit(level, TIMES, LEVELS, [1, 1])
    x = sympy.Symbol("x")
    assert float(result.equations["x"].diff(x)) == pytest.approx(-k, rel=1e-5)
    assert float(result.equations["x"].subs(x, 0)) == 2
    assert (result.verdict, result.run) == ("determined", None)
    assert result.initial["x"].value == pytest.approx(start, rel=1e-5)
    assert result.parameters["k"].stderr == pytest.approx(covariance[0, 0] ** 0.5, rel=1e-3)
    assert list(result.covariance) == ["k", "x(0)"]
    np.testing.assert_allclose(result.covariance, covariance, rtol=2e-3)
    half_life = result.derived["half_life"]
    assert half_life.value == pytest.approx(np.log(2) / k, rel=1e-5)
    assert half_life.stderr == pytest.approx(np.log(2) / k**2 * covariance[0, 0] ** 0.5, rel=1e-3)


def test_a_result_is_immutable_and_survives_pickling(result):
    with pytest.raises(pydantic.ValidationError, match="frozen"):
        result.verdict = "ambiguous"
    with pytest.raises(TypeError):
        result.parameters["k"] = None
    copy = pickle.loads(pickle.dumps(result))
    assert json.dumps(copy.to_dict(), allow_nan=False) == json.dumps(result.to_dict())
    pd.testing.assert_frame_equal(copy.predict(), result.predict())


def test_it_reads_in_the_users_own_names(result):
    assert "dx/dt   = pump - outflow\n  outflow = k*x\n" in str(result)
    assert "pump = 2" in str(result)
    assert "half_life" in result._repr_html_()


def test_a_prediction_follows_the_closed_form_and_its_band_the_covariance(result):
    scenario = {"time": {"stop": 30, "step": 2}, "initial": {"x": 9}, "parameters": {"pump": 5}}
    found, k = result.predict(scenario), result.parameters["k"]
    assert list(found)[:4] == ["t", "x", "x_lower", "x_upper"]
    assert found.t.tolist() == list(range(0, 31, 2))
    np.testing.assert_allclose(found.x, level(found.t, k.value, 9, 5), rtol=1e-7)
    width = found.x_upper.iloc[-1] - found.x_lower.iloc[-1]
    assert width == pytest.approx(2 * 1.96 * 5 / k.value**2 * k.stderr, rel=0.3)
    assert found.half_life[0] == pytest.approx(np.log(2) / k.value)
    held = result.predict({"parameters": {"k": 2}, "initial": {"x": 0}})
    np.testing.assert_allclose(held.x, level(held.t, 2, 0), atol=1e-7)
    assert (held.x_lower == held.x_upper).all()


def test_other_values_of_a_fixed_parameter_share_one_program(result, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for pump in (0.25, 7, 11):
        found = result.prediction({"parameters": {"pump": pump}}, cache=True).to_frame()
        exact = level(found.t, result.parameters["k"].value, result.initial["x"].value, pump)
        np.testing.assert_allclose(found.x, exact, rtol=1e-7)
    assert len([path for path in tmp_path.glob("hode/programs/*") if not path.suffix]) <= 1


def test_dates_durations_and_booleans_are_read_as_numbers():
    config = {"model": CONFIG["model"] | {"equations": {"x": "on*pump - outflow"}, "inputs": "on"}}
    days = pd.to_timedelta(TIMES, unit="D")
    for times in (days, pd.Timestamp("2024-03-30", tz="Europe/Berlin") + days):
        frame = pd.DataFrame({"x": LEVELS, "on": TIMES < 5}, index=times)
        read = hode.check(config, data=frame)["data"]
        assert (read["train"], read["inputs"]["on"]) == ([0, 10], [0, 1])


def test_a_dataset_with_space_is_a_field():
    times, places = np.linspace(0, 1, 14), np.linspace(0, 3, 14)
    data = xr.Dataset({"u": (("x", "t"), np.add.outer(places, times))}, {"x": places, "t": times})
    read = hode.check({"data": {"space": "x"}, "discover": {"variables": "u"}}, data=data)["field"]
    assert (read["axes"]["x"]["range"], read["ranges"]["u"]) == ([0, 3], [0, 4])


def test_figures_carry_the_columns_names_units_and_scales(result):
    figures = result.figures()
    [axes] = figures["fit"].axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("minute (min)", "level in $ per $")
    assert axes.get_yscale() == "log"
    residuals = figures["residuals"].axes[0].collections[0].get_offsets()[:, 1]
    misses = LEVELS - level(TIMES, result.parameters["k"].value, result.initial["x"].value)
    np.testing.assert_allclose(residuals, misses / np.sqrt(np.mean(misses**2)), atol=1e-5)
    assert result.prediction().figures()["prediction"]._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "data",
    [
        FRAME.set_index("minute"),
        FRAME.set_index("minute").rename_axis(None),
        FRAME.sample(frac=1, random_state=0).convert_dtypes(),
        xr.Dataset.from_dataframe(FRAME.set_index("minute")),
    ],
)
def test_any_form_of_the_table_gives_the_same_result(result, data):
    assert hode.run(CONFIG, data=data).to_dict() == result.to_dict()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": FRAME.drop(columns="minute")}, "minute"),
        ({"data": LEVELS}, "expected a pandas DataFrame"),
        ({}, "config: data.file: name a table"),
        ({"data": FRAME, "overrides": {"model.observe": ["y"]}}, "'y'"),
        ({"data": FRAME, "overrides": {"figures.experiments": "a"}}, "no experiment 'a'"),
        ({"data": FRAME, "stage": "distil"}, "Did you mean 'distill'"),
        ({"data": FRAME, "jobs": 0}, "jobs"),
    ],
)
def test_bad_input_raises_the_command_lines_message(arguments, message):
    with pytest.raises(hode.InputError, match=message):
        hode.run(CONFIG, **arguments)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"initial": {"y": 1}}, "scenario: initial.y"),
        ({"parameters": {"pmup": 1}}, "Did you mean 'pump'"),
        ({"time": {"stop": -1}}, "time.stop: it must lie after the start"),
        ({"time": {"start": -1}}, "give initial values too"),
        ({"time": {"step": 1e-9}}, "rows"),
        ({"doses": [{"state": "x", "column": "AMT"}]}, "AMT"),
        ({"alternative": 1}, "lists no alternatives"),
        ({"tiem": {}}, "Did you mean 'time'"),
    ],
)
def test_a_bad_scenario_names_its_key(result, scenario, message):
    with pytest.raises(hode.InputError, match=message):
        result.predict(scenario)


def test_a_stored_run_loads_as_it_was_returned(result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored = hode.run(CONFIG, data=FRAME, runs="runs", jobs=1)
    assert stored.to_dict() == json.loads((tmp_path / stored.run / "result.json").read_text())
    assert stored.to_dict() == result.to_dict() | {"run": "runs/config/0001"}
    (tmp_path / stored.run).rename(tmp_path / "moved")
    loaded = hode.load("moved")
    assert (loaded.to_dict(), loaded.equations) == (stored.to_dict(), stored.equations)
    pd.testing.assert_frame_equal(loaded.predict(), result.predict())
    assert hode.verify("moved").same
    (tmp_path / "moved/equations.npz").write_bytes(b"")
    with pytest.raises(hode.InputError, match=r"equations\.npz is damaged"):
        loaded.predict()


def test_a_worker_that_died_is_replaced(result):
    workers = [p for p in psutil.Process().children() if "worker import serve" in str(p.cmdline())]
    for worker in workers:
        worker.kill()
        worker.wait()
    assert workers
    assert len(result.predict()) > 100


@pytest.mark.slow
def test_an_interrupt_ends_the_run_and_the_next_call_works(result, tmp_path):
    def interrupt():
        wait_for(lambda: list(tmp_path.glob("*/*/members/*.npz")))
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        hode.run(CONFIG, data=FRAME, runs=tmp_path, overrides={"ensemble.members": 500})
    assert json.loads(next(tmp_path.glob("*/*/run.json")).read_text())["status"] == "interrupted"
    assert [run["status"] for run in list_runs(tmp_path)] == ["interrupted"]
    assert hode.run(CONFIG, data=FRAME).to_dict() == result.to_dict()


PREAMBLE = f"""
import pandas as pd
frame, config = pd.DataFrame({FRAME.to_dict("list")!r}), {CONFIG!r}
"""


@pytest.mark.slow
def test_a_script_needs_no_guard_and_finds_everything_as_it_was(tmp_path):
    script = """
        import os, sys, jax, threadpoolctl, gc
        def state():
            threads = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
            return dict(os.environ), dict(jax.config.values), set(threads), gc.get_threshold()
        print("started")
        before = state()
        import hode
        result = hode.run(config, data=frame, jobs=2)
        result.predict({"initial": {"x": 2}})
        assert state() == before
        assert jax.numpy.zeros(1).dtype == "float32"
        assert "matplotlib" not in sys.modules
        print(result.verdict)
    """
    (tmp_path / "script.py").write_text(PREAMBLE + textwrap.dedent(script))
    (home := tmp_path / "home").mkdir()
    variables = {name: str(home) for name in ("HOME", "TMPDIR")} | {"PATH": os.environ["PATH"]}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    process = subprocess.Popen(
        [sys.executable, tmp_path / "script.py"], cwd=home, env=variables, **options
    )
    wait_for(lambda: psutil.Process(process.pid).children() or process.poll() is not None)
    [worker] = psutil.Process(process.pid).children()
    assert process.communicate()[0] == "started\ndetermined\n"
    assert not list(home.iterdir())
    wait_for(lambda: not running(worker.pid), seconds=20)


@pytest.mark.slow
def test_a_notebook_shows_equations_tables_and_figures(result, tmp_path):
    cells = [
        PREAMBLE + "import hode\nresult = hode.run(config, data=frame, progress=True)\nresult",
        "result.equations['x']",
        "result.predict({'time': {'stop': 3, 'step': 1}})",
        "result.figures()['fit']",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    whole, equation, table, figure = (cell.outputs[-1]["data"] for cell in notebook.cells)
    assert all(text in whole["text/html"] for text in ("Verdict: determined", "<math"))
    assert "Training" in notebook.cells[0].outputs[0]["text"]
    assert "x" in equation["text/latex"]
    assert "x_upper" in table["text/html"]
    assert "image/png" in figure
    assert not list(tmp_path.iterdir())
