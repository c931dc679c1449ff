"""The engine's speed, accuracy and memory, beside transformers and llama.cpp in the same run.

Contenders take turns, so that noise falls on all of them, and each keeps its best round. A peer is represented in each
column by the best of its configurations. Run it on idle cores: the peers' threads crawl when they have to share.
"""

import argparse
import contextlib
import sys
import tempfile
import timeit
from pathlib import Path
from typing import Any

import torch

from benchmarks.engine.contenders import Generator, LlamaCpp, Result, Transformers, Weir, Workload
from local_engine.machine import MIB, usable_cores
from local_engine.model.batch import Chunk
from local_engine.model.config import ModelConfig, is_native
from local_engine.model.files import locate, read_json, weight_files
from local_engine.options import Options
from local_engine.routes.check import divergence
from local_engine.startup import load
from tests.local_engine.models import write_model

WORKLOADS = {
    "batch-1": Workload(1, 16, 48),
    "batch-16": Workload(16, 16, 48),
    "prefill": Workload(1, 512, 0),
    "context-4000": Workload(1, 4000, 48),
}
CACHE_MIB = 192  # Small enough that the run fills it, so that it all counts in the peak.
SHAPE_OF_360M = {
    "vocab_size": 49152,
    "hidden_size": 960,
    "intermediate_size": 2560,
    "num_hidden_layers": 32,
    "num_attention_heads": 15,
    "num_key_value_heads": 5,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": True,
}

Contenders = dict[tuple[str, str], Generator | LlamaCpp]  # By name and configuration.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.engine", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--random-weights", action="store_true", help="the default model's shape, with no download")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--dtype", default="auto", help="the engine's")
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--general", action="store_true", help="also time the model on the general route")
    parser.add_argument("--no-transformers", action="store_true", help="leave out that peer, and the KL from it")
    parser.add_argument("--llama-cpp", type=Path, help="a folder with llama-batched-bench, built for this processor")
    parser.add_argument("--gguf", type=Path, nargs="+", default=[], help="the same model, for llama.cpp")
    arguments = parser.parse_args()
    if bool(arguments.llama_cpp) != bool(arguments.gguf):
        parser.error("--llama-cpp and --gguf go together")
    return arguments


def peers(arguments: argparse.Namespace, folder: Path) -> Contenders:
    found: Contenders = {}
    for gguf in arguments.gguf:
        found["llama.cpp", gguf.stem] = LlamaCpp(arguments.llama_cpp, gguf, arguments.threads)
    if arguments.no_transformers:
        return found
    dtypes = [torch.bfloat16] if arguments.device == "cuda" else [torch.bfloat16, torch.float32]
    for dtype in dtypes:
        found["transformers", str(dtype).removeprefix("torch.")] = Transformers(folder, arguments.device, dtype)
    return found


def race(contenders: Contenders, workloads: dict[str, Workload], rounds: int) -> dict[str, dict[str, Result]]:
    best: dict[str, dict[str, Result]] = {name: {} for name, _ in contenders}
    for contender in contenders.values():
        if isinstance(contender, Generator):  # A cold prefill would be subtracted from a warm decode.
            for work in workloads.values():
                contender.measure(Workload(work.batch, min(work.prompt, 64), min(work.decoded, 2)))
    for _ in range(rounds):
        for column, work in workloads.items():
            for (name, configuration), contender in contenders.items():
                result = contender.measure(work)
                best[name][column] = max(result, best[name].get(column, result))
                print(
                    f"{column}: {name} ({configuration}) {result.rate:.1f}/s, {result.cores:.2f} cores", file=sys.stderr
                )
    return best


def print_table(best: dict[str, dict[str, Result]]) -> None:
    ours = best["weir"]
    rows = [["tokens/s (CPU time / wall time)", *ours], ["---"] * (1 + len(ours))]
    for name, row in best.items():
        rows.append([name, *(f"{rate:.0f} ({cores:.1f})" for rate, cores in row.values())])
    for name, row in list(best.items())[1:]:
        rows.append([f"weir / {name}", *(f"{ours[column].rate / row[column].rate:.2f}x" for column in ours)])
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


def print_memory_limits(config: ModelConfig) -> None:
    """A step of one sequence reads each int8 weight, with its share of a scale, and each fp16 key and value once."""
    weight_bytes = config.parameters * (1 + 2 / 64)
    values = torch.ones(int(weight_bytes) // 4096, 1024)
    reads = (values.sum, lambda: values.mv(values[0]))
    bandwidth = values.nbytes / min(timeit.timeit(read, number=1) for read in reads for _ in range(20))
    long_bytes = weight_bytes + WORKLOADS["context-4000"].prompt * 4 * config.layers * config.kv_heads * config.head_dim
    print(
        f"torch reads {bandwidth / 1e9:.1f} GB/s here. In int8 that allows {bandwidth / weight_bytes:.0f} tokens/s "
        f"for batch-1, and {bandwidth / long_bytes:.0f} for context-4000."
    )


def divergence_from_fp32(folder: Path, options: Options) -> float:
    """Over every position of a question and of the answer that transformers samples for it in fp32."""
    model, reference = load(options), Transformers(folder, options.device, torch.float32).model
    messages = [{"role": "user", "content": "Write a long story about a river."}]
    prompt = model.tokenizer.encode(model.template.render({"messages": messages, "add_generation_prompt": True}))
    torch.manual_seed(0)
    tokens = reference.generate(
        torch.tensor([prompt], device=options.device), do_sample=True, min_length=256, max_length=256
    )
    with torch.no_grad():
        expected = reference(tokens).logits[0]
    return divergence(expected, model.route.run([Chunk(tokens[0].tolist(), 0, range(1, 17), 256)]))


def main() -> None:
    arguments = parse_arguments()
    torch.set_num_threads(arguments.threads)
    settings: dict[str, Any] = {name: getattr(arguments, name) for name in ("device", "dtype", "threads")}
    settings["cache_mib"] = CACHE_MIB
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    with tempfile.TemporaryDirectory() as scratch:
        folder = write_model(Path(scratch), **SHAPE_OF_360M) if arguments.random_weights else locate(arguments.model)
        config = read_json(folder / "config.json")
        engines = {"weir": flags}
        if arguments.general:
            engines["weir, general route"] = [*flags, "--model-impl=transformers"]
        with contextlib.ExitStack() as processes:
            contenders: dict[tuple[str, str], Weir] = {}
            for name, options in engines.items():
                engine = Weir(folder.resolve(), config["vocab_size"], Path(scratch) / name, options)
                processes.enter_context(engine.process)
                contenders[name, engine.route] = engine
            workloads = {name: WORKLOADS[name] for name in arguments.workloads}
            print_table(race(contenders | peers(arguments, folder), workloads, arguments.rounds))
            weights = sum((folder / file).stat().st_size for file in weight_files(folder)) // MIB
            print(f"\nThreads: {arguments.threads}. Weight files: {weights} MiB. Cache: {CACHE_MIB} MiB.")
            for (name, route), engine in contenders.items():
                print(f"{name}: {route}, with a peak of {engine.peak_mib()} MiB of host memory.", flush=True)
        if arguments.device == "cpu" and is_native(config):
            print_memory_limits(ModelConfig.parse(config))
        if not arguments.no_transformers:
            print(f"KL from fp32: {divergence_from_fp32(folder, Options(str(folder), **settings)):.4f}.")


if __name__ == "__main__":
    main()
