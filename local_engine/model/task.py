"""What a model is for, from its `config.json`. It is asked before any weights are downloaded."""

from enum import StrEnum
from typing import Any

from local_engine.errors import SetupError
from local_engine.model.config import ARCHITECTURES, refuse_unused_settings


class Task(StrEnum):
    """The kinds of model that the engine serves."""

    GENERATE = "generate"
    EMBED = "embed"
    RERANK = "rerank"


def task_of(raw: dict[str, Any], *, has_modules: bool) -> Task:
    """Refuses a model that the engine cannot serve. `has_modules` is whether there is a `modules.json`."""
    kind = raw.get("model_type")
    if raw.get("quantization_config") and not is_mxfp4(raw):
        raise SetupError("The bundled engine does not read quantized checkpoints: choose the model's original weights.")
    if kind not in ARCHITECTURES:
        _require_known(kind)
    classes = raw.get("architectures") or []
    if any(str(name).endswith("ForSequenceClassification") for name in classes):
        return _reranking(raw)
    if has_modules:
        return Task.EMBED
    if raw.get("is_causal") is False or raw.get("use_bidirectional_attention") is True:
        raise _no_task("attends in both directions")
    if raw.get("is_encoder_decoder") or not _generates(kind, classes):
        raise _no_task(f"is a {classes[0] if classes else kind}")
    if kind in ARCHITECTURES:
        refuse_unused_settings(raw)
    return Task.GENERATE


def is_mxfp4(raw: dict[str, Any]) -> bool:
    """The one form in which gpt-oss is published. transformers unpacks it to floats."""
    quantization = raw.get("quantization_config")
    return isinstance(quantization, dict) and quantization.get("quant_method") == "mxfp4"


def _require_known(kind: object) -> None:
    import transformers

    if not isinstance(kind, str) or kind not in transformers.CONFIG_MAPPING:
        raise SetupError(
            f"transformers {transformers.__version__} has no {kind!r} architecture, and the bundled engine runs no "
            "code that comes with a model: serve this one from another backend."
        )


def _generates(kind: Any, classes: list[Any]) -> bool:
    if kind in ARCHITECTURES:
        return not classes or any(str(name).endswith("ForCausalLM") for name in classes)
    from transformers.models.auto import modeling_auto as auto

    tables = (auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES)
    endings = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")
    names = [table[kind] for table in tables if kind in table]
    return bool(names) and (not classes or any(name in names or str(name).endswith(endings) for name in classes))


def _reranking(raw: dict[str, Any]) -> Task:
    labels = len(raw.get("id2label") or ()) or raw.get("num_labels", 2)
    if labels != 1:
        raise _no_task(f"is a classifier with {labels} labels")
    return Task.RERANK


def _no_task(what: str) -> SetupError:
    return SetupError(
        f"This model {what}: choose a causal language model, a sentence-transformers model with its modules.json, "
        "or a cross-encoder with one label."
    )
