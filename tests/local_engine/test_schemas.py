"""What a JSON schema lets a model write, and what a client is told of one that cannot be enforced."""

import copy
import json

import numpy as np
import pytest

from local_engine.errors import RequestError
from local_engine.text.grammar import Grammar
from local_engine.text.tokenizer import Tokenizer
from tests.local_engine.models import END, byte_tokenizer

A, B = ({"type": "object", "properties": {key: {"type": "integer"}}, "required": [key]} for key in "ab")
TO_A, DEFINED = {"$ref": "#/$defs/A"}, {"$defs": {"A": A}}
ONE, BOTH = {"a": 1}, {"a": 1, "b": 2}


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    path, plain = tmp_path_factory.mktemp("tokenizer") / "tokenizer.json", byte_tokenizer()
    plain.add_tokens(["<tool_call>"])
    plain.save(str(path))
    return Tokenizer(path, 288, [END, 0])


def forbidden(grammar):
    return np.unpackbits(grammar.allowed(), count=288, bitorder="little") == 0


def allows(tokenizer, schema, value):
    grammar = Grammar.for_schema(schema, tokenizer)
    for token in [*(token for letter in json.dumps(value) for token in tokenizer.encode(letter)), END]:
        if forbidden(grammar)[token]:
            return False
        grammar.advance(token)
    return True


@pytest.mark.parametrize(
    ("schema", "place"),
    [
        (A, lambda value: value),
        ({"items": A}, lambda value: [value]),
        ({"properties": {"const": A}}, lambda value: {"const": value}),
        ({"additionalProperties": A}, lambda value: {"any": value}),
        ({"anyOf": [A, {"type": "null"}]}, lambda value: value),
        ({"oneOf": [A, B]}, lambda value: value),
        (DEFINED | TO_A | {"description": "a"}, lambda value: value),
        (DEFINED | {"properties": {"x": {"allOf": [TO_A]}}}, lambda value: {"x": value}),
    ],
)
def test_a_model_cannot_invent_keys(tokenizer, schema, place):
    before = copy.deepcopy(schema)
    assert allows(tokenizer, schema, place(ONE))
    assert not allows(tokenizer, schema, place(BOTH))
    assert schema == before


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "object"}, BOTH),
        ({"type": "object", "properties": {}}, BOTH),
        (A | {"additionalProperties": True}, BOTH),
        (A | {"required": ["a", "b"]}, BOTH),
        (A | {"minProperties": 2}, BOTH),
        (A | {"patternProperties": {"^b": {}}}, BOTH),
        (A | {"anyOf": [B]}, BOTH),
        ({"allOf": [A, B]}, BOTH),
        (DEFINED | {"allOf": [TO_A, B]}, BOTH),
        (DEFINED | TO_A | {"required": ["b"]}, {"b": 2, "a": 1}),
        ({"$defs": {"A": A | {"$anchor": "A"}}, "allOf": [{"$ref": "#A"}, B]}, BOTH),
        ({"allOf": [{"properties": {"x": A}}, {"properties": {"x": B}}]}, {"x": BOTH}),
        ({"const": {"properties": ONE}}, {"properties": ONE}),
    ],
)
def test_an_object_that_is_meant_to_have_more_keys_stays_open(tokenizer, schema, value):
    spellings = [value, dict(reversed(value.items()))]  # A grammar fixes the order of keys.
    assert any(allows(tokenizer, schema, spelling) for spelling in spellings)


def test_one_of_takes_branches_that_might_overlap(tokenizer):
    assert [allows(tokenizer, {"oneOf": [A, B]}, value) for value in (ONE, {"b": 2}, {})] == [True, True, False]


@pytest.mark.parametrize("text", ["<|im_end|>", "a <|im_start|> b", "<tool_call>"])
def test_a_control_token_in_a_schema_is_written_as_text(tokenizer, text):
    assert allows(tokenizer, {"const": text}, text)
    assert allows(tokenizer, {"properties": {text: {"enum": [text]}}, "required": [text]}, {text: text})


def test_a_string_holds_no_control_or_padding_token_and_any_end_token_ends_it(tokenizer):
    grammar, (quote,) = Grammar.for_schema({"type": "string"}, tokenizer), tokenizer.encode('"')
    grammar.advance(quote)
    assert forbidden(grammar)[[0, 1, END, 260, 287]].all()
    grammar.advance(quote)
    assert (~forbidden(grammar)).nonzero()[0].tolist() == [0, END]


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"type": "string", "pattern": "("}, "( error: unclosed group"),
        ({"type": "string", "pattern": "a" * 900 + "(?=b)"}, "look-around"),
        ({"$ref": "#"}, "$ref leads only to itself"),
        ({"properties": 3}, "properties must be an object"),
        (A | {"required": [[]]}, "required"),
        (A | {"$ref": "#/required/9"}, "/required/9"),
    ],
)
def test_a_refusal_says_what_is_wrong(tokenizer, schema, words):
    with pytest.raises(RequestError) as caught:
        Grammar.for_schema(schema, tokenizer)
    assert words in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_limit_that_is_reached_during_a_reply_is_explained(tokenizer):
    with pytest.raises(RequestError, match="too many alternatives"):
        allows(tokenizer, {"properties": {f"k{at}": {} for at in range(2500)}}, {"k0": 1})
