"""Loads a sentence-transformers model or a cross-encoder, with the settings that sentence-transformers would use."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from local_engine.encoders.encoder import Encoder
from local_engine.encoders.modules import activation, embedding_head, modules_after_transformer, unsupported
from local_engine.errors import SetupError, brief
from local_engine.machine import free_memory
from local_engine.model.checkpoint import Checkpoint
from local_engine.model.files import read_json
from local_engine.model.pretrained import load_config, load_model, load_tokenizer
from local_engine.model.task import Task
from local_engine.options import Options
from local_engine.routes.check import TEXT
from local_engine.routes.cuda.device import Gpu
from local_engine.routes.route import require_memory

BATCH_TOKENS = {"cpu": 2048, "cuda": 16384}
UNSTATED_CONTEXT = 8192
MAX_PADDING_ERROR = 0.05  # As a share of the result's size.
# An embedding is made of the last hidden states, so these layers play no part in it.
UNUSED_HEADS = ("pooler.", "cls.", "lm_head.")

log = logging.getLogger(__name__)


def load_encoder(folder: Path, task: Task, options: Options, gpu: Gpu | None) -> Encoder:
    if options.dtype == "int8":
        raise SetupError("Embedding models and rerankers do not run in int8: leave the dtype at auto.")
    dtype_name = "float32" if options.dtype == "auto" else options.dtype
    dtype: torch.dtype = getattr(torch, dtype_name)
    needed = Checkpoint(folder).parameters * dtype.itemsize
    if gpu:
        gpu.require_memory(needed)
    else:
        require_memory(needed, free_memory(), "memory")
    device = gpu.device if gpu else "cpu"
    config, tokenizer = load_config(folder), load_tokenizer(folder)
    text_settings = read_json(folder / "sentence_bert_config.json", optional=True)
    model_settings = read_json(folder / "config_sentence_transformers.json", optional=True)
    _require_plain_text(text_settings)
    _require_built_in_code(config)
    prompts = model_settings.get("prompts") or {}
    prompt = prompts.get(model_settings.get("default_prompt_name")) or ""
    if getattr(config, "pad_token_id", None) is None:
        config.pad_token_id = tokenizer.pad_token_id  # A decoder finds each input's last token by it.
    if task == Task.EMBED:
        forward = _embedder(folder, config, model_settings, dtype, device, bool(prompt))
    else:
        forward = _reranker(folder, config, model_settings, dtype, device)
    encoder = Encoder(
        name=options.model,
        task=task,
        route_name=f"{device} {dtype_name} {task}",
        tokenizer=tokenizer,
        forward=forward,
        pad_token=config.pad_token_id or 0,
        max_context=_context(config, tokenizer, text_settings, options),
        batch_tokens=BATCH_TOKENS[device],
        prompt=prompt,
        lowercase=bool(text_settings.get("do_lower_case")),
    )
    _check(encoder)
    log.info("Loaded %s: %s, inputs of %d tokens.", encoder.name, encoder.route_name, encoder.max_context)
    return encoder


def _embedder(
    folder: Path, config: Any, settings: dict[str, Any], dtype: torch.dtype, device: str, has_prompt: bool
) -> Callable[[dict[str, Tensor]], Tensor]:
    head = embedding_head(folder, has_prompt=has_prompt, device=device)
    auto_class = transformers.AutoModel
    if type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING:  # It takes T5's encoder alone.
        auto_class = transformers.AutoModelForTextEncoding  # type: ignore[assignment]
    model = load_model(auto_class, folder, config, dtype, spare=UNUSED_HEADS, attn_implementation=None).to(device)
    size = settings.get("truncate_dim")

    def forward(inputs: dict[str, Tensor]) -> Tensor:
        inputs = {name: tensor.to(device) for name, tensor in inputs.items()}
        states = model(**inputs).last_hidden_state.float()
        return head(states, inputs["attention_mask"][:, :, None].float())[:, :size]

    return forward


def _reranker(
    folder: Path, config: Any, settings: dict[str, Any], dtype: torch.dtype, device: str
) -> Callable[[dict[str, Tensor]], Tensor]:
    if modules := modules_after_transformer(folder):
        kind, _ = modules[0]
        raise unsupported(f"has the module {kind}")
    activate = activation(
        settings.get("activation_fn")
        or getattr(config, "sentence_transformers", {}).get("activation_fn")
        or getattr(config, "sbert_ce_default_activation_function", None)
        or "torch.nn.Sigmoid"
    )
    auto_class = transformers.AutoModelForSequenceClassification
    model = load_model(auto_class, folder, config, dtype, attn_implementation=None).to(device)

    def forward(inputs: dict[str, Tensor]) -> Tensor:
        return activate(model(**{name: tensor.to(device) for name, tensor in inputs.items()}).logits.float())

    return forward


def _require_plain_text(settings: dict[str, Any]) -> None:
    """Newer checkpoints can wrap each text in a chat template, or take another output of the model."""
    if settings.get("transformer_task") not in (None, "feature-extraction", "sequence-classification"):
        raise unsupported(f"is set up for {settings['transformer_task']}")
    modalities = settings.get("modality_config") or {}
    if "message" in modalities:
        raise unsupported("reads its inputs through a chat template")
    if modalities.get("text", {}).get("method_output_name") not in (None, "last_hidden_state", "logits"):
        raise unsupported("takes its result from another output")
    for name in ("model_args", "config_args", "tokenizer_args", "processing_kwargs"):
        if settings.get(name):
            raise unsupported(f"sets {name} in sentence_bert_config.json")


def _require_built_in_code(config: Any) -> None:
    """Some models call themselves BERT, and rely on code of their own for ALiBi or RoPE."""
    positions = getattr(config, "position_embedding_type", "absolute")
    if positions != "absolute" and not hasattr(type(config), "position_embedding_type"):
        raise unsupported(f"sets position_embedding_type to {positions}")


def _context(config: Any, tokenizer: Any, settings: dict[str, Any], options: Options) -> int:
    positions = getattr(config.get_text_config(), "max_position_embeddings", -1)
    if positions < 0:
        positions = UNSTATED_CONTEXT
    elif config.model_type in ("roberta", "xlm-roberta", "camembert", "mpnet"):
        positions -= 2  # Their positions count from 2.
    if options.max_context is None:
        stated = settings.get("max_seq_length") or tokenizer.model_max_length
        return int(min(stated, positions))
    if options.max_context > positions:
        raise SetupError(f"{options.model} has a context of {positions} tokens: ask for no more than that.")
    return options.max_context


def _check(encoder: Encoder) -> None:
    """Warms the model, and makes sure that an input's result does not depend on the padding that its batch adds."""
    texts = [TEXT[:30], TEXT]
    short, long = encoder.tokenize(texts, texts if encoder.task == Task.RERANK else None, limit=encoder.max_context)
    try:
        alone, padded = encoder.encode([short])[0], encoder.encode([short, long])[0]
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise SetupError(f"This model cannot encode text ({brief(error)}): serve it from another backend.") from error
    if not np.linalg.norm(alone - padded) <= MAX_PADDING_ERROR * max(float(np.linalg.norm(alone)), 1):
        raise SetupError("This model's results change with padding: try the float32 dtype, or another backend.")
