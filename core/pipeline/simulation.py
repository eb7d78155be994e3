"""The stage that makes a study's data from its `truth`."""

from functools import partial

from hode.core.config.load import Study
from hode.core.data.dataset import Dataset, from_arrays
from hode.core.dynamics.synthetic import simulate
from hode.core.pipeline.workers import Workers
from hode.core.report.tables import to_csv

FILE = "simulated.csv"


def simulated(study: Study, workers: Workers, folder: str = "", to_fit: bool = True) -> Dataset:
    assert study.truth is not None
    [(path, values)] = workers("Simulating", partial(simulate, study.truth), [study.config.seed])
    if to_fit and study.model.noise == "lognormal" and (values <= 0).any():
        cause = "it must be normal here, since the truth with its noise is not always positive"
        raise study.document.error(("model", "noise"), cause)
    observed = {q.name: column for q, column in zip(study.model.observed, values.T, strict=True)}
    workers.run.write(folder + FILE, to_csv(path.times, observed))
    if not folder:
        states = dict(zip(study.truth.model.states, path.states, strict=True))
        workers.run.write("trajectories/truth.csv", to_csv(path.times, states))
    return from_arrays(study, path.times, values)
