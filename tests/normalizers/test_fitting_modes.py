"""Whatever a deployment needs, a request is fitted only by repairs that are on."""

import pytest

from normalizers.needs import Need
from normalizers.profiles.families import PROFILES
from normalizers.repairs import Repair, Repairs
from normalizers.request import effort, schemas
from normalizers.request.kinds import ChatRequest
from normalizers.request.plan import DeploymentTraits, plan
from tests.normalizers.replies import tool

CITY = {"type": "string", "pattern": "^[A-Z]"}
BODY = {
    "messages": [{"role": "user", "content": "Hi."}],
    "tools": [tool("wx", city=CITY)],
    "reasoning_effort": "high",
    "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": {"properties": {"city": CITY}}}},
}


@pytest.mark.parametrize("tool_choice", ["auto", "required"])
@pytest.mark.parametrize(
    ("need", "repair"),
    [
        (schemas.refused(["pattern"]), "tool_schema"),
        (schemas.refused(["pattern"]), "format_schema"),
        (effort.refused(["high"]), "value_adjusted"),
        (Need.NO_JSON_SCHEMA, "json_mode"),
        (Need.TOOLS_IN_PROMPT, "tool_prompt"),
        (Need.BYPASS_PARSER, "parser_bypass"),
    ],
)
def test_a_repair_can_be_observed_or_turned_off(need, repair, tool_choice):
    request = ChatRequest(BODY | {"tool_choice": tool_choice})
    traits = DeploymentTraits(PROFILES["chatml"], frozenset({need}))
    for mode in ("on", "observe", "off"):
        repairs = Repairs(dict.fromkeys(Repair, mode))
        sent, _ = plan(request, traits, repairs)
        assert (sent.body != request.body or sent.bypasses_parser) == (mode == "on")
        assert dict(repairs.fired).get(repair, "off") == mode
