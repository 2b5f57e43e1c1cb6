"""Every format and its fields, and the choice of a format for a file."""

from dataclasses import replace
from functools import lru_cache

from . import apel, downtime, htcondor, lsf, plain, slurm, yarn
from .base import Format, Sample
from .fields import COMMON_FIELDS
from .pastes import NO_PASTE, Paste, count_fences, possible_pastes

# The first format that recognises a file gets it. LSF leads, since a job's output can imitate any other format.
_SYSTEMS = (lsf, htcondor, yarn, slurm, apel, downtime, plain)

FORMATS: dict[str, Format] = {form.name: form for system in _SYSTEMS for form in system.FORMATS}
DATASETS = tuple(sorted({dataset for form in FORMATS.values() for dataset in form.datasets}))
FIELDS = (*COMMON_FIELDS, *(field for system in _SYSTEMS for field in system.FIELDS))

RECOGNITION = "3"
"""Raise it when a format learns to recognise more files, so that agents look again at those that they skipped."""

_FENCES = Paste(has_fences=True)
_PROSE = Paste(has_fences=True, has_prose=True)


def choose(sample: Sample, dataset: str | None = None) -> Format | None:
    """Recognise a file. With `dataset`, only that dataset's formats compete, and the first wins by default."""
    candidates = _candidates(dataset)
    if (form := recognised(sample, dataset)) or not dataset:
        return form
    # With nothing to confirm a paste, only what no output looks like is taken for one. A table may well be indented.
    is_listing = candidates[0].listing
    top = sample.head if is_listing else sample.head.lstrip().partition(b"\n")[0]
    fenced = _FENCES if count_fences(top) else NO_PASTE
    pastes = [each for each in possible_pastes(sample.head, fenced) if not each.has_syslog_prefix]
    if is_listing:
        pastes = [each for each in pastes if ">" in each.margin][:1]
    return pasted(candidates[0].name, pastes[-1] if pastes else fenced)


def recognised(sample: Sample, dataset: str | None = None) -> Format | None:
    """The format that the file shows, as it is or once its fences and its margin are gone."""
    candidates = _candidates(dataset)
    plain = _first(candidates, sample)
    if not count_fences(sample.head) or (plain and plain.binary):  # a job may print Markdown
        return _behind_margin(candidates, sample, NO_PASTE, plain)
    # With the other side of each fence blanked, only the prose is left.
    fenced = _FENCES if _first(candidates, _undone(sample, _PROSE, in_fence=True)) else _PROSE
    return _behind_margin(candidates, sample, fenced, _first(candidates, _undone(sample, fenced))) or plain


def recognised_as_written(sample: Sample, dataset: str | None) -> Format | None:
    return _first(_candidates(dataset), sample)


@lru_cache(256)
def pasted(name: str, paste: Paste) -> Format:
    """The format of this name, for a file with this paste."""
    return FORMATS[name] if paste == NO_PASTE else replace(FORMATS[name], paste=paste)


def _candidates(dataset: str | None) -> list[Format]:
    return [form for form in FORMATS.values() if dataset is None or dataset in form.datasets]


def _first(candidates: list[Format], sample: Sample) -> Format | None:
    return next((form for form in candidates if form.recognise(sample)), None)


def _behind_margin(candidates: list[Format], sample: Sample, paste: Paste, form: Format | None) -> Format | None:
    """`form` is what the sample shows with its margin. A listing that is recognised behind blanks keeps them.

    They may be its own, as in the table of `squeue`, and they are in the ids of its rows.
    """
    for wider in possible_pastes(sample.head, paste):
        is_indent = wider.margin.rstrip(" ") == paste.margin.rstrip(" ") and not wider.has_syslog_prefix
        if (found := _first(candidates, _undone(sample, wider))) and not (
            is_indent and found is form and found.listing
        ):
            form, paste = found, wider
    return form and pasted(form.name, paste)


def _undone(sample: Sample, paste: Paste, in_fence: bool = False) -> Sample:
    head = paste.undo(sample.head, in_fence)
    if sample.tail == sample.head:
        return Sample(sample.name, head, head)
    return Sample(sample.name, head, paste.undo(sample.tail, in_fence ^ (count_fences(sample.head) % 2 == 1)))
