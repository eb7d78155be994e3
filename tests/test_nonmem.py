"""NONMEM records, against the closed forms of a drug in one compartment."""

import json

import numpy as np
import pytest
from support import as_guessed, csv_of, imported, inputs_of, problem_from, script_from

from hode.core.errors import InputError

DRUG = """
data: {file: table.csv, format: nonmem}
model:
  equations: {gut: -ka*gut, A: ka*gut - ke*A}
  parameters: {ka: 2, ke: {guess: 0.1, min: 0}}
  doses: [{state: gut, column: AMT}, {state: A, column: AMT}]
  initial: {gut: 0, A: 0}
  observe: [A]
"""
HEADER = "ID,TIME,AMT,CMT,RATE,II,ADDL,SS,EVID,DV"


def dose(time, amount=100, cmt=2, rate=0, ii=0, addl=0, ss=0, evid=1):
    return [1, time, amount, cmt, rate, ii, addl, ss, evid, "."]


def samples(*times):
    return [[1, time, ".", 2, ".", ".", ".", ".", 0, 1] for time in times]


def bolus(since):
    return 100 * np.exp(-0.1 * np.asarray(since, float)) * (np.asarray(since) >= 0)


def oral(since):
    return 100 * 2 / 1.9 * (np.exp(-0.1 * np.array(since)) - np.exp(-2.0 * np.array(since)))


def infusion(since, duration):
    during, after = np.clip(since, 0, duration), np.maximum(np.subtract(since, duration), 0)
    return 100 / duration / 0.1 * (1 - np.exp(-0.1 * during)) * np.exp(-0.1 * after)


T = np.array([1.0, 5.0, 11.0])
STEADY = 1 / (1 - np.exp(-1.2))
RECORDS = {
    "compartments": ([dose(0, cmt=1), dose(0), *samples(*T)], oral(T) + bolus(T)),
    "infusion": ([dose(0, rate=25), *samples(*T)], infusion(T, 4)),
    "additional": (
        [dose(0, ii=4, addl=2), *samples(1, 4, 11)],  # the sample at 4 precedes that dose
        [bolus(1), bolus(4), bolus([11, 7, 3]).sum()],
    ),
    "steady": ([dose(0, ii=12, ss=1), *samples(*T)], STEADY * bolus(T)),
    "steady infusions": (
        [dose(0, rate=50, ii=12, ss=1, addl=1), *samples(*T + 12)],
        sum(infusion(T + 12 * k, 2) for k in range(60)),
    ),
    "row order": (
        [dose(0), *samples(0, 5), dose(5), *samples(5)],
        [100, bolus(5), bolus(5) + 100],
    ),
    "resets": (
        [dose(0, ii=9, addl=5), *samples(5), dose(0, evid=4), *samples(1, 11)],
        [bolus(5), bolus(1), bolus(11)],
    ),
    "steady later": (
        [dose(0), *samples(5), dose(48, ii=12, ss=1), *samples(49, 53)],
        [bolus(5), *STEADY * bolus([1, 5])],
    ),
}


@pytest.mark.parametrize(("rows", "wanted"), RECORDS.values(), ids=RECORDS)
def test_a_record_means_what_nonmem_says(tmp_path, rows, wanted):
    problem = problem_from(tmp_path, DRUG, table := csv_of(HEADER, rows))
    solved = as_guessed(problem).at(problem, problem.rows).states[1]
    assert solved == pytest.approx(np.array(wanted), rel=1e-7)
    assert not problem.record.subjects.any()
    predict = imported(script_from(tmp_path, DRUG, table))["predict"]
    scripted = [predict(one.times, k)["A"] for k, one in enumerate(problem.record)]
    assert np.concatenate(scripted) == pytest.approx(np.array(wanted), rel=1e-6)


def test_a_covariate_holds_since_the_row_before(tmp_path):
    table = "ID,TIME,AMT,WT,DV\n1,0,100,1,7\n1,2,0,2,1\n1,3,100,4,0\n1,5,0,5,1\n1,6,0,.,1\n"
    changed = "model.equations.A=-ke*WT*A", "model.doses={state: A, column: AMT, scale: 1/WT}"
    problem = problem_from(tmp_path, DRUG, table, *changed)
    at_5 = (100 * np.exp(-0.8) + 25) * np.exp(-1)
    wanted = [100 * np.exp(-0.4), at_5, at_5 * np.exp(-0.5)]
    assert as_guessed(problem).at(problem, problem.rows).states[1] == pytest.approx(wanted)
    predict = imported(script_from(tmp_path, DRUG, table, *changed))["predict"]
    assert predict([2, 5, 6])["A"] == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (dose(20, ii=12, ss=2), "'SS': hode reads only SS = 1"),
        (dose(20, amount=0, rate=5, ss=1), "'SS': .* constant infusion"),
        (dose(20, ss=1), "'SS': it needs a positive II"),
        (dose(20, addl=1.5, ii=2), "'ADDL': expected a whole number"),
        (dose(20, rate=-1), "'RATE': hode cannot model a rate"),
        (dose(20, rate=-2), "'RATE': hode cannot estimate a duration"),
        (dose(20, cmt=3), "'CMT': no entry of model.doses"),
        (dose(20, amount=0, cmt=-2, evid=2), "'CMT': hode cannot turn a compartment off"),
        (dose(20, evid=0), "'EVID': this row has an amount"),
        (dose(3), "the time runs backwards"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tmp_path, row, message):
    with pytest.raises(InputError, match=f"csv:6: .*{message}"):
        inputs_of(tmp_path, DRUG, csv_of(HEADER, [dose(0), *samples(*T), row]))


@pytest.mark.slow
def test_a_slow_drug_gets_the_doses_that_its_steady_state_takes(hode, tmp_path):
    times = np.array([1, 6, 11, 100, 300.0])
    level = 100 * np.exp(-0.005 * times) / (1 - np.exp(-0.06))
    rows = [[1, t, 0, 0, 0, x] for t, x in zip(times, level, strict=True)]
    table = csv_of("ID,TIME,AMT,II,SS,DV", [[1, 0, 100, 12, 1, 0], *rows])
    (tmp_path / "table.csv").write_text(table)
    (tmp_path / "drug.yaml").write_text(DRUG.replace("{state: gut, column: AMT}, ", ""))
    result = json.loads(
        hode("run", "drug.yaml", "--json", "--set=ensemble.members=1", cwd=tmp_path).stdout
    )
    assert result["parameters"]["ke"]["value"] == pytest.approx(0.005, rel=1e-4)
    assert result["run_in"] > 96
    done = hode("predict", result["run"], "--json", "--set=time={stop: 6, step: 1}", cwd=tmp_path)
    path = tmp_path / json.loads(done.stdout)["run"] / "prediction.csv"
    predicted = np.genfromtxt(path, delimiter=",", names=True)
    assert predicted["A"][[1, 6]] == pytest.approx(level[:2], rel=1e-4)
