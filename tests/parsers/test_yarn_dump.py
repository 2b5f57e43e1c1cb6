import pytest
from hypothesis import given

from logpipe.parsers.yarn.log import FORMAT
from tests.support.parsing import assert_chunking_is_invisible, damaged, events, recognised

STAMP = "2026-03-10 09:00:00,250 DEBUG FairScheduler.statedump: "
NO_CAP = "<memory:9223372036854775807, vCores:2147483647>"


def res(memory, vcores, custom=""):
    return f"<memory:{memory}, vCores:{vcores}{custom and ', '}{custom}>"


ZERO = res(0, 0)
SHARED = {"Weight": "1.0", "Policy": "fair", "FairShare": ZERO, "SteadyFairShare": ZERO, "MaxShare": NO_CAP}
SHARED |= {"MinShare": ZERO, "ResourceUsage": ZERO, "Demand": ZERO}
PARENT = SHARED | {"MaxAMShare": 0.5, "Runnable": 3}
LEAF = SHARED | {"Runnable": 3, "NumPendingApps": 0, "NonRunnable": 0, "MaxAMShare": 0.5, "MaxAMResource": res(100, 4)}
LEAF |= {"AMResourceUsage": ZERO, "LastTimeAtMinShare": 1773129600123}


def block(name, values):
    return f"{{Name: {name}, " + ", ".join(f"{key}: {value}" for key, value in values.items() if value != "") + "}"


def parent(name, **changes):
    return block(name, PARENT | changes)


def leaf(name="root.a", **changes):
    return block(name, LEAF | changes)


def queues(*blocks, before="", **options):
    found = events(FORMAT, f"{STAMP}{before}{', '.join(blocks)}\n", **options)
    return [{name.removeprefix("yarn.queue."): value for name, value in event.items()} for event in found]


TREE = f"{STAMP}{parent('root', FairShare=res(8, 2, 'gpu: 2Ki'))}, {leaf('root.é', Policy='DRF')}\n"


def test_a_leaf_gives_every_field_and_only_its_own_block():
    text = leaf("root.a.b", FairShare=res(1, 2), SteadyFairShare=res(3, 4), MaxShare=res(50, 60), Demand=res(9, 10))
    amounts = {"fair_share": (1, 2), "steady_fair_share": (3, 4), "max_share": (50, 60), "min_share": (0, 0)}
    amounts |= {"usage": (0, 0), "demand": (9, 10), "max_am_resource": (100, 4), "am_usage": (0, 0)}
    flags = ("starved_min_share", "starved_fair_share", "am_blocked", "at_max_share", "demand_at_max_share")
    assert queues(parent("root"), text, zone="Europe/Rome")[1] == {
        "@timestamp": "2026-03-10T08:00:00.250Z",
        "event.time_source": "record",
        "event.dataset": "yarn.queue",
        "event.action": "queue_state",
        "log.level": "DEBUG",
        "message": text,
        "yarn.dump.source": "periodic",
        "name": "root.a.b",
        "parent": "root.a",
        "depth": 2,
        "leaf": True,
        "weight": 1.0,
        "policy": "fair",
        "max_am_share": 0.5,
        "runnable_apps": 3,
        "pending_apps": 0,
        "non_runnable_apps": 0,
        "last_time_at_min_share": "2026-03-10T08:00:00.123Z",
        "max_share.unbounded": False,
        "waits_for": "nodes",
        **dict.fromkeys(flags, False),
        **{f"{name}.memory_mb": pair[0] for name, pair in amounts.items()},
        **{f"{name}.vcores": pair[1] for name, pair in amounts.items()},
    }


def test_root_has_no_parent_and_no_leaf_fields():
    (root,) = queues(parent("root"))
    assert (root["leaf"], root["depth"]) == (False, 0)
    assert not root.keys() & {"parent", "pending_apps", "starved_min_share", "starved_fair_share", "am_blocked"}


@pytest.mark.parametrize("name", ["root.a, {b}: >c", "root.j_dot_doe@CORP$", "root.数据", "root.x}, {Name: y"])
def test_a_name_may_hold_any_character(name):
    assert [queue["name"] for queue in queues(leaf(name), leaf("root.z"))] == [name, "root.z"]


@pytest.mark.parametrize(
    ("written", "weight"),
    [("<memory weight=2.5, cpu weight=1.0>", 2.5), ("<memory weight=2,5, cpu weight=1,0>", 2.5), ("1.0E-4", 0.0001)],
)
def test_each_versions_weight_is_read(written, weight):
    assert queues(leaf(Weight=written))[0]["weight"] == weight


@pytest.mark.parametrize(
    ("written", "amount"),
    [("4", 4), ("-2k", -2000), ("300m", 0.3), ("5p", 5e-12), ("3G", 3 * 10**9), ("2Gi", 2**31), ("16384Pi", 2.0**64)],
)
def test_a_custom_resource_is_in_its_base_unit(written, amount):
    (queue,) = queues(leaf(ResourceUsage=res(1, 1, f"yarn.io/fast-gpu: {written}")))
    assert queue["usage.custom.yarn_io_fast_gpu"] == amount


@pytest.mark.parametrize(
    ("cap", "stored", "unbounded"),
    [
        (NO_CAP, {}, True),
        (res(2147483647, 2147483647, "disk: 9223372036854775807Gi, gpu: 2"), {"custom.gpu": 2}, True),
        (res(4096, 2147483647), {"memory_mb": 4096}, False),
        ("<memory:5, max memory:7, vCores:-1, max vCores:2147483647>", {"memory_mb": 5, "vcores": -1}, False),
    ],
)
def test_unbounded_amounts_and_vendor_keys_are_left_out(cap, stored, unbounded):
    (queue,) = queues(leaf(MaxShare=cap))
    found = {name.removeprefix("max_share."): value for name, value in queue.items() if name.startswith("max_share.")}
    assert found == {**stored, "unbounded": unbounded}


@pytest.mark.parametrize(
    ("usage", "demand", "starved"),
    [
        (res(10, 4, "gpu: 1"), res(99, 9, "gpu: 2"), False),
        (res(10, 3, "gpu: 1"), res(99, 9, "gpu: 2"), True),
        (res(10, 4), res(99, 9, "gpu: 2"), True),
        (res(5, 2), res(5, 2), False),
    ],
)
def test_min_share_starvation_needs_unmet_demand_in_any_resource(usage, demand, starved):
    (queue,) = queues(leaf(MinShare=res(10, 4, "gpu: 1"), ResourceUsage=usage, Demand=demand))
    assert queue["starved_min_share"] is starved


@pytest.mark.parametrize(
    ("used", "demand", "threshold", "starved"),
    [(49, 200, 0.5, True), (50, 200, 0.5, False), (10, 10, 0.5, False), (50, 200, 0.8, True)],
)
def test_fair_share_starvation_compares_memory_with_the_threshold(used, demand, threshold, starved):
    text = leaf(FairShare=res(101, 50), ResourceUsage=res(used, 0), Demand=res(demand, 50))
    assert queues(text, fair_share_threshold=threshold)[0]["starved_fair_share"] is starved


@pytest.mark.parametrize(("usage", "starved"), [(res(10, 1), True), (res(10, 3), False), (res(1, 1, "gpu: 1"), False)])
def test_drf_compares_dominant_shares_and_needs_root(usage, starved):
    text = leaf(Policy="DRF", FairShare=res(50, 5), ResourceUsage=usage, Demand=res(100, 10))
    assert queues(parent("root", FairShare=res(100, 10, "gpu: 2")), text)[1]["starved_fair_share"] is starved
    assert "starved_fair_share" not in queues(text)[0]


def test_a_cluster_with_no_nodes_starves_nobody():
    assert queues(parent("root"), leaf(Policy="DRF", Demand=res(1, 1)))[1]["starved_fair_share"] is False


def test_a_queue_is_capped_by_the_nearest_full_queue_above_it():
    full = {"MaxShare": res(10, 10), "ResourceUsage": res(1, 10)}
    found = queues(
        parent("root"),
        parent("root.a", **full),
        leaf("root.a.x", MaxShare=ZERO),
        leaf("root.a.y"),
        leaf("root.ab", MaxShare=res(10, 10), Demand=res(10, 1)),
    )
    assert [queue.get("capped_by") for queue in found] == [None, "root.a", "root.a.x", "root.a", None]
    assert [queue["at_max_share"] for queue in found] == [False, True, True, False, False]
    assert [queue["demand_at_max_share"] for queue in found] == [False, False, True, False, True]


@pytest.mark.parametrize(
    ("changes", "blocked"),
    [
        ({"AMResourceUsage": res(100, 1)}, True),
        ({"AMResourceUsage": res(1, 4)}, True),
        ({"AMResourceUsage": res(99, 3)}, False),
        ({"AMResourceUsage": res(100, 4), "NonRunnable": 2}, False),
        ({"MaxAMShare": -1.0, "MaxAMResource": res(-9, -1)}, False),
    ],
)
def test_a_waiting_application_is_blocked_when_no_master_fits(changes, blocked):
    (queue,) = queues(leaf(NumPendingApps=2, **changes))
    assert queue["am_blocked"] is blocked
    assert ("max_am_resource.vcores" in queue) == ("MaxAMShare" not in changes)


def test_the_am_message_supplies_the_request_and_does_not_carry_the_dump():
    words = f"AM resource request: {res(60, 1)} exceeds maximum AM resource allowed"
    message, queue = queues(leaf(NumPendingApps=1, AMResourceUsage=res(50, 1)), before=f"{words}, ")
    assert (message["message"], message["name"], message["yarn.request.memory_mb"]) == (words, "root.a", 60)
    assert (queue["yarn.dump.source"], queue["am_blocked"]) == ("am_limit_exceeded", True)


def test_the_max_share_message_names_the_first_queue_of_its_dump():
    words = "Assigning container failed on node 'wn1:45 because queue resource usage is larger than MaxShare"
    message, *found = queues(parent("root.a"), leaf("root.a.b"), before=f"{words}: ")
    assert (message["message"], message["name"], message["yarn.node.host"]) == (words, "root.a", "wn1")
    assert [queue["yarn.dump.source"] for queue in found] == ["max_share_exceeded"] * 2


def test_a_torn_dump_gives_its_whole_blocks_and_keeps_the_rest():
    last = leaf("root.b")
    for cut in range(1, len(last)):
        whole, rest = queues(leaf(), last[:cut])
        assert (whole["name"], rest["event.dataset"]) == ("root.a", "logpipe.unparsed")
        assert (rest["message"], rest["@timestamp"]) == (last[:cut].rstrip(), whole["@timestamp"])


def test_a_dump_torn_in_its_first_words_is_kept():
    assert [event["message"] for event in queues("{Name: ro")] == ["{Name: ro"]


@pytest.mark.parametrize("cut", [12, 60])
def test_a_dump_appended_to_a_torn_one_does_not_take_its_time(cut):
    glued = leaf("root.b")[:cut] + TREE.rstrip()
    assert [event["message"] for event in queues(leaf(), glued)] == [leaf(), glued]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"Demand": ""}, "no Demand"),
        ({"Weight": "NaN"}, "finite"),
        ({"Demand": "<memory:lots, vCores:1>"}, "whole numbers"),
        ({"Demand": res("9" * 19, 1)}, "too large"),
        ({"LastTimeAtMinShare": -1}, "1970"),
    ],
)
def test_a_damaged_block_is_kept_and_the_next_is_read(changes, cause):
    bad, good = queues(leaf(**changes), leaf("root.b"))
    assert (bad["message"], good["name"]) == (leaf(**changes), "root.b")
    assert cause in bad["error.message"]


def test_a_dump_with_no_stamp_is_kept_with_the_cause():
    (event,) = events(FORMAT, leaf())
    assert "time stamp" in event["error.message"]


def test_a_dump_far_longer_than_the_sample_is_recognised_and_read():
    text = STAMP + ", ".join(leaf(f"root.u{number}") for number in range(300))
    assert recognised(text) is FORMAT
    assert [event["yarn.queue.name"] for event in events(FORMAT, text)] == [f"root.u{n}" for n in range(300)]


def test_a_restart_at_any_byte_changes_nothing():
    assert_chunking_is_invisible(FORMAT, TREE + TREE[:500])


@given(damaged(TREE * 2))
def test_damaged_input_never_raises_and_reads_the_same_in_pieces(case):
    assert_chunking_is_invisible(FORMAT, *case)


@pytest.mark.parametrize(
    ("used", "changes", "waits_for", "flags"),
    [
        (50, {"Demand": res(17, 5)}, "nothing", set()),
        (50, {}, "placement", {"starved_fair_share"}),
        (100, {}, "its_share", {"starved_fair_share"}),
        (100, {"FairShare": res(20, 0)}, "free_resources", set()),
        (20, {"MaxShare": res(20, 99), "FairShare": res(20, 0), "Demand": res(20, 13)}, "max_share", {"capped_by"}),
        (20, {"NumPendingApps": 2, "NonRunnable": 2, "Demand": res(19, 7)}, "max_running_apps", set()),
        (
            20,
            {"NumPendingApps": 2, "MaxAMResource": res(4, 9), "Demand": res(25, 7)},
            "am_share",
            {"am_blocked", "starved_fair_share"},
        ),
    ],
)
def test_a_leaf_says_what_it_waits_for(used, changes, waits_for, flags):
    state = {"FairShare": res(80, 0), "ResourceUsage": res(17, 5), "AMResourceUsage": res(1, 1), "Demand": res(25, 7)}
    root = parent("root", FairShare=res(100, 100), ResourceUsage=res(used, 9))
    queue = queues(root, leaf(**state | changes))[1]
    assert queue["waits_for"] == waits_for
    assert {flag for flag in ("starved_fair_share", "am_blocked", "capped_by") if queue.get(flag)} == flags
