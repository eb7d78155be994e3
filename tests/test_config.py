from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CONFIGS, inputs_at, model_of

from hode.core.config.document import read_document
from hode.core.config.load import load_study
from hode.core.errors import InputError
from hode.core.expression.text import to_text
from hode.core.model.parameters import Estimate

GOOD = """\
data:
  file: table.csv
model:
  equations:
    prey: a*prey - prey*fox
    fox: growth
  unknown: {growth: [prey, fox]}
  parameters: {a: {guess: 1, min: 0}}
  initial: {prey: 1, fox: 2}
  observe: [prey]
"""


def load(folder, text, *overrides):
    (folder / "study.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_study(read_document(folder / "study.yaml"), overrides)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "  observe:",
            "  obsreve:",
            r"yaml:10: model.obsreve: unknown key. Did you mean 'observe'",
        ),
        ("guess:", "gues:", r"yaml:8: model.parameters.a.gues: .* Did you mean 'guess'"),
        ("prey*fox", "prey*fx", r"yaml:5: model.equations.prey: 'fx' .* Did you mean 'fox'"),
        ("[prey, fox]", "[prey, a]", r"yaml:7: model.unknown.growth: 'a' is not a state"),
        ("[prey]", "[pray]", r"yaml:10: .* Did you mean 'prey'"),
        (", fox: 2", "", r"yaml:9: model.initial: the state 'fox' needs an initial value"),
        ("fox: 2", "fox: prey", "may use only parameters and columns, but 'prey' is a state"),
        ("fox: 2", "fox: 2,5", "yaml:9: the comma before '5'"),
        ("fox: 2", "fox: 1/0", "infinite or undefined"),
        ("fox: 2", "fox: ", "model.initial.fox: the value is missing"),
        ("min: 0", "min: 2", "the guess .1. lies outside"),
        ("{a:", "{fox: 1, a:", "'fox' is already a state"),
        (" - prey*fox", "", "model.unknown.growth: nothing that is observed depends on it"),
        ("    fox: growth", "    fox: growth\n    fox: 1", "yaml:7: the key 'fox' is given twice"),
        ("    fox: growth", "\tfox: growth", "yaml:6: invalid YAML.* spaces, not tabs"),
        ("data:", "seed: yes\ndata:", "yaml:1: seed: expected a valid integer, not 'yes'"),
        ("data:", "name: ../up\ndata:", "name: it names a folder"),
        ("  file: table.csv", "  train: [0, 1]", "data.file: name a table"),
        ("  observe:", "  definitions: {p: q, q: p}\n  observe:", "defined by itself: q -> p -> q"),
        ("a*prey", "!!python/object/apply:os.getcwd [] #", "expected a single value"),
    ],
)
def test_mistakes_name_the_place_and_the_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, GOOD.replace(old, new, 1))


def test_yaml_does_not_reinterpret_names_or_numbers():
    model = model_of(
        "equations: {NO: -lambda*NO*on, on: 0}, parameters: {lambda: {guess: 1e-6, max: 8/4}},"
        "initial: {NO: 010, on: pi}, observe: NO"
    )
    assert model.states == ("NO", "on")
    assert model.shared == (Estimate("lambda", 1e-6, upper=2),)
    assert list(map(to_text, model.initial)) == ["10", "3.141592653589793"]


def test_definitions_and_fixed_parameters_are_written_out():
    model = model_of(
        "equations: {x: -rate*x}, definitions: {rate: k*half, half: N/2},"
        "parameters: {N: 6, k: {guess: 1}}, initial: {x: N - 1}, observe: {signal: 2*x}"
    )
    assert (to_text(model.equations[0]), to_text(model.initial[0])) == ("-3*k*x", "5")
    assert model.hidden_states == ("x",)


def test_set_overrides_keys_and_is_blamed_for_its_own_mistakes(tmp_path):
    study = load(tmp_path, GOOD, "data.train=[0,4.5]", "ensemble.members=3", "model.initial.fox=7")
    assert (study.config.data.train, study.config.ensemble.members) == (["0", "4.5"], 3)
    assert to_text(study.model.initial[1]) == "7"
    with pytest.raises(InputError, match=r"--set ensembel.members=3: .* Did you mean 'ensemble'"):
        load(tmp_path, GOOD, "ensembel.members=3")


def test_the_method_sets_the_defaults_and_refuses_the_other_methods_settings(tmp_path):
    paper = load(tmp_path, GOOD, "method=paper", "train.adam_steps=5").config
    assert (paper.train.hidden, paper.train.adam_steps, paper.train.lbfgs_steps) == (
        [40, 40],
        5,
        1000,
    )
    assert (paper.distill.engine, paper.distill.pysr.populations) == ("pysr", 1000)
    with pytest.raises(InputError, match="adam_steps: this is a setting of method: paper"):
        load(tmp_path, GOOD, "train.adam_steps=5")
    with pytest.raises(InputError, match=r"unary_operators\[0\]: expected 'exp'"):
        load(tmp_path, GOOD, "distill.pysr.unary_operators=['f(x) = run(`ls`)']")


def settings_of(config):
    return config.model_dump(exclude={"data": {"file"}})


def test_a_stored_run_can_change_its_method(tmp_path):
    (tmp_path / "stored.yaml").write_text(load(tmp_path, GOOD, "ensemble.members=3").resolved())
    changed = load_study(
        read_document(tmp_path / "stored.yaml"), ["method=paper"], stored=True
    ).config
    direct = load(tmp_path, GOOD, "ensemble.members=3", "method=paper", "name=study").config
    assert settings_of(changed) == settings_of(direct)


def test_the_truth_makes_observed_formulas_from_its_own_parameters(tmp_path):
    truth = "truth: {equations: {prey: -prey}, initial: {prey: 1}, time: {stop: 1, step: 0.1}}\n"
    text = truth + GOOD.replace("[prey]", "{cases: a*prey}")
    assert load(tmp_path, text).truth.model.observed == ()
    with pytest.raises(InputError, match="truth needs a as a state or a parameter"):
        load(tmp_path, text, "data.file=")
    [made] = load(tmp_path, text, "data.file=", "truth.parameters.a=3").truth.model.observed
    assert to_text(made.formula) == "3*prey"


def test_anchors_merge_but_cannot_explode(tmp_path):
    shared = GOOD.replace("initial: {prey: 1, fox: 2}", "initial: {<<: {prey: 1, fox: 5}, fox: 2}")
    assert load(tmp_path, shared).model == load(tmp_path, GOOD).model
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(25))
    with pytest.raises(InputError, match="aliases"):
        load(tmp_path, bomb)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows(tmp_path, encoding):
    saved = GOOD.replace("\n", "\r\n").encode(encoding)
    assert load(tmp_path, saved).model == load(tmp_path, GOOD).model


@given(st.integers(0, len(GOOD)), st.integers(0, 6), st.text(":{}[]&*<-,'\n #x1", max_size=5))
def test_a_damaged_config_is_refused_or_resolves_to_itself(tmp_path_factory, at, cut, inserted):
    folder = tmp_path_factory.mktemp("fuzz")
    with suppress(InputError):
        study = load(folder, GOOD[:at] + inserted + GOOD[at + cut :])
        assert load(folder, study.resolved()).model == study.model


@pytest.mark.parametrize("path", sorted(CONFIGS.rglob("*.yaml")), ids=lambda path: path.stem)
def test_the_examples_load_and_resolve_to_themselves(tmp_path, path):
    study = inputs_at(path).study
    again = load(tmp_path, study.resolved())
    assert again.model == study.model
    assert settings_of(again.config) == settings_of(study.config) | {"name": study.name}
