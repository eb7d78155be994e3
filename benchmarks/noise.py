"""Print the tables of docs/noise.md that are about the food chain.

    python benchmarks/noise.py [PART ...] [--set KEY=VALUE] [--runs DIR] [--jobs N]

Options go to every call of hode. Finished work is reused, so it can be stopped and started again.
"""

from itertools import product

from harness import Hode, main, print_table

WINDOWS, NOISE = [2, 3.25, 4.5], [0.02, 0.05, 0.1, 0.2]
DRAWS = 3
NO_FAVOUR = "model.unit_coefficients=false"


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


def advice(hode: Hode) -> None:
    """Also the share of times at which the hidden state's band holds the truth, until t = 4."""
    rows = [["noise", "draw", "verdict", "in the band", "advised end", "verdict then", "recovered"]]
    for noise, seed in product(("2%", "5%"), range(DRAWS)):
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
            "free": lambda hode: recovery(
                hode, "lotka_volterra3d", WINDOWS, NOISE, DRAWS, NO_FAVOUR
            ),
            "favoured": lambda hode: recovery(hode, "lotka_volterra3d", WINDOWS, NOISE, DRAWS),
            "paper": lambda hode: recovery(
                hode, "paper/table1_lotka_volterra3d_0pct", WINDOWS[::2], NOISE[:3], 2
            ),
            "advice": advice,
        },
    )
