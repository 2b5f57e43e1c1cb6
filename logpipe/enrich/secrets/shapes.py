"""Secrets that are known by their own form, or by the header or URL that holds them."""

import re
from collections.abc import Iterator
from functools import partial

from logpipe.enrich.secrets.values import GAP, QUOTE, QUOTES, REDACTED, SecretFinder, Span, is_mixed, looks_random

_SESSION = r"\[[A-Za-z]{1,40}+\\? ?=[^\]\n]{0,1024}+\]"
_CLAIM_KEY = re.compile(
    rf"#(?:(?<=>#)[0-9]++#[0-9]++#(?>\[[^\]\n]{{0,1024}}+(?<!REDACTED)\]|)|{_SESSION})(\w[\w+/=#-]*+)", re.ASCII
)
"""A claim id is `<address>#birth#number#[session's options]key`, and HTCondor itself shows all but the end."""

_DOTTED = re.compile(r"e(?:yJ|yAi|wog)[\w-]{8,}+(?:\.{1,2}[\w-]++={0,2}){0,9}", re.ASCII)
_ISSUED = {
    "xvy2f0aw9u": r"MD[A-Z]\w{3}xvY2F0aW9u[\w+/=-]*+",  # a macaroon, as dCache and XRootD issue them
    "zteos64": r"(?<=zteos64:)[\w+/=%-]{8,}+",  # EOS
    "hvs.": r"\bhvs\.[\w-]{20,}+",  # Vault
    "ya29.": r"\bya29\.[\w.-]{20,}+",  # Google
    "ghp_": r"\bghp_\w{30,}+",
    "github_pat_": r"\bgithub_pat_\w{30,}+",
    "glpat-": r"\bglpat-[\w-]{20,}+",
    "hf_": r"\bhf_[A-Za-z]{34}\b",
}

_USER_IN_URL = re.compile(
    r"""://(?: [^\s/:"\[]{0,256}+ : ([^\s/]{1,512} | (?![0-9]*/)[\w+/=%-]{1,512}+) | ([\w-]{20,512}+) ) @(?!sha256:)""",
    re.VERBOSE,
)
_BEARER = re.compile(rf"bearer(?<![a-z]bearer)(?:{GAP}|\+)([\w.~+/=%-]{{6,}}+)", re.ASCII)
_PARAMETER = rf"""[\w.-]++=(?:{QUOTE}[^"'\n]{{0,1024}}+["']|[^\s,;"'\\=][^\s,;"'\\]*+)"""
_PARAMETERS = rf"{_PARAMETER}(?:(?:;[\w-]++(?!=)){{0,99}}[,;][ ]?{_PARAMETER}){{0,99}}"
_HEADER = re.compile(
    rf"""(?:authori[sz]ation|cookie) {QUOTES} \]? (?:[ \t]*+(?:=>?|:|>)|(?<=["']),) (?:{GAP}|\+)? [\[b]??
    {QUOTES} (?: (?P<scheme>[a-z][a-z0-9-]{{1,30}}+) (?:{GAP}|\+|%20) {QUOTES} )?
    (?P<value> {_PARAMETERS} | [\w.~+/=%-]++(?:[:!@$*^][\w.~+/=%-]++){{0,99}} )""",
    re.VERBOSE | re.ASCII,
)
_SCHEMES = (
    *("bearer", "basic", "token", "apikey", "api-key", "negotiate", "ntlm", "digest", "oauth", "macaroon", "splunk"),
    *("aws", "aws4-hmac-sha256"),
)


def _matches(pattern: re.Pattern[str], text: str, lower: str) -> Iterator[Span]:
    """The last group of each match, or all of it."""
    return (match.span(match.lastindex or 0) for match in pattern.finditer(text))


def _web_tokens(text: str, lower: str) -> Iterator[Span]:
    """Also one that is cut short. `eyJ` is `{"` in base64, and is in `keyJob.run` as well."""
    for match in _DOTTED.finditer(text):
        header, _, rest = match[0].partition(".")
        starts_a_word = not text[match.start() - 1 : match.start()].isalnum()
        if rest.startswith("eyJ") or (rest and starts_a_word and looks_random(header)):
            yield match.span()


def _users_in_urls(text: str, lower: str) -> Iterator[Span]:
    """The password, or a token that takes the place of the user."""
    for match in _USER_IN_URL.finditer(text):
        if match[2] and looks_random(match[2]):
            yield match.span(2)
        elif match[1] and not match[1].startswith(REDACTED):
            yield match.span(1)


def _bearer_tokens(text: str, lower: str) -> Iterator[Span]:
    for match in _BEARER.finditer(lower):
        if len(match[1]) >= 20 or not match[1].rstrip(".").isalpha():
            yield match.span(1)


def _headers(text: str, lower: str) -> Iterator[Span]:
    """The scheme stays. After one that is not known, only the value tells a header from a sentence."""
    for match in _HEADER.finditer(lower):
        scheme = text[slice(*match.span("scheme"))] if match["scheme"] else ""
        value = text[slice(*match.span("value"))]
        if match["scheme"] in _SCHEMES:
            yield match.span("value")
        elif looks_random(scheme) and "-" not in scheme:
            yield match.span("scheme")
        elif value.lower().removesuffix("%20") in _SCHEMES:
            continue
        elif looks_random(value) or (not scheme and len(value) >= 8 and ("=" in value or is_mixed(value))):
            yield match.span("value")


SHAPES = (
    SecretFinder((">#", "#["), partial(_matches, _CLAIM_KEY)),
    SecretFinder(("eyj", "eyai", "ewog"), _web_tokens),
    SecretFinder(("://",), _users_in_urls),
    SecretFinder(("bearer",), _bearer_tokens),
    SecretFinder(("authorization", "authorisation", "cookie"), _headers),
    *(SecretFinder((hint,), partial(_matches, re.compile(pattern, re.ASCII))) for hint, pattern in _ISSUED.items()),
)
