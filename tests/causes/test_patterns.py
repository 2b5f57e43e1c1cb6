import dataclasses
import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logpipe.causes.model import Pattern
from logpipe.causes.rules import load_rules


@pytest.mark.parametrize(
    ("value", "placeholder"),
    [
        ("wn1.example.org", "<host>"),
        ("wn1.example.org:8443", "<host>"),
        ("192.0.2.7:9618", "<address>"),
        ("2001:db8::7", "<address>"),
        ("2001:db8:a:b:c:d:e:f", "<address>"),
        ("<[2001:db8::7]:9618>", "<address>"),
        ("<192.0.2.7:9619?addrs=192.0.2.7-9619&noUDP&sock=schedd_1_a>", "<address>"),
        ("slot1_2@glidein_3_4@orion", "<slot>"),
        ("ana@example.org", "<user>"),
        ("/srv/ana/events", "<path>"),
        ("/srv/ana/My results 2/events", "<path>"),
        ("/srv/ana/old run.txt", "<path>"),
        (r"D:\Grid Jobs\ana\events", "<path>"),
        ("ana/tools:latest", "<path>"),
        ("ana/tools:2026-03-10", "<path>"),
        ("/srv/run two/2026-03-10/events", "<path>"),
        ("events.tar.gz", "<file>"),
        ("https://ana:[REDACTED]@example.org/a?authz=[REDACTED]", "<url>"),
        ("[REDACTED]", "<secret>"),
        ("/DC=org/DC=example/OU=Organic Units/CN=Piet van der Berg 12", "<dn>"),
        ("CN=Ana Silva,O=Example Grid,C=NL", "<dn>"),
        ("1+02:03:04", "<time>"),
        ("2026-03-10T09:10:00Z", "<time>"),
        ("Tue Mar 10 09:10:00 UTC 2026", "<time>"),
        ("3m2.5s", "<time>"),
        ("12 hours", "<time>"),
        ("1.5 GiB", "<size>"),
        ("900kB/s", "<size>"),
        ("-17", "<n>"),
        ("node17", "<id>"),
    ],
)
def test_a_value_becomes_a_placeholder(rules, value, placeholder):
    assert rules.pattern(f"saw {value}: gave up").template == f"saw {placeholder}: gave up"


@pytest.mark.parametrize(
    ("text", "template"),
    [
        ("user okonkwo may not use queue gridq", "user <name> may not use queue <name>"),
        ("no such thing as 'histos'", "no such thing as '<name>'"),
        ("copy /a/b to c/d.txt", "copy <path> to <path>"),
        ("exited with status 512, errno 5", "exited with status <n>, errno 5"),
        ("port 443: HTTP status 503", "port <n>: HTTP status 503"),
        ("Error: 12 files are left", "Error: <n> files are left"),
    ],
)
def test_the_words_around_a_name_or_number_decide_whether_it_is_a_value(rules, text, template):
    assert rules.pattern(text).template == template


@pytest.mark.parametrize(
    "text",
    [
        "user quota and/or file system is read-only",
        "method 'IDTOKENS' needs sha256 and IPv6",
        "TARGET.Cpus is undefined",
        "Error from server: try later",
        "user= host=",
    ],
)
def test_wording_is_kept(rules, text):
    assert rules.pattern(text).template == text


def test_white_space_makes_no_difference(rules):
    assert rules.pattern(" Error from  slot1@a:\tgave\r\nup\r\n") == rules.pattern("gave up")


def test_signatures_are_the_same_in_every_process_and_release():
    code = "from logpipe.causes.rules import load_rules; print(load_rules().pattern('lost /a/b (errno 5)').signature)"
    for seed in "12":
        output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed})
        assert output.strip() == b"c863ef747318e59c"


def test_a_pattern_survives_storage_as_json(rules):
    pattern = rules.pattern("user okonkwo lost /a/b (errno 5)")
    assert Pattern(**json.loads(json.dumps(dataclasses.asdict(pattern)))) == pattern


def test_a_huge_argument_list_leaves_the_cause_readable(rules):
    text = "Failed to execute '/a/b' with arguments " + "x: y " * 1_000_000 + ": (errno=7: 'Argument list too long')"
    assert rules.pattern(text).template == "Failed to execute '<path>': (errno=7: 'Argument list too long')"


@pytest.mark.parametrize("unit", ["a", "a ", "/", "1.", "' with arguments ", "/CN=", "<", "\ud800"])
def test_a_huge_message_gives_a_small_pattern(rules, unit):
    assert len(rules.pattern(unit * 500_000).template) < 20_000


@given(st.lists(st.text(alphabet="ab1 /.:'@<>=-\\é\n\0") | st.sampled_from(["user ", "errno ", "Error from "])))
def test_earlier_messages_do_not_change_a_pattern(rules, parts):
    text = "".join(parts)
    assert rules.pattern(text) == load_rules().pattern(text)


@pytest.mark.parametrize(
    ("text", "category"),
    [
        ("Error connecting to schedd a: AUTHENTICATE:1004:Failed to authenticate using MUNGE", "authentication"),
        ("Proxy about to expire", "credential"),
        ("Error connecting to schedd a: SECMAN:2003:TCP connection to <192.0.2.1:1> failed.", "network"),
        ("HTCondor-CE held job due to invalid job universe.", "routing"),
        ("ARC job failed for unknown reason", "site"),
        ("Failed to initialize GAHP", "gridmanager"),
        ("File stage-in failed: Transfer of a failed: connection timed out", "transfer_input"),
        ("SHADOW at 192.0.2.1 failed to write to file /a: (errno 30) Read-only file system", "transfer_output"),
        ("STARTER at 192.0.2.1 failed to write to file /a: (errno 122) Disk quota exceeded", "disk"),
        ("The job attribute PeriodicHold expression 'MemoryUsage > 9' evaluated to TRUE", "memory"),
        ("runtime exceeded maximum (60 seconds)", "walltime"),
        ("Post script failed.", "executable"),
        ("Unable to Launch Container", "container"),
        ("Job 1.0 missed its execution time.", "job_setup"),
        ("The job attribute PeriodicHold expression 'NumHolds > 9' evaluated to UNDEFINED", "policy"),
        ("out of memory, I think (by user ana)", "user"),
        ("the moon is in the way", "other"),
    ],
)
def test_each_category_is_found_and_has_advice_of_its_own(rules, text, category):
    assert rules.pattern(text).category == category
    assert (rules.advice(category) == rules.advice("never heard of")) == (category == "other")


@pytest.mark.parametrize("doing", ["connecting to", "sending files to", "receiving files from"])
@pytest.mark.parametrize(
    ("cause", "category"),
    [
        ("AUTHENTICATE:1003:Failed to authenticate with any method", "authentication"),
        ("SECMAN:2007:Failed to received post-auth ClassAd", "authentication"),
        ("SECMAN:2007:Read failure during security negotiation.", "network"),
        ("DCSchedd::spoolJobFiles:6001:Failed to connect to schedd", "network"),
        ("Failed to get expiration time of proxy", "credential"),
        ("SCHEDD at 192.0.2.1 - |Error: writing to file /spool/7/pilot.sh: (errno 2) No such file", "site"),
        ("SCHEDD at 192.0.2.1 failed to write to file /spool/7/pilot.sh: (errno 28) No space left on device", "disk"),
    ],
)
def test_the_cause_inside_a_wrapper_gives_the_category(rules, doing, cause, category):
    assert rules.pattern(f"Error {doing} schedd ce1.example.org: {cause}").category == category


@pytest.mark.parametrize("cause", ["reading from file /a/b: (errno 2) No such file", "(errno 24) Too many open files"])
def test_the_wrapper_gives_the_category_where_its_cause_has_none(rules, cause):
    assert rules.pattern(f"Error sending files to schedd ce1.example.org: {cause}").category == "transfer_input"


@pytest.mark.parametrize("ending", ["\\n", "\\r\\n", "\\n\\n"])
def test_a_spelled_out_line_break_is_no_windows_path(rules, ending):
    text = "Number of submitted jobs would exceed MAX_JOBS_SUBMITTED"
    assert rules.pattern(text + ending) == rules.pattern(text) != rules.pattern(text.replace("SUBMITTED", "PER_OWNER"))
    assert rules.pattern(text + ending).category == "site"
    assert rules.pattern("cannot open C:\\new\\n1").template == "cannot open <path>"
