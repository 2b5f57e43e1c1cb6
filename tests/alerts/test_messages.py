"""What Apprise really sends to each kind of service, here with its address turned to loopback."""

import html
import re
import ssl

import pytest
import trustme
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.slack import NotifySlack
from apprise.plugins.telegram import NotifyTelegram
from markdown_it import MarkdownIt
from pydantic import SecretStr

from logpipe.alerts.messages import Notice, as_plain_text, message_of
from logpipe.alerts.receivers import Receiver
from tests.support.inbox import Inbox, MailServer

MARKED_UP = (
    "@channel x@everyone <!here> <@U1> <at>all</at> &#64;all #general ~town **bold** _it_ a__u__b `code` ||hidden|| "
    "[click](http://a.example) <b>b</b> :boom: {{DATE(1)}} $x$\r\n# Heading\nBcc: b \N{RIGHT-TO-LEFT OVERRIDE}end"
)
NOTICE = Notice("failure", f"CE {MARKED_UP}", [f"Cause: {MARKED_UP}"])
LIVE = re.compile(
    r"@|<|&#|#general|~|\*|\b_|__|`|\|\||]\(|://|:boom:|{{|\$|^#|^Bcc|\N{RIGHT-TO-LEFT OVERRIDE}", re.MULTILINE
)


def texts_in(value):
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)
    elif isinstance(value, str) and "everyone" in value:
        yield value


def send(url):
    assert Receiver(1, SecretStr(url)).send([NOTICE]) is None


@pytest.mark.parametrize(
    "url",
    [
        "slack://T1/B2/C3",
        "slack://T1/B2/C3?blocks=yes&format=markdown",
        "mmost://127.0.0.1:{port}/token",
        f"discord://{'1' * 24}/{'t' * 64}",
        f"discord://{'1' * 24}/{'t' * 64}?format=markdown",
        "tgram://123456789:abcdefg/42",
        "workflows://127.0.0.1:{port}/flow/signature",
    ],
    ids=lambda url: url.partition(":")[0],
)
def test_log_text_is_no_mention_and_no_markup_in_a_chat(url, monkeypatch, tmp_path):
    tls = None
    if url.startswith("workflows"):
        authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    with Inbox(tls) as inbox:
        for service, address in (
            (NotifySlack, "webhook_url"),
            (NotifyDiscord, "notify_url"),
            (NotifyTelegram, "notify_url"),
        ):
            monkeypatch.setattr(service, address, f"{inbox.url}/hook")
        send(url.format(port=inbox.server_port))
    (post,) = inbox.posts
    text = "\n".join(texts_in(post))
    assert text.count("everyone") == 2 and "github" not in str(post)
    assert LIVE.findall(html.unescape(re.sub(r"^<b>(logpipe.*?)</b>", r"\1", text))) == []


@pytest.mark.parametrize("form", ["text", "html"])
def test_log_text_is_no_header_and_no_markup_in_a_mail(form):
    with MailServer() as server:
        send(
            f"mailto://127.0.0.1:{server.server_address[1]}?from=logpipe@example.org&to=shift@example.org&format={form}"
        )
    (mail,) = server.mails
    body = mail.get_body().get_content()
    assert "everyone" in body and mail["Bcc"] is None
    assert LIVE.findall(f"{mail['Subject']}\n{html.unescape(body)}") == []


def test_markdown_finds_nothing_in_it_and_names_stay_as_they_are():
    (paragraph,) = MarkdownIt().enable("strikethrough").parseInline(as_plain_text(MARKED_UP))
    assert [each.type for each in paragraph.children] == ["text"]
    usual = 'NORTH_1 ce01.example.org:9619 AUTHENTICATE:1004:Failed, scontrol update nodename=wn-1 reason="a b" é'
    assert as_plain_text(usual) == usual
    assert "hunter2" not in as_plain_text("password=hunter2hunter2")


def test_a_message_fits_its_receiver_and_counts_what_it_leaves_out():
    notices = [Notice("success", f"CE ce{number}.example.org is down", ["x " * 500] * 9) for number in range(500)]
    for some in (notices[:1], notices[:3], notices):
        _, title, body = message_of(some, 1800)
        assert len(title + body) <= 1800
    *shown, rest = body.splitlines()
    assert shown[-1] == notices[-1].headline and rest.startswith(f"And {500 - len(shown)} more")
