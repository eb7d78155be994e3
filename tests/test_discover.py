"""`hode discover`, as a user calls it."""

import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from support import CONFIGS

from hode.core.expression.evaluate import evaluate
from hode.core.expression.parse import read_back

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("discover")]

QUICK = "iterations: 3, rounds: 2"


def run(hode, folder, config, *options, command="run"):
    (folder / "study.yaml").write_text(config)
    return json.loads(hode(command, "study.yaml", "--json", *options, cwd=folder).stdout)


def value(text, **values):
    return evaluate(read_back(text), values)


def save(path, **columns):
    rows = np.column_stack(list(columns.values()))
    np.savetxt(path, rows, delimiter=",", header=",".join(columns), comments="")


def test_a_driven_saturating_law_from_uneven_times_with_gaps(hode, tmp_path):
    def supply(t):
        return 1.2 + np.sin(t) * np.cos(0.37 * t * t / 4)

    def rate(t, s):
        return 0.8 * supply(t) - 2.1 * s / (0.9 + s)

    rng = np.random.default_rng(0)
    times = np.r_[0, np.sort(rng.uniform(0, 20, 400))]
    [true] = solve_ivp(rate, (0, 20), [4.0], t_eval=times, rtol=1e-10, atol=1e-12).y
    measured = np.where(rng.random(401) < 0.3, np.nan, true + 0.01 * rng.normal(size=401))
    save(tmp_path / "tank.csv", t=times, S=measured, feed=supply(times))
    data = "data: {file: tank.csv, train: [0, 15]}"
    result = run(hode, tmp_path, f"{data}\ndiscover: {{variables: S, external: feed, {QUICK}}}")
    for s, feed in [(0.5, 0.0), (3.0, 1.0)]:
        wanted = 0.8 * feed - 2.1 * s / (0.9 + s)
        assert value(result["equations"]["S"], S=s, feed=feed) == pytest.approx(wanted, 0.03)
    assert result["verdict"] == "determined"
    assert result["scores"]["validation_rmse"] == pytest.approx(0.01, rel=0.3)

    script = [sys.executable, tmp_path / result["run"] / "equations.py"]
    printed = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    t, s = np.loadtxt(io.StringIO(printed), delimiter=",", skiprows=1).T
    assert np.abs(np.interp(times, t, s) - true)[times > 1].max() < 0.02


def test_an_input_that_steps_is_held(hode, tmp_path):
    times = np.arange(0, 30.1, 0.5)
    valve, level = 1.0 * (times % 10 >= 5), [3.0]
    for opening in valve[:-1]:
        level.append(4 * opening + (level[-1] - 4 * opening) * np.exp(-0.25))
    save(
        tmp_path / "a.csv",
        t=times,
        u=level + 0.02 * np.random.default_rng(0).normal(size=61),
        f=valve,
    )
    config = f"data: {{file: a.csv}}\ndiscover: {{variables: u, external: f, {QUICK}}}"
    result = run(hode, tmp_path, config, command="discover")
    terms = {entry["term"]: entry["value"] for entry in result["coefficients"]["u_t"]}
    assert terms == pytest.approx({"u": -0.5, "f": 2}, rel=0.02)


def test_a_second_order_equation_with_the_users_token_can_be_pasted_into_a_model(hode, tmp_path):
    truth = """truth:
      equations: {u: u_t, u_t: -2.3*u - 0.4*sinh(u_t)}
      initial: {u: 2, u_t: 0}
      time: {stop: 10, step: 0.05}
      noise: 0.2%
    """.rstrip()
    section = f"{{variables: u, time_order: 2, tokens: [polynomial, sinh(u_t)], {QUICK}}}"
    result = run(hode, tmp_path, f"{truth}\ndiscover: {section}", command="discover")
    assert result["equations"]["u"] == "u_t"
    assert result["truth"]["coefficient_error"] < 0.02
    assert "forecast" not in result
    initial = {state: entry["value"] for state, entry in result["initial"].items()}
    model = json.dumps({"equations": result["equations"], "initial": initial, "observe": "u"})
    (tmp_path / "pasted.yaml").write_text(f"{truth}\nmodel: {model}")
    assert "u_t  hidden" in hode("check", "pasted.yaml", cwd=tmp_path).stdout


def test_the_papers_experiment(hode, tmp_path):
    config = (CONFIGS / "paper" / "hunter_prey_25_iterations.yaml").read_text()
    result = run(hode, tmp_path, config, "--set=discover.repeats=3", "--set=discover.rounds=1")
    assert result["truth"]["on_front"] >= 1
    assert result["truth"]["coefficient_error"] < 0.01
    assert result["equations"] in [entry["equations"] for entry in result["front"]]
    with (tmp_path / result["run"] / "pareto-set.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["run"] for row in rows} == {"1", "2", "3"}
    assert list(rows[0])[1:3] == ["complexity of u", "error of u"]


@pytest.fixture(scope="module")
def field(hode, tmp_path_factory):
    folder = tmp_path_factory.mktemp("field")
    return folder, run(hode, folder, (CONFIGS / "burgers.yaml").read_text())


def test_the_field_example_is_found_forecast_and_drawn(field):
    folder, result = field
    assert result["truth"]["coefficient_error"] < 0.02
    assert (result["verdict"], result["forecast"]["boundary"]) == ("determined", {"x": "periodic"})
    data, ours = (np.load(folder / result["run"] / f) for f in ("simulated.npz", "forecast.npz"))
    misses = (ours["u"] - data["u"])[data["t"] > 7]
    assert result["scores"]["validation_rmse"] == pytest.approx(np.sqrt(np.mean(misses**2)))
    assert result["scores"]["validation_rmse"] < 1.2 * result["noise"]["u"]
    figures = {path.stem for path in (folder / result["run"] / "figures").iterdir()}
    assert figures == {"system", "front", "forecast", "error"}
    assert (
        r"\frac{\partial u}{\partial t}" in (folder / result["run"] / "equations.tex").read_text()
    )


def test_a_field_run_is_reused_and_repeats_without_its_file(hode, field, tmp_path):
    folder, result = field
    again = hode("discover", "study.yaml", "--set=extrapolate.boundary=measured", cwd=folder)
    assert "Reusing the equations" in again.stderr
    assert "u_t = " in again.stdout

    shutil.copy(folder / result["run"] / "simulated.npz", tmp_path / "field.npz")
    config = "data: {file: field.npz, space: x, train: [0, 7]}\ndiscover: {variables: u}"
    first = run(hode, tmp_path, config, "--jobs=1", command="discover")
    (tmp_path / "field.npz").unlink()
    second = json.loads(hode("discover", first["run"], "--fresh", "--json", cwd=tmp_path).stdout)
    assert first | {"run": ""} == second | {"run": ""}
    assert first["equations"] == result["equations"]


def test_commands_that_need_another_section_say_so(hode, tmp_path):
    refused = hode("distill", CONFIGS / "hunter_prey.yaml", cwd=tmp_path, status=2)
    assert "use hode discover" in refused.stderr
    refused = hode("discover", CONFIGS / "flu.yaml", cwd=tmp_path, status=2)
    assert "discover needs this section" in refused.stderr
    assert not (tmp_path / "runs").exists()


@pytest.mark.slow
def test_many_repeats_on_a_field_stay_in_its_process(hode, tmp_path):
    settings = "--set=discover.repeats=8", "--set=discover.iterations=1", "--jobs", 2, "--json"
    result = json.loads(hode("discover", CONFIGS / "burgers.yaml", *settings, cwd=tmp_path).stdout)
    assert (len(result["evolution"]), result["truth"]["recovered"]) == (8, True)
