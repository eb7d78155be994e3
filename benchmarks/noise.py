"""Print the tables of docs/noise.md.

    python benchmarks/noise.py [PART ...] [--set KEY=VALUE] [--runs DIR] [--jobs N]

Options go to every call of hode. Finished work is reused, so it can be stopped and started again.
"""

import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from harness import Hode, main, print_table

WINDOWS, NOISE = [2, 3.25, 4.5], [0.02, 0.05, 0.1, 0.2]
# The same food chain with no coefficient of 1, against which the prior is then slightly tilted.
UNEVEN = {"y": -0.7, "x*y": 1.4, "y*z": -0.6}
UNEVEN_TRUTH = "truth.equations.y=" + " + ".join(f"{c}*{term}" for term, c in UNEVEN.items())
COVERAGE_DRAWS, ADVICE_DRAWS = 100, 5
NORMAL_95 = 1.96


def recovery(
    hode: Hode, config: str, windows: list[float], noise: list[float], draws: int, *more: str
) -> None:
    sweep = f"sweep={{windows: {windows}, noise: {noise}, draws: {draws}}}"
    summary = hode("sweep-ranges", config, sweep, *more)["summary"]
    counted = "recovered", "listed", "determined"
    rows = [["window", *(f"{100 * level:g}%" for level in noise)]]
    for window in windows:
        cells = (row for row in summary if row["window"] == window)
        rows.append(
            [f"{window:g}", *(" / ".join(str(row[key]) for key in counted) for row in cells)]
        )
    wrong = sum(row["determined_but_wrong"] for row in summary)
    title = f"{' '.join([config, *more])}: {' / '.join(counted)} of {draws}"
    print_table(f"{title}; {wrong} determined but wrong", rows)


def coverage(hode: Hode) -> None:
    """On two periods, with a parameter and the hidden start estimated too."""
    free = ["model.parameters.f={guess: 1.2}", "model.initial.y={guess: 1.2}", UNEVEN_TRUTH]
    plain = ["model.unknown=", "model.equations.y=-0.7*y + 1.4*x*y - 0.6*y*z"]
    sweep = f"sweep={{windows: [9], noise: [0.05], draws: {COVERAGE_DRAWS}}}"
    rows = [["fit", "number", "draws with the true terms", "covered"]]
    for fit, more in {"parameters only": plain, "hidden equation": []}.items():
        result = hode("sweep-ranges", "lotka_volterra3d", sweep, "ensemble.members=3", *free, *more)
        folders = [
            Path(result["run"], cell["folder"]) for cell in result["cells"] if cell["recovered"]
        ]
        hits: dict[str, list[bool]] = {}
        for folder in folders:
            for name, true, entry in _numbers(json.loads((folder / "result.json").read_text())):
                hits.setdefault(name, []).append(
                    abs(entry["value"] - true) <= NORMAL_95 * entry["stderr"]
                )
        rows += [
            [fit, f"`{name}`", str(len(own)), f"{sum(own) / len(own):.0%}"]
            for name, own in hits.items()
        ]
    print_table(f"95% intervals over {COVERAGE_DRAWS} draws", rows)


def _numbers(answer: dict[str, Any]) -> Iterator[tuple[str, float, dict[str, float]]]:
    yield "f", 1.0, answer["parameters"]["f"]
    yield "y(0)", 1.0, answer["initial"]["y"]
    for entry in answer["coefficients"].get("dy", []):
        yield entry["term"], UNEVEN[entry["term"]], entry


def advice(hode: Hode) -> None:
    """Also the share of times at which the hidden state's band holds the truth, until t = 4."""
    rows = [["noise", "draw", "verdict", "in the band", "advised end", "verdict then", "recovered"]]
    for noise, seed in product(("2%", "5%"), range(ADVICE_DRAWS)):
        settings = f"truth.noise={noise}", f"seed={seed}"
        short = hode("run", "lotka_volterra3d", *settings, "extrapolate.until=4")
        inside = ", ".join(f"{part['y']:.0%}" for part in short["truth"]["inside_band"].values())
        rows.append([noise, str(seed), short["verdict"], inside, "", "", ""])
        for until in (plan["until"] for plan in short["advice"] if plan["kind"] == "longer"):
            long = hode("distill", "lotka_volterra3d", *settings, f"data.train=[0,{until}]")
            recovered = "yes" if long["truth"]["recovered"] else "no"
            rows[-1][4:] = f"{until:g}", long["verdict"], recovered
    print_table("Following the advice", rows)


if __name__ == "__main__":
    main(
        __doc__,
        {
            "default": lambda hode: recovery(hode, "lotka_volterra3d", WINDOWS, NOISE, 5),
            "uneven": lambda hode: recovery(
                hode, "lotka_volterra3d", WINDOWS, NOISE, 3, UNEVEN_TRUTH
            ),
            "paper": lambda hode: recovery(
                hode, "paper/table1_lotka_volterra3d_0pct", WINDOWS[::2], NOISE[:3], 2
            ),
            "coverage": coverage,
            "advice": advice,
        },
    )
