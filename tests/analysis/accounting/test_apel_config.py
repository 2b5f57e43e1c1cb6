import traceback
from decimal import Decimal
from itertools import count

import pytest
from hypothesis import given

from logpipe.apel_config.client import read_client_cfg
from logpipe.apel_config.parser import read_parser_cfg
from logpipe.config.loading import load_config
from logpipe.errors import UsageError
from tests.analysis.accounting.apel import CE, PASSWORD, SPEC, client_cfg, parser_cfg
from tests.support.parsing import damaged

CLEAN = client_cfg(unloader="exclude_vos = ops , dteam")


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "apel.cfg").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "apel.cfg"

    return save


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (CLEAN, None),
        (CLEAN.replace("\n", "  \r\n").rstrip(), None),
        (CLEAN.replace(" = ", ":").replace("manual_spec", "Manual_Spec"), None),
        (CLEAN.replace("ops , ", "ops,\n  "), None),
        (CLEAN.replace(PASSWORD, f"%%{PASSWORD}"), None),
        (f"[DEFAULT]\nce = {CE}\n" + CLEAN.replace(CE, "%(ce)s"), None),
        (CLEAN.replace(",10", ",10,5"), "more than two commas"),
        (CLEAN.replace("enabled = false", "enabled = true\nldap_host = b\nldap_port = 1"), "BDII"),
        (CLEAN.replace("site_name", f"manual_spec3 = {SPEC}\nsite_name"), "no manual_spec2, so APEL never reads"),
    ],
)
def test_a_client_cfg_as_users_save_it_is_read_and_what_would_upset_apel_is_said(saved, content, warning):
    client = read_client_cfg(saved(content))
    assert (client.site, client.exclude_vos) == ("NORTH", {"ops", "dteam"})
    assert client.specs == (("manual_spec1", CE, ("HEPSPEC", Decimal(10))),)
    assert [warning in text for text in client.warnings] == ([True] if warning else [])
    assert PASSWORD not in repr(client) and not client.stops


def test_spaces_beside_commas_are_kept_as_apel_keeps_them(saved):
    client = read_client_cfg(saved(client_cfg(f"{CE} , HEPSPEC , 10")))
    assert client.specs[0][1:] == (CE, (" HEPSPEC ", 10))
    assert "space beside a comma" in client.warnings[0]


GAP = "interval = gap\ngap_start = 2026-03-01\ngap_end = 2026-03-31"
SUMMARIES, DICTIONARY = "send_summaries = true", "dict_benchmark_type = true"


@pytest.mark.parametrize(
    ("content", "stop"),
    [
        ("\ufeff" + CLEAN, "byte order mark"),
        (b"# Zo\xeb\n" + CLEAN.encode(), "not UTF-8"),
        (CLEAN.replace(PASSWORD, f"%{PASSWORD}"), "[db] password holds a % that APEL cannot expand"),
        (CLEAN.replace(",10", ",10  # measured"), "manual_spec1 has a value that is not a number"),
        (CLEAN.replace(",10", f",{PASSWORD}"), "manual_spec1 has a value that is not a number"),
        (CLEAN.replace(",10", ",nan"), "not a number between 0 and"),
        (CLEAN.replace(",10", ""), "is not <CE id>,<type>,<value per core>"),
        (CLEAN.partition("[logging]")[0] + "[logging]\nlogfile = x\nconsole = no", "[logging] level is missing"),
        (client_cfg(logging="level = WARNING"), "write level = INFO"),
        (client_cfg(joiner="enabled = no"), "write enabled = true"),
        (client_cfg(joiner=f"local_jobs = {PASSWORD}"), "write local_jobs = false"),
        (client_cfg(unloader="dict_benchmark_type"), "add dict_benchmark_type = false"),
        (client_cfg(unloader="interval = daily"), "write interval = latest"),
        (client_cfg(unloader="include_vos ="), "include_vos is empty"),
        (client_cfg(unloader=GAP.replace("31", "32")), "each a date"),
        (client_cfg(unloader=f"{GAP}\n{DICTIONARY}"), f"interval = gap does not go with {DICTIONARY}"),
        (client_cfg(unloader=f"{GAP}\n{SUMMARIES}"), f"interval = gap does not go with {SUMMARIES}"),
        (client_cfg(unloader=f"withhold_dns = true\n{DICTIONARY}"), "withhold_dns = true does not go with"),
        (client_cfg(unloader=f"send_ur = true\n{DICTIONARY}"), "send_ur = true does not go with"),
        (client_cfg(unloader=f"send_ur = true\n{SUMMARIES}\ninterval = all"), "send_ur = true does not go with"),
        (client_cfg(unloader=f"send_ur = true\n{SUMMARIES}"), None),
        (client_cfg(unloader=f"{DICTIONARY}\n{SUMMARIES}"), None),
    ],
    ids=count(),
)
def test_a_setting_that_stops_the_client_is_named(saved, content, stop):
    client = read_client_cfg(saved(content))
    assert [stop in each.text for each in client.stops] == ([True] if stop else [])
    assert PASSWORD not in repr(client)


@pytest.mark.parametrize(
    ("changes", "stop"),
    [
        ({"kind": "slurm"}, "[batch] type has a value that APEL cannot use"),
        ({"site_info": "lrms_server"}, "[site_info] lrms_server is missing"),
        ({"of_blah": "dir"}, "[blah] dir is missing"),
        ({"site": "N" * 51}, "up to 50 characters"),
        ({"more": "enabled = false\ntype\nsubdirs"}, None),
    ],
)
def test_a_setting_that_stops_the_parser_is_named(saved, changes, stop):
    parser = read_parser_cfg(saved(parser_cfg(**changes)))
    assert [stop in each.text for each in parser.stops] == ([True] if stop else [])


def test_a_parser_cfg_without_its_site_gets_a_message_that_names_the_key(saved):
    with pytest.raises(UsageError, match=r"\[site_info\] site_name is not set"):
        read_parser_cfg(saved("[blah]\nenabled = true\n[batch]\nenabled = true\n"))


def test_the_password_cannot_be_interpolated_into_another_value(saved):
    client = read_client_cfg(saved(f"[DEFAULT]\npassword = {PASSWORD}\n" + client_cfg(site="%(password)s")))
    assert PASSWORD not in repr(client)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.removeprefix("[db]\nusername = apel\n"), "line 1 comes before any [section]"),
        (CLEAN.replace("password = ", "password "), "line 3 is neither"),
        (CLEAN.replace("username = apel", f"password = {PASSWORD}"), "line 3 repeats a key"),
        (CLEAN + "[db]\n", "repeats a section"),
        (CLEAN.replace("NORTH", f"NORTH\n  password = {PASSWORD}"), "site_name is followed by an indented line"),
        (CLEAN.replace("NORTH", ""), "site_name is not set"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (parser_cfg(), "site_name is not set, and APEL needs it; there is no such section"),
    ],
)
def test_a_bad_client_cfg_names_the_cause_and_never_the_password(saved, content, cause):
    with pytest.raises(UsageError) as raised:
        read_client_cfg(saved(content))
    assert cause in str(raised.value)
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))


@given(damaged(CLEAN.encode()), damaged(parser_cfg().encode()))
def test_a_damaged_file_is_read_or_refused_in_one_line(saved, client, parser):
    for read, (content, _) in ((read_client_cfg, client), (read_parser_cfg, parser)):
        try:
            assert read(saved(content)).site
        except UsageError as error:
            assert "\n" not in str(error) and PASSWORD not in str(error)


@pytest.mark.parametrize(
    ("pattern", "globs"),
    [
        ("", ["*"]),
        ("blahp.log", ["blahp?log*"]),
        (r"^blahp\.log-\d{2}$", ["blahp.log-[0-9][0-9]"]),
        ("20[12].*x.*", ["20[12]*x*"]),
        ("a(b|c)", ["ab*", "ac*"]),
    ],
)
def test_a_prefix_is_a_regular_expression(saved, pattern, globs):
    parser = read_parser_cfg(saved(parser_cfg(folder="/apel", blah=pattern)))
    assert [str(path) for path in parser.globs(parser.blah)] == [f"/apel/{name}" for name in globs]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"blah": "a+"}, "too intricate"), ({"blah": "("}, "not a regular expression")],
)
def test_a_bad_parser_cfg_names_the_cause(saved, changes, cause):
    with pytest.raises(UsageError, match=cause):
        parser = read_parser_cfg(saved(parser_cfg(**changes)))
        parser.globs(parser.blah)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[accounting]\nsite = 'N'", "with two brackets"),
        ("[[accounting]]\n[[accounting.spec]]\nuntill = 2026-01-01", "did you mean until"),
        ("[[accounting]]\nspec = [{ce='c', type='HS06', value=1}]", "HEPSPEC"),
        ("[[accounting]]\nspec = [{ce='c', type='Si2k', value=1, since=2026-01-02, until=2026-01-01}]", "before until"),
    ],
)
def test_a_bad_accounting_table_names_the_cause(saved, text, cause):
    with pytest.raises(UsageError, match=cause):
        load_config(saved(text))
