"""The dashboards.

Events repeat a hold in every log and listing, so holds, incidents and accounted jobs are counted on the rows that
`correlate` writes. Each row that a panel counts has one site and one CE, so that a filter for either splits all panels
alike. Listings repeat a job, so there jobs are counted by distinct id within one host.
"""

from logpipe.dashboards.definition import accounting, gridmanagers, holds, outages, overview, queues, rates

DASHBOARDS = tuple(each.DASHBOARD for each in (overview, holds, outages, gridmanagers, rates, queues, accounting))
