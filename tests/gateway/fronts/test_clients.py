import sys

import pytest

from tests.gateway.fronts.clients import last_turn, lines_for, run, scripted, weather_call


@pytest.mark.parametrize("client", ["OpenAI Agents SDK", "pydantic-ai", "Anthropic SDK", "Ollama"])
async def test_the_documented_lines_finish_a_tool_loop(rig, tmp_path, client):
    weir = await scripted(rig, weather_call)
    printed = await run(rig, tmp_path, sys.executable, "-c", lines_for(client, weir), OPENAI_AGENTS_DISABLE_TRACING="1")
    assert (printed, last_turn(weir)) == ("Done.", ("get_weather", "Sleet in Oslo."))


@pytest.mark.slow
async def test_the_documented_lines_for_azure_get_an_answer(rig, tmp_path):
    weir = await scripted(rig, weather_call)
    assert await run(rig, tmp_path, sys.executable, "-c", lines_for("Azure OpenAI", weir)) == "Done."
