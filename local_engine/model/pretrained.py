"""Loads a model with transformers' own classes: from safetensors alone, with no remote code, and all of it or nothing.

Importing this module imports transformers, which takes seconds, so the native route never does.
"""

import os
from pathlib import Path
from typing import Any

os.environ["USE_HUB_KERNELS"] = "NO"  # Or some architectures would download kernels and run them.

import torch
import transformers
from transformers.utils.quantization_config import Mxfp4Config

from local_engine.errors import SetupError, brief
from local_engine.model.checkpoint import missing_tensors, unused_tensors, wrong_shape
from local_engine.model.files import read_json
from local_engine.model.rope import rope_settings
from local_engine.model.task import is_mxfp4

LOCAL_ONLY: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
# Of some models that take images, transformers loads the text side alone and reports these as left over.
IMAGE_PARTS = ("vision_model.", "multi_modal_projector.")

transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]


def load_config(folder: Path) -> Any:
    raw = read_json(folder / "config.json")
    try:
        if raw.get("rope_scaling") and "rope_theta" in (raw.get("rope_parameters") or ()):
            # With scaling added by hand, transformers would forget the base that the saved parameters hold.
            raw["rope_scaling"] = rope_settings(raw)
            return transformers.CONFIG_MAPPING[raw["model_type"]].from_dict(raw)
        return transformers.AutoConfig.from_pretrained(folder, **LOCAL_ONLY)
    except Exception as error:  # Each architecture checks its settings in its own way.
        reason = brief(error.__cause__ or error)
        raise SetupError(f"The model's config.json has a bad setting ({reason}): correct it.") from error


def load_tokenizer(folder: Path) -> Any:
    try:
        return transformers.AutoTokenizer.from_pretrained(folder, **LOCAL_ONLY)
    except Exception as error:  # The library raises nothing more specific.
        raise SetupError(f"The tokenizer in {folder} cannot be read ({brief(error)}): download it again.") from error


def load_causal_model(folder: Path, config: Any, dtype: torch.dtype, device: str) -> Any:
    """With eager attention, which is each architecture's definition: SDPA leaves out soft caps, for one."""
    auto_class: Any = transformers.AutoModelForImageTextToText
    if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        auto_class = transformers.AutoModelForCausalLM
    options: dict[str, Any] = {"attn_implementation": "eager", "experts_implementation": "eager"}
    if device != "cpu":
        options["experts_implementation"] = "auto"
    if is_mxfp4(read_json(folder / "config.json")):
        options["quantization_config"] = Mxfp4Config(dequantize=True)
    return load_model(auto_class, folder, config, dtype, spare=IMAGE_PARTS, **options).to(device)


def load_model(
    auto_class: Any, folder: Path, config: Any, dtype: torch.dtype, *, spare: tuple[str, ...] = (), **options: Any
) -> Any:
    """`spare` holds the prefixes of tensors that play no part in the result, and so may be missing or left over."""
    try:
        model, report = auto_class.from_pretrained(
            folder,
            config=config,
            dtype=dtype,
            use_safetensors=True,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # They are reported below, by name.
            **LOCAL_ONLY,
            **options,
        )
    except Exception as error:  # As above.
        raise SetupError(
            f"transformers cannot load {folder} ({brief(error)}): serve this model from another backend."
        ) from error
    if report["mismatched_keys"]:
        name, found, implied = min(report["mismatched_keys"])
        raise wrong_shape(name, folder, found, implied)
    if missing := [name for name in report["missing_keys"] if not name.startswith(spare)]:
        raise missing_tensors(missing, folder)
    if unused := [name for name in report["unexpected_keys"] if not name.startswith(spare)]:
        raise unused_tensors(unused, folder)
    return model.eval().requires_grad_(False)
