"""The files in index_templates/ follow from the schema."""

import json
import re
import shutil

import pytest

from logpipe.parsers.fields import Field
from logpipe.schema import EVENT_DATASETS, FIELDS, OWN_DATASETS
from logpipe.stores.elastic import render
from logpipe.stores.elastic.templates import component_template

COMMAND = "python -m logpipe.stores.elastic.render"
COMMITTED = component_template("logpipe")


def test_the_committed_templates_are_current():
    rendered = render.render(FIELDS.values(), COMMITTED.version)
    stale = [name for name, text in rendered.items() if (render.FOLDER / name).read_text() != text]
    assert not stale, f"run {COMMAND}"


def test_the_templates_have_not_changed_since_they_got_their_version():
    versions = json.loads((render.FOLDER / render.VERSIONS_FILE).read_text())
    assert list(versions.items())[-1] == (str(COMMITTED.version), render.digest(FIELDS.values())), f"run {COMMAND}"


def test_a_new_field_raises_the_version_unless_it_is_amended(tmp_path):
    shutil.copy(render.FOLDER / render.VERSIONS_FILE, tmp_path)
    version = render.update(tmp_path, FIELDS.values())
    more = [*FIELDS.values(), Field("job.colour", "keyword", "")]
    assert render.update(tmp_path, reversed(FIELDS.values())) == version
    assert render.update(tmp_path, more) == version + 1
    assert render.update(tmp_path, more[1:], amend=True) == version + 1


@pytest.mark.parametrize("names", [("job", "job.id"), ("job.id", "job")])
def test_a_name_cannot_be_both_a_value_and_an_object(names):
    with pytest.raises(ValueError, match="a value"):
        render.mappings(Field(name, "long", "") for name in names)


def test_dataset_names_have_the_shape_that_keeps_prefixes_apart():
    for dataset in (*EVENT_DATASETS, *OWN_DATASETS):
        assert re.fullmatch(r"[a-z0-9]+\.[a-z0-9_.]+", dataset)
