"""The engine and its peers. Each one measures the same workloads, in tokens a second, with greedy decoding."""

import http.client
import json
import random
import resource
import socket
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

ROOT = Path(__file__).parents[2]


class Workload(NamedTuple):
    """One column of the table."""

    batch: int
    prompt: int
    decoded: int  # With none, it is the prefill that is timed.


class Result(NamedTuple):
    """One cell of the table."""

    rate: float
    cores: float  # CPU time over wall time. Well under the thread count, it shows that the machine was busy.


class Generator(ABC):
    """Decoding is timed as a run of `1 + decoded` tokens less a run of one. Prompts are random."""

    vocabulary: int
    caches_prompts = False

    @abstractmethod
    def generate(self, prompts: list[list[int]], tokens: int) -> None: ...

    @abstractmethod
    def cpu_seconds(self) -> float: ...

    def measure(self, work: Workload) -> Result:
        began, cpu = time.perf_counter(), self.cpu_seconds()
        prompts = [random.choices(range(100, self.vocabulary), k=work.prompt) for _ in range(work.batch)]
        prefill = self._seconds(prompts, 1)
        rate = work.batch * work.prompt / prefill
        if work.decoded:
            if self.caches_prompts:
                prefill = self._seconds(prompts, 1)
            rate = work.batch * work.decoded / (self._seconds(prompts, 1 + work.decoded) - prefill)
        return Result(rate, (self.cpu_seconds() - cpu) / (time.perf_counter() - began))

    def _seconds(self, prompts: list[list[int]], tokens: int) -> float:
        began = time.perf_counter()
        self.generate(prompts, tokens)
        return time.perf_counter() - began


class Weir(Generator):
    """The engine as the gateway uses it: a child process, streaming over its socket."""

    caches_prompts = True

    def __init__(self, folder: Path, vocabulary: int, address: Path, options: list[str]) -> None:
        self.vocabulary = vocabulary
        self._address = address
        command = [sys.executable, "-m", "local_engine", "--model", str(folder), "--socket", str(address), *options]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, cwd=ROOT)
        while not address.exists():
            if self.process.poll() is not None:
                raise SystemExit("The engine did not start.")
            time.sleep(0.1)
        self.route = json.loads(self._call("GET", "/stats"))["route"]

    def generate(self, prompts: list[list[int]], tokens: int) -> None:
        body = {"prompt": prompts, "max_tokens": tokens, "temperature": 0, "ignore_eos": True, "stream": True}
        reply = self._call("POST", "/v1/completions", body | {"stream_options": {"include_usage": True}})
        assert f'"completion_tokens":{len(prompts) * tokens},' in reply, reply[-500:]

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / 100

    def peak_mib(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024

    def _call(self, method: str, path: str, body: dict[str, Any] | None = None) -> str:
        with socket.socket(socket.AF_UNIX) as stream:
            stream.connect(str(self._address))
            connection = http.client.HTTPConnection("engine")
            connection.sock = stream
            connection.request(method, path, json.dumps(body) if body else None)
            return connection.getresponse().read().decode()


class Transformers(Generator):
    """`generate`, in this process."""

    def __init__(self, folder: Path, device: str, dtype: torch.dtype) -> None:
        self.model: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
        self.model.to(device)
        self.vocabulary = self.model.config.vocab_size

    def generate(self, prompts: list[list[int]], tokens: int) -> None:
        ids = torch.tensor(prompts, device=self.model.device)
        settings = {"max_new_tokens": tokens, "do_sample": False, "eos_token_id": None, "pad_token_id": 0}
        rows = self.model.generate(ids, attention_mask=torch.ones_like(ids), **settings).tolist()
        assert len(rows[0]) == len(prompts[0]) + tokens

    def cpu_seconds(self) -> float:
        return time.process_time()


class LlamaCpp:
    """`llama-batched-bench`, by its own clock, which leaves out sampling and serving."""

    def __init__(self, binaries: Path, gguf: Path, threads: int) -> None:
        self._command = [str(binaries / "llama-batched-bench"), "-m", str(gguf), "-t", str(threads)]
        self._command += ["-fa", "on", "-c", "4096", "--output-format", "jsonl"]

    def measure(self, work: Workload) -> Result:
        began, cpu = time.perf_counter(), _children_cpu_seconds()
        sizes = ["-npl", str(work.batch), "-npp", str(work.prompt), "-ntg", str(work.decoded or 1)]
        output = subprocess.run([*self._command, *sizes], check=True, capture_output=True, text=True).stdout
        report = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
        cores = (_children_cpu_seconds() - cpu) / (time.perf_counter() - began)
        return Result(report["speed_tg" if work.decoded else "speed_pp"], cores)


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
