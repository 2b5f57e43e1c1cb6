"""What is odd about the job records of one id. APEL publishes them all the same."""

from collections.abc import Iterator
from itertools import pairwise

from logpipe.analysis.accounting.periods import DAY, is_zone_offset, month_at, readable
from logpipe.analysis.accounting.totals import JobRecord
from logpipe.parsers.apel.common import queued_at


def oddities(jobs: list[JobRecord]) -> Iterator[tuple[JobRecord, str, str]]:
    """Each with its finding's name, and the values that show it."""
    for job in jobs:
        if not job.is_published:
            yield job, "vo_not_published", job.vo
        elif job.blah is None and job.batch.is_step:
            yield job, "step_published", ""
        elif job.batch.has_end:
            yield from _of_values(job)
            if job.site.has_rival_specs or (job.blah and job.blah.time != job.batch.end):
                yield from _of_join(job)
    if len(jobs) > 1:
        runs = sorted((job for job in jobs if job.is_published), key=lambda job: (job.batch.task, job.batch.end))
        twice = {id(job): job for pair in pairwise(runs) if _are_one_run(*pair) for job in pair}
        yield from ((job, "job_counted_twice", f"ended {readable(job.batch.end)}") for job in twice.values())


def _are_one_run(earlier: JobRecord, later: JobRecord) -> bool:
    """An id can be used again, and a job can be requeued. But HTCondor's last line covers all of a job's runs."""
    one, other = earlier.batch, later.batch
    is_same_job = queued_at(one.job) is not None or (earlier.blah is not None and earlier.blah == later.blah)
    return one.task == other.task and (0 < other.start < one.time or (one.system == "HTCondor" and is_same_job))


def _of_values(job: JobRecord) -> Iterator[tuple[JobRecord, str, str]]:
    row = job.batch
    start, end, factor, cores = row.start, row.time, row.factor, row.cores
    wall, cpu = row.wall or 0, row.cpu or 0
    if start == 0:
        yield job, "zero_start_time", ""
        if row.system == "LSF":
            yield job, "wall_exceeds_elapsed", "APEL counts the wall time from 1970"
    elif start <= end:
        elapsed = end - start
        if start // DAY != end // DAY and month_at(start) != month_at(end):
            yield job, "spans_month_boundary", f"from {readable(start)} to {readable(end)}"
        if elapsed >= 600 and abs(factor - 1) > 0.05 and abs(wall - elapsed * factor) <= 0.01 * elapsed * factor:
            yield job, "scaled_twice", f"wall {wall:,.0f} s, elapsed {elapsed:,} s, factor {factor:g}"
        elif wall > 1.02 * elapsed + 60:
            yield job, "wall_exceeds_elapsed", f"wall {wall:,.0f} s, elapsed {elapsed:,} s"
    if row.wall == 0:
        yield job, "zero_wall_time", ""
    if not 0.25 <= factor <= 4:
        yield job, "scaling_implausible", f"factor {factor:g}"
    if wall and cpu > 1.1 * wall * (cores or 1):
        yield job, "cpu_exceeds_cores", f"CPU {cpu:,.0f} s, wall {wall:,.0f} s, cores {cores}"
    if wall and (row.processors or 1) != (cores or 1) and not row.problem:
        name = "cores_miscounted" if row.processors else "cores_not_reported"
        yield job, name, f"cores {cores}, and APEL counts {row.processors}"


def _of_join(job: JobRecord) -> Iterator[tuple[JobRecord, str, str]]:
    row = job.batch
    if job.blah and job.owner:
        if (offset := job.blah.time - row.end) and job.owner.is_htcondor_ce and is_zone_offset(offset):
            yield job, "timestamp_offset", f"blah is {offset / 3600:+g} h off"
        specs = job.site.specs_for(job.owner.ce_key, row.end)
        if len(specs) > 1 and any(other.level != job.spec.level for other in specs):
            others = ", ".join(str(other.benchmark) for other in specs[1:])
            yield job, "spec_conflict", f"APEL takes {job.spec.benchmark}, and not {others}"
