"""Every format and its fields, and the choice of a format for a file."""

from . import apel, downtime, htcondor, lsf, plain, slurm, yarn
from .base import Format, Sample
from .fields import COMMON_FIELDS

# The first format that recognises a file gets it. LSF leads, since a job's output can imitate any other format.
_SYSTEMS = (lsf, htcondor, yarn, slurm, apel, downtime, plain)

FORMATS: dict[str, Format] = {form.name: form for system in _SYSTEMS for form in system.FORMATS}
DATASETS = tuple(sorted({dataset for form in FORMATS.values() for dataset in form.datasets}))
FIELDS = (*COMMON_FIELDS, *(field for system in _SYSTEMS for field in system.FIELDS))

RECOGNITION = "2"
"""Raise it when a format learns to recognise more files, so that agents look again at those that they skipped."""


def choose(sample: Sample, dataset: str | None = None) -> Format | None:
    """Recognise a file. With `dataset`, only that dataset's formats compete, and the first wins by default."""
    candidates = [form for form in FORMATS.values() if dataset is None or dataset in form.datasets]
    default = candidates[0] if dataset else None
    return next((form for form in candidates if form.recognise(sample)), default)
