"""Fields with a known equation, and the flaws with which they may be measured.

The equations are solved here, by Fourier's method and SciPy, and so independently of hode.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import solve_ivp
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.signal import lfilter

from hode.core.expression.evaluate import evaluate
from hode.core.expression.parse import parse
from hode.core.expression.tree import names

Arrays = dict[str, np.ndarray]


class System(NamedTuple):
    """Equations on a periodic box of the length 2 pi, started from random waves."""

    equations: dict[str, str]
    shape: tuple[int, ...]
    stop: float
    waves: int = 4  # the highest wavenumber at the start
    size: float = 1.0
    mean: float = 0.0
    external: str = ""  # the formula of v


SYSTEMS = {
    "drift": System({"u": "0.05*u_xx - 0.8*u_x"}, (80, 128), 3, 6),
    "burgers": System({"u": "-u*u_x + 0.08*u_xx"}, (100, 192), 3, 3, 0.6),
    "fisher": System({"u": "0.03*u_xx + 0.9*u - 0.9*u**2"}, (80, 128), 4, 6, 0.15, 0.4),
    "kdv": System({"u": "-u*u_x - 0.04*u_xxx"}, (160, 80), 5, 2, 0.6),
    "wave": System({"u": "u_t", "u_t": "0.5*u_xx - 0.3*u_t"}, (120, 128), 6, 5),
    "varying speed": System({"u": "0.04*u_xx - 0.7*u_x - 0.4*sin(x)*u_x"}, (100, 160), 4),
    "growing diffusion": System({"u": "0.05*t*u_xx - 0.6*u_x"}, (80, 128), 3, 6),
    "continuity": System(
        {"u": "-v*u_x - u*v_x + 0.03*u_xx"},
        (90, 128),
        3,
        3,
        0.3,
        1,
        "0.5 + 0.4*sin(x - t)*cos(2*x)",
    ),
    "plane": System({"u": "0.05*u_xx + 0.08*u_yy - 0.7*u_x + 0.4*u_y"}, (40, 48, 50), 2, 3),
    "allen-cahn": System({"u": "0.05*u_xx + 0.05*u_yy + u - u**3"}, (40, 56, 58), 2.5, 3, 0.5),
    "volume": System({"u": "0.1*u_xx + 0.1*u_yy + 0.1*u_zz - 0.7*u_x"}, (20, 22, 23, 24), 1.5, 2),
}


@cache
def solved(name: str, seed: int) -> tuple[Arrays, Arrays]:
    """Return the axes, and the fields u and any v."""
    system, rng = SYSTEMS[name], np.random.default_rng(seed)
    count, *shape = system.shape
    space = {axis: 2 * np.pi * np.arange(n) / n for axis, n in zip("xyz", shape, strict=False)}
    times = np.linspace(0, system.stop, count)
    grids = dict(zip(space, np.ix_(*space.values()), strict=True))
    ks = dict(zip(space, np.ix_(*(np.fft.fftfreq(n, 1 / n) for n in shape)), strict=True))
    low = sum(k**2 for k in ks.values())
    phases = np.exp(2j * np.pi * rng.random(shape))
    start = np.fft.ifftn(phases * (low > 0) * (low <= system.waves**2)).real
    trees = [parse(text) for text in system.equations.values()]

    def external(t: float) -> np.ndarray:
        return evaluate(parse(system.external or "0"), grids | {"t": t}) + np.zeros(shape)

    def rates(t: float, flat: np.ndarray) -> np.ndarray:
        scope: dict[str, Any] = dict(zip(system.equations, flat.reshape(-1, *shape), strict=True))
        scope |= grids | {"t": t} | ({"v": external(t)} if system.external else {})
        for name in {name for tree in trees for name in names(tree)} - scope.keys():
            modes = np.fft.fftn(scope[name[0]])
            for axis in name[2:]:
                modes = 1j * ks[axis] * modes
            scope[name] = np.fft.ifftn(modes).real
        return np.ravel([evaluate(tree, scope) for tree in trees])

    first = np.zeros((len(trees), *shape))
    first[0] = system.mean + system.size * start / start.std()
    path = solve_ivp(rates, times[[0, -1]], first.ravel(), t_eval=times, rtol=1e-8, atol=1e-9).y
    arrays = {"u": path.T.reshape(count, -1, *shape)[:, 0]}
    if system.external:
        arrays["v"] = np.array(list(map(external, times)))
    return {"t": times} | space, arrays


def _white(u: np.ndarray, rng: np.random.Generator, share: float) -> np.ndarray:
    return u + share * u.std() * rng.normal(size=u.shape)


def _correlated(u: np.ndarray, rng: np.random.Generator, share: float) -> np.ndarray:
    """Blurred in space, and with a memory in time."""
    noise = gaussian_filter(rng.normal(size=u.shape), [0] + [1] * (u.ndim - 1), mode="wrap")
    noise = lfilter([1], [1, -0.4], noise, axis=0)
    return u + share * u.std() * noise / noise.std()


def _spikes(u: np.ndarray, rng: np.random.Generator, share: float) -> np.ndarray:
    wild = u.mean() + 8 * u.std() * rng.choice([-1, 1], u.shape) * rng.uniform(0.3, 1, u.shape)
    return np.where(rng.random(u.shape) < 0.02, wild, _white(u, rng, share))


def _stuck(u: np.ndarray, rng: np.random.Generator, share: float) -> np.ndarray:
    return np.where(rng.random(u.shape[1:]) < 0.02, u.max(), _white(u, rng, share))


def _obstacle(u: np.ndarray, rng: np.random.Generator, share: float) -> np.ndarray:
    """An island, and a coast along one side."""
    places = np.ix_(*(np.linspace(0, 1, n) for n in u.shape[1:]))
    island = sum((x - 0.45) ** 2 for x in places) < (0.07 * len(places)) ** 2
    coast = places[0] > 0.88 + 0.08 * np.sin(7 * places[-1])
    return np.where(island | coast, np.nan, _white(u, rng, share))


ON_THE_GRID: dict[str, Callable[[np.ndarray, np.random.Generator, float], np.ndarray]] = {
    "white": _white,
    "growing": lambda u, rng, share: (
        u * (1 + share * u.std() / np.sqrt(np.mean(u**2)) * rng.normal(size=u.shape))
    ),
    "correlated": _correlated,
    "spikes": _spikes,
    "stuck pixels": _stuck,
    "70% missing": lambda u, rng, share: np.where(
        rng.random(u.shape) < 0.7, np.nan, _white(u, rng, share)
    ),
    "obstacle": _obstacle,
}
FLAWS = (*ON_THE_GRID, "sensors", "moving points")


def write(name: str, flaw: str, share: float, seed: int, file: Path) -> dict[str, Any]:
    """Write a measured field as NPZ, and return its config. Sensors are a third of the cells."""
    system, rng = SYSTEMS[name], np.random.default_rng([seed, 1])
    axes, arrays = solved(name, seed)
    arrays = dict(arrays)
    space, data = list(axes)[1:], {"file": str(file), "axes": list(axes)}
    if flaw in ON_THE_GRID:
        arrays = {name: ON_THE_GRID[flaw](u, rng, share) for name, u in arrays.items()}
    else:
        count = len(axes["t"]) if flaw == "moving points" else 1
        shape = len(axes["t"]), arrays["u"][0].size // 3
        places = {
            a: rng.uniform(0, axes[a][-1], (count, shape[1])) + np.zeros(shape) for a in space
        }
        for name, u in arrays.items():
            cells = np.array([places[axis] / axes[axis][1] for axis in space]).swapaxes(0, 1)
            pairs = zip(u, cells, strict=True)
            rows = [map_coordinates(one, at, order=5, mode="grid-wrap") for one, at in pairs]
            arrays[name] = _white(np.array(rows), rng, share)
        axes, data = {"t": axes["t"][:, None] + np.zeros(shape)} | places, {"file": str(file)}
        axes, arrays = ({name: x.ravel() for name, x in one.items()} for one in (axes, arrays))
    np.savez(file, **axes, **arrays)
    section = {"variables": "u", "external": list(arrays)[1:], "time_order": len(system.equations)}
    return {"data": data | {"space": space}, "discover": section}
