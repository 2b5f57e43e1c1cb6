"""Secrets that are known by their name: the value of a variable, option, header, key, element or URL parameter."""

import re
import string
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from logpipe.enrich.secrets.values import (
    GAP,
    GLANCE,
    QUOTE,
    QUOTES,
    SecretFinder,
    Span,
    end_of,
    end_of_value,
    is_mixed,
    is_path,
    looks_random,
    stands_for_a_value,
)


class _Class(Enum):
    """What a name says about its value."""

    PASSWORD = auto()
    """A person chose it, so it may look like any word."""
    TOKEN = auto()
    """A secret wherever a program would read it. In a sentence it is one only if it looks random."""
    DOUBTFUL = auto()
    """The name has other meanings, so the value has to look random everywhere."""


_PASSWORDS = ("password", "passwd", "passphrase", "passcode")
_SHORT = ("pass", "pwd", "pw")
_CLAIMS = ("claimidlist", "claimids", "claimid", "claim_id", "claim id")
_TOKENS = ("secret", "token", "authz", "jwt", "macaroon", "bearer", "xrd.ztn", *_CLAIMS)
_SIGNATURES = ("signature", "sig", "hmac", "credentials", "credential", "auth", "cap.sym", "cap.msg")
_ONLY_IN_URLS = ("code", "ticket", "sessionid")
_WORDS = (*_PASSWORDS, *_SHORT, *_TOKENS, *_SIGNATURES, *_ONLY_IN_URLS, "key", "capability")
_HINTS = (
    *("pass", "pwd", "_pw", "bindpw", "secret", "token", "authz", "jwt", "macaroon", "claim", "key", "capability"),
    *("signature", "sig=", "hmac", "credential", "auth=", 'auth"', "cap.", "?code=", "&code=", "sessionid="),
    *("bearer", "xrd.ztn", "ticket=", "_condor_priv"),
)

_NAME = re.compile(
    rf"""({"|".join(map(re.escape, _WORDS))} | _condor_priv\w{{0,64}}+ )
    (?: [0-9]{{0,2}}+ | (?P<suffix>_[a-z0-9_]{{1,24}}+)(?=[ ]?=) )
    (?>(?P<quote>{QUOTE}{{1,3}}\]?)?)
    (?: (?P<pair> (?:</name>)?[\s,]{{0,40}}+ (?:<value>|{QUOTE}?value{QUOTE}?[ ]?[:=][ ]?) )
      | (?P<equals> (?:[ \t]*+ [:+]?=>? | :-) (?!=|[?!]=) (?>(?:[ \t]++|\\\r?\n){{0,99}}) )
      | (?P<colon> [ ]?: (?!:|//|-?[0-9]{{1,9}}:) [ \t]*+ (?:(?:[|>][-+]?)?\r?\n[ \t]++)? )
      | (?P<element> > (?:<s>)? )
      | (?P<gap> (?(quote),?){GAP}(?:is:?[ ])? | [,(](?={QUOTE}) )
    )""",
    re.VERBOSE,
)
_IN_A_NAME = string.ascii_lowercase + string.digits + "_-."
_SECRET_KEY = re.compile(
    r"(?:api|access|secret|priv(?:ate)?|session|trans(?:fer)?|account|signing|encryption|auth|shared|subscription)"
    r"[-_. ]?\Z"
)
_OTHER_PASS = ("by", "com", "sur", "over", "under", "low", "high", "band", "multi")
_ABOUT_A_SECRET = re.compile(r"_(?:.*_)?(?:id|name|file|path|dir|url|type|hash)")
_SWITCH = re.compile(r"--?(?:no|ask|use|with|skip)-")
_SETS_A_NAME = re.compile(rf"(?:\b(?:setenv|set|env)|\b(?:machine \S+|default)\s+login \S+)(?:{GAP}|\n\s*){QUOTE}?\Z")
_STARTS_AN_ENTRY = re.compile(r"""(?:\A|[\n;{"'])[ \t-]*\Z""")
_STARTS_A_LINE = re.compile(r"(?:\A|\n)[ \t-]*\Z")
_ENDS_AN_ENTRY = re.compile(rf"[ \t]*+(?:[\r\n,;}})#]|\\[nr]|{QUOTE}|\Z)")
_VERDICT = re.compile(r"(?i)(?:expired|invalid|missing|required|incorrect|wrong|empty|unset|denied|failed|ok)\W?")

_SCHEME = re.compile(r"(?i)bearer(?:[ +]|%20|%2520)")
_KNOWN_BY_SHAPE = re.compile(rf"""[\[{{\s]*+{QUOTES}(?:-----BEGIN|<[^<>]*+>#[0-9]+#[0-9]+#|<address>)""")
_CONTENT = re.compile(r"<!\[CDATA\[.{1,1024}?]]>|[^<]{1,4096}+(?=</)")
_LIST = re.compile(r"""[\[{](?>(?:\s*+(?:"[^"\n]{0,1024}+"|'[^'\n]{0,1024}+')\s*+,?){1,64})[\]}]""")
_STRUCTURE = re.compile(rf"[\[{{](?:[\s\[\]{{}}]|{QUOTE}|\Z)")
_PARAMETER = re.compile(r"""(?:[^\s"'\\&<>,;#|)\]}.:]++|[.:](?=[\w%-])){0,9999}""")
_WORDS_TO_A_QUOTE = re.compile(r"""[^\s"'=]*+(?: (?![-./])[^\s"'=;]++){0,12}""")
_UP_TO_A_SPACE = re.compile(r"\S++")
_WORDS_OF_A_LINE = re.compile(r"\S++(?: (?!#)\S++){0,99}")


class _Mention(NamedTuple):
    """A place where a name is followed by what may be its value."""

    text: str
    word: str
    """The end of the name, such as `password`."""
    prefix: str
    """The rest of it, such as `--db-`."""
    before: str
    """Some of the text that precedes the name, in lower case."""
    match: re.Match[str]

    @property
    def link(self) -> str | None:
        """What joins the name and the value: a group of `_NAME`."""
        return self.match.lastgroup

    @property
    def is_parameter(self) -> bool:
        """Of a URL. `;jsessionid=` is in its path."""
        return self.link == "equals" and (self.before.endswith(("?", "&", "&amp;")) or self.prefix == "j")

    @property
    def is_option(self) -> bool:
        return self.prefix.startswith("-") and not _SWITCH.match(self.prefix)

    @property
    def spelling(self) -> str:
        return self.text[self.match.start() - len(self.prefix) : self.match.end(1)]


def _find(text: str, lower: str) -> Iterator[Span]:
    position = 0
    while match := _NAME.search(lower, position):
        lead = lower[max(match.start() - 100, 0) : match.start()]
        before = lead.rstrip(_IN_A_NAME)
        span = _secret(_Mention(text, match[1], lead[len(before) :], before, match))
        position = span[1] if span else match.end(1)
        if span:
            yield span


def _secret(mention: _Mention) -> Span | None:
    text, class_ = mention.text, _class_of(mention)
    start = end_of(_SCHEME, text, mention.match.end())
    if not class_ or stands_for_a_value(text, start) or _KNOWN_BY_SHAPE.match(text, start, start + 4 * GLANCE):
        return None
    end = _end(mention, class_, start, start + GLANCE)
    if end == start or not _is_secret(mention, class_, text[start:end], end):
        return None
    return start, max(_end(mention, class_, start, None), _end_of_phrase(mention, class_, start, end))


def _class_of(mention: _Mention) -> _Class | None:
    word, prefix = mention.word, mention.prefix
    if mention.link == "gap" and mention.before.endswith(("$", "/")):
        return None
    if suffix := mention.match["suffix"]:
        is_secret = word in (*_PASSWORDS, "secret", "token") and not _ABOUT_A_SECRET.fullmatch(suffix)
        return _Class.DOUBTFUL if is_secret else None
    if word in _PASSWORDS:
        return _Class.PASSWORD
    if word in _SHORT:
        return None if prefix.endswith(_OTHER_PASS) or prefix == "old" else _Class.TOKEN
    if word in _TOKENS or word.startswith("_condor_priv"):
        return None if prefix.endswith("public") else _Class.TOKEN
    return _class_by_context(mention)


def _class_by_context(mention: _Mention) -> _Class | None:
    """For the words that mostly name something else."""
    word, prefix = mention.word, mention.prefix
    if word == "key" and _SECRET_KEY.search(mention.before[-13:] + prefix):
        return _Class.TOKEN
    if word == "capability":
        is_attribute = not prefix and mention.link == "equals" and mention.text.startswith('"', mention.match.end())
        return _Class.TOKEN if is_attribute and not mention.before.endswith("/") else _Class.DOUBTFUL
    if word in _SIGNATURES:
        is_for_a_program = mention.link == "equals" or mention.match["quote"] or "-" in prefix
        is_signing = mention.is_parameter or prefix in ("x-amz-", "x-goog-")
        return _Class.TOKEN if is_signing else _Class.DOUBTFUL if is_for_a_program else None
    is_variable = prefix.endswith("_") and mention.spelling.isupper() and mention.link == "equals"
    return _Class.DOUBTFUL if mention.is_parameter or (word == "key" and (is_variable or mention.is_option)) else None


def _is_secret(mention: _Mention, class_: _Class, value: str, end: int) -> bool:
    bare = value.strip("\\\"'")
    if class_ is not _Class.PASSWORD and not mention.is_parameter and is_path(bare):
        return False
    if mention.word in _SHORT and bare.isdecimal() and len(bare) < 3:
        return False
    if class_ is not _Class.DOUBTFUL and _is_read_by_a_program(mention, value):
        return True
    if "://" in bare or is_path(bare) or value.startswith("-") or mention.before.endswith("//"):
        return False
    if class_ is _Class.DOUBTFUL or looks_random(bare):
        return looks_random(bare)
    if mention.link == "colon":
        return _is_an_entry(mention, class_, value, end)
    is_quoted = bare != value and not mention.match["quote"]
    return class_ is _Class.PASSWORD and (is_quoted or (len(bare) >= 6 and is_mixed(bare)))


def _is_read_by_a_program(mention: _Mention, value: str) -> bool:
    if mention.link == "gap":
        return not value.startswith("-") and (mention.is_option or _SETS_A_NAME.search(mention.before) is not None)
    if mention.link == "colon":
        return bool(mention.match["quote"]) and mention.before.endswith(("'", '"'))
    return True


def _is_an_entry(mention: _Mention, class_: _Class, value: str, end: int) -> bool:
    """Tells `password: hunter` in YAML or a header from `cannot read password: no such file`."""
    if _VERDICT.fullmatch(value) or value.endswith(":") or mention.before.endswith("/"):
        return False
    stands_alone = value[0] in "\\\"'" or _ENDS_AN_ENTRY.match(mention.text, end) is not None
    if class_ is _Class.PASSWORD:
        return stands_alone or is_mixed(value) or _is_a_line_of_settings(mention)
    if (mention.word == "key" and mention.prefix) or "-" in mention.prefix or "_" in mention.prefix:
        return stands_alone or is_mixed(value)
    return stands_alone and mention.spelling[0].islower() and _STARTS_AN_ENTRY.search(mention.before) is not None


def _is_a_line_of_settings(mention: _Mention) -> bool:
    """`passwd: ` starts the messages of that program."""
    is_setting = mention.spelling.islower() and mention.spelling != "passwd" and mention.match[0].endswith(" ")
    return is_setting and mention.link != "gap" and _STARTS_A_LINE.search(mention.before) is not None


def _end(mention: _Mention, class_: _Class, start: int, limit: int | None) -> int:
    text = mention.text
    if mention.link == "element" or mention.match[0].endswith("<value>"):
        is_tag = mention.link == "pair" or mention.before.endswith(("<", ":", '="', '=\\"'))
        return end_of(_CONTENT, text, start) if is_tag else start
    if _STRUCTURE.match(text, start):
        return end_of(_LIST, text, start)
    if mention.is_parameter and class_ is not _Class.PASSWORD and not text.startswith(("'", '"'), start):
        return end_of(_PARAMETER, text, start, limit)
    return end_of_value(text, start, limit)


def _end_of_phrase(mention: _Mention, class_: _Class, start: int, end: int) -> int:
    """A password has spaces and no quotes of its own in `'PASSWORD=two words'`, and in a line of YAML or INI."""
    text, before = mention.text, mention.before
    if class_ is not _Class.PASSWORD or text[start] in "\\\"'" or mention.link not in ("equals", "colon"):
        return end
    if _is_a_line_of_settings(mention):
        return end_of(_WORDS_OF_A_LINE if text[start:end].isalpha() else _UP_TO_A_SPACE, text, start)
    if before.endswith(("'", '"')) and not before[:-1].rstrip(" \\").endswith(("=", ":")):
        phrase_end = end_of(_WORDS_TO_A_QUOTE, text, start, start + GLANCE)
        if text.startswith(before[-1], phrase_end):
            return start + len(text[start:phrase_end].rstrip("\\"))
    return end


NAMED = SecretFinder(_HINTS, _find)
