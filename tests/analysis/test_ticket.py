"""The text that goes to another site."""

import pytest

from logpipe.analysis.outages.ticket import ticket_text
from logpipe.answers import Answers
from tests.analysis.condor import MEMORY, ad, held, routed
from tests.analysis.outage_days import CES, DOWN, TOKEN, A, B, Day, Fault, clock, resource
from tests.analysis.pilots import KILLS, Ce, Pilots

CE, OTHER = CES[:2]


def tickets(pool):
    answers = Answers(pool.store, pool.config)
    return {
        each["subject"]: answers.ticket(each["id"]).found["ticket"] for each in answers.outages().found["incidents"]
    }


def log_lines(ticket):
    return ticket.partition("From our logs (times are UTC):\n")[2].partition("\n\n")[0].splitlines()


def test_a_ticket_has_what_failed_when_how_many_jobs_some_lines_and_what_to_check(each_pool):
    day = Day(Fault(CE, TOKEN, 1, 2), Fault(OTHER, DOWN, 1.5, 99), hours=3, jobs_per_hour=40)
    day.read_into(each_pool)
    found = tickets(each_pool)
    refused, down = found[CE], found[OTHER]
    jobs = len(day.faults[0].holds)
    assert refused.startswith(f"Subject: CE {CE} was failing jobs (2026-03-10 01:")
    for part in (f"{A}, {B}", " UTC, ", f"{jobs} jobs affected, {jobs} put on hold", "map file"):
        assert part in refused
    lines = log_lines(refused)
    assert 2 <= len(lines) <= 6 and lines == sorted(lines)
    assert all(TOKEN.format(ce=CE) in line for line in lines)
    assert OTHER not in refused and CE not in down
    assert "It was still failing at" in down and f"resource {OTHER} is now down" in log_lines(down)[0]


def test_a_stall_has_lines_too(pool):
    Pilots(Ce(CE, 12, faults=((KILLS, 5, 8),)), Ce(OTHER, 12), hours=10, run=(0.5, 1)).read_into(pool)
    ticket = tickets(pool)[CE]
    assert "worker nodes" in ticket and log_lines(ticket)
    assert all("return value 1" in line for line in log_lines(ticket))


def test_a_submit_hosts_ticket_blames_no_site(pool):
    Day(Fault(A, TOKEN, 1, 2), hours=3, jobs_per_hour=30).read_into(pool)
    ticket = tickets(pool)[A]
    assert "The submit host's" in ticket and "its token or proxy" in ticket and "map file" not in ticket
    assert {line.split()[2] for line in log_lines(ticket)} == {A}


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("DENIED from server for user alice@example.org using method SSL", "using method SSL"),
        ("no mapping for '/DC=org/DC=example/CN=Alice Liddell' in the file", "in the file"),
        ("no mapping for CN=Alice Liddell,O=Example; giving up", "giving up"),
        ("cannot read /eos/user/a/alice/thesis.root: (errno 5)", "(errno 5)"),
        ("cannot read /var/lib/condor/home/alice/x: (errno 5)", "/var/lib/condor/"),
        ("cannot write /data/execute/dir_77/alice.root: (errno 28)", "/data/execute/dir_77/"),
        ("cannot write /var/lib/condor-ce/spool/77/0/alice.sh: (errno 28)", "/var/lib/condor-ce/spool/77/"),
        ("cannot get https://store.example.org/alice/in.dat?authz=swordfish now", "https://store.example.org/"),
        ("Failed to execute '/cvmfs/sw/run' with arguments --for alice: (errno=2)", "/cvmfs/sw/run"),
        ("Error from slot1_2@wn7.example.org: login with password=swordfish failed", "slot1_2@wn7.example.org"),
        ("held \x1b[2J(by user alice)\nSubject: another", "Subject: another"),
    ],
)
def test_a_ticket_has_no_secret_and_names_no_user(pool, text, kept):
    pool.read({"GridmanagerLog.pilot": resource(1, CE, "now down")})
    (incident,) = Answers(pool.store, pool.config).outages().found["incidents"]
    ticket = ticket_text(pool.store, incident | {"evidence": [text]})
    assert kept in " ".join(ticket.split())
    assert not any(word in ticket.lower() for word in ("alice", "swordfish", "\x1b", "\nsubject"))


def test_the_owner_of_a_quoted_job_is_not_named_and_no_other_hold_is_quoted(pool):
    reason = "submission command failed (exit code = 1) (stderr:sbatch: error: no account of carol)"
    times = [(f"{job}.0", 1 + job / 30) for job in range(1, 9)]
    log = "".join(routed(job, clock(at), CE) + held(job, clock(at), reason) for job, at in times)
    log += routed("9.0", clock(1.03), CE) + held("9.0", clock(1.034), MEMORY)
    pool.read({"EventLog": log, "GridmanagerLog.carol": "03/10/26 01:02:00 [77] Found job 1.0 --- inserting\n"})
    ticket = tickets(pool)[CE]
    assert "no account of <user>" in ticket and "carol" not in ticket and "memory" not in ticket


def test_a_listing_gives_a_ticket_too_and_a_bad_node_is_named(pool):
    reason = "Error from slot1@wn7.example.org: Error running docker job: no room for the image of carol"
    ads = (ad(f"{job}.0", "10:00:00", f"09:5{job}:00", reason, owner="carol") for job in range(1, 9))
    pool.read({"q.txt": "".join(ads)})
    errors, _, checks = tickets(pool)[CE].partition("The errors:")[2].partition("Please check:")
    assert "no room for the image of <user>" in errors and "The worker node wn7.example.org" in checks


def test_the_command_prints_it_and_needs_an_incident(logpipe, logs):
    (logs / "GridmanagerLog.pilot").write_text(resource(1, CE, "now down"))
    logpipe("ingest", "--timezone", "UTC", logs)
    (incident,) = logpipe.json("outages")["incidents"]
    assert logpipe("outages", "--incident", incident["id"], "--ticket").stdout.startswith(f"Subject: CE {CE} is down")
    assert "needs --incident" in logpipe("outages", "--ticket", status=2).stderr
