"""Notices, and the one message that a receiver gets for any number of them. Text from logs stays text."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal, NamedTuple

from logpipe.enrich.redaction import redact
from logpipe.phrases import counted, shortened

Tone = Literal["failure", "warning", "success", "info"]
"""Apprise's types of message, from which a receiver takes a colour."""

_TONES: tuple[Tone, ...] = "failure", "warning", "info", "success"
_LONGEST_HEADLINE = 200
_LONGEST_LINE = 400
_MOST_IN_FULL = 3

_LOOK_ALIKES = {
    "@": "\N{FULLWIDTH COMMERCIAL AT}",
    "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
    ">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
    "*": "\N{ASTERISK OPERATOR}",
    "~": "\N{TILDE OPERATOR}",
    "|": "\N{BROKEN BAR}",
    "\\": "\N{SET MINUS}",
    "$": "\N{FULLWIDTH DOLLAR SIGN}",
    "_": "\N{FULLWIDTH LOW LINE}",
    "#": "\N{FULLWIDTH NUMBER SIGN}",
    "&": "\N{FULLWIDTH AMPERSAND}",
    ":": "\N{RATIO}",
    **dict(zip("[]{}`", "()()'", strict=True)),
}
_MARKUP = re.compile(
    r"""[@<>*~|\\$\[\]{}`]
    | (?<![^\W_])_ | _(?![^\W_])  # within a word, as in condor_q, it starts no emphasis
    | (?<!\w)\#                   # a channel
    | &(?=\#?\w+;)                # an entity, which could spell any of the others
    | :(?=//) | (?<!\w):(?=[\w+-]+:)  # a link, or an emoji
    """,
    re.VERBOSE,
)


class Notice(NamedTuple):
    """One piece of news. Each line starts with words of our own, so that log text cannot start a heading or a list."""

    tone: Tone
    headline: str
    lines: Sequence[str]


class Message(NamedTuple):
    """What is sent to one receiver at one time."""

    tone: Tone
    title: str
    body: str


def message_of(notices: Sequence[Notice], room: int) -> Message:
    """A few notices in full, or else their headlines, in `room` characters with the title."""
    headlines = [as_plain_text(each.headline, _LONGEST_HEADLINE) for each in notices]
    tone = min((each.tone for each in notices), key=_TONES.index)
    title = f"logpipe: {headlines[0] if len(notices) == 1 else counted(len(notices), 'alert')}"
    room = max(room - len(title), _LONGEST_HEADLINE // 2)
    if len(notices) == 1:
        return Message(tone, title, "\n".join(_lines(notices[0]))[:room])
    if len(notices) <= _MOST_IN_FULL:
        blocks = ("\n".join((headline, *_lines(each))) for headline, each in zip(headlines, notices, strict=True))
        if len(body := "\n\n".join(blocks)) <= room:
            return Message(tone, title, body)
    return Message(tone, title, _as_many_as_fit(headlines, room))


def as_plain_text(text: str, length: int = _LONGEST_LINE) -> str:
    """One line with no secret, in which look-alikes stand for whatever could be a mention or markup.

    Escaping would not do. Apprise gives Mattermost and Discord "plain text" as it is, and they read it as Markdown.
    """
    line = shortened(" ".join(redact(text).split()), length)
    visible = "".join(each for each in line if unicodedata.category(each)[0] != "C")
    return _MARKUP.sub(lambda match: _LOOK_ALIKES[match[0]], visible)


def _lines(notice: Notice) -> list[str]:
    return [as_plain_text(line) for line in notice.lines]


def _as_many_as_fit(headlines: list[str], room: int) -> str:
    """The newest are kept, since they may overturn the older ones."""
    if len(whole := "\n".join(headlines)) <= room:
        return whole
    kept = whole[len(whole) - room + len(_left_out(len(headlines))) :].split("\n")[1:]
    return "\n".join((*kept, _left_out(len(headlines) - len(kept))))


def _left_out(amount: int) -> str:
    return f"And {amount:,} more; logpipe report shows the whole picture."
