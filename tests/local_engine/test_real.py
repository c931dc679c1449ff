"""SmolLM2-135M against transformers. Both are given the same token ids."""

import json

import jsonschema
import pytest
import torch
import transformers

from local_engine.core.choice import SamplingParams
from local_engine.core.groups import BeamSearch
from local_engine.errors import SetupError
from local_engine.model.batch import Chunk
from local_engine.model.files import locate
from local_engine.options import Options
from local_engine.routes.check import MAX_DIVERGENCE, divergence
from local_engine.startup import load
from local_engine.text.grammar import Grammar
from tests.local_engine.driving import ask, complete, engine_of

pytestmark = [pytest.mark.real, pytest.mark.slow]

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def folder():
    try:
        return locate(NAME)
    except SetupError as error:
        pytest.skip(f"needs {NAME}; get it with `hf download {NAME}`. {error}")


@pytest.fixture(scope="module")
def exact(folder):
    return load(Options(str(folder), device="cpu", dtype="float32", threads=1))


@pytest.fixture(scope="module")
def default(folder):
    return load(Options(str(folder), device="cpu"))


@pytest.fixture(scope="module")
def reference(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def chat(model, question):
    variables = {"messages": [{"role": "user", "content": question}], "add_generation_prompt": True}
    return model.tokenizer.encode(model.template.render(variables))


def generated(reference, prompt, **settings):
    rows = reference.generate(torch.tensor([prompt]), do_sample=False, **settings)[:, len(prompt) :].tolist()
    end = reference.config.eos_token_id
    return [row[: row.index(end) + 1] if end in row else row for row in rows]


def test_the_prompt_matches_transformers(folder, exact):
    messages = [{"role": "user", "content": "Où est São Paulo? 🙂"}]
    theirs = transformers.AutoTokenizer.from_pretrained(folder).apply_chat_template(
        messages, add_generation_prompt=True
    )
    assert chat(exact, messages[0]["content"]) == theirs["input_ids"]


@pytest.mark.parametrize("penalty", [1.0, 1.3])
def test_greedy_output_matches_transformers(exact, reference, penalty):
    prompt = chat(exact, "What is a weir?")
    (ours,) = complete(
        engine_of(exact), ask(exact, prompt, max_tokens=24, ignore_eos=False, repetition_penalty=penalty)
    )
    assert ours == generated(reference, prompt, max_new_tokens=24, repetition_penalty=penalty)


@pytest.mark.parametrize(
    ("question", "length_penalty"),
    [("What is the capital of France?", 1.0), ("Say hello.", 0.0), ("Name a fish.", 2.0)],
)
def test_beam_output_matches_transformers(exact, reference, question, length_penalty):
    prompt = chat(exact, question)
    (ours,) = complete(engine_of(exact), BeamSearch(prompt, SamplingParams(14), exact.tokenizer, 3, 4, length_penalty))
    settings = {"num_beams": 4, "num_return_sequences": 3, "length_penalty": length_penalty}
    assert ours == generated(reference, prompt, max_new_tokens=14, **settings)


def test_the_default_route_stays_close_to_fp32(default, reference):
    tokens = chat(default, "Explain why the sky is blue.")
    tokens += complete(engine_of(default), ask(default, tokens, max_tokens=120, temperature=0.8, seed=1))[0][0]
    with torch.no_grad():
        expected = reference(torch.tensor([tokens])).logits[0]
    assert divergence(expected, default.route.run([Chunk(tokens, 0, range(1, 16), len(tokens))])) < MAX_DIVERGENCE


def test_a_forced_call_is_valid(default):
    arguments = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    properties = {"name": {"const": "get_weather"}, "arguments": arguments | {"additionalProperties": False}}
    call = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
    schema = {"type": "array", "items": {"anyOf": [call]}, "minItems": 1, "maxItems": 2}
    grammar = Grammar.for_schema(schema, default.tokenizer)
    group = ask(default, chat(default, "What is the weather in Paris?"), max_tokens=100, grammar=grammar)
    ((tokens,),) = complete(engine_of(default), group)
    jsonschema.validate(json.loads(b"".join(map(default.tokenizer.bytes_of, tokens[:-1]))), schema)
