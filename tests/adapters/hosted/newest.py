"""Each vendor's newest model, as a mock that refuses what the vendor refuses, in its words.

Each calls `get_weather` for one city a turn, and answers once it has seen two results. Its thinking is signed, and
`signed` lists the signatures that came back in the last request that it took.
"""

import hashlib
import json

from tests.adapters.hosted import validators
from tests.adapters.hosted.vendors import CITIES, claude, compatible, converse, gemini, response, said, signature
from tests.harness import answer, fail

ANSWER = "It is 23 degrees."
NO_TOOLS_IN_CHATS = (
    "Function tools with reasoning_effort are not supported for {} in /v1/chat/completions. To use function tools,"
    " use /v1/responses or set reasoning_effort to 'none'."
)
NO_FORCING = 'tool_choice: type "tool" and "any" are not supported for this model.'
STALE = "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation."


class Mock:
    def __init__(self):
        self.signed, self.refused = [], 0

    async def __call__(self, request, body):
        if refusal := self.refusal(request.path, body):
            self.refused += 1
            return await refusal(request, body)
        return await self.reply(request.path, body)(request, body)


class Gpt(Mock):
    def refusal(self, path, body):
        if path.endswith("/chat/completions"):
            validators.openai(body)
            if body.get("tools"):
                return fail(400, NO_TOOLS_IN_CHATS.format(body["model"]), param="reasoning_effort")
            return None
        validators.responses(body)
        assert body["store"] is False
        if "temperature" in body:
            message = "Unsupported parameter: 'temperature' is not supported with this model."
            return fail(400, message, param="temperature")
        if (level := body.get("reasoning", {}).get("effort")) in ("none", "minimal"):
            message = f"Unsupported value: '{level}' is not supported with this model. Supported values are: 'low'."
            return fail(400, message, param="reasoning.effort", code="unsupported_value")
        return None

    def reply(self, path, body):
        if path.endswith("/chat/completions"):
            return compatible(text=ANSWER)
        self.signed = [item["encrypted_content"] for item in body["input"] if item.get("type") == "reasoning"]
        turn = sum(item.get("type") == "function_call_output" for item in body["input"])
        thought = {"type": "reasoning", "id": f"rs_{turn}", "summary": [], "encrypted_content": signature(turn)}
        if turn == len(CITIES):
            return response(thought, said(ANSWER))
        call = {"call_id": f"call_{turn}", "name": "get_weather", "arguments": json.dumps(CITIES[turn])}
        return response(thought, {"type": "function_call", "id": f"fc_{turn}", **call})


def bound_signature(body, turns):
    """Of the system prompt, the tools and the messages before a turn."""
    prefix = [body.get("system"), body.get("tools") or body.get("toolConfig", {}).get("tools"), turns]
    return hashlib.sha256(json.dumps(prefix).encode()).hexdigest()


def claude_complaint(thinking, forced, samples):
    if thinking in ("enabled", "disabled"):
        return f'"thinking.type.{thinking}" is not supported for this model. Use "thinking.type.adaptive".'
    if samples:
        return "`temperature` is deprecated for this model."
    return NO_FORCING if forced else None


class Claude(Mock):
    def refusal(self, path, body):
        validators.anthropic(body)
        forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
        complaint = claude_complaint(body.get("thinking", {}).get("type"), forced, "temperature" in body)
        complaint = complaint or self.stale(body, lambda block: block.get("signature"))
        return complaint and fail(400, complaint, type="invalid_request_error")

    def stale(self, body, signature_of):
        self.signed = []
        for at, message in enumerate(body["messages"]):
            for given in filter(None, map(signature_of, message["content"])):
                self.signed.append(given)
                if given != bound_signature(body, body["messages"][:at]):
                    return STALE
        return None

    def reply(self, path, body):
        turn = json.dumps(body).count('"tool_result"')
        thought = {"type": "thinking", "thinking": "Hm.", "signature": bound_signature(body, body["messages"])}
        if turn == len(CITIES):
            return claude([thought, {"type": "text", "text": ANSWER}])
        call = {"type": "tool_use", "id": f"toolu_{turn}", "name": "get_weather", "input": CITIES[turn]}
        return claude([thought, call], "tool_use")


def invalid_on_bedrock(message):
    return answer({"message": message}, 400, {"x-amzn-errortype": "ValidationException"})


class ClaudeOnBedrock(Claude):
    def refusal(self, path, body):
        def signature_of(block):
            return block.get("reasoningContent", {}).get("reasoningText", {}).get("signature")

        validators.bedrock(body)
        thinking = body.get("additionalModelRequestFields", {}).get("thinking", {}).get("type")
        forced, samples = "toolChoice" in body.get("toolConfig", {}), "temperature" in body.get("inferenceConfig", {})
        complaint = claude_complaint(thinking, forced, samples) or self.stale(body, signature_of)
        return complaint and invalid_on_bedrock(f"The model returned the following errors: {complaint}")

    def reply(self, path, body):
        turn = json.dumps(body).count('"toolResult"')
        signed = {"text": "Hm.", "signature": bound_signature(body, body["messages"])}
        thought = {"reasoningContent": {"reasoningText": signed}}
        if turn == len(CITIES):
            return converse([thought, {"text": ANSWER}])
        call = {"toolUseId": f"tooluse_{turn}", "name": "get_weather", "input": CITIES[turn]}
        return converse([thought, {"toolUse": call}], "tool_use")


class Gemini(Mock):
    def refusal(self, path, body):
        validators.gemini(body)
        level = body["generationConfig"].get("thinkingConfig", {}).get("thinkingLevel")
        if level in ("MINIMAL", "LOW"):
            return fail(400, f"Thinking level is unsupported: THINKING_LEVEL_{level}")
        return None

    def reply(self, path, body):
        parts = [part for content in body["contents"] for part in content["parts"]]
        self.signed = [part["thoughtSignature"] for part in parts if "functionCall" in part]
        turn = len(self.signed)
        assert self.signed == [signature(earlier) for earlier in range(turn)]
        if turn == len(CITIES):
            return gemini([{"text": ANSWER}])
        call = {"name": "get_weather", "args": CITIES[turn]}
        return gemini([{"functionCall": call, "thoughtSignature": signature(turn)}])
