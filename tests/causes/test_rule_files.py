import re
from pathlib import Path

import pytest

from logpipe.causes.clustering import cluster_lines
from logpipe.causes.rules import load_rules
from logpipe.errors import UsageError

DOCS = Path(__file__).parents[2] / "docs" / "clustering.md"


@pytest.fixture
def site_file(tmp_path):
    return tmp_path / "site.toml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_documented_site_file_works(site_file, encoding):
    example = re.search(r"```toml\n(version = 1.*?)```", DOCS.read_text(), re.DOTALL)[1]
    site_file.write_text(example, encoding=encoding, newline="\r\n")
    rules = load_rules([site_file])
    pattern = rules.pattern("Error from slot1@a: [watchdog] tape robot jammed on TKT-ABC, fault 17")
    assert pattern.template == "tape library stuck on <ticket>, fault 17"
    assert rules.advice(pattern.category) == "Call the storage team."
    drives = [f"tape library stuck in drive {name}" for name in ("alpha", "beta", "gamma")]
    assert len(set(cluster_lines(drives, rules))) == 3


def test_a_site_overrides_a_category_and_advice_without_changing_the_signature(site_file, rules):
    site_file.write_text("version = 1\nclassify = [{match = 'GAHP', category = 'site'}]\nadvice.site = 'Ring us.'")
    ours = load_rules([site_file])
    pattern = ours.pattern("the GAHP died")
    assert (pattern.signature, ours.advice(pattern.category)) == (rules.pattern("the GAHP died").signature, "Ring us.")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "version"),
        ("version = 2", "version"),
        ("version = true", "version"),
        ("version = ", "not TOML"),
        ("version = 1\nrewrites = []", "rewrites: unknown key"),
        ("version = 1\n[rewrite]\nmatch = 'a'", "rewrite: must be a list"),
        ("version = 1\nrewrite = ['a']", "rewrite[1]: must be a table"),
        ("version = 1\nrewrite = [{replace = 'a'}]", "rewrite[1].match: is required"),
        ("version = 1\nrewrite = [{match = 'a'}, {match = '('}]", "rewrite[2].match: not a regular"),
        ("version = 1\nrewrite = [{match = 'a', replace = '\\1'}]", "rewrite[1].replace"),
        ("version = 1\nrewrite = [{match = 'a', replace = '\\g<b>'}]", "rewrite[1].replace"),
        ("version = 1\nexact = [{match = 'a', replace = 'b'}]", "exact[1].replace: unknown key"),
        ("version = 1\ncode = [{match = 3}]", "code[1].match: must be a string"),
        ("version = 1\nvalue = [{match = 'a', name = 'A b'}]", "value[1].name"),
        ("version = 1\nclassify = [{match = 'a', category = 'tape'}]", "classify[1].category"),
        ("version = 1\nclassify = [{codes = 3, category = 'site'}]", "classify[1].codes: must be a list"),
        ("version = 1\nclassify = [{category = 'site'}]", "classify[1].match: is required"),
        ("version = 1\nadvise = [{match = 'a', category = 'site'}]", "advise[1].advice: is required"),
        ("version = 1\nadvise = [{match = 'a', category = 'tape', advice = 'b'}]", "advise[1].category"),
        ("version = 1\nwords.cue = 'a'", "words.cue: unknown key"),
        ("version = 1\nadvice.site = 3", "advice.site: must be a string"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_key(site_file, content, complaint):
    site_file.write_text(content)
    with pytest.raises(UsageError, match=re.escape(f"{site_file}: {complaint}")):
        load_rules([site_file])


def test_a_missing_file_is_refused_by_name(site_file):
    with pytest.raises(UsageError, match=re.escape(f"{site_file}: cannot read")):
        load_rules([site_file])


def test_a_sites_category_for_a_wrapper_goes_before_the_cause_inside(site_file):
    site_file.write_text("version = 1\nclassify = [{match = '^Error sending files', category = 'site'}]")
    assert load_rules([site_file]).pattern("Error sending files to schedd ce1: AUTHENTICATE:1003:No").category == "site"
