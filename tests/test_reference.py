"""The JSON Schema, and the docs' keys, links and configs."""

import re

import jsonschema
import pytest
import yaml
from support import CONFIGS

from hode.core.config import reference

ROOT = CONFIGS.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_page_of_keys_is_current():
    """`hode schema --markdown > docs/keys.md` writes it."""
    assert (ROOT / "docs/keys.md").read_text() == reference.markdown()


def test_an_editor_accepts_the_examples_and_marks_mistakes():
    schema = reference.json_schema()
    jsonschema.Draft202012Validator.check_schema(schema)
    for path in CONFIGS.rglob("*.yaml"):
        config = yaml.safe_load(re.sub(r"\d{4}-\d\d-\d\d", r"'\g<0>'", path.read_text()))
        jsonschema.validate(config, schema)
    for wrong in ({"modle": {}}, {"method": "papre"}, {"ensemble": {"members": 0}}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(wrong, schema)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
