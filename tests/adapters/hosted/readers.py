"""Reads a request in a vendor's form as the request in OpenAI's form that means the same."""

import json

from normalizers.request.kinds import SEALS


class Reading:
    def __init__(self):
        self.body = {"messages": []}
        self._role = self._turn = None

    def begin(self, role):
        if role != self._role:
            self._role, self._turn = role, None

    def add(self, field, item):
        if self._turn is None:
            self._turn = {"role": self._role, "content": []}
            self.body["messages"].append(self._turn)
        self._turn.setdefault(field, []).append(item)

    def text(self, text):
        self.add("content", {"type": "text", "text": text})

    def media(self, mime, data):
        self.add("content", {"type": "file", "file": {"file_data": f"data:{mime};base64,{data}"}})

    def cache_point(self, ttl):
        self._turn["content"][-1]["cache_control"] = {"ttl": ttl}

    def call(self, call_id, name, arguments):
        function = {"name": name, "arguments": json.dumps(arguments)}
        self.add("tool_calls", {"id": call_id, "type": "function", "function": function})

    def result(self, call_id, text):
        self.body["messages"].append({"role": "tool", "tool_call_id": call_id, "content": text})

    def tool(self, name, description, schema):
        schema = {key: value for key, value in (schema or {"type": "object"}).items() if key != "$schema"}
        function = {"name": name, "description": description or "", "parameters": schema | {"type": "object"}}
        self.body.setdefault("tools", []).append({"type": "function", "function": function})

    def choose(self, mode, name=None):
        if mode != "auto":
            self.body["tool_choice"] = {"type": "function", "function": {"name": name}} if name else mode

    def set(self, **fields):
        self.body |= {name: value for name, value in fields.items() if value not in (None, [])}

    def shape(self, schema):
        self.set(response_format=schema and {"type": "json_schema", "json_schema": {"schema": schema}})


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def anthropic(body):
    out = Reading()
    for message in [{"role": "system", "content": body.get("system", [])}, *body["messages"]]:
        out.begin(message["role"])
        for block in _blocks(message["content"]):
            match block["type"]:
                case "text":
                    out.text(block["text"])
                case "image" | "document":
                    out.media(block["source"]["media_type"], block["source"]["data"])
                case "tool_use":
                    out.call(block["id"], block["name"], block["input"])
                case "tool_result":
                    out.result(block["tool_use_id"], "".join(b["text"] for b in _blocks(block["content"])))
                case _:
                    out.add(SEALS, block)
            if "cache_control" in block:
                out.cache_point(block["cache_control"].get("ttl"))
    for tool in body.get("tools", ()):
        out.tool(tool["name"], tool.get("description"), tool["input_schema"])
    choice = body.get("tool_choice", {"type": "auto"})
    out.choose(choice["type"].replace("any", "required"), choice.get("name"))
    out.set(max_tokens=body["max_tokens"], stop=body.get("stop_sequences"), temperature=body.get("temperature"))
    out.set(thinking=body.get("thinking"))
    out.shape(body.get("output_config", {}).get("format", {}).get("schema"))
    return out.body


def gemini(body):
    out, calls, results = Reading(), 0, 0
    for content in [(body.get("systemInstruction") or {"parts": []}) | {"role": "system"}, *body["contents"]]:
        out.begin(content.get("role", "user").replace("model", "assistant"))
        first = calls
        for part in content["parts"]:
            if call := part.get("functionCall"):
                out.call(f"call_{calls}", call["name"], call["args"])
                out.add(SEALS, {"call": calls - first, "id": call.get("id"), "signature": part.get("thoughtSignature")})
                calls += 1
            elif response := part.get("functionResponse"):
                value = response["response"]
                out.result(f"call_{results}", value["output"] if "output" in value else json.dumps(value))
                results += 1
            elif inline := part.get("inlineData"):
                out.media(inline["mimeType"], inline["data"])
            elif not part.get("thought"):
                out.text(part["text"])
    for tool in (tool for group in body.get("tools") or () for tool in group["functionDeclarations"]):
        schema = tool.get("parametersJsonSchema") or tool.get("parameters_json_schema") or tool.get("parameters")
        out.tool(tool["name"], tool.get("description"), schema)
    choice = (body.get("toolConfig") or {}).get("functionCallingConfig", {"mode": "AUTO"})
    out.choose(choice["mode"].lower().replace("any", "required"), *choice.get("allowedFunctionNames", ()))
    config = body.get("generationConfig") or {}
    out.set(max_tokens=config.get("maxOutputTokens"), temperature=config.get("temperature"))
    out.shape(config.get("responseJsonSchema"))
    return out.body


def bedrock(body):
    out = Reading()
    for message in [{"role": "system", "content": body.get("system", [])}, *body["messages"]]:
        out.begin(message["role"])
        for block in message["content"]:
            match block:
                case {"toolUse": call}:
                    out.call(call["toolUseId"], call["name"], call["input"])
                case {"toolResult": result}:
                    out.result(result["toolUseId"], "".join(piece["text"] for piece in result["content"]))
                case {"reasoningContent": _}:
                    out.add(SEALS, block | {"maker": "anthropic"})
                case {"cachePoint": point}:
                    out.cache_point(point.get("ttl"))
                case {"guardContent": {"text": {"text": text}}} | {"text": text}:
                    out.text(text)
                case _:
                    raise ValueError(block)
    tools = body.get("toolConfig", {})
    for tool in (tool["toolSpec"] for tool in tools.get("tools", ())):
        out.tool(tool["name"], tool.get("description"), tool["inputSchema"]["json"])
    [(mode, choice)] = tools.get("toolChoice", {"auto": {}}).items()
    out.choose(mode.replace("any", "required"), choice.get("name"))
    config = body.get("inferenceConfig", {})
    out.set(max_tokens=config.get("maxTokens"), temperature=config.get("temperature"), top_p=config.get("topP"))
    out.set(**{name: body.get(name) for name in ("additionalModelRequestFields", "guardrailConfig")})
    if shape := body.get("outputConfig", {}).get("textFormat"):
        out.shape(json.loads(shape["structure"]["jsonSchema"]["schema"]))
    return out.body
