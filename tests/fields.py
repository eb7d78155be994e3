"""Fields in closed form, and the search on them."""

import numpy as np

from hode.core.data.field import Field
from hode.core.expression.parse import parse, read_back
from hode.core.expression.tree import names
from hode.core.findings.base import NOTHING
from hode.core.methods.default import DEFAULT
from hode.core.methods.discover_pdes import discover_pdes
from hode.core.model.noise import Automatic
from hode.core.report.recovery import coefficient_error
from hode.core.smoothing.filtered_field import FilteredField
from hode.core.tasks import in_turn

FEW = "iterations: 2"


def ring(count, length=2 * np.pi):
    return length * np.arange(count) / count


def on_grid(function, noise=0, **axes):
    arrays = function(*np.meshgrid(*axes.values(), indexing="ij"))
    arrays, rng = arrays if isinstance(arrays, dict) else {"u": arrays}, np.random.default_rng(0)
    return Field(
        axes, {n: u + noise * u.std() * rng.normal(size=u.shape) for n, u in arrays.items()}
    )


def modes(dimensions, evolve):
    """A sum of waves. `evolve` takes the time, the phase and the wave vector."""
    rng = np.random.default_rng(0)
    vectors = rng.integers(-3, 4, (14, dimensions)) if dimensions > 1 else np.arange(1, 6)[:, None]
    shifts = rng.uniform(0, 7, len(vectors))
    return lambda t, *x: sum(
        evolve(t, shift + sum(a * b for a, b in zip(k, x, strict=True)), k)
        for k, shift in zip(vectors, shifts, strict=True)
    )


def drift(t, phase, k):
    return np.exp(-0.1 * (k @ k) * t) * np.sin(phase - 0.7 * k[0] * t)


def string(t, phase, k):
    return np.sin(phase) * np.cos(0.6 * k[0] * t + k[0])


def viscous(t, x):
    """Cole and Hopf's solution of u_t = -u*u_x + 0.2*u_xx."""
    parts = [a * np.exp(-0.2 * k * k * t + 1j * k * (x + a)) for k, a in [(1, 0.6), (2, 0.3)]]
    return 0.4 * (parts[0] + 2 * parts[1]).imag / (1 + sum(parts).real)


def soliton(t, x):
    return 2 / np.cosh(x - 12 - 4 * t) ** 2


def rod(t, x):
    return x + sum(np.exp(-0.1 * k * k * t) * np.sin(k * x + k) / k for k in (1.3, 2.1, 4.4))


def error_of(found, true):
    trees = read_back(found), parse(true)
    rng = np.random.default_rng(0)
    return coefficient_error(*trees, {n: rng.uniform(-1, 1, 50) for t in trees for n in names(t)})


def discovered(discovery, *fields, method=DEFAULT, candidates=NOTHING):
    each = list(map(filtered, fields))
    return discover_pdes(method, discovery, each, candidates, 0, in_turn).to_dict()


def filtered(field):
    return FilteredField(field, dict.fromkeys(field.names, Automatic()), in_turn)


def space_of(field):
    return ", ".join(field.space)
