"""What a command gives: findings, with the figures and files that a run directory adds."""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from typing import NamedTuple

from hode.core.findings.fit import Findings
from hode.core.findings.studies import AnyFindings
from hode.core.pipeline.executor import Executor
from hode.core.pipeline.inputs import Source
from hode.core.report.figures.style import Plot, RenderedFigure

File = tuple[str, str | bytes]


class Outputs(NamedTuple):
    """The figures are not drawn yet, and the files are made only as they are read."""

    findings: AnyFindings
    plots: Sequence[Plot]
    files: Iterable[File] = ()


def publish(inputs: Source, outputs: Outputs, executor: Executor) -> None:
    """Write the files, the figures and the report into the run directory."""
    executor.renderer.start(outputs.plots)  # they are drawn while the rest is written
    from hode.core.report import page  # only a run directory needs its templates

    study, run, findings = inputs.study, executor.run, outputs.findings
    assert run.path is not None
    for name, content in outputs.files:
        run.write(name, content)
    figures = _draw(outputs.plots, executor)
    facts = {"run": run.path.name} | dict(_facts(inputs, findings))
    report = page.report(study.name, findings, figures, run.manifest, facts, inputs.config)
    run.write("report.html", report)


def _facts(inputs: Source, findings: AnyFindings) -> Iterator[tuple[str, str]]:
    """Yield how the findings were made, and from which data."""
    yield "method", inputs.study.config.method
    if isinstance(findings, Findings):
        parts = {"engine": findings.engine, "solver": findings.solver}
        yield from ((label, part) for label, part in parts.items() if part)
    if not inputs.files:
        yield "data", "made from the truth section"
    for name, content in inputs.files.items():
        yield name, f"SHA-256 {sha256(content).hexdigest()}"


def _draw(plots: Sequence[Plot], executor: Executor) -> list[RenderedFigure]:
    """Render the figures and write them."""
    figures = {}
    with executor.step("Drawing", len(plots)) as advance:
        for figure in executor.renderer.figures(plots):
            executor.run.write(f"figures/{figure.name}.png", figure.png)
            executor.run.write(f"figures/{figure.name}.pdf", figure.pdf)
            figures[figure.name] = figure
            advance(1.0)
    return [figures[plot.name] for plot in plots]
