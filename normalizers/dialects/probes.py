"""Calls made of unmistakable words, so that all else in a template's rendering of them is markup.

A sample is such a rendering, under the name of its probe. It begins with the call's markup, and ends with the turn.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from normalizers.codec import Json
from normalizers.dialects.cursor import Cursor, Mismatch
from normalizers.dialects.grammar import Call, Dialect

MAX_SAMPLE = 4000
OVERRUN = "overrun"
"""A key among the samples, which says that they go on past the turn, because its end has no marker."""

FIRST, SECOND = "zqfirst", "zqsecond"
IDS = ("zqidaaaaa", "zqidbbbbb")
"""Some templates take only ids of nine characters."""

# The keys are in alphabetical order, since some templates sort them.
FIRST_KEY = "zqa"
LAST_STRING, _LAST_NUMBER = "zqworth", 86427
STRINGS: Json = {FIRST_KEY: "zqvalue", "zqz": LAST_STRING}
NUMBERS: Json = {"zqb": 73519, "zqy": _LAST_NUMBER}
_AWKWARD = {FIRST_KEY: 'a < b & "c"\nd', "zqb": 7, "zqc": True, "zqd": {"list": ["x", "y"]}, "zqz": LAST_STRING}
LAST_VALUE = re.compile(f"{LAST_STRING}|{_LAST_NUMBER}")

PROBES = {
    "strings": [Call(FIRST, STRINGS)],
    "numbers": [Call(FIRST, NUMBERS)],
    "awkward": [Call(FIRST, _AWKWARD)],
    "none": [Call(FIRST)],
    "two": [Call(FIRST, STRINGS), Call(SECOND, STRINGS, 1)],
}


def _property(kind: str, **keywords: object) -> Json:
    """Some templates fail on a schema that leaves out a description or `additionalProperties`."""
    return {"type": kind, **keywords, "description": "A value."}


_LIST = _property("array", items={"type": "string"})
_PROPERTIES = {
    FIRST_KEY: _property("string"),
    "zqb": _property("integer"),
    "zqc": _property("boolean"),
    "zqd": _property("object", properties={"list": _LIST}, additionalProperties=True),
    "zqy": _property("integer"),
    "zqz": _property("string"),
}
_SCHEMA: Json = {"type": "object", "properties": _PROPERTIES, "required": []}
TOOLS = {FIRST: _SCHEMA, SECOND: _SCHEMA}


def reads_back(dialect: Dialect, samples: Mapping[str, str], *names: str) -> bool:
    """Whether each of the named samples, if it is there, reads as its probe."""
    return all(read_sample(dialect, samples, name) == PROBES[name] for name in names if name in samples)


def read_sample(dialect: Dialect, samples: Mapping[str, str], name: str) -> list[Call]:
    """Empty if it does not parse."""
    if dialect.anchor == "whole":
        dialect = replace(dialect, anchor="start")  # The sample may overrun.
    cursor = Cursor(samples.get(name, ""))
    calls: list[Call] = []
    try:
        while len(calls) < len(PROBES[name]):
            calls += dialect.read(cursor, TOOLS)
    except Mismatch:
        return []
    return calls
