"""The worked example on the architecture page, loaded as if its steps had been followed."""

import sys
from types import ModuleType

from logpipe import schema
from logpipe.parsers import registry
from tests.docs.manual import ROOT, blocks


def test_the_example_format_passes_the_example_test(monkeypatch):
    source, test = (text for text in blocks(ROOT / "docs/architecture.md", "python") if "nodecheck" in text)
    module = ModuleType("logpipe.parsers.nodecheck")
    module.__package__ = "logpipe.parsers"
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(source, vars(module))
    for form in module.FORMATS:
        monkeypatch.setitem(registry.FORMATS, form.name, form)
    for field in module.FIELDS:
        monkeypatch.setitem(schema.FIELDS, field.name, field)
    names = {}
    exec(test, names)
    tests = [each for name, each in names.items() if name.startswith("test_")]
    assert tests
    for each in tests:
        each()
