"""A schema loses a keyword and keeps its meaning."""

import pytest

from adapters.translation.schemas import closed
from normalizers.codec import dumps
from normalizers.request.schemas import inlined, without

TEXT = {"type": "string"}


@pytest.mark.parametrize(
    ("keyword", "given", "fitted"),
    [
        ("const", {"const": 1}, {"enum": [1]}),
        ("oneOf", {"oneOf": [TEXT]}, {"anyOf": [TEXT]}),
        ("title", TEXT | {"title": "A"}, TEXT),
        ("minimum", {"minimum": 0, "description": "Age."}, {"description": 'Age.\n\n{"minimum": 0}'}),
        (
            "allOf",
            {"allOf": [{"properties": {"a": TEXT}, "required": ["a"]}, {"properties": {"b": TEXT}}]},
            {"properties": {"a": TEXT, "b": TEXT}, "required": ["a"]},
        ),
        (
            "$ref",
            {"$defs": {"a/b": TEXT}, "items": {"$ref": "#/$defs/a~1b", "description": "Here."}},
            {"items": TEXT | {"description": "Here."}},
        ),
    ],
)
def test_a_keyword_becomes_its_nearest_equivalent(keyword, given, fitted):
    assert without(given, keyword.__eq__) == fitted


def test_parts_that_are_references_are_joined_with_all_their_properties():
    parts = {name: {"properties": {name: {}}, "required": [name, "id"]} for name in "ab"}
    given = {"allOf": [{"$ref": "#/$defs/a"}, {"$ref": "#/$defs/b"}], "$defs": parts}
    assert without(given, "allOf".__eq__) == {"properties": {"a": {}, "b": {}}, "required": ["a", "id", "b"]}


def test_names_and_data_are_no_keywords():
    schema = {"properties": {"pattern": TEXT}, "default": {"pattern": "a"}, "enum": [{"pattern": "a"}]}
    assert without(schema, "pattern".__eq__) == schema


def test_a_schema_that_contains_itself_is_inlined_once():
    node = {"properties": {"next": {"$ref": "#/$defs/Node"}}}
    assert inlined({"$defs": {"Node": node}, "items": {"$ref": "#/$defs/Node"}}) == {
        "$defs": {"Node": node},
        "items": node,
    }


@pytest.mark.parametrize(("levels", "width"), [(40, 8), (5000, 1)])
def test_references_cannot_blow_a_schema_up(levels, width):
    definitions = {str(at): {"anyOf": [{"$ref": f"#/$defs/{at + 1}"}] * width} for at in range(levels)}
    schema = {"$defs": definitions, "$ref": "#/$defs/0"}
    assert len(dumps(inlined(schema))) < 25 * len(dumps(schema))


@pytest.mark.parametrize("fit", [closed, lambda schema: without(schema, "prefixItems".__eq__)])
def test_nested_keywords_are_described_once(fit):
    schema = TEXT
    for _ in range(20):  # Described from the inside, each level would double the escapes.
        schema = {"type": "array", "prefixItems": [schema]}
    assert len(dumps(fit(schema))) < 2 * len(dumps(schema))
