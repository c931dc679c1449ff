"""A request in each API with most of what it can hold."""

from tests.adapters.hosted.vendors import PIXELS
from tests.gateway.fronts.apis import FUNCTION, SCHEMA, TOOL

URL = f"data:image/png;base64,{PIXELS}"
IMAGE = {"type": "image_url", "image_url": {"url": URL}}
PATCH = {
    "type": "custom",
    "name": "patch",
    "description": "Edits.",
    "format": {"type": "grammar", "syntax": "lark", "definition": "start: LINE+"},
}
BUILTIN = {"responses": {"type": "web_search"}, "messages": {"type": "web_search_20250305", "name": "web_search"}}
HINT = {"cache_control": {"type": "ephemeral"}}
_PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXELS}}

RICH = {
    "responses": {
        "model": "m",
        "instructions": "Be brief.",
        "input": [
            {
                "role": "user",
                "content": [{"type": "input_text", "text": "Where?"}, {"type": "input_image", "image_url": URL}],
            },
            {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Hm."}]},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Wait."}]},
            {"type": "function_call", "call_id": "a", "name": "get_weather", "arguments": '{"city": "Oslo"}'},
            {"type": "function_call", "call_id": "b", "name": "get_weather", "arguments": '{"city": "Lima"}'},
            {"type": "function_call_output", "call_id": "a", "output": [{"type": "input_image", "image_url": URL}]},
            {"type": "function_call_output", "call_id": "b", "output": "Sun."},
        ],
        "tools": [FUNCTION],
        "tool_choice": "auto",
        "parallel_tool_calls": False,
        "text": {"format": {"type": "json_schema", "name": "answer", "schema": SCHEMA}},
        "reasoning": {"effort": "low", "summary": "auto"},
        "max_output_tokens": 4000,
        "temperature": 0.5,
        "user": "u",
        "include": ["reasoning.encrypted_content"],
        "metadata": {"a": "b"},
        "store": False,
    },
    "messages": {
        "model": "m",
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Where?"}, _PICTURE]},
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Hm.", "signature": "weir:"},
                    {"type": "text", "text": "Wait."},
                    {"type": "tool_use", "id": "a", "name": "get_weather", "input": {"city": "Oslo"}},
                    {"type": "tool_use", "id": "b", "name": "get_weather", "input": {"city": "Lima"}},
                ],
            },
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": "a", "content": [_PICTURE]},
                    {"type": "tool_result", "tool_use_id": "b", "content": "Sun.", "is_error": False},
                ],
            },
        ],
        "tools": [TOOL],
        "tool_choice": {"type": "auto", "disable_parallel_tool_use": True},
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
        "thinking": {"type": "enabled", "budget_tokens": 2000},
        "max_tokens": 4000,
        "temperature": 0.5,
        "metadata": {"user_id": "u"},
    },
}
