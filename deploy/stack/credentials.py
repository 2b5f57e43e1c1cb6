"""Usage: credentials.py ROLE=FILE...

Sets the password of kibana_system, and keeps in each file an API key with one of logpipe's roles.
It can be repeated: a key that still works is kept, and gets this release's privileges.
"""

import os
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote

from logpipe.config.tables import ServerConfig
from logpipe.errors import LogpipeError, StoreError
from logpipe.stores.elastic.connection import Connection
from logpipe.stores.elastic.names import DEFAULT_PREFIX
from logpipe.stores.elastic.replies import dig
from logpipe.stores.elastic.roles import setup_script

WAIT_SECONDS = 120
KEYS = "/_security/api_key"


def superuser() -> Connection:
    url, username, password, ca_file = (
        os.environ[f"LOGPIPE_ELASTICSEARCH__{name}"] for name in ("URL", "USERNAME", "PASSWORD", "CA_FILE")
    )
    return Connection(ServerConfig(url=url, username=username, password=password, ca_file=ca_file))


def wait_until_ready(server: Connection) -> None:
    """A node that is starting can refuse even the right password, until it has opened the index of its users."""
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            server.request("log in", "GET", "/_cluster/health?wait_for_status=yellow&timeout=5s")
            return
        except StoreError:
            if time.monotonic() > deadline:
                raise
            time.sleep(2)


def provide_key(server: Connection, name: str, path: Path) -> str:
    role = setup_script(DEFAULT_PREFIX)["elasticsearch_roles"][f"PUT /_security/role/{name}"]
    privileges: dict[str, Any] = {"role_descriptors": {name: role}}
    key_id = quote(path.read_text().partition(":")[0]) if path.exists() else None
    # 400 is for a key that has been invalidated, and 404 for one that this cluster never had.
    if key_id and server.request(f"update the API key {name}", "PUT", f"{KEYS}/{key_id}", privileges, {400, 404}).ok:
        return f"kept the API key {name}"
    server.request(f"invalidate earlier API keys {name}", "DELETE", KEYS, {"name": name}, {404})
    key = server.request(f"create the API key {name}", "POST", KEYS, {"name": name, **privileges}).body
    draft = path.with_suffix(".new")
    draft.touch(mode=0o600)
    draft.write_text(f"{dig(key, 'id')}:{dig(key, 'api_key')}")
    draft.replace(path)
    return f"made the API key {name}"


def main() -> None:
    with closing(superuser()) as server:
        wait_until_ready(server)
        password = {"password": os.environ["KIBANA_PASSWORD"]}
        server.request("set the password of kibana_system", "POST", "/_security/user/kibana_system/_password", password)
        print("set the password of kibana_system")
        for argument in sys.argv[1:]:
            role, _, file = argument.partition("=")
            print(provide_key(server, f"{DEFAULT_PREFIX}-{role}", Path(file)))


if __name__ == "__main__":
    try:
        main()
    except LogpipeError as error:
        sys.exit(f"error: {error}")
