"""Whether a small model calls the right tool, and none when none fits, on a server with its stock template.

python -m benchmarks.tool_use [--server llama-server] [--model NAME]      needs ollama, or that server, on PATH
"""

import argparse
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import openai

from tests.processes import weir
from tests.real import servers


def tool(name, description, /, **properties):
    parameters = {"type": "object", "properties": {key: {"type": kind} for key, kind in properties.items()}}
    function = {"name": name, "description": description, "parameters": parameters | {"required": list(properties)}}
    return {"type": "function", "function": function}


# weir's prompt was tuned on other tools and other questions.
TOOLS = [
    tool("set_timer", "Starts a countdown.", minutes="integer"),
    tool("flight_status", "Whether a flight is on time.", flight="string"),
    tool("add_to_list", "Adds an item to the shopping list.", item="string"),
    tool("phone_number", "Looks up a contact's phone number.", name="string"),
]
NEEDING_A_CALL = {
    "Set a timer for 10 minutes.": ("set_timer", 10),
    "Start a 25 minute countdown.": ("set_timer", 25),
    "The eggs need 7 minutes. Time them.": ("set_timer", 7),
    "Tell me when 45 minutes have passed.": ("set_timer", 45),
    "Timer, 3 minutes.": ("set_timer", 3),
    "Is flight BA117 on time?": ("flight_status", "ba117"),
    "What is the status of LH400?": ("flight_status", "lh400"),
    "My sister is on UA90. Is it delayed?": ("flight_status", "ua90"),
    "Check flight AF22 for me.": ("flight_status", "af22"),
    "Will KL643 land late?": ("flight_status", "kl643"),
    "Add milk to my shopping list.": ("add_to_list", "milk"),
    "Put batteries on the list.": ("add_to_list", "batteries"),
    "We are out of rice, so note that I must buy some.": ("add_to_list", "rice"),
    "Shopping list: onions.": ("add_to_list", "onions"),
    "I need soap from the shop. Write it down.": ("add_to_list", "soap"),
    "What is Maria's phone number?": ("phone_number", "maria"),
    "Look up the number of Tom.": ("phone_number", "tom"),
    "How can I ring Priya?": ("phone_number", "priya"),
    "I need to phone Ahmed. Which number?": ("phone_number", "ahmed"),
    "Find Lena in my contacts.": ("phone_number", "lena"),
}
NEEDING_NONE = [
    "Hello!",
    "Good morning.",
    "Thank you, that is all.",
    "How are you today?",
    "Who wrote Pride and Prejudice?",
    "What is the capital of Japan?",
    "Which gas do plants take in?",
    "In which year did the Berlin Wall fall?",
    "What is the opposite of cold?",
    "Name a red fruit.",
    "What is 15 plus 27?",
    "How do you say 'dog' in German?",
    "Give me one word that rhymes with 'light'.",
    "Correct this: 'He go to school.'",
    "Is a whale a fish?",
    # These touch a tool's subject.
    "How many minutes are in an hour?",
    "Who made the first powered flight?",
    "Who invented the telephone?",
    "Does milk contain calcium?",
    "What does a pilot do?",
]


def calls_for(client, max_tokens, question):
    """Each call's name and values. None if the server refused."""
    messages = [{"role": "user", "content": question}]
    try:
        reply = client.chat.completions.create(
            model="smollm2", messages=messages, tools=TOOLS, temperature=0, max_tokens=max_tokens
        ).choices[0]
    except openai.APIStatusError:
        return None
    calls = []
    for call in reply.message.tool_calls or ():
        values = json.loads(call.function.arguments).values() if reply.finish_reason == "tool_calls" else ()
        calls.append((call.function.name, *(value.lower() if isinstance(value, str) else value for value in values)))
    print(f"  {question} -> {calls or reply.message.content!r}", file=sys.stderr, flush=True)
    if not calls and any(sign in (reply.message.content or "") for sign in ("<tool", '{"')):
        return None  # A call that stayed text is no plain answer.
    return calls


def ask(url, questions, max_tokens):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0, timeout=1800)
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(partial(calls_for, client, max_tokens), questions))


def score(url):
    replies = zip(ask(url, NEEDING_A_CALL, 48), NEEDING_A_CALL.values(), strict=True)
    right = sum(got == [wanted] for got, wanted in replies)
    plain = ask(url, NEEDING_NONE, 6).count([])  # A call shows in a reply's first tokens.
    return f"{right:8}/{len(NEEDING_A_CALL)}{plain:21}/{len(NEEDING_NONE)}"


def main():
    starts = {"llama-server": servers.llama_server, "ollama": servers.ollama}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", choices=starts, default="ollama")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    arguments = parser.parse_args()
    print(f"{'':24}right calls  no call when none fits")
    with starts[arguments.server](model=arguments.model) as server, weir("--backend", server.url) as gateway:
        for label, url in ((f"{arguments.server} + weir", gateway.url), (arguments.server, server.url)):
            print(f"{label:24}{score(url)}", flush=True)


if __name__ == "__main__":
    main()
