"""Follows a page from top to bottom, as its reader would.

- A block that names a file is saved.
- An `sh` block is run, and must succeed. One that starts `weir serve` runs until the next such block.
- A `text` block is what the block before it must have printed. Lines may be left out, and `...` stands for any text.
"""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.deploy.containers import CLOSED_NETWORK
from tests.docs.pages import blocks
from tests.processes import free_port, running

_ADDRESS = re.compile(r"http://(?:localhost|127\.0\.0\.1):(\d+)")
_WEIR_PORTS = (8080, 4000)


class Reader(ExitStack):
    """Works in `folder`. `servers` has the URL that stands in for each port of localhost that the page names.

    `names` has the model that stands in for one that is too large to run here.
    """

    def __init__(self, folder, servers, names=None):
        super().__init__()
        self.folder, self.port, self.printed = folder, free_port(), ""
        self._urls = dict.fromkeys(_WEIR_PORTS, f"http://127.0.0.1:{self.port}") | servers
        self._names = names or {}
        self._env = CLOSED_NETWORK | {
            "HOME": str(folder),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "WEIR_LISTEN": f"127.0.0.1:{self.port}",
        }

    def follow(self, page):
        for block in blocks(page):
            if block.runs:
                self.take(block)

    def take(self, block):
        text = _ADDRESS.sub(lambda address: self._urls[int(address[1])], block.text)
        for name, stand_in in self._names.items():
            text = text.replace(name, stand_in)
        if block.file:
            (self.folder / block.file).write_text(text, "utf-8")
        elif block.language == "sh" and text.startswith("weir serve"):
            self._serve(text)
        elif block.language == "sh":
            self.printed = self._run(text)
        elif block.language == "text":
            assert shows(self.printed, text), f"The page shows:\n{text}\nThe command printed:\n{self.printed}"

    def _serve(self, command):
        self.close()
        self.enter_context(running(["bash", "-c", f"exec {command}"], self.port, "/readyz", self._env, self.folder))

    def _run(self, script):
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=self.folder,
            env=os.environ | self._env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
            check=False,
        )
        print(f"$ {script}{done.stdout}")
        assert done.returncode == 0, f"{script}{done.stdout}"
        return done.stdout


def shows(printed, expected):
    """Whether each expected line is a whole printed line, in the same order."""
    remaining = iter(printed.splitlines())
    for line in expected.splitlines():
        pattern = ".*".join(map(re.escape, line.strip().split("...")))
        if not any(re.fullmatch(pattern, candidate.strip()) for candidate in remaining):
            return False
    return True
