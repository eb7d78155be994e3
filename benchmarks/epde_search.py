"""Time EPDE's search on one field. `discovery.py` runs this with the Python that has EPDE.

    python epde_search.py FIELD.npz POPULATION ITERATIONS TERMS ORDERS TRIGONOMETRIC

The time covers the first population and its evolution, and not the derivatives.
"""

import sys
import time
from contextlib import redirect_stdout

import numpy as np
from epde.interface.interface import EpdeSearch
from epde.interface.prepared_tokens import TrigonometricTokens


def main() -> None:
    arrays = dict(np.load(sys.argv[1]))
    population, iterations, terms = map(int, sys.argv[2:5])
    orders, waves = tuple(map(int, sys.argv[5].split(","))), sys.argv[6] == "True"
    axes = [arrays.pop(axis) for axis in ("t", "x") if axis in arrays]
    grids, space = np.meshgrid(*axes, indexing="ij"), len(axes) - 1
    search = EpdeSearch(
        use_solver=False, dimensionality=space, boundary=4, coordinate_tensors=grids
    )
    search.set_preprocessor(default_preprocessor_type="poly", preprocessor_kwargs={})
    search.set_moeadd_params(population_size=population, training_epochs=iterations)
    create_pool, started = search.create_pool, []

    def timed(*arguments: object, **options: object) -> None:
        create_pool(*arguments, **options)
        started.append(time.monotonic())

    search.create_pool = timed
    with redirect_stdout(sys.stderr):
        search.fit(
            data=list(arrays.values()),
            variable_names=list(arrays),
            max_deriv_order=orders,
            equation_terms_max_number=terms,
            equation_factors_max_number={"factors_num": [1, 2], "probas": [0.65, 0.35]},
            additional_tokens=[TrigonometricTokens(dimensionality=space)] * waves,
            eq_sparsity_interval=(1e-8, 1e-2),
        )
    print(time.monotonic() - started[0])


if __name__ == "__main__":
    main()
