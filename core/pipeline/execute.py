"""One call of hode: its inputs checked, a new run, what the command computes, and the findings.

JAX is imported only once the inputs are known to be good, so that a mistake is reported at once.
"""

import traceback
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from hode.core.config.load import Study, require_truth
from hode.core.errors import ComputationError, InputError
from hode.core.findings.fit import Findings
from hode.core.findings.studies import AnyFindings
from hode.core.pipeline.executor import Executor, Reporter, available_cores
from hode.core.pipeline.inputs import FieldInputs, Request, Source, TableInputs, read_inputs
from hode.core.pipeline.outputs import Outputs, publish
from hode.core.pipeline.processes import made_with, scheduler
from hode.core.pipeline.renderer import helpers_for, start_renderer
from hode.core.pipeline.scenario_inputs import (
    FieldScenarioInputs,
    ScenarioInputs,
    read_scenario_inputs,
)
from hode.core.pipeline.sweep_plan import plan_cells
from hode.core.report.figures.style import Plot
from hode.core.store.files import to_json
from hode.core.store.manifest import CONFIG, LOG, RESULT
from hode.core.store.run import Run, RunDirectory
from hode.core.store.stored_run import StoredRun

Stage = Literal["train", "ensemble", "distill", "discover", "extrapolate", "run"]
Command = Stage | Literal["simulate", "sweep-ranges"]
COMMANDS = (*get_args(Stage), "simulate", "sweep-ranges")


@dataclass(frozen=True)
class Options:
    """How a call is carried out. None of it changes the findings."""

    runs: Path | None = None  # where to write a run directory
    fresh: bool = False
    jobs: int | None = None
    scheduler: str | None = None
    cache: bool = False  # whether to keep compiled code for later processes


class Finished(NamedTuple):
    """What a call leaves."""

    findings: AnyFindings
    run: StoredRun


def execute(command: Command, request: Request, options: Options, reporter: Reporter) -> Finished:
    """Carry out a command on a config."""
    inputs = read_inputs(request)
    _require_sections(command, inputs.study)
    if command == "sweep-ranges" and isinstance(inputs, TableInputs):
        plan_cells(inputs)

    def compute(executor: Executor) -> Outputs:
        from hode.core.pipeline import commands

        return commands.compute(command, inputs, executor)

    many_figures = command not in ("simulate", "sweep-ranges")
    files = inputs.files | {CONFIG: inputs.config.encode()}
    return _in_new_run(_Call(command, inputs, files, compute, many_figures), options, reporter)


def predict(source: StoredRun, request: Request, options: Options, reporter: Reporter) -> Finished:
    """Solve the equations of a finished run in a scenario."""
    asked = read_scenario_inputs(source, request)
    compute = partial(_predicted, asked)
    return _in_new_run(_Call("predict", asked.fitted, asked.files, compute), options, reporter)


def _predicted(asked: ScenarioInputs | FieldScenarioInputs, executor: Executor) -> Outputs:
    """Return the outputs of a prediction."""
    if isinstance(asked, FieldScenarioInputs):
        from hode.core.pipeline.field_prediction import field_prediction_outputs

        return field_prediction_outputs(asked, executor)
    from hode.core.pipeline.prediction import prediction_outputs

    return prediction_outputs(asked, executor)


def plots_of(run: StoredRun, reporter: Reporter) -> list[Plot]:
    """Return the figures of a finished fit or prediction, ready to draw. Nothing is written."""
    from hode.core.pipeline.commands import outputs_again
    from hode.core.pipeline.setup import prepare_process

    prepare_process(write_cache=False)
    executor = Executor(available_cores(), reporter, Run("", 0, {}), cache=False)
    if isinstance(findings := run.findings(), Findings):
        return list(outputs_again(run, findings, executor).plots)
    asked = read_scenario_inputs(run.source(), Request.of_prediction(run))
    return list(_predicted(asked, executor).plots)


class _Call(NamedTuple):
    """A command whose inputs are checked."""

    command: str
    inputs: Source
    files: Mapping[str, bytes]  # from which the run can be repeated
    compute: Callable[[Executor], Outputs]
    many_figures: bool = False


def _in_new_run(call: _Call, options: Options, reporter: Reporter) -> Finished:
    """Compute in a new run, and close that with the status that it has earned."""
    study, jobs = call.inputs.study, options.jobs or available_cores()
    with scheduler(options.scheduler) if options.scheduler else nullcontext() as remote:
        facts = call.command, study.config.seed, made_with()
        runs = options.runs
        run = RunDirectory(runs / study.name, *facts, options.fresh) if runs else Run(*facts)
        try:
            findings = _computed(call, Executor(jobs, reporter, run, remote, options.cache))
            run.write(RESULT, to_json(findings.to_dict()))
            run.close("finished")
        except KeyboardInterrupt:
            with suppress(OSError):
                run.close("interrupted")
            raise
        except InputError as error:
            _fail(run, error)
            raise
        except Exception as error:
            log = f"\nThe log is {run.path / LOG}" if run.path else ""
            raise ComputationError(_fail(run, error) + log) from error
    return Finished(findings, run.stored)


def _computed(call: _Call, executor: Executor) -> AnyFindings:
    """Return the findings. A run directory also gets the other outputs."""
    run = executor.run
    for name, content in call.files.items():
        run.write(name, content)
    run.log(f"hode {call.command} {call.inputs.study.document.path}")
    sent = run.path and not isinstance(call.inputs, FieldInputs)  # a field is too large to send
    helpers = helpers_for(call.many_figures, executor.jobs) if sent else 0
    with start_renderer(helpers) as renderer:
        from hode.core.pipeline.setup import prepare_process

        executor = replace(executor, renderer=renderer)
        if cause := prepare_process(executor.cache):
            executor.warn(f"compiled code will not be cached: {cause}")
        outputs = call.compute(executor)
        if not run.path:
            return outputs.findings
        publish(call.inputs, outputs, executor)
    return outputs.findings.updated(run=str(run.path))


def _fail(run: Run, error: Exception) -> str:
    """Close a run as failed, and return the cause."""
    expected = isinstance(error, InputError | ComputationError | OSError)
    cause = str(error) if expected else f"a fault in hode: {error!r}"
    with suppress(OSError):
        if not expected:
            run.log(traceback.format_exc())
        run.close("failed", cause)
    return cause


def _require_sections(command: Command, study: Study) -> None:
    """Check that the config has what the command works on."""
    config, section = study.config, {"simulate": "truth", "discover": "discover"}.get(command)
    if config.discover and command in ("extrapolate", "run"):
        return
    if getattr(config, section or "model") is None:
        other = "; for this config, use hode discover" if config.discover and not section else ""
        raise study.document.error((section or "model",), f"{command} needs this section{other}")
    if command == "simulate":
        require_truth(study)
