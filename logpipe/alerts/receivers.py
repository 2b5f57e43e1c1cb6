"""Sends messages through Apprise. A receiver's URL holds its secret, so nothing here prints or keeps one."""

import hashlib
import logging
import re
from collections.abc import Collection, Sequence

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType
from pydantic import SecretStr

from logpipe.alerts.messages import Notice, message_of
from logpipe.errors import UsageError
from logpipe.network import may_see_credentials

_LONGEST_MESSAGE = 12_000
_STATUS = re.compile(r"\berror=([1-5][0-9][0-9])\b")

# Apprise's own messages quote URLs and replies, and hide only what looks like a secret to it.
logging.getLogger("apprise").propagate = False


class Receiver:
    """One Apprise URL. It is named by its place in the list and its kind of service."""

    def __init__(self, number: int, url: SecretStr, allowed_over_http: Collection[str] = ()) -> None:
        asset = AppriseAsset(
            app_id="logpipe", app_desc="logpipe", app_url="", image_url_mask="", image_url_logo="", async_mode=False
        )
        self._url = SecretStr(url.get_secret_value().strip())
        try:
            service = Apprise.instantiate(self._url.get_secret_value(), asset)
        except Exception:  # the parsers of some services fail on a malformed URL, and quote it
            service = None
        if service is None:
            raise UsageError(
                f"receiver {number} is not a URL that Apprise can use, such as mmosts://HOST/TOKEN or "
                "mailtos://USER:PASSWORD@DOMAIN; it is not shown, since it may hold a secret"
            )
        self.name = f"receiver {number} ({service.service_name})"
        if _sends_credentials_in_the_clear(service) and not may_see_credentials(service.host, allowed_over_http):
            raise UsageError(
                f"{self.name} would send its credentials unencrypted; use the scheme that ends in s, "
                "or else add its host to allow_credentials_over_http under [alerts]"
            )
        self._service = service

    def key(self, salt: str) -> str:
        """Tells this receiver from the others in the state, and does not give its URL away."""
        url = self._url.get_secret_value().encode(errors="surrogateescape")
        return hashlib.pbkdf2_hmac("sha256", url, salt.encode(), 10_000).hex()

    def send(self, notices: Sequence[Notice]) -> str | None:
        """Send them as one message. Return why that failed, in words that quote nothing, or None."""
        room = min(self._service.body_maxlen * 9 // 10, _LONGEST_MESSAGE)  # escaping makes it longer
        tone, title, body = message_of(notices, room)
        result = Apprise(self._service).notify(body, title, NotifyType(tone), NotifyFormat.TEXT)
        if result:
            return None
        said = " ".join(entry.message for entry in result.logs())
        if status := _STATUS.search(said):
            return f"it answered with HTTP status {status[1]}"
        return "the connection or the login failed" if "connection error" in said.lower() else "it refused the message"


def _sends_credentials_in_the_clear(service: NotifyBase) -> bool:
    """A service that has a secure scheme beside the one in use. The others are reached by HTTPS alone."""
    has_choice = service.protocol and service.secure_protocol
    return bool(has_choice and not service.secure and (service.password or getattr(service, "token", None)))
