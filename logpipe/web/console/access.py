"""Who may use a console that has a token. The token is never part of a URL, and no cookie holds it."""

import hmac
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import Response

_LONGEST_FORM = 4096
_SIGNED_IN_SECONDS = 30 * 86_400


class AccessToken:
    """A script sends the token as a bearer. A browser posts it once, and gets a cookie that follows from it."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.strip().encode()
        self._cookie = self._derived("cookie")
        self._cookie_name = f"logpipe-{self._derived('name')[:4]}"  # one host's consoles get each other's cookies

    def admits(self, request: Request) -> bool:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return hmac.compare_digest(bearer.strip().encode("latin-1"), self._secret)
        return hmac.compare_digest(request.cookies.get(self._cookie_name, "").encode(), self._cookie.encode())

    async def is_posted(self, request: Request) -> bool:
        form = b""
        async for part in request.stream():
            if len(form := form + part) > _LONGEST_FORM:
                return False
        (typed, *_) = parse_qs(form.decode(errors="replace")).get("token", [""])
        return hmac.compare_digest(typed.strip().encode(), self._secret)

    def sign_in(self, request: Request, response: Response) -> None:
        """The cookie is `lax`, so that a link from a colleague or an alert opens at once."""
        is_https = request.url.scheme == "https"
        response.set_cookie(self._cookie_name, self._cookie, _SIGNED_IN_SECONDS, secure=is_https, httponly=True)

    def _derived(self, purpose: str) -> str:
        return hmac.new(self._secret, f"logpipe console {purpose}".encode(), "sha256").hexdigest()
