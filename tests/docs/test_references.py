import re
import subprocess
import sys

import pytest
from typer.main import get_command

from logpipe.cli.main import app
from logpipe.config.loading import load_config
from logpipe.config.tables import Config
from tests.docs.manual import PAGES, ROOT, blocks, name_of


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_the_field_reference_is_current():
    printed = subprocess.run([sys.executable, ROOT / "scripts/field_reference.py"], capture_output=True, check=True)
    assert printed.stdout == (ROOT / "docs/fields.md").read_bytes(), "run `make generate`"


def test_every_config_key_is_documented():
    page = (ROOT / "docs/configuration.md").read_text(encoding="utf-8")
    schema = Config.model_json_schema()
    keys = {key for table in (schema, *schema["$defs"].values()) for key in table["properties"]}
    assert {key for key in keys if not re.search(rf"[`.\[]{key}[`\].]", page)} == set()


def test_every_command_and_flag_is_documented():
    page = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    commands = get_command(app).commands
    flags = {flag for command in commands.values() for each in command.params for flag in each.opts if flag[0] == "-"}
    assert {word for word in {*commands, *flags} if f"`{word}" not in page} == set()


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    links = re.findall(r"]\((?!https?:)([^)\s]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_configs_that_are_shown_are_valid(tmp_path):
    shown = [text for page in PAGES for text in blocks(page, "toml") if not text.startswith(("version", "format"))]
    shown += [path.read_text() for path in (ROOT / "deploy/logpipe.toml", ROOT / "examples/logpipe.toml")]
    for text in shown:
        (tmp_path / "logpipe.toml").write_text(text, encoding="utf-8")
        assert load_config(tmp_path / "logpipe.toml").model_fields_set, text
