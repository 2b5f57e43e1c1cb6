"""Why work waits in YARN. The states are of the kinds that Hadoop 3.4.1's FairScheduler reaches."""

import random
from dataclasses import replace

import orjson
import pytest

from logpipe.analysis.queues.sources import find_queues
from logpipe.analysis.queues.yarn import history
from logpipe.parsers.times import iso
from logpipe.stores.base import Write, month_of
from logpipe.stores.window import Window
from tests.analysis.condor import ms
from tests.analysis.yarn_logs import FED, HOG, NOTHING, STARVED, Leaf, accepted, blocks, line, resource, starting

START, STEP = ms("10:00:00"), 13_000
A, IN_TEAM = "root.a", "root.team.a"
IDLE = blocks(Leaf(A, running=0, masters=NOTHING))
GPUS = {"cluster": (128, 64, 4), "policy": "DRF"}
UNPLACED = blocks(Leaf(A, has=(1, 1), asks=(16, 8), fair=(64, 0)))
NO_NODES = blocks(starting(A, fair=NOTHING), cluster=NOTHING)


def read(pool, dumps, others="", step=STEP):
    pool.read({"rm.log": "".join(line(START + at * step, dump) for at, dump in enumerate(dumps)) + others})


def queues(pool, until_ms=None):
    (source,) = find_queues(pool.store, pool.config, Window(until_ms=until_ms))
    return {queue.name: queue for queue in source.queues}


def found(queue):
    return queue.severity, " ".join(queue.details["states"])


def since(queue):
    return {(state["since"], state["or_earlier"]) for state in queue.details["states"].values()}


def capped(cap, *others, **state):
    return blocks(Leaf(A, **{"fair": (cap[0], 0), **state}), *others, caps={A: cap})


def alone(**state):
    return blocks(Leaf(A, **{"fair": (64, 0), **state}))


TEAM = {"root.team": (24, 24)}
LIMITS = {
    "a cap that is filled exactly": (capped((20, 20), has=(20, 5), asks=(32, 8)), "capped_by", "its own MaxShare"),
    "a cap with a remainder": (capped((20, 20), has=(17, 5), asks=(32, 8)), "capped_by", "17 of 20 GiB in use"),
    "tasks of two cores under a cap": (capped((20, 64), has=(17, 9), asks=(80, 40)), "capped_by", "cap on memory"),
    "a cap that was lowered": (capped((4, 20), has=(9, 3), asks=(4, 1)), "capped_by", "9 of 4 GiB"),
    "a task larger than the cap": (capped((10, 64), has=(1, 1), asks=(36, 6)), "capped_by", "1 of 10 GiB"),
    "a cap in cores": (capped((60, 10), has=(5, 9), asks=(12, 24)), "capped_by", "9 of 10 cores"),
    "a cap in GPUs": (
        blocks(Leaf(A, has=(9, 3, 2), asks=(8, 2, 2), fair=(99, 60, 2)), caps={A: (99, 60, 2)}, **GPUS),
        "capped_by",
        "2 of 2 GPUs",
    ),
    "a parent's cap with a remainder": (
        blocks(Leaf(IN_TEAM, (9, 3), (24, 6), (12, 0)), Leaf("root.team.b", (13, 4), fair=(12, 0)), caps=TEAM),
        "capped_by",
        "the MaxShare of root.team for",
    ),
    "a grandparent's cap under wider ones": (
        blocks(
            Leaf("root.team.sub.a", (9, 3), (40, 10), (12, 0)),
            Leaf("root.team.b", (13, 4), fair=(12, 0)),
            caps=TEAM | {"root.team.sub": (40, 64), "root.team.sub.a": (30, 64)},
        ),
        "capped_by",
        "the MaxShare of root.team for",
    ),
    "a sibling that fills a parent's cap in GPUs": (
        blocks(
            Leaf(IN_TEAM, (1, 1), (8, 2, 2), (50, 30, 1)),
            Leaf("root.team.b", (9, 3, 2), fair=(50, 30, 1)),
            caps={"root.team": (100, 60, 2)},
            **GPUS,
        ),
        "capped_by starved_fair_share",
        "root.team.b holds 2 GPUs (fair share 1 GPU)",
    ),
    "a full cluster below the cap": (
        capped((24, 64), HOG, has=(1, 1), asks=(80, 20)),
        "starved_fair_share",
        "root.hog",
    ),
    "an AM share that is filled exactly": (
        alone(has=(16, 8), asks=(4, 2), running=4, waiting=2, masters=(8, 4), am_share=0.125),
        "am_blocked",
        "8 of 8 GiB",
    ),
    "an AM share with a remainder": (
        alone(has=(12, 6), asks=(6, 3), running=3, waiting=3, masters=(6, 3), am_share=0.1),
        "am_blocked",
        "6 of 6.4 GiB",
    ),
    "an AM share in cores": (
        alone(has=(15, 9), asks=(2, 4), running=3, waiting=2, masters=(3, 6), am_share=0.1),
        "am_blocked",
        "6 of 6 cores",
    ),
    "a master larger than the others": (
        alone(has=(5, 2), asks=(6, 2), waiting=1, am_share=0.1),
        "am_blocked",
        "1 of 6.4",
    ),
    "a first master that is too large": (blocks(starting(A, (4, 1), am_share=0.1)), "am_blocked", "0 of 3.2 GiB"),
    "masters whose demand reaches the cap": (
        capped((20, 20), has=(12, 4), asks=(90, 30), running=3, waiting=30, masters=(9, 3)),
        "am_blocked",
        "9 of 10 GiB",
    ),
    "maxRunningApps": (
        alone(has=(18, 6), asks=(3, 3), running=2, kept_back=3, masters=(2, 2)),
        "max_running_apps",
        "keeps back 3, by the limit of root.a (2 running)",
    ),
    "maxRunningApps with larger masters": (alone(has=(5, 2), asks=(8, 4), kept_back=2), "max_running_apps", "back 2"),
    "maxRunningApps of a parent": (
        blocks(
            Leaf(IN_TEAM, asks=(2, 2), fair=NOTHING, least=(8, 4), running=0, kept_back=2, masters=NOTHING),
            Leaf("root.team.b", has=(10, 4), running=2),
        ),
        "max_running_apps",
        "by the limit of root.team (2 running)",
    ),
    "kept-back masters whose demand reaches the cap": (
        capped((10, 10), has=(6, 2), asks=(22, 11), kept_back=11, masters=(2, 1)),
        "max_running_apps",
        "11 applications pending",
    ),
    "maxRunningApps and a cap": (
        capped((20, 64), has=(17, 5), asks=(22, 7), kept_back=2),
        "capped_by max_running_apps",
        "17 of 20 GiB",
    ),
    "maxRunningApps and a full cluster": (
        blocks(Leaf(A, has=(1, 1), asks=(38, 11), kept_back=2), HOG),
        "starved_fair_share max_running_apps",
        "has 1 of 37 GiB wanted",
    ),
    "no nodes": (NO_NODES, "no_nodes", "no nodes"),
    "a request that fits no node": (UNPLACED, "fits_no_node", "63 of 64 GiB and 63 of 64 cores free"),
    "room that is scattered over the nodes": (
        blocks(Leaf(A, has=(1, 1), asks=(12, 1)), Leaf("root.b", has=(41, 5))),
        "fits_no_node starved_fair_share",
        "root.b holds 41 GiB",
    ),
    "a full cluster": (STARVED, "starved_fair_share", "root.hog holds 63 GiB (fair share 32 GiB)"),
    "a min share": (
        blocks(Leaf(A, has=(20, 5), asks=(20, 5), least=(24, 6)), Leaf("root.b", has=(44, 11))),
        "starved_min_share",
        "short of memory",
    ),
    "all cores taken, under DRF": (
        blocks(starting(A, fair=(32, 32)), Leaf("root.b", has=(8, 64), fair=(32, 32)), policy="DRF"),
        "starved_fair_share",
        "root.b holds 64 cores",
    ),
    "all cores taken, which leaves no AM share": (
        blocks(starting(A), Leaf("root.b", has=(8, 64)), policy="FIFO"),
        "starved_fair_share",
        "short of cores, with 0 of 64 cores free",
    ),
    "all GPUs taken": (
        blocks(Leaf(A, (1, 1), (8, 2, 2), (64, 32, 2)), Leaf("root.b", (17, 5, 4), fair=(64, 32, 2)), **GPUS),
        "starved_fair_share",
        "has 0 of 2 GPUs wanted",
    ),
    "a weight of 0": (blocks(starting(A, fair=NOTHING), Leaf("root.b", has=(64, 16))), "no_fair_share", "root.b holds"),
}


@pytest.mark.parametrize(("dump", "states", "words"), LIMITS.values(), ids=LIMITS)
def test_the_true_limit_is_named_with_its_start(pool, dump, states, words):
    read(pool, [IDLE] * 2 + [dump] * 5)
    troubled, *others = queues(pool).values()
    assert (troubled.name[-2:], found(troubled)) == (".a", ("warning", states))
    assert words in troubled.why
    assert "the wait began at 2026-03-10 10:00 UTC" in troubled.why
    assert since(troubled) == {(iso(START + 2 * STEP), False)}
    assert {other.severity for other in others} <= {"ok"}


def test_the_flags_that_the_first_release_stored_do_not_decide_the_cause(each_pool):
    names = ("a cap with a remainder", "an AM share with a remainder", "maxRunningApps", "no nodes")
    read(each_pool, [LIMITS[name][0] for name in names for _ in range(5)])
    writes = []
    for event in each_pool.rows("yarn.queue"):
        old = {key: value for key, value in event.items() if not key.endswith(("waits_for", "capped_by"))}
        old |= {"yarn.queue.am_blocked": not old["yarn.queue.usage.vcores"], "yarn.queue.starved_fair_share": True}
        writes.append(Write("index", "yarn.queue", month_of(old["@timestamp"]), old["event.id"], orjson.dumps(old)))
    each_pool.store.write(writes)
    each_pool.store.refresh()
    for at, name in enumerate(names, 1):
        assert found(queues(each_pool, START + at * 5 * STEP)[A]) == ("warning", LIMITS[name][1])


def test_the_queue_that_holds_the_resource_says_so_and_comes_next(each_pool):
    read(each_pool, [blocks(Leaf(A, (1, 1), (20, 5)), Leaf("root.b", has=(1, 1)), replace(HOG, has=(62, 16)))])
    starved, hog, bystander = queues(each_pool).values()
    assert (starved.details["held_by"], hog.details["keeps_waiting"], bystander.why) == (["root.hog"], [A], "")
    assert (hog.severity, hog.why) == ("ok", "holds 62 GiB (fair share 32 GiB) while root.a waits for memory")


def beside(other, has, asks, **state):
    return blocks(Leaf(A, has, asks, least=(8, 4), **state), Leaf("root.b", has=(other - has[0], 5), asks=(other, 9)))


def short_jobs(others):
    first, second = beside(others, (3, 2), (1, 1), waiting=1), beside(others, (2, 2), (4, 2), running=2)
    return [first, second, beside(others, (7, 4), (2, 1), running=2)] * 3


HEALTHY = {
    "short jobs in a free cluster": short_jobs(20),
    "short jobs in a full cluster": short_jobs(64),
    "a large job that ramps up": [alone(has=(at * 3, at * 3), asks=(99 - at * 3, 99 - at * 3)) for at in range(1, 9)],
    "a full cluster at fair shares": [blocks(*(Leaf(name, (32, 8), (52, 13)) for name in (A, "root.b")))] * 9,
    "scattered room at fair shares": [blocks(*(Leaf(name, (25, 5), (96, 16)) for name in (A, "root.b")))] * 9,
    "a job that fills its cap and wants no more": [capped((17, 64), has=(17, 5))] * 9,
    "a closed queue with no work": [capped(NOTHING, running=0, masters=NOTHING)] * 9,
    "an unmanaged master that asks for nothing": [blocks(starting(A, NOTHING))] * 9,
    "a wait of half a minute": [STARVED] * 3 + [FED],
}


@pytest.mark.parametrize("dumps", HEALTHY.values(), ids=HEALTHY)
def test_a_healthy_cluster_raises_nothing_at_any_dump(pool, dumps):
    read(pool, [IDLE, *dumps])
    for at in range(len(dumps)):
        assert {queue.severity for queue in queues(pool, START + (at + 2) * STEP).values()} == {"ok"}


def test_jobs_that_each_dump_catches_alike_are_told_apart_by_their_arrivals(pool):
    read(pool, [UNPLACED] * 9, "".join(accepted(START + at * STEP + 9000, A) for at in range(9)))
    assert found(queues(pool)[A]) == ("ok", "")


def test_a_request_that_fits_no_node_is_found_among_jobs_that_come_and_go(pool):
    read(pool, [UNPLACED, alone(has=(2, 2), asks=(20, 10), running=2), UNPLACED] * 17)
    assert found(queues(pool)[A]) == ("warning", "fits_no_node")


def test_a_reserved_node_is_named_until_it_is_released(pool):
    job = "application_1773100000000_0007"
    made = "".join(line(START, f"Making reservation: node={node} app_id={job}", "INFO") for node in ("w1", "w2"))
    released = line(START + 1, f"Application {job} unreserved  on node host: w2:8041 #containers=1", "INFO")
    read(pool, [UNPLACED] * 5, made + released)
    assert f"1 node is reserved for {job}" in queues(pool)[A].why


@pytest.mark.parametrize(("users", "owner"), [(("ann", "ann"), "the user ann"), (("ann", "bob"), "a user")])
def test_a_limit_across_queues_may_be_a_users(pool, users, owner):
    kept = Leaf(A, asks=(2, 2), fair=NOTHING, running=0, kept_back=2, masters=NOTHING)
    arrivals = "".join(accepted(START + 1000 * at, A, user) for at, user in enumerate(users, 1))
    read(pool, [IDLE] + [blocks(kept, Leaf("root.b", has=(9, 3)))] * 5, arrivals)
    queue = queues(pool)[A]
    assert f"by the limit of root (1 running) or of {owner};" in queue.why
    assert (queue.pending, queue.running) == (2, 0)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (
            "a master larger than the others",
            f"AM resource request: {resource((6, 2))} exceeds maximum AM resource allowed, ",
        ),
        (
            "a task larger than the cap",
            f"Resource usage plus resource request: {resource((13, 3))} exceeds maximum resource allowed:"
            f"{resource((10, 64))} in queue root.a",
        ),
    ],
    ids=["master", "cap"],
)
def test_the_schedulers_own_refusal_settles_what_one_dump_cannot(pool, name, message):
    dump, state, _ = LIMITS[name]
    read(pool, [dump])
    assert found(queues(pool)[A]) == ("ok", "")
    pool.read({"debug.log": line(START - 500, message + dump[dump.index("{Name: root.a") :] * message.endswith(" "))})
    assert found(queues(pool)[A]) == ("warning", state)


def test_a_dump_within_another_message_is_no_snapshot(pool):
    refusal = f"Assigning container failed on node 'w1 because queue resource usage is larger than MaxShare: {STARVED}"
    read(pool, [FED], line(START + 5000, refusal))
    assert queues(pool)[A].why == ""


@pytest.mark.parametrize(
    ("dumps", "severity", "lasting"),
    [
        ({"08:00:00": STARVED, "09:00:00": FED, "09:40:00": STARVED}, "warning", "for 20 min"),
        ({"07:00:00": FED, "08:00:00": STARVED, "09:00:00": STARVED}, "critical", "for 2 h"),
        ({"09:50:00": STARVED}, "warning", "for at least 10 min"),
        ({"09:45:00": FED}, "warning", "since this dump"),
        ({"09:59:47": FED}, "ok", "since this dump"),
        ({"01:00:00": STARVED}, "warning", "(no earlier dump)"),
    ],
)
def test_how_long_a_leaf_starves_comes_from_successive_dumps(pool, dumps, severity, lasting):
    text = "".join(line(ms(at), dump) for at, dump in (dumps | {"10:00:00": STARVED, "11:00:00": FED}).items())
    pool.read({"dump.log": text, "rm.log": text})
    queue = queues(pool, ms("10:30:00"))[A]
    assert (queue.severity, queue.why.partition(";")[0]) == (severity, f"starved of its fair share {lasting}")
    assert queues(pool)[A].why == ""


@pytest.mark.parametrize(
    ("name", "severity"),
    [
        ("an AM share with a remainder", "critical"),
        ("no nodes", "critical"),
        ("a request that fits no node", "critical"),
        ("a sibling that fills a parent's cap in GPUs", "warning"),
        ("maxRunningApps", "warning"),
        ("a weight of 0", "warning"),
    ],
)
def test_a_long_wait_is_critical_unless_the_operator_chose_the_limit(pool, name, severity):
    read(pool, [LIMITS[name][0]] * 5, step=900_000)
    assert next(iter(queues(pool).values())).severity == severity


CAPPED = LIMITS["a cap with a remainder"][0]
INTERRUPTIONS = {
    "a restart before the nodes are back": (STARVED, [NO_NODES] * 2),
    "a master that has asked for nothing yet": (STARVED, [blocks(Leaf(A, has=(1, 1)), HOG)]),
    "requests that are sent again after a restart": (CAPPED, [capped((20, 20), has=(17, 5))]),
    "tasks that have just ended under a cap": (CAPPED, [capped((20, 20), has=(1, 1), asks=(32, 8))]),
    "a master that has just ended": (
        LIMITS["an AM share with a remainder"][0],
        [alone(has=(8, 4), asks=(6, 3), running=2, waiting=3, masters=(4, 2), am_share=0.1)],
    ),
    "a torn dump": (STARVED, [STARVED[: STARVED.index(", {Name: root.a")]]),
}


@pytest.mark.parametrize(("dump", "between"), INTERRUPTIONS.values(), ids=INTERRUPTIONS)
def test_a_wait_keeps_its_start_across(pool, dump, between):
    read(pool, [IDLE, dump, dump, *between, dump, dump])
    assert since(queues(pool)[A]) == {(iso(START + STEP), False)}


def test_any_numbers_get_a_verdict(pool):
    chance = random.Random(1)

    def amounts():
        return tuple(chance.choice((-1, 0, 0, 1, 4, 20, 64)) for _ in range(3))

    def leaf(name):
        counts = (chance.choice((0, 0, 1, 3)) for _ in range(3))
        return Leaf(name, *(amounts() for _ in range(4)), *counts, amounts(), chance.choice((-1, 0, 0.5)))

    names = [f"root.p{number % 20}.q{number}" for number in range(100)]
    caps = {name: amounts() for name in (*names[::2], "root.p1", "root.p2")}
    read(pool, [blocks(*map(leaf, names), caps=caps, cluster=(size, size, 4)) for size in (0, 900, 9000)])
    for at in (1, 2, 3):
        verdicts = queues(pool, START + at * STEP).values()
        assert len(verdicts) == len(names)
        assert all(queue.why for queue in verdicts if queue.severity != "ok")


def test_a_dump_that_lacks_queues_gives_way_to_the_one_before(pool):
    read(pool, [STARVED, STARVED[: STARVED.index(", {Name: root.a")]])
    assert found(queues(pool)[A]) == ("warning", "starved_fair_share")


@pytest.mark.parametrize(("fed", "is_open"), [(37, False), (0, True)])
def test_the_start_of_a_long_wait_is_found_from_a_sample_of_the_dumps(each_pool, monkeypatch, fed, is_open):
    read(each_pool, [FED] * fed + [STARVED] * 400)
    monkeypatch.setattr(history, "_EVENTS_READ_IN_TURN", 30)
    looked_at, extend = [], history.QueueHistory.extend
    monkeypatch.setattr(history.QueueHistory, "extend", lambda *args: looked_at.append(extend(*args)))
    queue = queues(each_pool)[A]
    assert (queue.severity, since(queue)) == ("critical", {(iso(START + fed * STEP), is_open)})
    assert len(looked_at) < 50
