"""The five dashboards.

Events repeat a hold in every log and listing, so holds, incidents and accounted jobs are counted on the rows that
`correlate` writes, one for each. Listings repeat a job, so there jobs are counted by distinct id within one host.
"""

from logpipe.dashboards.definition import accounting, holds, outages, overview, queues

DASHBOARDS = (overview.DASHBOARD, holds.DASHBOARD, outages.DASHBOARD, queues.DASHBOARD, accounting.DASHBOARD)
