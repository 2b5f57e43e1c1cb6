"""A loopback server with the few routes that `setup --kibana` uses, as the source of the two products has them."""

import json
from email.parser import BytesParser
from email.policy import HTTP
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from tests.support.loopback import LoopbackServer, QuietHandler

COMMON_TYPES = {"index-pattern", "search", "visualization", "dashboard"}


class Reply(NamedTuple):
    status: int
    body: object
    headers: tuple = ()


def refusal(status, message):
    return Reply(status, {"statusCode": status, "error": "Refused", "message": message})


class StandIn(LoopbackServer):
    """Kibana, or OpenSearch Dashboards if the version is one of its own. Tests set the attributes."""

    def __init__(self, version, tls=None):
        super().__init__(_Handler, tls)
        self.version = version
        self.is_kibana = int(version.partition(".")[0]) > 3
        self.types = COMMON_TYPES | ({"lens"} if self.is_kibana else set())
        self.base_path = ""
        self.authorization = None
        """If set, the only one that is accepted."""
        self.hides_version = False
        self.spaces = {"default"}
        self.tenants = None
        """Whether the user may write to each. None without the security plugin."""
        self.replies = {}
        """By the end of a path: what to answer instead."""
        self.requests = []
        self.stored = {}
        """By space or tenant, then by type and id."""
        self.imports_with_aliases = 0

    def answer(self, method, target, headers, body):
        url = urlsplit(target)
        self.requests.append((method, url.path, headers.get("authorization")))
        if planned := next((reply for end, reply in self.replies.items() if url.path.endswith(end)), None):
            return planned
        if not url.path.startswith(f"{self.base_path}/"):
            return refusal(404, "Not Found")
        parts = url.path.removeprefix(self.base_path).split("/")[1:]
        space = parts[1] if self.is_kibana and parts[0] == "s" else None
        route = (method, *parts[2 if space else 0 :])
        is_known = self.authorization in (None, headers.get("authorization"))
        if route == ("GET", "api", "status") and (is_known or (self.is_kibana and "authorization" not in headers)):
            return self._status(is_known)
        if not is_known:
            return refusal(401, "Unauthorized")
        if route == ("POST", "api", "saved_objects", "_import"):
            return self._import(space, parse_qs(url.query), headers, body)
        if self.is_kibana and route[:-1] == ("GET", "api", "spaces", "space") and route[-1] in self.spaces:
            return Reply(200, {"id": route[-1], "name": route[-1].title()})
        if self.tenants and route == ("GET", "api", "v1", "auth", "authinfo"):
            return Reply(200, {"user_name": "alice", "tenants": self.tenants})
        return refusal(404, "Not Found")

    def _status(self, is_known):
        status = {"overall": {"level": "available"} if self.is_kibana else {"state": "green"}}
        told = {"name": "node1", "version": {"number": self.version}} if is_known and not self.hides_version else {}
        return Reply(200, {**told, "status": status})

    def _import(self, space, query, headers, body):
        xsrf = "kbn-xsrf" if self.is_kibana else "osd-xsrf"
        if xsrf not in headers:
            return refusal(400, f"Request must contain a {xsrf} header.")
        if unknown := set(query) - {"overwrite", "createNewCopies", *(["compatibilityMode"] if self.is_kibana else [])}:
            return refusal(400, f"[request query.{min(unknown)}]: definition for this key is missing")
        form = BytesParser(policy=HTTP).parsebytes(f"Content-Type: {headers['content-type']}\r\n\r\n".encode() + body)
        if form.get_content_type() != "multipart/form-data":
            return refusal(415, "Unsupported Media Type")
        (file,) = form.iter_parts()
        if file.get_param("name", header="content-disposition") != "file" or not file.get_filename().endswith(
            ".ndjson"
        ):
            return refusal(400, "Invalid file extension")
        objects = [json.loads(line) for line in file.get_payload(decode=True).splitlines()]
        self.imports_with_aliases += query.get("compatibilityMode") == ["true"]
        # Neither product refuses a place that does not exist.
        stored = self.stored.setdefault((space or "default") if self.is_kibana else self._tenant(headers), {})
        return Reply(200, self._store(stored, objects, query.get("overwrite") == ["true"]))

    def _tenant(self, headers):
        asked = headers.get("securitytenant")
        return asked if asked in (*(self.tenants or ()), "private") else "global"

    def _store(self, stored, objects, overwrite):
        errors, fine = [], {}
        for each in objects:
            key = each["type"], each["id"]
            taken = "conflict" if key in stored and not overwrite else None
            if problem := taken if each["type"] in self.types else "unsupported_type":
                about = {"type": key[0], "id": key[1], "meta": {"title": each["attributes"]["title"]}}
                errors.append(about | {"error": {"type": problem}})
            else:
                fine[key] = each
        if not any(error["error"]["type"] == "conflict" for error in errors):
            stored.update(fine)
        return {"success": not errors, "successCount": len(fine)} | ({"errors": errors} if errors else {})


class _Handler(QuietHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        reply = self.server.answer(self.command, self.path, self.headers, body)
        data = reply.body.encode() if isinstance(reply.body, str) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for header in (("content-length", str(len(data))), *reply.headers):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET
