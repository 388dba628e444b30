"""A source's key is heeded by its parser, or draws a warning."""

from pathlib import Path

import pytest

from apel.model.errors import ConfigError
from apel.settings.section import Section
from apel.settings.sources import source


def warnings(**values):
    section = Section(Path("apel.cfg"), "source:a", {"path": "log", **values})
    source(section)
    return section.warnings


@pytest.mark.parametrize(
    ("key", "value", "owner"),
    [
        ("constraint", "true", "htcondor"),
        ("attribute.colour", "Colour", "htcondor"),
        ("scale_host_factor", "true", "lsf"),
        ("qhost", "run", "gridengine"),
    ],
)
def test_a_key_of_another_batch_system_draws_a_warning(key, value, owner):
    (said,) = warnings(type="pbs", **{key: value})
    assert said.endswith(f"`{key}` does nothing for the type pbs; it is for {owner}")
    assert warnings(type=owner, **{key: value}) == []


@pytest.mark.parametrize("key", ["constraint", "cores", "scaling", "schedd_constraint"])
def test_an_expression_in_quotes_is_refused(key):
    with pytest.raises(ConfigError, match="take away the quotes"):
        warnings(**{key: '"RequestCpus > 1"'})
