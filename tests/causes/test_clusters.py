import dataclasses

from hypothesis import given
from hypothesis import strategies as st

from logpipe.causes.clustering import Clusterer, cluster_lines, settle
from logpipe.causes.model import Cluster

HOSTS = ["orion", "lyra", "deneb", "wn1", "wn2.example.org", "storage"]
MESSAGES = [f"{host} has lost its scratch space (errno {number})" for host in HOSTS for number in (5, 30)]
MESSAGES += ["", "?", "gave up"]


def settled(rules, lines):
    return settle(map(rules.pattern, lines))


@given(st.lists(st.sampled_from(MESSAGES)))
def test_settling_ignores_order_and_repeats(rules, lines):
    assert settled(rules, lines) == settled(rules, sorted(set(lines)))


def test_the_final_template_has_a_placeholder_where_members_differ(rules):
    clusters = settled(rules, [f"Sorry, {host} has lost its disk" for host in HOSTS[:3]])
    assert {cluster.template for cluster in clusters.values()} == {"Sorry, <name> has lost its disk"}


def test_an_id_stays_when_members_and_other_causes_are_added(rules):
    first = cluster_lines(["wn9 has lost its scratch space (errno 5)"], rules)
    assert cluster_lines(MESSAGES, rules)[0] == first[0]


def test_agents_whose_rules_disagree_on_a_category_settle_alike(rules):
    ours = rules.pattern("gave up")
    theirs = dataclasses.replace(ours, category="site")
    assert settle([ours, theirs]) == settle([theirs, ours])


def test_a_signature_is_new_once(rules):
    clusterer = Clusterer(rules)
    assert [clusterer.assign(f"lost /a/{name}").is_new for name in "bc"] == [True, False]


def test_agents_who_see_different_members_choose_the_final_id(rules):
    lines = ["wn1 has lost its disk", "wn2.example.org has lost its disk"]
    assert [Clusterer(rules).assign(line).cluster.id for line in lines] == cluster_lines(lines, rules)


@given(st.permutations(MESSAGES), st.sampled_from([0, 200, 10_000]))
def test_an_answer_never_changes_even_when_there_is_no_room(rules, lines, capacity):
    clusterer = Clusterer(rules, capacity=capacity)
    first = [clusterer.assign(line).cluster for line in lines]
    assert [clusterer.assign(line).cluster for line in lines] == first


def test_a_full_clusterer_learns_no_more_but_keeps_the_catalogue(rules):
    named = Cluster("abc", "Given up", "site")
    clusterer = Clusterer(rules, [(rules.pattern("gave up"), named)], capacity=0)
    assert clusterer.assign("gave up").cluster == named
    assert [clusterer.assign("lost it").is_new for _ in range(2)] == [True, True]


def test_an_unseen_signature_joins_the_nearest_known_cluster(rules):
    named = Cluster("abc", "Scratch is gone", "disk")
    clusterer = Clusterer(rules, [(rules.pattern("wn1 has lost its scratch space (errno 5)"), named)])
    assert clusterer.assign("storage has lost its scratch space (errno 5)")[1:] == (named, True)
    assert clusterer.assign("wn1 has lost its scratch space (errno 30)").cluster != named


def test_a_new_name_joins_a_settled_cluster_after_a_restart(rules):
    patterns = [rules.pattern(f"{host} has lost its disk") for host in HOSTS[:3]]
    final = settle(patterns)
    clusterer = Clusterer(rules, [(pattern, final[pattern.signature]) for pattern in patterns])
    assert clusterer.assign("altair has lost its disk").cluster == final[patterns[0].signature]
