"""Each panel's search on real servers, and its numbers against those of the commands."""

from collections import Counter
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import pytest

import logpipe
from logpipe.dashboards.definition import outages
from logpipe.errors import StoreUnavailableError
from tests.analysis import condor
from tests.analysis.farms import Farm
from tests.analysis.outage_days import DOWN, TOKEN, Day, Fault, downtime
from tests.analysis.test_queues_batch import bjobs
from tests.dashboards.searches import MISSING, PRODUCTS, rendered, run, searches
from tests.support.command import Logpipe, eventually
from tests.support.servers import call, unique_prefix

EXAMPLES = Path(__file__).parents[2] / "examples/logpipe.toml"
DAY = "2026-03-10T00:00:00Z", "2026-03-11T00:00:00Z"
LATER = "2026-03-12T00:00:00Z", "now+1d"
EVER = "2026-03-01T00:00:00Z", "now+1d"

# The example day ends with all well, and is read by no running agent.
EMPTY_FOR_THE_EXAMPLES = {
    *("incidents-open", "incidents-open-list", "holds-now", "holds-actions"),
    *("suspect-nodes", "lsf-reasons", "agents", "unparsed-list"),
}

FACTORY = "factory1.example.org"
NORTH_CE, EAST_CE, NOWHERE_CE = "ce1.north.example.org", "ce2.east.example.org", "ce3.example.org"
CONFIG = f"""
timezone = "UTC"
heartbeat_interval = "1h"
sites = {{"*.north.example.org" = "NORTH"}}
input = [
    {{paths = "{condor.HOST}", host = "{condor.HOST}", year = 2026, site = "CENTRE"}},
    {{paths = "{FACTORY}", host = "{FACTORY}", year = 2026}},
    {{paths = "factory2.example.org", host = "factory2.example.org", year = 2026}},
    {{paths = "batch", host = "batch.example.org", site = "NORTH"}},
]
"""
FIELD_OF_FLAG = {"site": "site.name", "ce": "ce.host", "incident": "incident.id"}

pytestmark = pytest.mark.parametrize("product", PRODUCTS)


class Loaded:
    def __init__(self, url, prefix, folder, config, client):
        self.url, self.prefix, self.client = url, prefix, client
        self.logpipe = Logpipe(folder / "data", "--es", url, "--index-prefix", prefix, "--config", config)
        self.says = cache(lambda command, **flags: getattr(client, command)(**flags))
        self.panels = {product: searches(rendered(product, prefix)) for product in PRODUCTS}

    def load(self):
        self.logpipe("ingest")
        self.logpipe("correlate")
        call(self.url, "POST", f"/{self.prefix}-*/_refresh")

    def has_a_sites_heartbeat(self):
        with suppress(StoreUnavailableError):  # while the agent's first indices are being made
            return self.client.search("event.dataset:logpipe.heartbeat AND site.name:NORTH")

    def rows(self, product, panel, during=DAY, **options):
        return [row for layer in self.panels[product][panel] for row in run(self.url, layer, *during, **options)]

    def totals(self, product, panel, metric, *by, **options):
        """The metric, added up over the groups that are not in `by`."""
        sums = Counter()
        for row in self.rows(product, panel, **options):
            sums[tuple(row[name] for name in by) if len(by) != 1 else row[by[0]]] += row.get(metric) or 0
        return dict(+sums) if by else sums[()]

    def shows_something(self, product, panel, during):
        """Every layer has rows, and every column a value in one of them. A local batch system's node has no CE."""
        for layer in self.panels[product][panel]:
            rows = run(self.url, layer, *during)
            wanted = {*layer.columns, *(metric.label for metric in layer.metrics.values())}
            wanted -= {"ce.host"} if panel == "suspect-nodes" else set()
            if not wanted <= {name for row in rows for name, value in row.items() if value is not None}:
                return False
        return True


@contextmanager
def loading(url, folders, config):
    with unique_prefix(url) as prefix, logpipe.open(es=url, index_prefix=prefix, config=config) as client:
        yield Loaded(url, prefix, folders.mktemp("panels"), config, client)


@pytest.fixture(scope="module")
def examples(server_url, tmp_path_factory):
    with loading(server_url, tmp_path_factory, EXAMPLES) as store:
        store.load()
        yield store


def troubled_files():
    """A factory fails at three CEs from 1:00 to 2:00. One of them, whose site only its downtime names, is down from
    3:00 to 4:00. Another schedd has a CE that stays down, a job that is held twice, and the same ids as a third.
    """
    faults = Fault(FACTORY, TOKEN, 1, 2), Fault(EAST_CE, DOWN, 3, 4)
    day = Day(*faults, hosts=(FACTORY, "factory2.example.org"), ces=(NORTH_CE, EAST_CE, NOWHERE_CE), hours=5)
    twice = [condor.held("1.0", "09:00:00"), condor.released("1.0", "09:05:00"), condor.held("1.0", "09:10:00")]
    downs = (
        f"03/10/26 {at} [77] resource {condor.CE} is {how} down\n"
        for at, how in (("09:00:00", "now"), ("09:30:00", "still"))
    )
    files = {
        "logpipe.toml": CONFIG,
        f"{condor.HOST}/EventLog": "".join([condor.submitted("1.0", "08:00:00"), "Not a record\n...\n", *twice]),
        f"{condor.HOST}/GridmanagerLog.alice": "".join(downs),
        "batch/downtimes.xml": downtime(EAST_CE, 3, 4).replace("NORTH", "EAST"),
        "batch/bjobs.log": f"2026-03-10T09:00:00Z\n{bjobs(1, 'Job slot limit reached: 3 hosts', 'Closed: 1 host')}",
        "batch/sacct.txt": Farm(nodes=12, jobs=250, can_hold=False).sacct(),
    }
    command = "runpilot2-wrapper.sh -s ONE -r ONE_QUEUE -q ONE_QUEUE -j managed"
    listings = {
        "09:15:00": {"1.0": "H", "2.0": "I"},
        "09:20:00": {"1.0": "H", "2.0": "I"},
        "09:25:00": {"1.0": "H", "2.0": "R"},
    }
    for host in (condor.HOST, "submit2.example.org"):
        files[f"{condor.HOST}/{host}.txt"] = "".join(
            condor.job_table(*each, host, command) for each in listings.items()
        )
    statuses = {f"{job}.0": "H" if (FACTORY, f"{job}.0") in faults[0].holds else "I" for job in range(1, 300)}
    files[f"{FACTORY}/q.txt"] = condor.job_table("05:00:00", statuses, FACTORY)
    return files | {name: text for host in day.hosts for name, text in day.files(host).items()}


@pytest.fixture(scope="module")
def trouble(server_url, tmp_path_factory):
    logs = tmp_path_factory.mktemp("logs")
    for name, text in troubled_files().items():
        (logs / name).parent.mkdir(exist_ok=True)
        (logs / name).write_text(text)
    with loading(server_url, tmp_path_factory, logs / "logpipe.toml") as store:
        with store.logpipe.running():
            eventually(store.has_a_sites_heartbeat)
        store.load()
        yield store


CHOICES = {
    "nothing": {},
    "a site": {"site": "NORTH"},
    "a site that only a downtime names": {"site": "EAST"},
    "a CE": {"ce": EAST_CE},
    "a CE with no incident of its own": {"ce": NOWHERE_CE},
    "a CE's incident": {"incident": EAST_CE},
    "a submit host's incident": {"incident": FACTORY},
    "minutes within an incident": {"since": "2026-03-10T03:20:00Z", "until": "2026-03-10T03:40:00Z"},
    "a CE within a submit host's incident": {
        "ce": NORTH_CE,
        "since": "2026-03-10T01:10:00Z",
        "until": "2026-03-10T01:50:00Z",
    },
    "a day after the last sign of an open incident": {"since": LATER[0], "until": "2026-03-13T00:00:00Z"},
}


@pytest.fixture(params=CHOICES.values(), ids=CHOICES)
def chosen(request, trouble):
    """A command's flags, and the same choice as a dashboard's filters and time range."""
    flags = dict(request.param)
    if subject := flags.get("incident"):
        (flags["incident"],) = (
            each["id"] for each in trouble.says("outages")["incidents"] if each["subject"] == subject
        )
    filters = {field: flags[flag] for flag, field in FIELD_OF_FLAG.items() if flag in flags}
    return flags, {"filters": filters, "during": (flags.get("since", EVER[0]), flags.get("until", EVER[1]))}


def test_the_examples_fill_every_panel_but_those_for_present_trouble(examples, product):
    empty = {panel for panel in examples.panels[product] if not examples.shows_something(product, panel, DAY)}
    assert empty == EMPTY_FOR_THE_EXAMPLES


def test_present_trouble_fills_the_others(trouble, product):
    assert {panel for panel in EMPTY_FOR_THE_EXAMPLES if not trouble.shows_something(product, panel, EVER)} == set()


def test_incidents_are_those_of_the_command_whatever_is_chosen(trouble, product, chosen):
    flags, view = chosen
    incidents = {each["id"]: each for each in trouble.says("outages", **flags)["incidents"]}
    assert trouble.totals(product, "incidents-total", "Incidents", **view) == len(incidents) > 0
    undeclared = sum(not each["declared"] for each in incidents.values())
    assert trouble.totals(product, "incidents-undeclared", "Incidents", **view) == undeclared
    listed = trouble.rows(product, "incidents-list", **view)
    assert {row["incident.id"]: (row["Start"], row["End"], row["Holds at all sites"]) for row in listed} == {
        id_: (each["start"], each["end"], len(each["holds"])) for id_, each in incidents.items()
    }
    explained = trouble.rows(product, "incidents-advice", **view)
    assert {row["incident.id"]: (row["Whose fault"], row["Advice"]) for row in explained} == {
        id_: (each["fault"], each["advice"]) for id_, each in incidents.items()
    }
    assert {row["incident.id"] for row in trouble.rows(product, "incidents-errors", **view)} == incidents.keys()
    by_site = trouble.totals(product, "sites", "Incidents", "site.name", **view)
    assert by_site.get(flags.get("site"), len(incidents)) == len(incidents) >= max(by_site.values())


def test_holds_are_those_of_the_command_whatever_is_chosen(trouble, product, chosen):
    flags, view = chosen
    said = trouble.says("holds", **flags)
    assert len(trouble.rows(product, "holds-list", **view)) == said["holds"]
    for panel in ("holds-total", "holds-over-time", "holds-causes", "holds-by-ce", "holds-by-owner", "sites"):
        assert trouble.totals(product, panel, "Holds", **view) == said["holds"], panel
    caused = Counter(row["incident.id"] for row in trouble.rows(product, "incidents-holds", **view))
    assert caused == sum((Counter(each["incidents"]) for each in said["causes"]), Counter())
    assert trouble.totals(product, "holds-by-incidents", "Holds", **view) == caused.total()
    if "since" not in flags:
        assert trouble.totals(product, "incidents-list", "Holds that pass the filters", "incident.id", **view) == caused


def test_actions_are_those_of_the_command_whatever_is_chosen(trouble, product, chosen):
    flags, view = chosen
    said = trouble.says("holds", **{flag: flags[flag] for flag in FIELD_OF_FLAG if flag in flags})
    assert trouble.totals(product, "holds-now", "Jobs, in any time range", **view) == said["still_held"]
    advised = Counter()
    for each in (each for cause in said["causes"] for each in cause["actions"]):
        advised[each["action"] or "unknown", each["advice"]] += each["jobs"]
    assert trouble.totals(product, "holds-actions", "Jobs", "advice.action", "advice.text", **view) == advised != {}


def test_every_panel_about_outages_follows_a_declared_incident_its_ce_and_its_site(trouble, product):
    (incident,) = (each for each in trouble.says("outages")["incidents"] if each["declared"])
    panels = [panel.id for row in outages.DASHBOARD.rows for panel in row.panels if panel is not outages.OPEN_NOW]
    during = "2026-03-10T03:05:00Z", "2026-03-10T03:55:00Z"
    for filters in ({"incident.id": incident["id"]}, {"ce.host": EAST_CE}, {"site.name": "EAST"}):
        empty = [panel for panel in panels if not trouble.rows(product, panel, during, filters=filters)]
        assert empty == ["incidents-undeclared"]
        (row,) = trouble.rows(product, "downtimes-list", filters=filters)
        assert (row["ce.host"], row["Severity"], row["Description"]) == (EAST_CE, "outage", "New disks")


@pytest.mark.parametrize("flags", [{}, {"site": "NORTH"}, {"site": "EAST"}, {"ce": NOWHERE_CE}], ids=str)
def test_rates_are_those_of_the_command(trouble, product, flags):
    said = trouble.says("jobs", by="ce", **flags)
    view = {"during": EVER, "filters": {FIELD_OF_FLAG[flag]: value for flag, value in flags.items()}}
    for key in ("started", "failed", "held"):
        assert trouble.totals(product, f"rates-{key}", key.capitalize(), **view) == said[key]
    for key in ("failed", "held", "succeeded"):
        by_ce = {each["name"] or MISSING: each[key] for each in said["groups"] if each[key]}
        for panel in ("rates-by-ce", "rates-places"):
            assert trouble.totals(product, panel, key.capitalize(), "ce.host", **view) == by_ce
        for panel in ("rates-over-time", "rates-by-site", "rates-users", *["rates-ways"] * (key != "succeeded")):
            assert trouble.totals(product, panel, key.capitalize(), **view) == said[key]
    suspects = {row["rate.node"][0] for row in trouble.rows(product, "suspect-nodes", **view)}
    assert suspects == {each["node"] for each in said["suspects"]}


@pytest.mark.parametrize("site", ["NORTH", "EAST"])
def test_a_sites_waiting_jobs_are_those_of_the_command_though_the_listing_names_no_ce(trouble, product, site):
    pending = sum(each["pending"] for each in trouble.says("queues", site=site)["queues"] if each["system"] != "lsf")
    assert trouble.totals(product, "harvester-states", "Pending", filters={"site.name": site}) == pending > 0


def test_an_agent_is_shown_as_silent_however_long_ago_it_stopped(trouble, product):
    beats = {
        "stopped": ("2026-01-01T00:00:00.000Z", {"heartbeat.overdue": "2026-01-01T00:03:05.000Z"}),
        "stopped, of 0.1.0": ("2026-01-01T00:00:00.000Z", {}),
        "ahead": ("2099-01-01T00:00:00.000Z", {"heartbeat.overdue": "2099-01-01T00:03:05.000Z"}),
        "rare": ("2026-01-01T00:00:00.000Z", {"heartbeat.overdue": "2099-01-01T00:00:00.000Z"}),
        "of 0.1.0": (datetime.now(UTC).isoformat(), {}),
    }
    index = f"/{trouble.prefix}-logpipe.heartbeat-{datetime.now(UTC):%Y.%m}"
    about = {"event.dataset": "logpipe.heartbeat", "host.name": "old", "heartbeat.interval_seconds": 60}
    for number, (name, (time, more)) in enumerate(beats.items()):
        call(
            trouble.url, "PUT", f"{index}/_doc/{number}", {"@timestamp": time, "heartbeat.input": name, **about, **more}
        )
    call(trouble.url, "POST", f"{index}/_refresh")
    rows = trouble.rows(product, "agents", LATER, filters={"host.name": "old"})
    for number in range(len(beats)):
        call(trouble.url, "DELETE", f"{index}/_doc/{number}")
    call(trouble.url, "POST", f"{index}/_refresh")
    assert {row["heartbeat.input"]: row["Alive (1) or silent (0)"] for row in rows} == {
        name: name in ("rare", "of 0.1.0") for name in beats
    }


def test_holds_are_those_of_the_command(examples, product):
    said = examples.says("holds")
    causes = said["causes"]
    assert (
        examples.totals(product, "holds-total", "Holds") == len(examples.rows(product, "holds-list")) == said["holds"]
    )
    assert [
        (row["hold.cluster.id"], row["hold.cluster.title"], row["Holds"], row["First"], row["Last"])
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
        each for each in examples.says("queues", until=f"2026-03-10T{clock}")["queues"] if each["system"] == system
    ]
    start = min(datetime.fromisoformat(each["snapshot_time"]) for each in queues) - timedelta(seconds=1)
    return queues, (start.isoformat(), f"2026-03-10T{clock}:00Z")


def test_queues_are_now_as_the_command_says_in_any_time_range(examples, product):
    queues = examples.says("queues")["queues"]
    for each in queues:
        each["label"] = each["name"] if each["kind"] == "queue" else f"{each['kind']} {each['name']}"

    def shown(panel, *columns):
        rows = examples.rows(product, panel, LATER)
        return {(row["queue.source"], row["queue.name"], *(row[name] for name in columns)) for row in rows}

    def said(chosen, *keys):
        return {(each["source"], each["label"], *(each[key] for key in keys)) for each in chosen}

    troubled = [each for each in queues if each["severity"] != "ok"]
    assert shown("queues-trouble", "queue.severity", "Why") == said(troubled, "severity", "why") != set()
    pilots = [each for each in queues if each["system"] == "htcondor"]
    assert shown("harvester-states", "Pending", "Held", "Running") == said(pilots, "pending", "held", "running")


def test_the_reasons_for_waiting_now_are_those_of_the_command(examples, trouble, product):
    for store, system, label in ((examples, "slurm", "account {}"), (trouble, "lsf", "{}")):
        queues = [each for each in store.says("queues")["queues"] if each["system"] == system]
        said = {
            (each["source"], label.format(each["name"]), reason): jobs
            for each in queues
            for reason, jobs in each["details"]["reasons"].items()
        }
        by = "queue.source", "queue.name", "queue.reason"
        assert store.totals(product, f"{system}-reasons", "Waiting jobs", *by, during=LATER) == said != {}


def test_held_pilots_are_those_of_the_command(examples, product):
    queues, during = queues_at(examples, "11:20", "htcondor")
    said = {(each["source"], each["name"]): each["held"] for each in queues if each["held"]}
    by = "job.submit_host", "job.queue"
    assert examples.totals(product, "harvester-held", "Held pilots", *by, during=during) == said != {}


def test_slurm_is_as_the_command_says(examples, product):
    queues, during = queues_at(examples, "11:20", "slurm")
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
    assert examples.totals(product, "lsf-waiting", "Pending jobs", "job.queue", during=during) == said != {}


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


@pytest.mark.parametrize("filters", [{}, {"site.name": "NORTH"}, {"ce.host": "ce01.north.example.org"}], ids=str)
def test_accounting_is_as_the_command_says_in_any_time_range(examples, product, filters):
    totals, view = examples.says("accounting")["totals"], {"during": LATER, "filters": filters}
    cases = sum(map(len, examples.says("accounting")["findings"].values()))
    assert examples.totals(product, "accounting-fixes", "Jobs", filters=filters) == cases
    for panel, metric, key in (
        ("accounting-jobs", "Jobs published", "jobs"),
        ("accounting-lost-jobs", "Jobs lost", "lost_jobs"),
        ("accounting-hours", "HS23-hours published", "hs23_hours"),
        ("accounting-lost-hours", "HS23-hours lost", "lost_hs23_hours"),
    ):
        said = {each["vo"] or MISSING: each[key] for each in totals if each[key]}
        for each in (panel, "accounting-ces"):
            assert examples.totals(product, each, metric, **view) == pytest.approx(sum(said.values()))
        assert examples.totals(product, "accounting-months", metric, "vo.name", **view) == said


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
    (newest,) = examples.client.search("event.dataset:apel.blah", limit=1)
    assert [(row["host.name"], row["Last event"]) for row in rows] == [(newest["host.name"], newest["@timestamp"])]


def test_a_pilot_counts_once_in_three_listings_and_apart_from_its_namesake_on_another_schedd(trouble, product):
    assert trouble.totals(product, "harvester-held", "Held pilots", "job.queue", interval="1h") == {"ONE_QUEUE": 2}
    states = trouble.rows(product, "harvester-states", filters={"queue.name": "ONE_QUEUE"})
    assert [(row["Pending"], row["Held"], row["Running"]) for row in states] == [(0, 1, 1)] * 2
