"""The example in docs/guides/rag.md, as it is written."""

import re
import shlex
import subprocess
import sys

import pytest

from tests.processes import ROOT, weir

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_one_gateway_embeds_reranks_and_answers():
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/guides/rag.md").read_text("utf-8"), re.DOTALL))
    _, _, *options = shlex.split(blocks["sh"].replace("\\\n", ""))
    with weir(*options, seconds=900) as gateway:
        program = blocks["python"].replace("http://127.0.0.1:8080", gateway.url)
        result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
        assert "Ada Finch" in result.stdout, result.stdout + result.stderr
