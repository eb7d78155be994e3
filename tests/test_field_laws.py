"""Varying coefficients, known terms, errors and the verdict in fields, against closed forms."""

import numpy as np
import pytest
from fields import FEW, discovered, drift, error_of, modes, on_grid, ring, soliton, viscous
from scipy.special import erf, ndtr
from support import discovery_of

from hode.core.config.calculus import DerivativeNames
from hode.core.data.field import Field
from hode.core.expression.parse import parse
from hode.core.laws.known_terms import known_law
from hode.core.laws.posedness import is_well_posed

T, X = np.linspace(0, 3, 70), ring(96)


def found_in(*fields, section=""):
    return discovered(discovery_of(f"variables: u, {FEW}, {section}", "x"), *fields)


def swaying(t, phase, k):
    """The speed is 0.5 + 0.8*cos(2.3*t)."""
    return np.exp(-0.04 * (k @ k) * t) * np.sin(phase - k[0] * (0.5 * t + np.sin(2.3 * t) / 2.875))


def confined(t, x):
    """Ornstein and Uhlenbeck's densities."""
    fall = np.exp(-0.8 * t)
    variances = (
        (mean, first * fall**2 + (1 - fall**2) / 4) for mean, first in [(2, 0.1), (-1, 0.6)]
    )
    return sum(np.exp(-((x - mean * fall) ** 2) / (2 * v)) / np.sqrt(v) for mean, v in variances)


def option(t, x):
    """Black and Scholes's price of a call that expires at t = 1."""
    spread = 0.3 * np.sqrt(1 - t)
    d = (np.log(x / 100) + 0.05 * (1 - t)) / spread + spread / 2
    return x * ndtr(d) - 100 * np.exp(-0.05 * (1 - t)) * ndtr(d - spread)


def test_a_coefficient_that_varies_in_space_is_found_by_default():
    result = found_in(on_grid(confined, 0.03, t=T, x=np.linspace(-4, 4, 100)))
    assert error_of(result["equations"]["u"], "0.8*u + 0.8*x*u_x + 0.2*u_xx") < 0.03
    assert result["verdict"] == "determined"


def test_a_density_is_carried_by_a_measured_flow():
    def carried(t, x):  # v = sin(x)*cos(t) keeps tan(x/2)*exp(-sin(t)) constant along its paths
        shrink, half = np.exp(-np.sin(t)), x / 2
        start = 2 * np.arctan2(shrink * np.sin(half), np.cos(half))
        stretch = shrink / (np.cos(half) ** 2 + (shrink * np.sin(half)) ** 2)
        return {"u": (2 + np.sin(2 * start + 1)) * stretch, "v": np.sin(x) * np.cos(t)}

    result = found_in(on_grid(carried, 0.01, t=T, x=ring(128)), section="external: v")
    assert error_of(result["equations"]["u"], "-v*u_x - u*v_x") < 0.02


@pytest.mark.slow
def test_the_errors_of_coefficients_and_inner_constants_are_those_of_repeated_draws():
    clean, scores = on_grid(modes(1, swaying), t=T, x=X).arrays["u"], []
    for seed in range(6):
        noisy = clean + 0.04 * np.random.default_rng(seed).normal(size=clean.shape)
        result = found_in(Field({"t": T, "x": X}, {"u": noisy}), section="space_order: 2")
        numbers = [x for term in result["coefficients"]["u_t"] for x in (term, *term["constants"])]
        pairs = zip(numbers, [-0.5, 0.04, -0.8, 2.3], strict=True)
        scores.append([(one["value"] - true) / one["stderr"] for one, true in pairs])
    sizes = np.sqrt(np.mean(np.square(scores), axis=0))
    assert np.all((sizes > 0.3) & (sizes < 2))


def test_an_exact_equation_is_determined_although_it_runs_backward():
    result = found_in(on_grid(option, t=np.linspace(0, 0.8, 60), x=np.linspace(50, 150, 80)))
    assert error_of(result["equations"]["u"], "0.05*u - 0.05*x*u_x - 0.045*x**2*u_xx") < 1e-5
    assert (result["verdict"], result["ill_posed"]) == ("determined", True)


def test_a_small_term_counts_where_it_makes_the_fit_exact():
    field = on_grid(lambda t, x: modes(1, drift)(t, x) * np.exp(-0.002 * t), t=T, x=ring(128))
    assert error_of(found_in(field)["equations"]["u"], "0.1*u_xx - 0.7*u_x - 0.002*u") < 1e-4


def test_a_sharp_start_under_noise_gets_no_fourth_derivative():
    def cooled(t, x):
        width = np.sqrt(2 * t + 1e-9)
        return (
            sum(
                (-1) ** n * (erf((x + 2 * n) / width) + erf((2 * n + 2 - x) / width) - 2)
                for n in range(6)
            )
            + 1
        )

    result = found_in(on_grid(cooled, 0.05, t=np.linspace(0, 1, 200), x=np.linspace(0, 1, 50)))
    assert error_of(result["equations"]["u"], "0.5*u_xx") < 0.03


def test_a_noisy_soliton_is_not_determined():
    result = found_in(on_grid(soliton, 0.05, t=T / 2, x=np.linspace(2, 27, 200)))
    assert result["verdict"] == "ambiguous"
    assert "u_xxx" in " ".join(result["reasons"])


@pytest.mark.parametrize(
    ("rate", "law", "forward", "backward"),
    [
        ("u_t", "0.5*u_xx - u*u_x + 9*u", True, False),
        ("u_t", "0.507*u_xx + 0.0014*u_xxxx", False, True),
        ("u_t", "-u_xx - u_xxxx", True, False),
        ("u_t", "-6*u*u_x - u_xxx", True, True),
        ("u_t", "(u - 1.5)*u_xx", False, False),
        ("u_t", "u_xx - u_yy", False, False),
        ("u_t", "-v_xx", True, True),
        ("u_tt", "u_xx + u_yy - u_t + u_x", True, True),
        ("u_tt", "-u_xx", False, False),
        ("u_tt", "-u_xxxx", True, True),
    ],
)
def test_posedness_is_that_of_the_textbooks(rate, law, forward, backward):
    rng, calculus = np.random.default_rng(0), DerivativeNames(("u", "v"), ("x", "y"))
    every = ["u", "u_t", "u_x", "u_xx", "u_xxx", "u_xxxx", "u_yy", "v_xx"]
    given = (
        calculus,
        rate,
        parse(law),
        {n: rng.uniform(1, 2, 50) for n in every},
        {"x": 0.1, "y": 0.3},
    )
    assert (is_well_posed(*given), is_well_posed(*given, backward=True)) == (forward, backward)


def test_known_numbers_are_held_and_names_are_fitted():
    terms = known_law(parse("-2*u*u_x + D*u_xx + exp(-3*u) + 1/(K + u)"), ["u", "u_x", "u_xx"])
    held = sorted(term.coefficient for term in terms if term.unit)
    assert (held, sorted(len(t.numbers) for t in terms if not t.unit)) == ([-2, 1], [1, 2])


@pytest.mark.parametrize(("known", "determined"), [("-u*u_x", True), ("-1.3*u*u_x", False)])
def test_only_the_rest_of_a_known_equation_is_searched_for(known, determined):
    result = found_in(on_grid(viscous, 0.03, t=T, x=ring(160)), section=f"known: {{u: {known}}}")
    [held] = (term for term in result["coefficients"]["u_t"] if term["held"])
    assert (held["term"], held["value"]) == ("u*u_x", -1 if determined else -1.3)
    assert (result["verdict"] == "determined") == determined
    assert determined == (error_of(result["equations"]["u"], "-u*u_x + 0.2*u_xx") < 0.02)
    assert determined != any("known term" in reason for reason in result["reasons"])


def test_experiments_together_determine_what_none_does_alone():
    def mode(k):
        return on_grid(lambda t, x: drift(t, k * x, np.array([k])), 0.01, t=T, x=ring(60 + k))

    assert found_in(mode(2))["verdict"] == "ambiguous"
    blank = on_grid(lambda t, x: 0 * x, t=T, x=X)
    result = found_in(mode(1), mode(2), mode(3), blank)
    assert error_of(result["equations"]["u"], "0.1*u_xx - 0.7*u_x") < 0.01
    assert result["verdict"] == "determined"
