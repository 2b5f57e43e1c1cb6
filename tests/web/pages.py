"""Makes pages in this process, and reads them without a browser."""

import html
import re
from pathlib import Path

from logpipe.answers import Answers
from logpipe.web.content import Sections
from logpipe.web.question import PageQuestion
from logpipe.web.report import render
from logpipe.web.summary import summarise
from tests.analysis.condor import ms

EXAMPLES = Path(__file__).parents[2] / "examples" / "logpipe.toml"
NOW = ms("23:59:59") + 7 * 86_400_000
FIVE_MB = 5_000_000
MARKUP = "\"'></title></style></svg><img src onerror=alert(1)><style>*{top:0}"
OVERFLOWING = """() => [...document.querySelectorAll("html, .card")]
    .filter(each => each.scrollWidth > each.clientWidth).map(each => each.outerHTML.slice(0, 200))"""


def answers_at(store, config, now_ms):
    answers = Answers(store, config)
    answers.now_ms = now_ms
    return answers


def content_of(store, config, now_ms=NOW, **question):
    return Sections(answers_at(store, config, now_ms), PageQuestion(now_ms, **question)).everything()


def page_of(content):
    return render(content, summarise(content))


def words(page, section=None):
    """The text of the page, or of one section."""
    part = re.search(rf'<section id="{section}".*?</section>' if section else "<body.*", page, re.DOTALL)[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", "", part)).split())


def states(content):
    return {topic.title: topic.state for topic in summarise(content).topics}
