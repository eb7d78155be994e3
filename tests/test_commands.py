"""The commands, as a user or a script calls them."""

import json
import runpy
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.integrate import solve_ivp
from support import CONFIGS, integrate

# One worker runs them all, so that they share compiled code.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("commands")]

STUDY = """\
name: price in $ and $
seed: 3
truth:
  equations: {prey: 1.3*prey - 0.047*prey*fox, fox: 0.0112*prey*fox - 0.83*fox}
  initial: {prey: 120, fox: 14}
  time: {stop: 14, step: 0.2}
  noise: 0.01
data: {train: [0, 9]}
model:
  equations: {prey: 1.3*prey - 0.047*prey*fox, fox: growth}
  unknown: {growth: [prey, fox]}
  initial: {prey: 120, fox: {guess: 20, min: 0}}
  observe: [prey]
ensemble: {members: 3}
"""


def read_csv(path):
    return np.genfromtxt(path, delimiter=",", names=True)


def substance(result):
    return {key: value for key, value in result.items() if key not in ("run", "truth")}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(hode, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "study.yaml").write_text(STUDY)
    result = json.loads(hode("run", "study.yaml", "--json", "--jobs", 2, cwd=folder).stdout)
    return folder, folder / result["run"], result


def test_the_printed_equations_are_the_model_that_was_scored(finished):
    _, run, result = finished
    assert result == json.loads((run / "result.json").read_text())
    data = read_csv(run / "simulated.csv")

    def field(_, u):
        return [eval(text, {"prey": u[0], "fox": u[1]}) for text in result["equations"].values()]

    assert field(0, [50, 20])[1] == pytest.approx(0.0112 * 1000 - 0.83 * 20, rel=0.05)
    start = [entry["value"] for entry in result["initial"].values()]
    prey = solve_ivp(field, (0, 14), start, "DOP853", data["t"], rtol=1e-11, atol=1e-11).y[0]
    for score, rows in [("train_rmse", data["t"] <= 9), ("validation_rmse", data["t"] > 9)]:
        expected = np.sqrt(np.mean((prey - data["prey"])[rows] ** 2))
        assert result["scores"][score] == pytest.approx(expected, rel=1e-6)
    assert result["verdict"] == "determined"
    assert result["truth"]["equations"]["validation_rmse"]["fox"] < 0.5
    weights = [rival["weight"] for rival in result["alternatives"]]
    assert 0 < len(weights) <= 20
    assert weights == sorted(weights, reverse=True)


def test_an_alternative_has_its_own_scores_and_the_script_solves_it(finished):
    _, run, result = finished
    data, script = read_csv(run / "simulated.csv"), runpy.run_path(run / "equations.py")
    for place in (1, len(result["alternatives"])):
        misses = script["predict"](data["t"], alternative=place)["prey"] - data["prey"]
        scores = result["alternatives"][place - 1]["scores"]
        for score, rows in [("train_rmse", data["t"] <= 9), ("validation_rmse", data["t"] > 9)]:
            assert scores[score] == pytest.approx(np.sqrt(np.mean(misses[rows] ** 2)), rel=1e-5)


def test_the_band_of_the_law_holds_the_true_one(finished):
    _, run, _ = finished
    laws, path = pd.read_csv(run / "laws.csv"), pd.read_csv(run / "trajectories/equations.csv")
    curve = laws[(laws.argument == "prey") & (laws.covered == 1)]
    true = (0.0112 * curve["at"] - 0.83) * path.fox[path.t <= 9].median()
    assert np.all((curve.lower < true) & (true < curve.upper))
    assert curve["at"].max() == pytest.approx(path.prey[path.t <= 9].max(), rel=0.02)


def test_predict_writes_a_run_that_can_be_verified_once_its_source_is_gone(
    hode, finished, tmp_path
):
    shutil.copytree(finished[1], tmp_path / "fit")
    (tmp_path / "new.yaml").write_text("time: {stop: 5, step: 0.5}\ninitial: {prey: 30, fox: 60}")
    true = integrate(
        lambda x, y: [1.3 * x - 0.047 * x * y, 0.0112 * x * y - 0.83 * y],
        [30, 60],
        np.arange(11) / 2,
    )
    for options in ([], ["--alternative", 1]):
        done = hode("predict", "fit", "new.yaml", "--json", *options, cwd=tmp_path)
        run = tmp_path / json.loads(done.stdout)["run"]
        found = read_csv(run / "prediction.csv")
        assert np.all((found["fox_lower"] <= found["fox"]) & (found["fox"] <= found["fox_upper"]))
        assert found["fox_upper"][-1] > found["fox_lower"][-1]
        if not options:
            np.testing.assert_allclose(found["fox"], true[1], rtol=0.05)
    script = runpy.run_path(tmp_path / "fit/equations.py")
    same = script["solve"](found["t"], initial={"prey": 30, "fox": 60}, alternative=1)
    np.testing.assert_allclose(found["fox"], same[:, 1], rtol=1e-6)
    shutil.rmtree(tmp_path / "fit")
    assert "is reproduced" in hode("verify", run, cwd=tmp_path).stdout
    assert "source" in hode("run", run, cwd=tmp_path, status=2).stderr


def test_the_run_directory_is_complete(finished):
    _, run, _ = finished
    manifest = json.loads((run / "run.json").read_text())
    assert (manifest["format"], manifest["status"], manifest["seed"]) == (3, "finished", 3)
    assert {"hode", "jax", "diffrax", "python"} <= set(manifest["versions"])
    assert yaml.safe_load((run / "config.yaml").read_text())["train"]["hidden"] == [24]
    assert "Training" in (run / "log.txt").read_text()
    for name in ("fit", "loss", "rates", "forecast", "laws", "residuals"):
        assert (run / "figures" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    for name in ("equations", "network", "member-002"):
        table = read_csv(run / "trajectories" / f"{name}.csv")
        assert (table.dtype.names, table["t"][-1]) == (("t", "prey", "fox", "growth"), 14)
    assert np.load(run / "members" / "002.npz", allow_pickle=False)["law"].size > 50
    assert not list(run.rglob(".*"))


def test_fitting_cannot_see_the_truth_and_a_moved_run_repeats(hode, finished, tmp_path):
    _, run, result = finished
    config = yaml.safe_load(STUDY)
    del config["truth"]
    config["data"]["file"] = "observed.csv"
    (tmp_path / "blind.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    shutil.copy(run / "simulated.csv", tmp_path / "observed.csv")
    assert read_csv(tmp_path / "observed.csv").dtype.names == ("t", "prey")
    blind = json.loads(hode("run", "blind.yaml", "--json", "--jobs", 1, cwd=tmp_path).stdout)
    assert substance(blind) == substance(result)

    (tmp_path / "observed.csv").unlink()
    (tmp_path / blind["run"]).rename(tmp_path / "moved")
    again = hode("extrapolate", "moved", "--json", "--quiet", "--fresh", cwd=tmp_path)
    assert (substance(json.loads(again.stdout)), again.stderr) == (substance(result), "")


def test_stages_are_reused_until_their_inputs_change(hode, finished):
    folder, run, result = finished
    before = contents(run)
    later = hode("extrapolate", run, "--set", "extrapolate.until=20", "--json", cwd=folder)
    assert "Reusing 3 of 3 members" in later.stderr
    assert "Reusing the equations" in later.stderr
    assert json.loads(later.stdout)["equations"] == result["equations"]
    more = hode("ensemble", "study.yaml", "--set", "ensemble.members=4", cwd=folder)
    assert "Reusing 3 of 4 members" in more.stderr
    other = hode("train", "study.yaml", "--set", "truth.noise=0.02", cwd=folder)
    assert "Reusing" not in other.stderr
    assert "network, against the true fox" in other.stdout
    assert contents(run) == before
    listed = hode("runs", cwd=folder).stdout.splitlines()
    assert all(word in listed[1] for word in ("0001", "finished", "determined", "growth = "))


def test_other_seeds_and_noise_compile_nothing_new(hode, finished, tmp_path):
    other = "--set=seed=9", "--set=truth.noise=0.012", "--set=ensemble.members=2"
    done = hode(
        "run", finished[0] / "study.yaml", *other, cwd=tmp_path, PYTHONPROFILEIMPORTTIME="1"
    )
    assert " jax" in done.stderr
    assert "diffrax" not in done.stderr  # which nothing can be traced without


def test_verify_tells_a_changed_result(hode, finished, tmp_path):
    shutil.copytree(finished[1], tmp_path / "stored")
    result = finished[2] | {
        "equations": finished[2]["equations"] | {"fox": "0.0112*prey*fox - fox"}
    }
    (tmp_path / "stored/result.json").write_text(json.dumps(result))
    done = hode("verify", "stored", "--json", cwd=tmp_path, status=1)
    [difference] = json.loads(done.stdout)["differences"]
    assert difference.startswith("dfox/dt: 0.0112*prey*fox - fox was stored")
    assert "Reusing" not in done.stderr


def test_bad_input_exits_with_2_before_jax_is_imported(hode, tmp_path):
    (tmp_path / "study.yaml").write_text(STUDY.replace("[0, 9]", "[20, 30]"))
    done = hode("run", "study.yaml", cwd=tmp_path, status=2, PYTHONPROFILEIMPORTTIME="1")
    assert "error: study.yaml:8: data.train: prey has 0 measurements" in done.stderr
    assert "hode.core.data.dataset" in done.stderr
    assert " jax" not in done.stderr
    assert not (tmp_path / "runs").exists()


def test_a_failed_computation_exits_with_1(hode, tmp_path):
    truth = "truth: {equations: {x: x^2}, initial: {x: 1}, time: {stop: 2, step: 0.1}}"
    (tmp_path / "study.yaml").write_text(truth)
    done = hode("simulate", "study.yaml", cwd=tmp_path, status=1)
    assert "the solve stopped at t = 1: x grows without bound" in done.stderr
    assert "failed" in hode("runs", cwd=tmp_path).stdout


def test_simulated_noise_has_the_stated_size(finished):
    _, run, _ = finished
    truth = read_csv(run / "trajectories" / "truth.csv")["prey"]
    noise = read_csv(run / "simulated.csv")["prey"] - truth
    assert noise.std() == pytest.approx(0.01 * truth.std(), rel=0.25)


def test_init_copies_an_example_and_never_overwrites(hode, tmp_path):
    assert "lorenz5d" in hode("init", cwd=tmp_path).stdout
    assert "Did you mean 'flu'" in hode("init", "flue", cwd=tmp_path, status=2).stderr
    hode("init", "flu", cwd=tmp_path)
    shown = hode("check", "flu.yaml", cwd=tmp_path).stdout
    assert all(text in shown for text in ("days since 1978-01-21", "14 to train on", "hidden"))
    (tmp_path / "flu.csv").write_text("mine")
    assert "already exists" in hode("init", "flu", cwd=tmp_path, status=2).stderr
    assert (tmp_path / "flu.csv").read_text() == "mine"


def test_the_lorenz_example_recovers_both_equations(hode, tmp_path):
    shown = hode("run", CONFIGS / "lorenz5d.yaml", cwd=tmp_path).stdout
    assert "dx/dt = -10*x + 10*y\n  dy/dt = 35*x - y - x*z\n" in shown
    assert "Verdict: determined" in shown
