"""Plain PyTorch for the C++ kernels that vLLM's CPU runner calls, and that its wheel on PyPI lacks.

Each function takes the place of its namesake in `vllm._cpu_ops`. None of them handles speculative decoding.
"""

from itertools import pairwise

import torch
from torch.nn.functional import scaled_dot_product_attention


def _spans(slots, bounds):
    """For each request of a batch: its slot in the runner's tables, and its share of the batch's tokens."""
    return [(slot, slice(*ends)) for slot, ends in zip(slots.tolist(), pairwise(bounds.tolist()), strict=False)]


def _upcoming(tokens, first, span):
    return tokens[first : first + span.stop - span.start]


def gather_block_table_cpu(table, output, slots, counts, _padded):
    for row, slot in enumerate(slots.tolist()):
        output[row, : counts[slot]] = table[slot, : counts[slot]]


def compute_slot_mapping_cpu(table, mapping, slots, bounds, positions, block_size, enabled, padding):
    mapping.fill_(padding)
    for slot, span in _spans(slots, bounds) if enabled else ():
        mapping[span] = table[slot, positions[span] // block_size] * block_size + positions[span] % block_size


def prepare_prefill_inputs_cpu(inputs, _lookahead, slots, bounds, tokens, prefill, computed):
    for slot, span in _spans(slots, bounds):
        if computed[slot] < prefill[slot]:
            inputs[span] = _upcoming(tokens[slot], computed[slot], span)


def prepare_pos_seq_lens_cpu(slots, bounds, computed, positions, lengths):
    lengths.zero_()
    for row, (slot, span) in enumerate(_spans(slots, bounds)):
        lengths[row] = computed[slot] + span.stop - span.start
        positions[span] = torch.arange(computed[slot], lengths[row])


def combine_sampled_and_draft_tokens_cpu(inputs, slots, last, bounds, lengths, prefill, *_drafts):
    for row, (slot, span) in enumerate(_spans(slots, bounds)):
        if lengths[row] > prefill[slot]:
            inputs[span.stop - 1] = last[slot, 0]
    return bounds[1 : len(slots) + 1].long() - 1


def post_update_cpu(slots, computed, last, tally, sampled, counts, _rejected, bounds, tokens, total):
    for row, (slot, span) in enumerate(_spans(slots, bounds)):
        computed[slot] += span.stop - span.start
        if counts[row]:
            last[slot] = tokens[slot, total[slot]] = token = int(sampled[row, 0])
            total[slot] += 1
            if tally is not None:
                tally[slot, token] += 1


def get_prompt_logprobs_token_ids_cpu(count, bounds, slots, computed, tokens):
    targets = torch.zeros(count, dtype=torch.int64)
    for slot, span in _spans(slots, bounds):
        following = _upcoming(tokens[slot], computed[slot] + 1, span)
        targets[span][: len(following)] = following
    return targets


def apply_logit_bias_cpu(
    logits, slots, positions, n_allowed, allowed, n_biased, biased, bias, shortest, n_stops, _restore, stops, _check
):
    for row, slot, position in zip(logits, slots.tolist(), positions.tolist(), strict=False):
        if n_allowed[slot]:
            row += torch.full_like(row, -torch.inf).index_fill(0, allowed[slot, : n_allowed[slot]].long(), 0)
        row[biased[slot, : n_biased[slot]]] += bias[slot, : n_biased[slot]]
        if position + 1 < shortest[slot]:
            row[stops[slot, : n_stops[slot]]] = -torch.inf


def gumbel_sample_cpu(logits, slots, temperatures, seeds, positions, *_modes):
    """Like vLLM's own, the noise depends on the seed and the position alone. The numbers differ."""
    picks = []
    for row, slot, position in zip(logits, slots.tolist(), positions.tolist(), strict=False):
        if temperatures[slot]:
            noise = torch.Generator().manual_seed(hash((int(seeds[slot]), position)))
            row = row - torch.empty_like(row).exponential_(generator=noise).log()
        picks.append(row.argmax())
    return torch.stack(picks)


def cpu_attn_get_scheduler_metadata(**_):
    return None


def cpu_attn_reshape_and_cache(key, value, key_cache, value_cache, mapping, *_, **__):
    rows = (mapping >= 0).nonzero().flatten()
    block_size = key_cache.shape[2]
    for cache, fresh in ((key_cache, key), (value_cache, value)):
        cache[mapping[rows] // block_size, :, mapping[rows] % block_size] = fresh[rows]


def cpu_attention_with_kv_cache(
    *, query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, causal, block_table, **_
):
    """Full attention only: no sliding window, ALiBi, soft cap or sinks."""
    for (start, end), length, blocks in zip(
        pairwise(query_start_loc.tolist()), seq_lens.tolist(), block_table, strict=False
    ):
        used = blocks[: -(-length // key_cache.shape[2])]
        keys, values = (c[used].transpose(0, 1).flatten(1, 2)[None, :, :length] for c in (key_cache, value_cache))
        visible = torch.arange(length) <= torch.arange(length - (end - start), length)[:, None] if causal else None
        queries = query[None, start:end].transpose(1, 2)
        attended = scaled_dot_product_attention(queries, keys, values, visible, scale=scale, enable_gqa=True)
        output[start:end] = attended[0].transpose(0, 1)
