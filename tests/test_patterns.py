"""Python before 3.11.5, as in Debian 12, can match too much with `(?:...)*+`. It gets `(?>...)*+` right."""

import importlib
import pkgutil
import re
from re import _constants, _parser

import logpipe

ONE_STEP = (_constants.ATOMIC_GROUP, _constants.IN, _constants.ANY, _constants.LITERAL, _constants.NOT_LITERAL)


def is_at_risk(node):
    if isinstance(node, tuple) and node and node[0] is _constants.POSSESSIVE_REPEAT:
        body = node[1][2]
        if len(body) > 1 or body[0][0] not in ONE_STEP:
            return True
    return isinstance(node, tuple | list | _parser.SubPattern) and any(map(is_at_risk, node))


def test_no_possessive_repeat_has_a_body_that_can_fail_halfway():
    assert is_at_risk(_parser.parse("x(a|(?:(?!b)c)*+)"))
    names = (each.name for each in pkgutil.walk_packages(logpipe.__path__, "logpipe.") if "__main__" not in each.name)
    values = (value for name in names for value in vars(importlib.import_module(name)).values())
    patterns = {value for value in values if isinstance(value, re.Pattern)}
    assert len(patterns) > 100
    assert [each.pattern for each in patterns if is_at_risk(_parser.parse(each.pattern, each.flags))] == []
