"""Interruptions, a full disk, damage, many processes and a cluster, all with real processes."""

import json
import resource
import signal
import subprocess
import sys

import pytest
from support import running, wait_for

from hode.core.store import catalog
from hode.core.store.cache import CompilationCache
from hode.core.store.stored_run import StoredRun

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("unattended")]

STUDY = """\
truth:
  equations: {x: v, v: -2*x - 0.3*v}
  initial: {x: 1, v: 0}
  time: {stop: 6, step: 0.15}
  noise: 0.01
model:
  equations: {x: v, v: f}
  unknown: {f: {of: [x, v], tokens: polynomial, power: 1}}
  initial: {x: 1, v: 0}
  observe: [x]
ensemble: {members: 6}
distill: {rounds: 0}
sweep: {windows: [4], draws: 3}
"""
SWEEP = "sweep-ranges", "study.yaml", "--json", "--jobs", 2


def substance(done):
    return json.loads(done.stdout) | {"run": None}


def statuses(folder):
    return [run["status"] for run in catalog.list_runs(folder / "runs")]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "study.yaml").write_text(STUDY)
    return tmp_path


@pytest.fixture(scope="module")
def undisturbed(hode, tmp_path_factory):
    """On one thread."""
    folder = tmp_path_factory.mktemp("undisturbed")
    (folder / "study.yaml").write_text(STUDY)
    return substance(hode(*SWEEP[:-1], 1, cwd=folder))


def test_after_each_signal_the_same_command_carries_on(hode, folder, undisturbed):
    for number, (sent, status) in enumerate(
        [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -signal.SIGKILL)], 1
    ):
        process, run = hode.start(*SWEEP, cwd=folder), folder / f"runs/study/{number:04d}"
        wait_for(lambda: len(list(run.glob("cells/*/members/*.npz"))) >= 5 * number)  # noqa: B023
        assert len(running(process.pid)) > 2
        process.send_signal(sent)
        out, err = process.communicate()
        assert (process.returncode, out, "Traceback" in err) == (status, "", False)
        assert ("Reusing" in err) == (number > 1)
        wait_for(lambda: not running(process.pid), 20)  # noqa: B023
    assert statuses(folder) == ["interrupted"] * 3
    assert substance(hode(*SWEEP, cwd=folder)) == undisturbed


@pytest.mark.skipif(sys.platform != "linux", reason="it needs prlimit")
def test_a_full_disk_and_damage_lose_nothing_else(hode, folder, undisturbed):
    """The members fit under this limit on a file's size, and the equations do not."""
    process = hode.start(*SWEEP, cwd=folder)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (30_000, 30_000))
    err = process.communicate()[1]
    assert (process.returncode, "File too large" in err, "Traceback" in err) == (1, True, False)
    assert statuses(folder) == ["failed"]
    assert not list(folder.rglob("*.partial"))
    member = folder / "runs/study/0001/cells/001/members/002.npz"
    member.write_bytes(member.read_bytes()[:-9])
    done = hode(*SWEEP[:-1], 1, cwd=folder)
    assert "Reusing 5 of 6 members" in done.stderr
    assert substance(done) == undisturbed


def test_damaged_compiled_code_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache = CompilationCache("this machine")
    assert (
        cache.obtain("key", lambda: b"first") == cache.obtain("key", lambda: b"other") == b"first"
    )
    assert CompilationCache("another machine").obtain("key", lambda: b"other") == b"other"
    for entry in tmp_path.glob("hode/*/*"):
        entry.write_bytes(entry.read_bytes()[:-1])
    assert cache.obtain("key", lambda: b"second") == b"second"


def test_twenty_processes_get_twenty_intact_runs(hode, folder):
    call = "simulate", "study.yaml", "--json", "--quiet"
    processes = [hode.start(*call, f"--set=seed={seed}", cwd=folder) for seed in range(20)]
    runs = [folder / json.loads(process.communicate()[0])["run"] for process in processes]
    assert statuses(folder) == ["finished"] * 20
    assert [StoredRun(run).manifest().seed for run in runs] == list(range(20))
    assert len({(run / "simulated.csv").read_bytes() for run in runs}) == 20
    assert all((run / "report.html").read_text().endswith("</html>\n") for run in runs)


@pytest.fixture
def cluster(hode, tmp_path_factory):
    """A scheduler and two workers on loopback, each in an empty folder of its own."""
    file, started = tmp_path_factory.mktemp("scheduler") / "address.json", []

    def start(program, *options):
        call = [sys.executable, "-m", f"distributed.cli.{program}", *options]
        call += ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        own, quiet = tmp_path_factory.mktemp(program), subprocess.DEVNULL
        started.append(subprocess.Popen(call, cwd=own, env=hode.environment, stderr=quiet))

    try:
        start("dask_scheduler", "--port=0", f"--scheduler-file={file}")
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        for _ in range(2):
            start("dask_worker", address, "--nthreads=1", "--no-nanny")
        yield address, started
    finally:
        for process in started:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_same_result_although_a_worker_dies(hode, folder, undisturbed, cluster):
    address, (scheduler, *workers) = cluster
    process = hode.start(*SWEEP, "--scheduler", address, cwd=folder)
    wait_for(lambda: len(list(folder.glob("runs/*/*/cells/*/members/*.npz"))) >= 4)
    workers[0].kill()
    out, err = process.communicate()
    assert process.returncode == 0, err
    assert json.loads(out) | {"run": None} == undisturbed

    system = STUDY.partition("model:")[0]
    settings = "variables: [x, v], tokens: polynomial, iterations: 2, repeats: 3, rounds: 0"
    (folder / "whole.yaml").write_text(f"{system}discover: {{{settings}}}")
    call = "discover", "whole.yaml", "--json", "--fresh"
    there = hode(*call, "--scheduler", address, cwd=folder)
    assert substance(there) == substance(hode(*call, cwd=folder))

    workers[1].kill()  # so that the next run waits
    process = hode.start("ensemble", "study.yaml", "--fresh", "--scheduler", address, cwd=folder)
    assert any("Training" in line for line in process.stderr)
    scheduler.kill()
    err = process.communicate()[1]
    assert (process.returncode, "Traceback" in err, "scheduler is gone" in err) == (1, False, True)


def test_a_scheduler_that_is_not_there_is_named_before_any_run(hode, folder):
    done = hode("ensemble", "study.yaml", "--scheduler", "gone.json", cwd=folder, status=2)
    assert "--scheduler gone.json: there is no such file" in done.stderr
    assert not (folder / "runs").exists()
