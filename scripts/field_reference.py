"""Prints docs/fields.md, from the schema."""

from itertools import groupby

from logpipe.parsers.fields import Field
from logpipe.parsers.registry import DATASETS
from logpipe.schema import FIELDS

INTRODUCTION = """\
# Fields

This page lists every field that you can [search](search.md). A `keyword` field matches only as a whole, and a `text`
field matches by its words. The pages under [formats/](formats/) say which actions each dataset has.

An event is flat JSON with dotted keys. If a value is unknown, its key is left out. Dates are UTC, as in
`2026-03-10T09:10:00.000Z`. Each amount of YARN's resources has three fields: memory in MiB, virtual cores, and any
custom resource, such as `yarn_io_gpu`, in its base unit.

<!-- `make generate` writes this page from the schema. -->"""


def group_of(name: str) -> str:
    return name.partition(".")[0] if "." in name else ""


def meaning_of(field: Field) -> str:
    """The three fields of an amount of resources share one meaning, and so one row."""
    is_amount = field.name.endswith((".memory_mb", ".vcores", ".custom.*"))
    return field.description.partition(": ")[0] + "." if is_amount else field.description


def row(fields: list[Field]) -> str:
    names = ", ".join(f"`{field.name}`" for field in fields)
    types = ", ".join(field.type + " list" * field.many for field in fields)
    meaning = meaning_of(fields[0]).replace("|", "\\|")
    return f"| {names} | {types} | {meaning} |"


def main() -> None:
    print(INTRODUCTION)
    print("\n## Datasets\n\n| Page | Values of `event.dataset` |\n| --- | --- |")
    for system, datasets in groupby(DATASETS, group_of):
        print(f"| [{system}](formats/{system}.md) | {', '.join(f'`{name}`' for name in datasets)} |")
    for group, fields in groupby(
        sorted(FIELDS.values(), key=lambda field: group_of(field.name)), key=lambda field: group_of(field.name)
    ):
        print(f"\n## {group or 'Every document'}\n\n| Field | Type | Meaning |\n| --- | --- | --- |")
        for _, alike in groupby(fields, key=meaning_of):
            print(row(list(alike)))


if __name__ == "__main__":
    main()
