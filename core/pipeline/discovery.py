"""The stage of `discover`, on a table or a field: computed, or taken from an earlier run."""

import gc
import json
from collections.abc import Callable, Sequence
from dataclasses import replace

from hode.core.analysis.conclusion import Conclusion
from hode.core.config.load import Study, with_hidden
from hode.core.data.dataset import Dataset
from hode.core.findings.fit import Findings
from hode.core.inference.problem import Problem
from hode.core.methods.discover_odes import discover_odes
from hode.core.methods.discover_pdes import discover_pdes
from hode.core.papers.published import METHODS
from hode.core.pipeline import artifacts
from hode.core.pipeline.executor import Executor
from hode.core.pipeline.provenance import code, digest, versions
from hode.core.pipeline.stages import SEARCH_CODE, TRAINING_CODE
from hode.core.smoothing.filtered_field import FilteredField
from hode.core.store.manifest import EQUATIONS
from hode.core.tasks import Tasks

_WORTH_PROCESSES = 8  # runs of the evolution


def discover_in_table(
    study: Study, problem: Problem, dataset: Dataset, executor: Executor
) -> Conclusion:
    """Return the ODEs of a table's variables."""
    config, discovery, candidates = study.config, study.discovery, study.source.candidates
    assert discovery is not None

    def search(tasks: Tasks) -> bytes:
        method, series = METHODS[config.method], dataset.series
        counts = range(len(discovery.may_hide) + 1)
        studies = [with_hidden(study, count) for count in counts] if discovery.may_hide else [study]
        sizes = [
            (one.discovery, replace(problem, model=one.model)) for one in studies if one.discovery
        ]
        found = discover_odes(method, sizes, series, candidates, config.seed, tasks)
        return artifacts.pack_conclusion(found)

    data = problem.model, problem.record, dataset.series
    return artifacts.unpack_conclusion(_reused(study, data, EQUATIONS, search, executor))


def discover_in_fields(
    study: Study, fields: Sequence[FilteredField], executor: Executor
) -> Findings:
    """Return the PDEs that the fields of all experiments share."""
    config, discovery, candidates = study.config, study.discovery, study.source.candidates
    assert discovery is not None

    def search(tasks: Tasks) -> bytes:
        method = METHODS[config.method]
        found = discover_pdes(method, discovery, fields, candidates, config.seed, tasks)
        gc.collect()  # the cached terms of a large field, which the forecast needs the room of
        return json.dumps(found.to_exact()).encode()

    each = [variable.measured for one in fields for variable in one.variables.values()]
    data = [study.model.noise, *(x for one in each for x in (*one.axes.values(), one.values))]
    return Findings.from_dict(json.loads(_reused(study, data, "equations.json", search, executor)))


def _reused(
    study: Study,
    data: Sequence[object],
    name: str,
    search: Callable[[Tasks], bytes],
    executor: Executor,
) -> bytes:
    """Return the run's file `name`: from an earlier run with the same inputs, or searched anew."""
    assert study.discovery is not None
    settings = (
        study.config.method,
        study.discovery,
        dict(study.source.candidates),
        study.config.seed,
    )
    key = digest(versions(), code(*TRAINING_CODE, *SEARCH_CODE, "config"), settings, *data)
    if content := executor.run.recall(name, key):
        executor.note("Reusing the equations from an earlier run")
        return content
    repeats = study.discovery.evolution.repeats
    with executor.with_processes(repeats if repeats >= _WORTH_PROCESSES else 1) as tasks:
        executor.run.keep(name, key, content := search(tasks))
    return content
