"""Receivers of alerts on loopback: a webhook, and a mail server."""

import email
import email.policy
import json
import threading
from socketserver import StreamRequestHandler, ThreadingTCPServer

from tests.support.loopback import LoopbackServer, QuietHandler

SECRET = "tell-nobody-4711"


class Inbox(LoopbackServer):
    """Keeps the JSON that is posted to it while its `status` is 200. It answers once `may_answer` is set."""

    def __init__(self, tls=None):
        super().__init__(_Webhook, tls)
        self.status, self.posts, self._taken = 200, [], 0
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.apprise_url = f"json://127.0.0.1:{self.server_port}/{SECRET}?rto=60"

    def take(self):
        """The title and body of each message that has come to `apprise_url` since the last call."""
        new = self.posts[self._taken :]
        self._taken += len(new)
        return [f"{each['title']}\n{each['message']}" for each in new]


class _Webhook(QuietHandler):
    def do_POST(self):
        posted, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.status
        if status == 200:
            self.server.posts.append(posted)
        self.server.may_answer.wait()
        reply = b"ok" if status == 200 else self.path.encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


class MailServer(ThreadingTCPServer):
    """Speaks just enough SMTP to keep what it is sent in `mails`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Smtp)
        self.mails = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Smtp(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.mails.append(email.message_from_bytes(text, policy=email.policy.default))
            self.wfile.write(b"250 ok\r\n")
