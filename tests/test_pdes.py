"""The method of lines and discovery in fields. All the data are closed forms."""

import numpy as np
import pytest
from fields import (
    FEW,
    discovered,
    drift,
    error_of,
    filtered,
    modes,
    on_grid,
    ring,
    rod,
    soliton,
    space_of,
    string,
    viscous,
)
from scipy.ndimage import gaussian_filter
from support import discovery_of, study_of

from hode.core.config.load import without_time
from hode.core.expression.parse import parse, read_back
from hode.core.expression.tree import names
from hode.core.inference.pde_forecast import forecast_field
from hode.core.papers.published import PAPER

T = np.linspace(0, 2, 41)
FORECASTS = {
    "periodic": (on_grid(viscous, t=T, x=ring(128)), {"u": "-u*u_x + 0.2*u_xx"}, ["x"]),
    "repeated end": (
        on_grid(modes(1, drift), t=T, x=np.linspace(0, 2 * np.pi, 65)),
        {"u": "0.1*u_xx - 0.7*u_x"},
        ["x"],
    ),
    "offset": (
        on_grid(lambda t, x: 1e5 + modes(1, drift)(t, x), t=T, x=ring(64)),
        {"u": "0.1*u_xx - 0.7*u_x"},
        ["x"],
    ),
    "stiff": (on_grid(soliton, t=T / 2, x=ring(400, 30)), {"u": "-6*u*u_x - u_xxx"}, ["x"]),
    "measured, uneven": (on_grid(rod, t=T, x=np.linspace(1, 2, 70) ** 2), {"u": "0.1*u_xx"}, []),
    "second order": (
        on_grid(modes(1, string), t=T, x=ring(64)),
        {"u": "u_t", "u_t": "0.36*u_xx"},
        ["x"],
    ),
    "plane, one open axis": (
        on_grid(modes(2, drift), t=T, x=ring(40), y=np.linspace(0, 4, 30)),
        {"u": "0.1*u_xx + 0.1*u_yy - 0.7*u_x"},
        ["x"],
    ),
}


@pytest.mark.parametrize("case", FORECASTS)
def test_the_forecast_follows_the_closed_form(case):
    field, equations, periodic = FORECASTS[case]
    discovery = discovery_of(f"variables: u, time_order: {len(equations)}", space_of(field))
    fields = filtered(field.during(slice(25))), filtered(field), 1.2 * field.times[-1]
    solved = forecast_field(discovery, {s: parse(x) for s, x in equations.items()}, *fields, {})
    assert [axis for axis, kind in solved.edges.items() if kind == "periodic"] == periodic
    assert not solved.failures
    assert np.abs(solved.field.arrays["u"][:41] - field.arrays["u"]).max() < 1e-3
    open_ended = len(periodic) < len(field.space)
    assert (solved.limit is not None, len(solved.field.times)) == (open_ended, 49 - 8 * open_ended)


def test_a_blow_up_is_reported_with_its_time():
    field = filtered(on_grid(lambda t, x: 1 + 0 * x, t=T, x=ring(16)))
    solved = forecast_field(
        discovery_of("variables: u", "x"), {"u": parse("u**2")}, field, field, 2, {}
    )
    assert "t = 0.99" in solved.failures["train"] or "t = 1" in solved.failures["train"]
    assert solved.field.arrays["u"][10] == pytest.approx(2, 1e-4)
    assert np.isnan(solved.field.arrays["u"][21:]).all()


def coupled(t, x):
    psi = sum(np.exp(1j * (k * x - 0.5 * k * k * t + k * k) - 0.3 * t) for k in (-2, 1, 3, 4))
    return {"u": psi.real, "v": psi.imag}


def forced(t, x):
    return modes(1, drift)(t, x) + 2 * np.cos(1.7 * t + 0.9) / -1.7


LONG = np.linspace(0, 6, 121)
UNEVEN = np.sort(np.random.default_rng(0).uniform(0, 4, 120))
SEARCHES = {
    "nonlinear": (viscous, {"t": LONG, "x": ring(160)}, 0.1, "", {"u": "-u*u_x + 0.2*u_xx"}),
    "uneven times": (viscous, {"t": UNEVEN, "x": ring(160)}, 0.02, "", {"u": "-u*u_x + 0.2*u_xx"}),
    "second order": (
        modes(1, string),
        {"t": LONG, "x": ring(96)},
        0.2,
        "time_order: 2",
        {"u_t": "0.36*u_xx"},
    ),
    "coupled": (
        coupled,
        {"t": LONG, "x": ring(96)},
        0.05,
        "",
        {"u": "-0.5*v_xx - 0.3*u", "v": "0.5*u_xx - 0.3*v"},
    ),
    "forced": (
        forced,
        {"t": LONG + 3, "x": ring(96)},
        0.02,
        "",
        {"u": "0.1*u_xx - 0.7*u_x + 2*sin(1.7*t + 0.9)"},
    ),
    "three dimensions": (
        modes(3, drift),
        {"t": T[::2], "x": ring(22), "y": ring(23), "z": ring(24)},
        0.02,
        "",
        {"u": "0.1*u_xx + 0.1*u_yy + 0.1*u_zz - 0.7*u_x"},
    ),
}


@pytest.mark.parametrize("case", SEARCHES)
def test_the_true_pde_is_found_under_noise(case):
    function, axes, noise, setting, true = SEARCHES[case]
    field = on_grid(function, noise, **axes)
    section = f"variables: [{', '.join(field.arrays)}], {FEW}, {setting}"
    result = discovered(discovery_of(section, space_of(field)), field)
    assert max(error_of(result["equations"][s], text) for s, text in true.items()) < 0.05
    assert result["verdict"] == "determined"
    assert result["equations"] in [entry["equations"] for entry in result["front"]]


def test_an_external_field_and_the_users_token():
    def carried(t, x):  # along the characteristics of dx/dt = w = 1 + x
        return {"u": np.sin(6 * (1 + x) * np.exp(-t)) * np.exp(-np.sin(t)), "w": 1 + x}

    field = on_grid(carried, t=T, x=np.linspace(0, 2, 90))
    section = f"variables: u, external: w, tokens: [polynomial, u*cos(t)], {FEW}"
    result = discovered(discovery_of(section, "x"), field)
    assert error_of(result["equations"]["u"], "-w*u_x - u*cos(t)") < 1e-3


@pytest.mark.parametrize(
    ("function", "verdict", "reason"),
    [
        (lambda t, x: np.sin(x) * np.exp(-t), "ambiguous", "cannot tell its equation from"),
        (lambda t, x: soliton(t / 4, 4 * x), "ambiguous", "u_xxx"),
        (
            lambda t, x: modes(1, lambda t, phase, k: np.sin(phase + k[0] % 3 * 3 * t))(t, x) ** 3,
            "approximate",
            "is off by",
        ),
        (
            lambda t, x: gaussian_filter(np.random.default_rng(1).normal(size=t.shape), 4),
            "poor-fit",
            "is off by",
        ),
    ],
)
@pytest.mark.slow
def test_a_field_that_does_not_determine_its_equation_is_not_called_so(function, verdict, reason):
    field = on_grid(function, 0.01, t=LONG, x=ring(96))
    result = discovered(discovery_of(f"variables: u, {FEW}", "x"), field)
    assert result["verdict"] == verdict
    assert reason in " ".join(result["reasons"])


@pytest.mark.slow
def test_a_steady_field_gets_an_implicit_equation():
    def harmonic(x, y):
        return (np.sin(x + 1j * y) + np.log(x + 1j * y + 1.5) + (x + 1j * y) ** 3 / 9).real

    field = on_grid(harmonic, x=np.linspace(0, 3, 60), y=np.linspace(-1, 2, 70))
    study = without_time(
        study_of(f"{{data: {{file: a, space: [x, y]}}, discover: {{variables: u, {FEW}}}}}")
    )
    result = discovered(study.discovery, field)
    assert result["equations"] == {}
    assert error_of(*result["implicit"], "u_xx + u_yy") < 1e-4


def test_the_papers_method_reports_its_own_coefficients_with_an_audit():
    field = on_grid(viscous, t=LONG, x=ring(160))
    section = "variables: u, space_order: 2, derivatives: finite-differences"
    result = discovered(discovery_of(section, "x", "paper"), field, method=PAPER)
    assert 1e-4 < error_of(result["equations"]["u"], "-u*u_x + 0.2*u_xx") < 0.1
    assert result["equations"] in [entry["equations"] for entry in result["front"]]


def test_the_users_candidate_is_listed_however_it_ranks():
    field, candidates = on_grid(viscous, 0.02, t=LONG, x=ring(160)), {"u_t": [parse("D*u_xx")]}
    result = discovered(discovery_of(f"variables: u, {FEW}", "x"), field, candidates=candidates)
    [entered] = (one for one in result["alternatives"] if one.get("entered"))
    assert names(read_back(entered["equations"]["u"])) == ["u_xx"]
    assert entered["scores"]["residual"] > 10 * result["scores"]["residual"]
