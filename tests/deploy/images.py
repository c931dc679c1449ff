"""Carries out the Dockerfile in a folder, with no container engine.

The base image's Python is this machine's, and /opt is a folder. The steps that change the system (`useradd`, `apt-get`)
are left out, and the download is a small table.
"""

import base64
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

import pytest

from tests.processes import ROOT

DOCKERFILE = ROOT / "deploy/Dockerfile"
TABLE_WORD = "Hello"
"""The small table has a token for this word, and one for each byte."""
_SYSTEM_PATH = "/usr/bin:/bin"
_FOR_PIP = re.compile(r"PIP_.*|HOME|SSL_CERT_.*|.*_CA_BUNDLE|.*_proxy", re.IGNORECASE)


@dataclass
class Image:
    opt: Path = None
    env: dict = field(default_factory=lambda: {"PATH": _SYSTEM_PATH})
    entrypoint: list = field(default_factory=list)
    cmd: list = field(default_factory=list)
    healthcheck: list = None
    ports: list = field(default_factory=list)
    user: str = "0:0"
    as_user: list = field(default_factory=list)
    """What goes before a command, for it to run as the image's user."""

    def moved(self, text):
        return text.replace("/opt/", f"{self.opt}/")


def stages():
    """Each stage's instructions, after those of the stages that it is built on."""
    found = {}
    text = re.sub(r"(?m)^\s*#.*\n", "", DOCKERFILE.read_text()).replace("\\\n", "")
    for verb, rest in (line.split(None, 1) for line in text.splitlines() if line):
        if verb == "FROM":
            parent, _, name = rest.split()
            steps = found[name] = list(found.get(parent, []))
        else:
            steps.append((verb, rest))
    return found


def settings(target):
    image = Image()
    for verb, rest in stages()[target]:
        if verb == "ENV":
            image.env |= _assignments(rest, image.env)
        elif verb in ("ENTRYPOINT", "CMD", "HEALTHCHECK"):
            setattr(image, verb.lower(), json.loads(rest[rest.index("[") :]))
        elif verb == "EXPOSE":
            image.ports += map(int, rest.split())
        elif verb == "USER":
            image.user = rest
    return image


def build(target, folder):
    image = settings(target)
    image.opt = folder / "opt"
    if os.geteuid() == 0:
        user, group = image.user.split(":")
        image.as_user = ["setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups"]
    tools = folder / "tools"
    tools.mkdir()
    (tools / "python").symlink_to(_python_for(image))
    (tools / "pip").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m pip "$@"\n')
    (tools / "pip").chmod(0o755)
    _carry_out(target, image, tools)
    subprocess.run(["chmod", "-R", "a-w", image.opt], check=True)
    return image


def borrow(target, folder):
    """A target that has torch, which takes minutes to install: its settings, on the tests' own environment and user."""
    image = settings(target)
    image.opt = folder / "opt"
    write_table(Path(image.moved(image.env["WEIR_TOKENIZER"])))
    (image.opt / "weir/bin").symlink_to(Path(sys.executable).parent)
    return image


def write_table(path):
    tokens = [*(bytes([byte]) for byte in range(256)), TABLE_WORD.encode()]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(tokens)))


def _assignments(text, env):
    pairs = (word.split("=", 1) for word in shlex.split(text))
    return {name: Template(value).substitute(env) for name, value in pairs}


def _python_for(image):
    """The tests' own may lie in a home that the image's user cannot enter."""
    check = "import sys, venv; sys.exit(sys.version_info < (3, 11))"
    for python in (Path(sys.executable).resolve(), Path("/usr/bin/python3").resolve()):
        if subprocess.run([*image.as_user, "env", python, "-c", check], capture_output=True).returncode == 0:
            return python
    pytest.skip("As root, this needs a Python 3.11 or later that every user may run, such as /usr/bin/python3.")


def _carry_out(stage, image, tools):
    env = {name: value for name, value in os.environ.items() if _FOR_PIP.fullmatch(name)}
    env["PATH"], cwd = f"{tools}:{_SYSTEM_PATH}", tools
    for verb, rest in stages()[stage]:
        words = image.moved(rest).split()
        if verb in ("ENV", "ARG"):
            env |= _assignments(image.moved(rest), env)
        elif verb == "WORKDIR":
            (cwd := Path(words[0])).mkdir(parents=True)
        elif verb == "ADD":
            write_table(Path(words[-1]))
            Path(words[-1]).chmod(0o600)  # As Docker leaves a download.
        elif verb == "COPY" and words[0].startswith("--from="):
            _carry_out(words[0].removeprefix("--from="), image, tools)
            earlier = image.opt.rename(image.opt.with_name("earlier"))
            shutil.copytree(earlier / Path(words[1]).relative_to(image.opt), words[2], symlinks=True)
            shutil.rmtree(earlier)
        elif verb == "COPY":
            assert words == [".", "."]
            _copy_context(cwd)
        elif verb == "RUN" and words[0] not in ("useradd", "apt-get"):
            subprocess.run(["sh", "-c", image.moved(rest)], cwd=cwd, env=env, umask=0o022, check=True)


def _copy_context(destination):
    everything, *rules = re.findall(r"(?m)^[^#\n].*", (ROOT / ".dockerignore").read_text())
    assert everything == "*"
    ignore = shutil.ignore_patterns(*(rule.removeprefix("**/") for rule in rules if rule.startswith("**/")))
    for name in (rule[1:] for rule in rules if rule.startswith("!")):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, destination / name, ignore=ignore)
        else:
            shutil.copy(ROOT / name, destination)
