"""Requests that the vendors really accepted, read into OpenAI's form and translated back, must mean the same.

The recordings are other people's, and are not in the repository. WEIR_RECORDINGS names their folder.
"""

import json
import os
from pathlib import Path

import pytest

from adapters.anthropic import request as anthropic
from adapters.bedrock import request as bedrock
from adapters.gemini import request as gemini
from normalizers.repairs import Repairs
from normalizers.request.kinds import ChatRequest
from tests.adapters.hosted import readers, validators

FOLDER = Path(os.environ.get("WEIR_RECORDINGS") or Path(__file__).parents[4] / "shared/conformance/recordings")
ENCODERS = {"anthropic": anthropic.encode, "gemini": gemini.encode, "bedrock": bedrock.encode}


@pytest.mark.skipif(not FOLDER.is_dir(), reason="WEIR_RECORDINGS names no folder of recordings")
@pytest.mark.parametrize("protocol", ENCODERS)
def test_real_requests_survive_the_round_trip(protocol):
    recordings = {path.stem: json.loads(path.read_text("utf-8")) for path in sorted(FOLDER.glob(f"{protocol}/*.json"))}
    accepted = {name: each for name, each in recordings.items() if each["request"] and each["status"] == 200}
    assert accepted
    for name, recording in accepted.items():
        read, repairs = getattr(readers, protocol), Repairs({})
        meant = read(recording["request"])
        ours = ENCODERS[protocol](ChatRequest(meant | {"model": recording["model"]}), repairs)
        getattr(validators, protocol)(ours)
        assert (read(ours), repairs.made) == (meant, []), name
