"""The examples in the docs are ones that Febris takes."""

import re
from pathlib import Path

import pytest

from docs.write_guard_tables import with_current_tables
from febris.catalogue import SPECS, settings_from
from febris.services.ingest.terminology.terms import Terminology
from febris.shared.errors import FebrisError

DOCS = Path(__file__).parents[2] / "docs"


def toml_in(page):
    return re.findall(r"```toml\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("text", [text for page in ("hl7.md", "scans.md", "site-profile.md") for text in toml_in(page)])
def test_a_site_profile(tmp_path, text):
    (tmp_path / "site.toml").write_text(text)

    assert Terminology.of(tmp_path / "site.toml").site != Terminology.of(None).site


@pytest.mark.parametrize("text", toml_in("access.md") + toml_in("operations.md") + toml_in("write-back.md"))
def test_settings(tmp_path, text):
    environment = {"FEBRIS_HOME": str(tmp_path)}
    defaults = settings_from(environment)

    (tmp_path / "febris.toml").write_text(text.replace("...", "x" * 16))

    assert settings_from(environment) != defaults


@pytest.mark.parametrize(
    ("variable", "value", "form"),
    [("WRITE_BACK", "hl7", "one of flowsheet, none"), ("TOKENS", "ehr=secret", "16 or more")],
)
def test_a_wrong_variable_is_named_with_its_form_but_not_its_value(tmp_path, variable, value, form):
    with pytest.raises(FebrisError, match=f"FEBRIS_{variable} is wrong.*{form}") as refusal:
        settings_from({"FEBRIS_HOME": str(tmp_path), f"FEBRIS_{variable}": value})

    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.name)
def test_a_model_s_card_lists_the_guards_that_it_runs(spec):
    card = (DOCS / "models" / f"{spec.name}.md").read_text()

    assert spec.guards
    assert card == with_current_tables(spec, card), "run `make guard-tables`"
