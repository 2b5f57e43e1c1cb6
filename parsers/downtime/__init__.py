"""Downtimes that sites declare in GOCDB or OSG Topology."""

from ..fields import Field
from . import replies

FORMATS = (replies.FORMAT,)


FIELDS = (
    Field("downtime.registry", "keyword", "Where it was declared: `gocdb` or `osg`."),
    Field("downtime.id", "keyword", "The registry's id. One downtime can cover several hosts."),
    Field("downtime.start", "date", "When it starts."),
    Field("downtime.end", "date", "When it ends."),
    Field("downtime.scheduled", "boolean", "The registry classes it as scheduled."),
    Field("downtime.severity", "keyword", "In lower case. `outage`, `severe` and `intermittent outage` mean down."),
    Field("downtime.services", "keyword", "The host's services that it covers.", many=True),
    Field("downtime.reported", "date", "The time of the newest reply that listed it."),
    Field("downtime.request", "keyword", "A hash of the URL or the command that gave the reply."),
    Field("downtime.reply.ending_after", "date", "On a reply's marker: it lists the downtimes that end after this."),
    Field("downtime.reply.starting_after", "date", "On a reply's marker: it may lack those that start before this."),
    Field("downtime.reply.unreadable_ids", "keyword", "On a reply's marker: its faulty entries.", many=True),
)
