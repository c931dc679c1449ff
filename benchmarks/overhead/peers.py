"""Installs the other gateways into `.cache/peers`, once, at pinned versions."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.processes import ROOT, StartError

LITELLM_VERSION = "1.108.22"
PORTKEY_VERSION = "1.15.2"
SMG_VERSION = "1.13.0"


def litellm() -> Path:
    def install(folder: Path) -> None:
        _run(folder, sys.executable, "-m", "venv", ".")
        _run(folder, "bin/pip", "install", "--quiet", f"litellm[proxy]=={LITELLM_VERSION}", "uvicorn==0.58.0")

    return _installed(f"litellm-{LITELLM_VERSION}", install) / "bin/litellm"


def smg() -> Path:
    def install(folder: Path) -> None:
        _run(folder, sys.executable, "-m", "venv", ".")
        _run(folder, "bin/pip", "install", "--quiet", f"smg=={SMG_VERSION}")

    return _installed(f"smg-{SMG_VERSION}", install) / "bin/smg"


def portkey() -> Path:
    def install(folder: Path) -> None:
        # With a later @hono/node-server, every stream is a 500: https://github.com/Portkey-AI/gateway/issues/1389
        pins = {"dependencies": {"@portkey-ai/gateway": PORTKEY_VERSION}, "overrides": {"@hono/node-server": "1.14.1"}}
        (folder / "package.json").write_text(json.dumps(pins))
        _run(folder, "npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error")

    return _installed(f"portkey-{PORTKEY_VERSION}", install) / "node_modules/@portkey-ai/gateway/build/start-server.js"


def _installed(name: str, install: Callable[[Path], None]) -> Path:
    folder = ROOT / ".cache/peers" / name
    if not (done := folder / "installed").exists():
        print(f"Installing {name} into {folder}.", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        install(folder)
        done.touch()
    return folder


def _run(folder: Path, *command: str) -> None:
    try:
        subprocess.run(command, cwd=folder, stdout=sys.stderr, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise StartError(f"Cannot install {folder.name}: {error}. Leave it out with --contenders.") from None
