"""Each panel's search on real servers, and its numbers against those of the commands."""

from collections import Counter
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import pytest

from tests.analysis import condor
from tests.dashboards.searches import MISSING, PRODUCTS, rendered, run, searches
from tests.support.command import Logpipe, eventually
from tests.support.servers import call, unique_prefix

EXAMPLES = Path(__file__).parents[2] / "examples/logpipe.toml"
DAY = "2026-03-10T00:00:00Z", "2026-03-11T00:00:00Z"
LATER = "2026-03-12T00:00:00Z", "now+1d"

# The example day ends with all well, and is read by no running agent.
EMPTY_FOR_THE_EXAMPLES = {"incidents-open", "incidents-open-list", "holds-now", "agents", "unparsed-list"}

pytestmark = pytest.mark.parametrize("product", PRODUCTS)


class Loaded:
    def __init__(self, url, prefix, folder, *flags):
        self.url, self.prefix = url, prefix
        self.logpipe = Logpipe(folder / "data", "--es", url, "--index-prefix", prefix, *flags)
        self.says = cache(self.logpipe.json)
        self.panels = {product: searches(rendered(product, prefix)) for product in PRODUCTS}

    def correlate(self):
        self.logpipe("correlate")
        call(self.url, "POST", f"/{self.prefix}-*/_refresh")

    def rows(self, product, panel, during=DAY, **options):
        return [row for layer in self.panels[product][panel] for row in run(self.url, layer, *during, **options)]

    def totals(self, product, panel, metric, *by, **options):
        """The metric, added up over the groups that are not in `by`."""
        sums = Counter()
        for row in self.rows(product, panel, **options):
            sums[tuple(row[name] for name in by) if len(by) != 1 else row[by[0]]] += row.get(metric) or 0
        return dict(+sums) if by else sums[()]

    def shows_something(self, product, panel, during):
        """Every layer has rows, and every column a value in one of them."""
        for layer in self.panels[product][panel]:
            rows = run(self.url, layer, *during)
            wanted = {*layer.columns, *(metric.label for metric in layer.metrics.values())} - {"Given name"}
            if not wanted <= {name for row in rows for name, value in row.items() if value is not None}:
                return False
        return True


@contextmanager
def loading(url, folders, *flags):
    with unique_prefix(url) as prefix:
        yield Loaded(url, prefix, folders.mktemp("panels"), *flags)


@pytest.fixture(scope="module")
def examples(server_url, tmp_path_factory):
    with loading(server_url, tmp_path_factory, "--config", EXAMPLES) as store:
        store.logpipe("ingest")
        store.correlate()
        yield store


@pytest.fixture(scope="module")
def trouble(server_url, tmp_path_factory):
    """A running agent, a CE that stays down, a job that is held twice, and two schedds that list the same ids."""
    logs = tmp_path_factory.mktemp("logs")
    twice = [condor.held("1.0", "09:00:00"), condor.released("1.0", "09:05:00"), condor.held("1.0", "09:10:00")]
    (logs / "EventLog").write_text("".join([condor.submitted("1.0", "08:00:00"), "Not a record\n...\n", *twice]))
    downs = [
        f"03/10/26 {at} [77] resource {condor.CE} is {how} down\n"
        for at, how in (("09:00:00", "now"), ("09:30:00", "still"))
    ]
    (logs / "GridmanagerLog.alice").write_text("".join(downs))
    for host in (condor.HOST, "submit2.example.org"):
        listings = [
            condor.job_table(
                at, {"1.0": "H", "2.0": "I"}, host, "runpilot2-wrapper.sh -s ONE -r ONE_QUEUE -q ONE_QUEUE -j managed"
            )
            for at in ("09:15:00", "09:20:00", "09:25:00")
        ]
        (logs / f"{host}.txt").write_text("".join(listings))
    with loading(server_url, tmp_path_factory) as store:
        with store.logpipe.running(logs, "--host", condor.HOST, "--year", 2026):
            eventually(lambda: store.logpipe.count("event.dataset:logpipe.heartbeat"))
        store.logpipe("ingest", logs, "--host", condor.HOST, "--year", 2026)
        store.correlate()
        yield store


def test_the_examples_fill_every_panel_but_those_for_present_trouble(examples, product):
    empty = {panel for panel in examples.panels[product] if not examples.shows_something(product, panel, DAY)}
    assert empty == EMPTY_FOR_THE_EXAMPLES


def test_present_trouble_fills_the_others(trouble, product):
    assert {panel for panel in EMPTY_FOR_THE_EXAMPLES if not trouble.rows(product, panel, (DAY[0], LATER[1]))} == set()
    assert trouble.shows_something(product, "agents", LATER)
    assert trouble.shows_something(product, "unparsed-list", DAY)


def test_holds_are_those_of_the_command(examples, product):
    said = examples.says("holds")
    causes = said["causes"]
    assert (
        examples.totals(product, "holds-total", "Holds") == len(examples.rows(product, "holds-list")) == said["holds"]
    )
    assert [
        (row["hold.cluster.id"], row["hold.cluster.template"], row["Holds"], row["First"], row["Last"])
        for row in examples.rows(product, "holds-causes")
    ] == [(each["id"], each["template"], each["holds"], each["first_seen"], each["last_seen"]) for each in causes]
    assert examples.totals(product, "holds-over-time", "Holds", "hold.category") == {
        each["category"]: each["holds"] for each in causes
    }
    for panel, field, key in (
        ("holds-by-ce", "ce.host", "ces"),
        ("holds-by-site", "site.name", "sites"),
        ("sites", "site.name", "sites"),
        ("holds-by-owner", "job.submit_host", "submit_hosts"),
    ):
        assert examples.totals(product, panel, "Holds", field) == sum(
            (Counter(each[key]) for each in causes), Counter()
        )


def test_incidents_and_their_holds_are_those_of_the_command(examples, product):
    incidents = examples.says("outages")["incidents"]
    caused = {(each["id"], hold["submit_host"], hold["job_id"]) for each in incidents for hold in each["holds"]}
    listed = examples.rows(product, "incidents-holds")
    assert {(row["incident.id"], row["job.submit_host"], row["job.id"]) for row in listed} == caused
    assert examples.totals(product, "holds-by-incidents", "Holds") == len(caused)
    assert examples.totals(product, "incidents-total", "Incidents") == len(incidents)
    assert examples.totals(product, "incidents-undeclared", "Incidents") == sum(
        not each["declared"] for each in incidents
    )
    assert examples.totals(product, "incidents-and-holds", "Holds from incidents") == len(caused)
    assert examples.totals(product, "incidents-and-holds", "Other holds") == examples.says("holds")["holds"] - len(
        caused
    )
    assert examples.totals(product, "incidents-and-holds", "Length of incident", "@timestamp", interval="1s") == {
        each["start"]: each["duration_seconds"] for each in incidents
    }


def queues_at(examples, clock, system):
    """The command's queues at that time, and a range around the snapshots that they are from."""
    queues = [
        each for each in examples.says("queues", "--until", f"2026-03-10T{clock}")["queues"] if each["system"] == system
    ]
    start = min(datetime.fromisoformat(each["snapshot_time"]) for each in queues) - timedelta(seconds=1)
    return queues, (start.isoformat(), f"2026-03-10T{clock}:00Z")


def test_pilots_are_those_of_the_command(examples, product):
    queues, during = queues_at(examples, "11:20", "htcondor")
    for panel, metric, key in (
        ("harvester-held", "Held pilots", "held"),
        ("harvester-states", "Held", "held"),
        ("harvester-states", "Running", "running"),
    ):
        said = {(each["source"], each["name"]): each[key] for each in queues if each[key]}
        assert examples.totals(product, panel, metric, "job.submit_host", "job.queue", during=during) == said != {}


def test_slurm_is_as_the_command_says(examples, product):
    queues, during = queues_at(examples, "11:20", "slurm")
    reasons = {(each["name"], why): jobs for each in queues for why, jobs in each["details"]["reasons"].items()}
    by = "slurm.account", "slurm.reason_code"
    assert examples.totals(product, "slurm-reasons", "Pending jobs", *by, during=during) == reasons
    assert examples.totals(product, "slurm-waiting", "Pending jobs", during=during) == sum(
        each["pending"] for each in queues
    )
    shares = examples.rows(product, "slurm-shares", (DAY[0], during[1]))
    assert {row["slurm.account"]: (row["LevelFS"], row["Over its share"]) for row in shares} == {
        each["name"]: (each["details"]["level_fs"], each["details"]["over_share"]) for each in queues
    }


def test_lsf_jobs_are_at_the_time_of_their_listing(examples, product):
    queues, during = queues_at(examples, "12:20", "lsf")
    said = {each["name"]: each["pending"] for each in queues if each["pending"]}
    for panel in ("lsf-waiting", "lsf-reasons"):
        assert examples.totals(product, panel, "Pending jobs", "job.queue", during=during) == said != {}


@pytest.mark.parametrize("clock", ["11:20", "17:10"])
def test_yarn_is_as_the_command_says(examples, product, clock):
    queues, during = queues_at(examples, clock, "yarn")
    hindered = {each["name"]: 1 for each in queues if each["severity"] != "ok"}
    assert examples.totals(product, "yarn-hindered", "Queues", "yarn.queue.name", during=during) == hindered != {}
    shares = examples.rows(product, "yarn-shares", (DAY[0], during[1]))
    assert {row["yarn.queue.name"]: (row["Capped by"], row["As of"]) for row in shares} == {
        each["name"]: (each["details"]["capped_by"], each["snapshot_time"]) for each in queues
    }
    waits = {row["yarn.queue.name"]: row["Waits for"] for row in shares}
    assert (waits["root.analytics"], waits["root.production"]) == (
        "max_share",
        "nothing" if clock < "14" else "its_share",
    )


def test_a_queue_at_its_cap_uses_that_much_however_many_dumps_an_interval_has(examples, product):
    rows = examples.rows(product, "yarn-memory", ("2026-03-10T11:00:00Z", "2026-03-10T13:00:00Z"), interval="1d")
    assert [row["In use (MiB)"] for row in rows if row["yarn.queue.name"] == "root.analytics"] == [128 * 1024]


def test_accounting_is_as_the_command_says_in_any_time_range(examples, product):
    totals = examples.says("accounting")["totals"]
    for panel, metric, key in (
        ("accounting-jobs", "Jobs published", "jobs"),
        ("accounting-lost-jobs", "Jobs lost", "lost_jobs"),
        ("accounting-hours", "HS23-hours published", "hs23_hours"),
        ("accounting-lost-hours", "HS23-hours lost", "lost_hs23_hours"),
    ):
        said = {each["vo"] or MISSING: each[key] for each in totals if each[key]}
        assert examples.totals(product, panel, metric, during=LATER) == pytest.approx(sum(said.values()))
        assert examples.totals(product, "accounting-months", metric, "vo.name", during=LATER) == said


def test_jobs_and_findings_add_up_to_the_commands_totals(examples, product):
    said = examples.says("accounting")
    hours = {each["vo"]: each["hs23_hours"] for each in said["totals"] if each["jobs"]}
    work = examples.totals(product, "accounting-work", "HS23-hours published", "vo.name")
    assert work == pytest.approx(hours, abs=0.01)
    assert examples.totals(product, "sites", "Jobs published") == sum(each["jobs"] for each in said["totals"])
    jobs = {finding: len(ids) for finding, ids in said["findings"].items()}
    assert examples.totals(product, "accounting-fixes", "Jobs", "accounting.finding") == jobs


def test_a_source_that_fell_silent_before_the_range_still_shows_its_last_event(examples, product):
    rows = [row for row in examples.rows(product, "sources", LATER) if row["event.dataset"] == "apel.blah"]
    newest = examples.says("search", "event.dataset:apel.blah", "--limit", 1)
    assert [(row["host.name"], row["Last event"]) for row in rows] == [(newest["host.name"], newest["@timestamp"])]


def test_what_began_before_the_range_and_goes_on_is_shown_as_now(trouble, product):
    said = trouble.says("holds")
    assert trouble.totals(product, "holds-total", "Holds") == said["holds"] == 3
    assert trouble.totals(product, "holds-total", "Holds", during=LATER) == 0
    assert trouble.totals(product, "holds-now", "Jobs, in any time range", during=LATER) == said["still_held"] == 2
    assert [row["ce.host"] for row in trouble.rows(product, "incidents-open-list", LATER)] == [condor.CE]


def test_a_pilot_counts_once_in_three_listings_and_apart_from_its_namesake_on_another_schedd(trouble, product):
    assert trouble.totals(product, "harvester-held", "Held pilots", "job.queue", interval="1h") == {"ONE_QUEUE": 2}
    states = trouble.rows(product, "harvester-states")
    assert [(row["Pilots"], row["Held"], row["Idle"], row["Running"]) for row in states] == [(2, 1, 1, 0)] * 2
