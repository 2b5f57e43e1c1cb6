"""Write index_templates/ from the schema: python -m logpipe.stores.elastic.render [--amend]"""

import argparse
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from logpipe.parsers.fields import Field
from logpipe.schema import FIELDS
from logpipe.stores.elastic.names import DEFAULT_PREFIX
from logpipe.stores.elastic.templates import COMPONENT_FILE, INDEX_FILE, names_in_index_template, stamp
from logpipe.stores.words import WORD_FIELDS

FOLDER = Path(__file__).parents[2] / "index_templates"
VERSIONS_FILE = "versions.json"

# A term may have 32,766 bytes, and a character takes up to four.
_KEYWORD: dict[str, Any] = {"type": "keyword", "ignore_above": 8191}
# Norms serve only to rank hits by relevance, and logs are sorted by time.
_TEXT: dict[str, Any] = {"type": "text", "analyzer": "standard", "norms": False}
# Above Elasticsearch's built-in and Fleet templates.
_PRIORITY = 501


def mappings(fields: Iterable[Field]) -> dict[str, Any]:
    root: dict[str, Any] = {"dynamic": False, "dynamic_templates": [], "properties": {"words": _TEXT}}
    for field in fields:
        *parents, leaf = field.name.split(".")
        parent = root
        for name in parents:
            parent = parent.setdefault("properties", {}).setdefault(name, {})
            if parent.get("type", "object") != "object":
                raise ValueError(f"{field.name} lies below {name}, which is a value")
        if leaf == "*":
            parent.update(type="object", dynamic=True)
            root["dynamic_templates"] += _dynamic_templates(field)
        elif leaf in parent.setdefault("properties", {}):
            raise ValueError(f"{field.name} is a value, and other fields lie below it")
        else:
            parent["properties"][leaf] = _field_mapping(field)
    return root


def _field_mapping(field: Field) -> dict[str, Any]:
    mapping: dict[str, Any] = dict({"keyword": _KEYWORD, "text": _TEXT}.get(field.type, {"type": field.type}))
    if field.type == "text" and field.name != "message":
        mapping["fields"] = {"keyword": _KEYWORD}
    if field.name in WORD_FIELDS:
        mapping["copy_to"] = "words"
    return mapping


def _dynamic_templates(field: Field) -> list[dict[str, Any]]:
    """By JSON type, since a key with a dot, such as `yarn.io/gpu`, also makes an object that must stay one."""
    mapping = _field_mapping(field)
    return [
        {f"{field.name} from {kind}": {"path_match": field.name, "match_mapping_type": kind, "mapping": mapping}}
        for kind in ("long", "double")
    ]


def render(fields: Iterable[Field], version: int) -> dict[str, str]:
    """The templates' text, by file name."""
    stamps = {"version": version, "_meta": stamp(version)}
    component = {
        "settings": {"index.query.default_field": "words", "index.mapping.total_fields.limit": 2000},
        "mappings": {"_meta": stamp(version), **mappings(sorted(fields, key=lambda field: field.name))},
    }
    index = {"settings": {"index.codec": "best_compression"}}
    return {
        COMPONENT_FILE: _text({**stamps, "template": component}),
        INDEX_FILE: _text(
            {**stamps, **names_in_index_template(DEFAULT_PREFIX), "priority": _PRIORITY, "template": index}
        ),
    }


def digest(fields: Iterable[Field]) -> str:
    """Of all that the templates say, apart from their version."""
    return hashlib.sha256("".join(render(fields, version=0).values()).encode()).hexdigest()


def update(folder: Path, fields: Iterable[Field], amend: bool = False) -> int:
    """Write the files and return their version, which rises with any change unless `amend` is set."""
    fields = list(fields)
    versions = json.loads((folder / VERSIONS_FILE).read_text())
    version = len(versions)
    if not amend and versions[str(version)] != digest(fields):
        version += 1
    versions[str(version)] = digest(fields)
    for name, text in {**render(fields, version), VERSIONS_FILE: _text(versions)}.items():
        (folder / name).write_text(text)
    return version


def _text(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--amend", action="store_true", help="keep the version, which must not have been released")
    print(f"templates are at version {update(FOLDER, FIELDS.values(), parser.parse_args().amend)}")


if __name__ == "__main__":
    main()
