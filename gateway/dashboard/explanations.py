"""Each repair in one sentence: what was wrong, and what weir did. Backticks mark code."""

from normalizers.repairs import Repair

TO_REQUESTS = {
    Repair.CLIENT_PATH: "The client's base URL had too much or too little, so weir found the endpoint that it meant.",
    Repair.STRING_BOOLEAN: "The client put `true` or `false` in quotes, and weir made it a boolean.",
    Repair.SPELLING: "The request was in a form that only some servers take, and weir put it into OpenAI's.",
    Repair.BARE_STOP: "`stop` was a string or held an empty one, and weir made it a clean list.",
    Repair.IDLE_FIELD: "A field came without its partner, such as `tool_choice` with no tools, and weir removed it.",
    Repair.GREEDY_BEST_OF: "`best_of` can change nothing at temperature 0, so weir removed it.",
    Repair.SIMULATED_STREAM: "A beam search cannot be streamed, so weir ran it whole and sent the result as a stream.",
    Repair.FIELD_RENAMED: "The backend spells a field differently, and weir used its spelling.",
    Repair.FIELD_DROPPED: "The backend rejects or ignores a field that cannot change the answer, so weir left it out.",
    Repair.VALUE_ADJUSTED: "A value was outside the backend's range, and weir moved it inside.",
    Repair.TOOL_SCHEMA: "The backend takes only some JSON schemas, so weir rewrote a tool's.",
    Repair.FORMAT_SCHEMA: "The backend takes only some JSON schemas, so weir rewrote that of `response_format`.",
    Repair.BEST_OF: "The server may ignore `best_of`, so weir asked for every candidate and kept the best.",
    Repair.BUILTIN_TOOL: "The request offered a tool that only its API's vendor can run, so weir left that tool out.",
    Repair.OUTPUT_LIMIT: "The prompt and `max_tokens` together overran the context, so weir lifted the limit.",
    Repair.STOP_WITHHELD: "The server could stop inside reasoning or a call, so weir applied the stop strings itself.",
    Repair.JSON_MODE: "The backend lacks that format, or it would rule out calls, so weir asked in another way.",
    Repair.PREFILL: "The history ended in an assistant's turn, which weir put in the form that this backend takes.",
    Repair.TOOL_PROMPT: "The server cannot take tools, so weir wrote them into the messages.",
    Repair.PARSER_BYPASS: "The server's parser is missing or spoils replies, so weir asked for the raw text.",
    Repair.FORCED_TOOL: "The server cannot force a call, so weir enforced it with a schema, or asked for it in words.",
    Repair.NAMED_TOOL: "The server ignores a named `tool_choice`, so weir offered that tool alone and required it.",
    Repair.DEVELOPER_ROLE: "The model does not know the `developer` role, so weir sent it as `system`.",
    Repair.SYSTEM_MESSAGE: "The model takes no system message there, so weir moved its text.",
    Repair.ROLE_ORDER: "The model wants roles to alternate, so weir joined turns or filled a gap.",
    Repair.HISTORY_ARGUMENTS: "An earlier call's arguments were not a JSON object, and weir made them one.",
    Repair.HISTORY_PAIRING: "A call had no result, or a result no call, so weir paired them up.",
    Repair.HISTORY_CALL_IDS: "The backend wants call ids of its own form, so weir rewrote the history's.",
    Repair.HISTORY_SINGLE_CALLS: "The template shows one call a turn, so weir gave each call its own.",
    Repair.HISTORY_REASONING: "The backend requires, refuses or renames past reasoning, and weir fitted it.",
    Repair.HISTORY_SEALS: "weir put back a thinking signature that the client dropped, or left out a stale one.",
    Repair.HISTORY_CONTENT: "The backend refuses some content, such as an empty result, so weir sent a placeholder.",
}

TO_REPLIES = {
    Repair.STOP_STRING: "The server ran past a stop string or left it in, and weir cut the text there.",
    Repair.STOP_PREFIX: "Most of a stop string leaked at the end of the text, and weir removed it.",
    Repair.END_OF_TURN: "The model's end-of-turn token leaked, and weir ended the reply there.",
    Repair.FOREIGN_TOKEN: "The model echoed a special token of another family's template, and weir removed it.",
    Repair.ROLE_HEADER: "The reply began with the template's role header, which weir removed.",
    Repair.REASONING_TAGS: "Reasoning came inside the text, and weir moved it to `reasoning_content`.",
    Repair.TEXT_TOOL_CALL: "The model wrote a tool call as text, and weir made it a real call.",
    Repair.JSON_WRAPPING: "A fence or prose stood round the JSON that was asked for, and weir kept only the value.",
    Repair.RUNAWAY: "The model wrote whitespace or one passage without end, and weir ended the reply.",
    Repair.EMPTY_REPLY: "The reply had nothing in it, so weir asked once more.",
    Repair.STRICT_SCHEMA: "The reply broke its strict schema and none of it had been sent, so weir asked once more.",
    Repair.ROLE: "The role was missing or repeated, and weir sent it once, first.",
    Repair.CHOICE_INDEX: "The server numbered its only choice wrongly, and weir made it choice 0.",
    Repair.CALL_DELTAS: "A call's fragments had wrong indexes, or repeated or late names, and weir put them in order.",
    Repair.CALL_ID: "A call's id was empty or already in use, so weir gave it a new one.",
    Repair.CALL_NAME: "A tool's name had markup on it, or the wrong case or separator, and weir gave the offered name.",
    Repair.CALL_ARGUMENTS: "Arguments were empty, doubled or wrongly encoded, and weir recovered the one JSON object.",
    Repair.DUPLICATE_CALL: "A call came both as text and parsed, and weir kept one copy.",
    Repair.UNWANTED_CALL: "The server sent a call that the request had ruled out, and weir dropped it.",
    Repair.FINISH_REASON: "The finish reason was missing, invented or wrong, and weir gave the one that fits.",
    Repair.USAGE: "Token counts came many times or did not add up, and weir sent one total.",
    Repair.RESUME: "The stream was cut, so weir asked another replica to go on from where it stopped.",
    Repair.USAGE_ESTIMATE: "The backend sent no token counts, so weir estimated them.",
    Repair.EMBEDDING_FORMAT: "The server ignored `encoding_format`, so weir converted the vectors.",
}

EXPLANATIONS = {
    repair.value: {"of": subject, "text": text}
    for subject, sentences in (("request", TO_REQUESTS), ("reply", TO_REPLIES))
    for repair, text in sentences.items()
}
