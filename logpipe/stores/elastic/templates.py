"""The packaged templates, and the stamp that says which release a template or an index's mapping is from."""

from importlib.resources import files
from typing import Any, NamedTuple

import orjson

from logpipe.errors import StoreError
from logpipe.stores.elastic.names import index_patterns
from logpipe.stores.elastic.replies import dig

FORMAT = 1
"""Rises only with a change that older releases cannot work with. New fields raise the templates' version."""

COMPONENT_FILE = "component_template.json"
INDEX_FILE = "index_template.json"


class Template(NamedTuple):
    """A component template or an index template, as it is sent to the server."""

    kind: str
    name: str
    body: dict[str, Any]

    @property
    def path(self) -> str:
        return f"/_{self.kind}/{self.name}"

    @property
    def title(self) -> str:
        return f"{self.kind.replace('_', ' ')} {self.name}"

    @property
    def version(self) -> int:
        return int(self.body["version"])


def component_template(prefix: str) -> Template:
    """The mapping and the settings that searches depend on. An administrator's own index template can use it too."""
    return Template("component_template", component_name(prefix), _packaged(COMPONENT_FILE))


def templates(prefix: str) -> list[Template]:
    """In the order in which they have to be installed."""
    index_template = Template("index_template", prefix, _packaged(INDEX_FILE) | names_in_index_template(prefix))
    return [component_template(prefix), index_template]


def component_name(prefix: str) -> str:
    return f"{prefix}-fields"


def names_in_index_template(prefix: str) -> dict[str, Any]:
    return {"index_patterns": index_patterns(prefix), "composed_of": [component_name(prefix)]}


def stamp(version: int) -> dict[str, Any]:
    return {"logpipe": {"format": FORMAT, "version": version}}


def stamped_version(meta: Any, what: str) -> int | None:
    """The version in a `_meta` object, or None if logpipe did not write it. Refuses a newer format."""
    stored_format, version = (dig(meta, "logpipe", key) for key in ("format", "version"))
    if isinstance(stored_format, int) and stored_format > FORMAT:
        raise StoreError(
            f"{what} has format {stored_format}, from a newer logpipe, and this one knows format {FORMAT}; "
            "upgrade logpipe or use another --index-prefix"
        )
    return version if isinstance(version, int) else None


def _packaged(name: str) -> dict[str, Any]:
    body: dict[str, Any] = orjson.loads((files("logpipe") / "index_templates" / name).read_bytes())
    return body
