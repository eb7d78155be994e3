"""Gaps, scattered points, outliers and the noise of fields, against closed forms."""

import numpy as np
import pytest
from fields import FEW, discovered, drift, error_of, filtered, modes, on_grid, ring, viscous
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter
from support import discovery_of

from hode.core.data.field import Field, Samples
from hode.core.data.lattice import field_of
from hode.core.model.noise import NORMAL
from hode.core.smoothing.filtered_field import FilteredField
from hode.core.smoothing.gridding import interpolation
from hode.core.tasks import in_turn

T, X = np.linspace(0, 4, 90), ring(160)
CLEAN = on_grid(viscous, t=T, x=X).arrays["u"]
SD = 0.03 * CLEAN.std()
NOISE = SD * np.random.default_rng(0).normal(size=CLEAN.shape)
CHANCE = np.random.default_rng(1).random(CLEAN.shape)
BURGERS = "-u*u_x + 0.2*u_xx"


def with_values(values):
    return Field({"t": T, "x": X}, {"u": values})


def variable(values):
    return filtered(with_values(values)).variables["u"]


def scattered(function, count, noise=0.0, **ends):
    rng = np.random.default_rng(0)
    places = {axis: rng.uniform(0, end, count) for axis, end in ends.items()}
    values = function(*places.values())
    return field_of({"u": Samples(places, values + noise * rng.normal(size=count), True)})


@given(st.integers(0, 2**32 - 1), st.integers(1, 4))
@settings(max_examples=25)
def test_interpolation_to_points_is_exact_for_cubics(seed, dimensions):
    rng = np.random.default_rng(seed)
    axes = {axis: np.cumsum(rng.uniform(0.1, 0.3, 9)) for axis in "txyz"[:dimensions]}
    places = {axis: rng.uniform(x[0], x[-1], 20) for axis, x in axes.items()}
    weights = rng.normal(size=dimensions)

    def cubic(coordinates):
        return (1 + sum(w * x for w, x in zip(weights, coordinates, strict=True))) ** 3

    on_the_grid = cubic(np.ix_(*axes.values())).ravel()
    assert interpolation(axes, places) @ on_the_grid == pytest.approx(cubic(places.values()))


@pytest.mark.parametrize(
    "field",
    [with_values(np.where(CHANCE < 0.6, np.nan, CLEAN)), scattered(viscous, 4000, t=4, x=6)],
)
def test_gaps_in_a_clean_field_are_filled_with_its_values(field):
    misses = filtered(field).field.arrays["u"] - on_grid(viscous, **field.axes).arrays["u"]
    assert np.sqrt(np.mean(misses[3:-3, 3:-3] ** 2)) < 1e-3 * CLEAN.std()


def test_the_drawn_error_is_the_true_one_beside_a_gap_and_large_within():
    gap = (X > 2) & (X < 4.5)
    found = variable(np.where(gap | (CHANCE < 0.5), np.nan, CLEAN + NOISE))
    rng = np.random.default_rng(0)
    drawn, true = np.array([found.error(rng) for _ in range(4)]), found.smooth - CLEAN
    assert found.noise.sd == pytest.approx(SD, rel=0.1)
    assert 0.5 < drawn[..., ~gap].std() / true[:, ~gap].std() < 2
    assert drawn[..., gap].std() > 5 * drawn[..., ~gap].std()
    assert (
        np.all(found.never_measured[(X > 2.2) & (X < 4.3)])
        and not found.never_measured[X < 1.7].any()
    )


@pytest.mark.parametrize("noise", [0, 1])
def test_spikes_stuck_pixels_and_a_bad_frame_are_set_aside_and_nothing_else(noise):
    values = np.where(CHANCE < 0.01, 3.0, CLEAN + noise * NOISE)
    values[:, 70], values[40] = CLEAN.max(), values[40] + 1
    wrong = values != CLEAN + noise * NOISE
    assert variable(values).outliers.tolist() == np.flatnonzero(wrong).tolist()
    named = FilteredField(with_values(values), {"u": NORMAL}, in_turn)
    assert not len(named.variables["u"].outliers)


@pytest.mark.parametrize("shape", [np.tanh, lambda z: np.exp(-z * z)])
def test_a_front_or_a_peak_is_no_outlier(shape):
    assert not len(variable(shape(8 * (X - 2 - 0.5 * T[:, None])) + NOISE).outliers)


def test_a_point_source_in_an_exact_external_field_is_kept():
    source = np.broadcast_to(1.0 * (np.arange(len(X)) == 50), CLEAN.shape)
    found = FilteredField(Field({"t": T, "x": X}, {"q": source}), {}, in_turn)
    assert found.field.arrays["q"] == pytest.approx(source)


def test_white_noise_has_no_structure():
    noise = variable(CLEAN + NOISE).noise
    assert (noise.growth, noise.lengths, noise.pattern) == (None, (), 0)
    assert noise.sd == pytest.approx(SD, rel=0.1)


def test_growth_with_the_value_is_found():
    noise = variable(CLEAN * (1 + 0.1 * NOISE / SD)).noise
    assert noise.sizes(np.array([0.2, 0.4])) == pytest.approx([0.02, 0.04], rel=0.15)


@pytest.mark.parametrize(
    ("noise", "lengths"),
    [
        (lfilter([1], [1, -0.6], NOISE, axis=0), (1.6 / 0.4, 1)),
        (gaussian_filter1d(NOISE, 1.2, axis=1), (1, 2 * np.sqrt(np.pi) * 1.2)),
    ],
)
def test_correlation_between_neighbours_is_found(noise, lengths):
    found = variable(CLEAN + noise).noise
    assert found.lengths == pytest.approx(lengths, rel=0.25)
    assert found.sd == pytest.approx(noise.std(), rel=0.1)


def test_a_fixed_pattern_and_rounding_are_found():
    assert variable(CLEAN + NOISE + 2 * NOISE[0]).noise.pattern == pytest.approx(2 * SD, rel=0.25)
    assert variable(np.round(CLEAN, 2)).noise.sd >= 0.01 / np.sqrt(12) * (1 - 1e-9)


def beside_a_wall(t, x):
    """Two different solutions, with three unmeasured cells between them."""
    sides = np.where(x < 3, viscous(t, x), viscous(t + 0.5, x + 2))
    return np.where(np.abs(x - 3) < 0.06, np.nan, sides)


FLAWED = {
    "all at once": with_values(
        np.where(CHANCE > 0.5, np.nan, np.where(CHANCE < 0.01, 3, CLEAN + NOISE))
    ),
    "correlated": with_values(CLEAN + 2 * gaussian_filter1d(NOISE, 1.2, axis=1)),
    "wall": with_values(beside_a_wall(T[:, None], X) + NOISE / 3),
    "at any time and place": scattered(viscous, 6000, SD, t=4, x=6.2),
}


@pytest.mark.parametrize("case", FLAWED)
def test_the_equation_is_found_in_a_flawed_field(case):
    result = discovered(discovery_of(f"variables: u, {FEW}", "x"), FLAWED[case])
    assert error_of(result["equations"]["u"], BURGERS) < 0.05
    assert result["verdict"] == "determined"


@pytest.mark.slow
def test_the_equation_is_found_from_scattered_points_in_a_plane():
    field = scattered(modes(2, drift), 8000, 0.02, t=1.5, x=5, y=5)
    result = discovered(discovery_of(f"variables: u, {FEW}", "x, y"), field)
    assert error_of(result["equations"]["u"], "0.1*u_xx + 0.1*u_yy - 0.7*u_x") < 0.05


def test_a_staggered_variable_is_not_shifted():
    def wave(sign):
        return lambda t, x: sum(
            np.sin(k * (x - t) + k) + sign * np.cos(k * (x + t)) for k in (1, 2, 4)
        )

    x = ring(48)
    grids = {"h": (1, x), "v": (-1, x + x[1] / 2)}
    samples = {n: on_grid(wave(sign), t=T, x=own).samples("u") for n, (sign, own) in grids.items()}
    result = discovered(discovery_of(f"variables: [h, v], {FEW}", "x"), field_of(samples))
    assert error_of(result["equations"]["h"], "-v_x") < 1e-4
    assert error_of(result["equations"]["v"], "-h_x") < 1e-4
