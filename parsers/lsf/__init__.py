"""IBM Spectrum LSF, Platform LSF and OpenLava: job reports, listings and lsb.acct."""

from ..base import ANY_TEXT, Format
from ..fields import Field
from . import acct, listings, reports
from .job import ACCT_DATASET, JOB_DATASET

REPORT = Format("lsf.report", (JOB_DATASET,), reports.recognise, reports.ReportParser, binary=True, noise=ANY_TEXT)
LISTING = Format(
    "lsf.listing",
    (JOB_DATASET,),
    listings.recognise,
    listings.parser,
    open_ended=True,
    listing=True,
    noise=listings.NOISE,
)
ACCT = Format("lsf.acct", (ACCT_DATASET,), acct.recognise, acct.AcctParser, noise=acct.OTHER_TYPE.pattern)

# The report leads, since a job's own output can hold either of the others.
FORMATS = (REPORT, LISTING, ACCT)


FIELDS = (
    Field("lsf.source", "keyword", "What printed the record: `bjobs`, `bhist`, `bacct`, `report` or `acct`."),
    Field("lsf.base_id", "keyword", "The job id without an array index."),
    Field("lsf.array_index", "long", "The index of an array element."),
    Field("lsf.project", "keyword", "The project that the job is charged to."),
    Field("lsf.cluster", "keyword", "The cluster that a job report names."),
    Field("lsf.status", "keyword", "LSF's own state, such as `PEND`, `RUN`, `DONE` or `EXIT`."),
    Field("lsf.term_reason", "keyword", "Why LSF ended the job, such as `TERM_MEMLIMIT`."),
    Field("lsf.suspend_reason", "text", "Why the job is suspended."),
    Field("lsf.run_seconds", "double", "A job report's `Run time`, which can differ from end minus start."),
    Field("lsf.memory_without_unit", "double", "The job's memory as printed, where LSF and the input name no unit."),
    Field("lsf.version", "keyword", "The version of an `lsb.acct` record."),
    Field("lsf.host_factor", "double", "The CPU factor of the first execution host, from `lsb.acct`."),
)
