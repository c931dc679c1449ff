"""A request's output does not depend on what the scheduler and the cache do with it."""

import random

import pytest
import torch
import transformers

from local_engine.core.choice import SamplingParams
from local_engine.core.groups import BeamSearch, BestOf
from local_engine.errors import RequestError
from local_engine.text.grammar import Grammar
from tests.local_engine.driving import ask, complete, engine_of
from tests.local_engine.models import END, random_tokens

PROMPT = random_tokens(53)
SETTINGS = {
    "greedy": {},
    "seeded": {"temperature": 0.9, "seed": 7, "top_p": 0.9, "top_k": 50, "frequency_penalty": 0.5},
    "unfiltered": {"temperature": 1.0, "seed": 8},
}


@pytest.fixture(params=SETTINGS)
def request_and_answer(request, tiny):
    def make():
        return ask(tiny, PROMPT, max_tokens=40, **SETTINGS[request.param])

    return make, complete(engine_of(tiny), make())[0]


def others(tiny, count):
    return [ask(tiny, random_tokens(20 + 9 * i, i + 1), max_tokens=45, temperature=1, top_k=i) for i in range(count)]


def test_same_in_a_batch_with_chunked_prefill(tiny, request_and_answer):
    make, answer = request_and_answer
    assert complete(engine_of(tiny, step_tokens=19), *others(tiny, 5), make())[-1] == answer


@pytest.mark.parametrize(("earlier", "cached"), [(PROMPT, 48), (PROMPT[:37], 37), ([*PROMPT[:20], 5, 5], 16)])
def test_same_after_a_prefix_hit(tiny, request_and_answer, earlier, cached):
    make, answer = request_and_answer
    engine, group = engine_of(tiny), make()
    complete(engine, ask(tiny, earlier, max_tokens=1))
    assert complete(engine, group) == [answer]
    assert group.cached_tokens == cached


def test_same_after_preemption(tiny, request_and_answer):
    make, answer = request_and_answer
    engine, group = engine_of(tiny, blocks=9), make()
    assert complete(engine, *others(tiny, 2), group)[-1] == answer
    assert engine.scheduler.preemptions > 0
    assert group.cached_tokens == 0


def test_choices_share_their_prompt_and_differ(tiny):
    engine = engine_of(tiny)
    engine.add(ask(tiny, PROMPT, n=4))
    engine.step()
    assert engine.scheduler.pool.used == 3 + 4
    (choices,) = complete(engine_of(tiny), ask(tiny, PROMPT, n=4, temperature=1, seed=1))
    assert len({tuple(choice) for choice in choices}) == 4


def test_a_long_prompt_does_not_stall_a_running_reply(tiny):
    engine, running = engine_of(tiny, step_tokens=16), ask(tiny, PROMPT[:5])
    engine.add(running)
    engine.step()
    engine.add(ask(tiny, random_tokens(300)))
    assert all([update.group for update in engine.step()] == [running] for _ in range(15))


def test_best_of_returns_the_likeliest_samples(tiny):
    sampling = SamplingParams(6, seed=3, logprobs=0, ignore_eos=True)
    every = ask(tiny, PROMPT, n=5, **vars(sampling))
    choices = every.live.copy()
    complete(engine_of(tiny), every)
    best = BestOf(PROMPT, sampling, tiny.tokenizer, 2, 5)
    expected = [choice.tokens[len(PROMPT) :] for choice in sorted(choices, key=lambda choice: -choice.logprob)[:2]]
    assert complete(engine_of(tiny), best) == [expected]
    assert best.completion_tokens == 30


@pytest.mark.parametrize("limits", [{}, {"blocks": 5, "max_batch": 2}], ids=["roomy", "cramped"])
@pytest.mark.parametrize("length_penalty", [0.0, 1.0, 1.5])
def test_beams_match_transformers(tiny, limits, length_penalty):
    reference = transformers.AutoModelForCausalLM.from_pretrained(tiny.name, dtype=torch.float32)
    settings = {"num_beams": 4, "num_return_sequences": 4, "length_penalty": length_penalty, "max_new_tokens": 20}
    # A random model seldom ends, so some of the tokens that it likes are made to end it.
    (plain,) = complete(engine_of(tiny), BeamSearch(PROMPT, SamplingParams(20), tiny.tokenizer, 1, 4))[0]
    ends = {END, *plain[3:15]}
    rows = reference.generate(torch.tensor([PROMPT]), eos_token_id=[*ends], pad_token_id=END, **settings)
    expected = [row[: next((at for at, t in enumerate(row) if t in ends), 20) + 1] for row in rows[:, 53:].tolist()]
    sampling = SamplingParams(20, stop_token_ids=frozenset(ends - {END}))
    group = BeamSearch(PROMPT, sampling, tiny.tokenizer, 4, 4, length_penalty)
    assert complete(engine_of(tiny, **limits), group) == [expected]
    assert any(len(row) < 20 for row in expected)


def test_a_failing_grammar_ends_only_its_own_request(tiny, monkeypatch):
    def give_up(self, token):
        raise RequestError("too complex")

    monkeypatch.setattr(Grammar, "advance", give_up)
    engine, healthy = engine_of(tiny), ask(tiny, PROMPT)
    engine.add(ask(tiny, PROMPT, n=3, grammar=Grammar.for_schema({}, tiny.tokenizer)))
    engine.add(healthy)
    assert [str(update.error) for update in engine.step()] == ["too complex", "None"]
    assert engine.scheduler.running == healthy.live


@pytest.mark.parametrize("seed", range(3))
def test_random_aborts_leak_no_block_and_change_no_answer(tiny, seed):
    chance, stems = random.Random(seed), [random_tokens(70, stem) for stem in range(3)]
    engine, active, prompts, answers = engine_of(tiny, blocks=14, max_batch=5, step_tokens=24), [], {}, {}
    for _ in range(250):
        if chance.random() < 0.25:
            prompt = chance.choice(stems)[: chance.randint(1, 70)]
            beams = chance.random() < 0.2
            group = BeamSearch(prompt, SamplingParams(6), tiny.tokenizer, 1, 3) if beams else ask(tiny, prompt, n=2)
            engine.add(group)
            active.append(group)
            if not beams:
                prompts[group], answers[group] = prompt, []
        if active and chance.random() < 0.15:
            engine.abort(active.pop(chance.randrange(len(active))))
        for update in engine.step():
            answers.get(update.group, []).extend(delta.sampled.token for index, delta in update.deltas if index == 1)
        assert engine.scheduler.pool.used == len({block for each in engine.scheduler.running for block in each.blocks})
    for group in active:
        engine.abort(group)
    assert (engine.busy, engine.scheduler.pool.used) == (False, 0)
    assert engine.scheduler.preemptions > 0
    for group, tokens in answers.items():
        if tokens:
            assert complete(engine_of(tiny), ask(tiny, prompts[group], max_tokens=len(tokens))) == [[tokens]]
