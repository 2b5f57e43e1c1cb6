from tests.analysis.test_downtimes import CE, LOG, OURS, down, save, topology
from tests.web.pages import content_of, page_of, words


def test_the_report_cuts_short_a_downtime_that_vanished_and_says_why(pool):
    pool.read({LOG: down(5, 19)})
    save(pool, 5, topology(OURS, (2, CE, 15, 18)))
    save(pool, 10, topology())
    content = content_of(pool.store, pool.config)
    assert "No. OSG 1 was withdrawn or ended early" in words(page_of(content), "incidents")
    (lane,) = content.timeline.lanes
    (mark,) = lane.downtimes
    assert "2026-03-10 04:00 to 10:00" in mark
