"""A response has each key that the Open Responses specification requires, whatever the request left out."""

from openai.types.responses import Response

from tests.adapters.hosted.vendors import through

NULLABLE = (
    "completed_at incomplete_details previous_response_id instructions error reasoning usage max_output_tokens"
    " max_tool_calls safety_identifier prompt_cache_key"
)
TYPED = {
    str: "id object status model truncation service_tier",
    bool: "parallel_tool_calls store background",
    int | float: "created_at temperature top_p presence_penalty frequency_penalty top_logprobs",
}


async def test_every_response_in_a_reply_is_whole(rig, stream):
    client = await through(rig, "anthropic")
    reply = await client.post(
        "/v1/responses",
        input="Hi.",
        stream=stream,
        store=False,
        temperature=0,
        reasoning={"effort": "low"},
        tools=[{"type": "function", "name": "f"}],
        text={"format": {"type": "json_schema", "name": "n", "schema": {"type": "object"}}},
    )
    responses = [event["response"] for event in reply.chunks if "response" in event] if stream else [reply.json]
    assert responses[-1]["status"] == "completed"
    for response in responses:
        Response.model_validate(response)
        assert response.keys() >= set(NULLABLE.split())
        assert all(isinstance(response[name], kind) for kind, names in TYPED.items() for name in names.split())
        assert (response["temperature"], response["top_p"], response["store"]) == (0, 1, False)
        assert response["reasoning"] == {"effort": "low", "summary": None}
        assert response["tools"][0].keys() == {"type", "name", "description", "parameters", "strict"}
        assert response["text"]["format"].keys() == {"type", "name", "description", "schema", "strict"}
