"""The `hode` command, on top of the Python API. That is imported late, so `--help` is quick."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, cast

import typer

import hode
from hode.core.errors import ComputationError, InputError
from hode.core.pipeline import ONE_BLAS_THREAD

app = typer.Typer(
    help="Find the equations behind measurements, also for states that nobody measured.",
    epilog="Start with: hode init",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

Config = Annotated[
    Path, typer.Argument(metavar="CONFIG", help="A YAML config, or a run directory to repeat.")
]
Run = Annotated[Path, typer.Argument(metavar="RUN", help="A finished run directory.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in data.train=[0,4.5]."),
]
Runs = Annotated[Path, typer.Option("--runs", metavar="DIR", help="Where runs are kept.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Reuse nothing from earlier runs.")]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", min=1, metavar="N", help="Tasks at once; default: all cores."),
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Send tasks to this Dask scheduler."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress.")]

_STAGES = {
    "run": "Do everything, through to the forecast and the report.",
    "simulate": "Integrate the truth section, add noise and write the data.",
    "train": "Fit one hybrid ODE.",
    "ensemble": "Fit many hybrid ODEs from different starts.",
    "distill": "Turn the learned terms into equations.",
    "discover": "Find whole ODE or PDE systems from measured variables.",
    "extrapolate": "Forecast past the training window.",
    "sweep-ranges": "Compare training windows and noise levels.",
}


@contextmanager
def _computing(quiet: bool, advice: str = "") -> Iterator[Any]:
    """Yield the reporter for a computation in this process, which Ctrl-C ends at once."""
    try:
        from hode.core.pipeline.worker import use_this_process
        from hode.core.report.progress import Terminal

        use_this_process()
        yield Terminal(quiet)
    except KeyboardInterrupt:
        typer.echo(f"Interrupted. {advice}", err=True)
        os._exit(130)  # without waiting for threads that are inside compiled code


def _print_json(content: Any) -> None:
    """Print one JSON object."""
    from hode.core.store.files import to_json

    typer.echo(to_json(content).rstrip())


def _stage(command: str) -> Callable[..., None]:
    """Return the function of a command that works from a config."""

    def stage(
        config: Config,
        overrides: Set = None,
        runs: Runs = Path("runs"),
        fresh: Fresh = False,
        jobs: Jobs = None,
        scheduler: Scheduler = None,
        as_json: Json = False,
        quiet: Quiet = False,
    ) -> None:
        advice = f"The same command{' without --fresh' if fresh else ''} carries on from there."
        with _computing(quiet, advice) as terminal:
            others: dict[str, Callable] = {"simulate": hode.simulate, "sweep-ranges": hode.sweep}
            result = others.get(command, partial(hode.run, stage=cast(Any, command)))(
                config,
                overrides=overrides or (),
                runs=runs,
                fresh=fresh,
                jobs=jobs,
                scheduler=scheduler,
                progress=terminal,
            )
        if as_json:
            _print_json(result.to_dict())
        else:
            typer.echo(result)

    return stage


for _name, _help in _STAGES.items():
    app.command(_name, help=_help)(_stage(_name))


@app.command()
def predict(
    run: Run,
    scenario: Annotated[
        Path | None, typer.Argument(metavar="[SCENARIO]", help="YAML: what differs from the fit.")
    ] = None,
    alternative: Annotated[
        int | None,
        typer.Option("--alternative", min=1, metavar="N", help="Use the N-th alternative."),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in time.stop=30."),
    ] = None,
    runs: Runs = Path("runs"),
    jobs: Jobs = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Solve a run's equations for another start, parameter, input or dosing regimen."""
    with _computing(quiet) as terminal:
        if not isinstance(result := hode.load(run), hode.Result):
            raise InputError(f"{run} holds no fit; name a run of hode run, distill or discover")
        found = result.prediction(
            scenario,
            alternative=alternative,
            overrides=overrides or (),
            runs=runs,
            jobs=jobs,
            progress=terminal,
        )
    if as_json:
        _print_json(found.to_dict())
    else:
        typer.echo(found)


@app.command()
def verify(
    run: Run,
    tolerance: Annotated[
        float, typer.Option("--tolerance", min=0, metavar="X", help="Relative, for every number.")
    ] = 1e-3,
    runs: Runs = Path("runs"),
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Repeat a stored run, and exit with 1 if its result differs."""
    from hode.cli.summary import show_verification

    with _computing(quiet) as terminal:
        found = hode.verify(
            run, tolerance=tolerance, runs=runs, jobs=jobs, scheduler=scheduler, progress=terminal
        )
    if as_json:
        _print_json(found.to_dict())
    else:
        typer.echo(show_verification(found))
    raise typer.Exit(0 if found.same else 1)


@app.command()
def check(config: Config, overrides: Set = None, as_json: Json = False) -> None:
    """Validate a config and its data, and show what was read."""
    from hode.cli.input_summary import show_inputs

    found = hode.check(config, overrides=overrides or ())
    if as_json:
        _print_json(found)
    else:
        typer.echo(show_inputs(found))


@app.command()
def init(example: Annotated[str | None, typer.Argument(metavar="[EXAMPLE]")] = None) -> None:
    """List the bundled examples, or copy one here."""
    from hode.core.report.layout import columns
    from hode.core.store.examples import copy_example, list_examples

    if example is None:
        typer.echo(
            "\n".join([*columns(list_examples().items()), "", "Copy one with: hode init NAME"])
        )
    else:
        files = copy_example(example, Path())
        typer.echo(f"Wrote {' and '.join(map(str, files))}. Next: hode run {files[0]}")


@app.command()
def schema(
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a page for people.")] = False,
) -> None:
    """Print the JSON Schema of a config, for an editor."""
    from hode.core.config import reference
    from hode.core.store.files import to_json

    typer.echo((reference.markdown() if markdown else to_json(reference.json_schema())).rstrip())


@app.command("runs")
def list_runs(runs: Runs = Path("runs"), as_json: Json = False) -> None:
    """List runs with their status and headline result."""
    from hode.cli.summary import show_runs
    from hode.core.store import catalog

    found = list(catalog.list_runs(runs))
    if as_json:
        _print_json({"runs": found})
    else:
        typer.echo(show_runs(found) if found else f"There are no runs in {runs}.")


def main() -> None:
    """Run the command, and turn its errors into messages and an exit status."""
    os.environ.update(ONE_BLAS_THREAD)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except (InputError, ComputationError, OSError) as error:
        for line in str(error).splitlines():
            typer.echo(f"error: {line}", err=True)
        _leave(2 if isinstance(error, InputError) else 1)
    except SystemExit as finished:
        _leave(int(finished.code or 0))


def _leave(status: int) -> None:
    """Exit at once. All files are closed, and Python's own exit would wait a second for threads."""
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)
