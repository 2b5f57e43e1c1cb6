"""One self-contained HTML page with the answers of all analyses."""

from logpipe.report.content import Content, gather
from logpipe.report.page import render
from logpipe.report.question import Question
from logpipe.report.summary import Summary, summarise

__all__ = ["Content", "Question", "Summary", "gather", "render", "summarise"]
