"""What goes with each kind of chat template. Relatives in `families` share one of these."""

from normalizers.dialects import catalog as d
from normalizers.needs import Need
from normalizers.profiles.profile import Profile, Thinking

THINK = Thinking("<think>", ("</think>",))
_ALTERNATING = frozenset({Need.ALTERNATING_ROLES})

# Fine-tunes of every family have learned these two habits.
OPEN = Profile(name="", thinking=(THINK,), dialects=(d.HERMES,))


def tagged(tag: str) -> Thinking:
    return Thinking(f"<{tag}>", (f"</{tag}>",))


APERTUS = OPEN.but(
    end_tokens=("<|assistant_end|>",),
    headers=("<|assistant_start|>",),
    thinking=(Thinking("<|inner_prefix|>", ("<|inner_suffix|>",)), THINK),
    dialects=(d.APERTUS, d.HERMES),
)

APRIEL = OPEN.but(
    end_tokens=("<|end|>",),
    soft_end_tokens=("[END FINAL RESPONSE]", "</s>"),
    thinking=(Thinking("Here are my reasoning steps:", ("[BEGIN FINAL RESPONSE]",)), THINK),
    thinks=True,
    dialects=(d.APRIEL, d.HERMES),
)

CHATML = OPEN.but(
    end_tokens=("<|im_end|>", "<|endoftext|>"),
    prompt_tokens=("<|im_start|>",),
    headers=("<|im_start|>assistant",),
    dialects=(d.HERMES, d.QWEN_XML),
)
CHATML_XML = CHATML.but(dialects=(d.QWEN_XML, d.HERMES))

CODELLAMA_70B = OPEN.but(
    end_tokens=("<step>", " Source: assistant\nEOT: true"), soft_end_tokens=("</s>",), ignores_tools=True
)

COMMAND = OPEN.but(
    end_tokens=("<|END_OF_TURN_TOKEN|>", "<|END_RESPONSE|>", "<|END_TEXT|>"),
    prompt_tokens=("<BOS_TOKEN>", "<|START_OF_TURN_TOKEN|>"),
    headers=("<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>", "<|START_RESPONSE|>", "<|START_TEXT|>"),
    thinking=(Thinking("<|START_THINKING|>", ("<|END_THINKING|>",)), THINK),
    dialects=(d.COMMAND_R, d.COMMAND_R_PLUS, d.HERMES),
    result="<results>\n{content}\n</results>",
)

_DSML = (d.DEEPSEEK_V32, d.DEEPSEEK_V4, d.DEEPSEEK_V41, *d.DSML_MISSPELLINGS)
DEEPSEEK = OPEN.but(
    end_tokens=("<｜end▁of▁sentence｜>", "<｜User｜>"),
    prompt_tokens=("<｜begin▁of▁sentence｜>", "<｜User｜>"),
    headers=("<｜Assistant｜>",),
    dialects=(d.DEEPSEEK_V3, d.DEEPSEEK_V31, *_DSML, d.HERMES),
    result="<｜tool▁output▁begin｜>{content}<｜tool▁output▁end｜>",
)
DEEPSEEK_DSML = DEEPSEEK.but(dialects=(*_DSML, d.DEEPSEEK_V31, d.HERMES), result="<result>{content}</result>")

ERNIE_4 = CHATML.but(thinking=(Thinking(THINK.opener, THINK.closers, answer=("<response>", "</response>")),))
ERNIE_5 = OPEN.but(
    end_tokens=("<|ernie:im_end|>",), thinking=(tagged("ernie:think"), THINK), thinks=True, dialects=(d.ERNIE, d.HERMES)
)

GEMMA = OPEN.but(
    end_tokens=("<end_of_turn>", "<eos>"),
    prompt_tokens=("<bos>", "<start_of_turn>"),
    headers=("<start_of_turn>model",),
    dialects=(d.TOOL_CODE, d.BARE_PYTHON, d.HERMES),
    result="```tool_output\n{content}\n```",
    ignores_tools=True,
    needs=_ALTERNATING,
)
GEMMA_2 = GEMMA.but(needs=_ALTERNATING | {Need.NO_SYSTEM_ROLE})
FUNCTION_GEMMA = GEMMA.but(
    end_tokens=(*GEMMA.end_tokens, "<start_function_response>"),
    dialects=(d.FUNCTION_GEMMA, d.HERMES),
    ignores_tools=False,
    needs=frozenset(),
)
GEMMA_4 = OPEN.but(
    end_tokens=("<turn|>", "<|tool_response>", "<eos>"),
    prompt_tokens=("<bos>", "<|turn>"),
    headers=("<|turn>model",),
    thinking=(Thinking("<|channel>thought", ("<channel|>",)), THINK),
    dialects=(d.GEMMA_4, d.HERMES),
)

GIGACHAT = OPEN.but(
    end_tokens=("<|message_sep|>",),
    soft_end_tokens=("</s>",),
    headers=("assistant<|role_sep|>",),
    dialects=(d.GIGACHAT_3, d.GIGACHAT_31, d.GIGACHAT_35, d.HERMES),
)

GLM = OPEN.but(
    end_tokens=("<|user|>", "<|observation|>", "<|endoftext|>"),
    headers=("<|assistant|>",),
    thinks=True,
    dialects=(d.GLM, d.HERMES),
)

GRANITE = OPEN.but(
    end_tokens=("<|end_of_text|>",),
    prompt_tokens=("<|start_of_role|>", "<|end_of_role|>"),
    headers=("<|start_of_role|>assistant<|end_of_role|>",),
    dialects=(d.HERMES, d.QWEN_XML),
)
GRANITE_3 = GRANITE.but(
    thinking=(Thinking(THINK.opener, THINK.closers, answer=("<response>", "</response>")),),
    dialects=(d.GRANITE, d.GRANITE_FUNCTION, d.HERMES),
)
_RESPONSE = ("Here is my response:", "Here's my response:")
GRANITE_3_2 = GRANITE_3.but(
    thinking=(THINK, *(Thinking(f"{words} my thought process:", _RESPONSE) for words in ("Here is", "Here's")))
)

HARMONY = OPEN.but(
    end_tokens=("<|return|>", "<|call|>", "<|start|>user", "<|start|>functions."),
    headers=(
        "<|start|>assistant",
        "<|channel|>commentary<|message|>",
        "<|channel|>commentary to=assistant",
        "<|channel|>final<|message|>",
        *(f"<|channel|>final{space}<|constrain|>{kind}<|message|>" for space in ("", " ") for kind in ("json", "JSON")),
    ),
    sections=("<|end|>",),
    thinking=(
        Thinking("<|channel|>analysis<|message|>", ("<|end|>",)),
        Thinking("analysis", ("assistantfinal", "assistantcommentary"), bare=True),
        Thinking("<reasoning>", ("</reasoning>",)),  # How Bedrock passes the channel on.
        THINK,
    ),
    thinks=True,
    dialects=(d.HERMES, d.HARMONY),  # Its template refuses a message that holds a channel token.
    needs=frozenset({Need.SINGLE_CALLS}),
)

HUNYUAN = OPEN.but(
    end_tokens=("<|eos|>",),
    soft_end_tokens=("</answer>",),  # A server's reasoning parser may take out the opener and leave this.
    bare_headers=("<answer>",),
    thinking=(Thinking(THINK.opener, THINK.closers, answer=("<answer>", "</answer>")),),
    thinks=True,
    dialects=(d.MINIMAX_M1, d.HERMES),
)

HY = OPEN.but(
    end_tokens=("<｜hy_eos:opensource｜>", "<｜hy_eos｜>"),
    thinking=(tagged("think:opensource"), THINK),
    dialects=(d.HY3, d.HY4, d.GLM, d.HERMES),
)

INKLING = OPEN.but(
    end_tokens=("<|content_model_end_sampling|>",),
    sections=("<|end_message|>", "<|message_model|>", "<|content_text|>"),
    thinking=(Thinking("<|content_thinking|>", ("<|end_message|>",)), THINK),
    thinks=True,
    dialects=(d.HERMES, d.INKLING),
)

K2_HORIZON = OPEN.but(
    end_tokens=("<|ifm|im_end|>",),
    headers=("<|ifm|im_start|>assistant",),
    thinking=tuple(
        Thinking(f"<ifm|think{pace}>", ("</ifm|think>", "</ifm|think_fast>", "</ifm|think_faster>"))
        for pace in ("", "_fast", "_faster")
    ),
    thinks=True,
    dialects=(d.K2_HORIZON, d.HERMES),
)

KIMI_K2 = OPEN.but(
    end_tokens=("<|im_end|>",),
    headers=("<|im_assistant|>assistant<|im_middle|>",),
    dialects=(d.KIMI_K2, d.HERMES),
    result="## Return of {name}\n{content}",
    needs=frozenset({Need.NUMBERED_CALL_IDS}),
)
KIMI_K3 = OPEN.but(
    end_tokens=("<|end_of_msg|>",),
    sections=("<|open|>response<|sep|>", "<|close|>response<|sep|>", "<|close|>message<|sep|>"),
    thinking=(Thinking("<|open|>think<|sep|>", ("<|close|>think<|sep|>",)), THINK),
    thinks=True,
    dialects=(d.KIMI_K3, d.HERMES),
)

LING = OPEN.but(end_tokens=("<|role_end|>",), dialects=(d.GLM, d.HERMES))

LLAMA_2 = OPEN.but(
    end_tokens=("</s>[INST]", "</s> [INST]", "</s><s>[INST]"),
    soft_end_tokens=("</s>",),
    prompt_tokens=("<s>[INST]", "<s> [INST]", "[INST]", "[/INST]"),
    needs=_ALTERNATING,
)
LLAMA_3 = OPEN.but(
    end_tokens=("<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"),
    prompt_tokens=("<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>"),
    headers=("<|start_header_id|>assistant<|end_header_id|>",),
    bare_headers=("assistant\n",),
    dialects=(d.LLAMA_JSON, d.FUNCTION_TAG, d.LLAMA_TAGGED_PYTHON, d.LLAMA_BUILT_IN, d.BARE_PYTHON, d.HERMES),
    result="{name} returned: {content}",
)
LLAMA_4 = LLAMA_3.but(
    end_tokens=("<|eot|>", "<|eom|>", "<|end_of_text|>"),
    prompt_tokens=("<|begin_of_text|>", "<|header_start|>", "<|header_end|>"),
    headers=("<|header_start|>assistant<|header_end|>",),
    bare_headers=(),
    dialects=(d.LLAMA_PYTHON, *LLAMA_3.dialects),
)
FUNCTIONARY = LLAMA_3.but(
    bare_headers=("assistant\n", "all\n", ">>>all\n", "assistant\n>>>all\n"),
    dialects=(d.FUNCTIONARY, d.FUNCTIONARY_FIRST, d.FUNCTION_TAG, d.HERMES),
)

MINIMAX_M1 = OPEN.but(end_tokens=("<end_of_sentence>",), thinks=True, dialects=(d.MINIMAX_M1, d.HERMES))
MINIMAX_M2 = OPEN.but(end_tokens=("[e~[",), headers=("]~b]ai",), thinks=True, dialects=(d.MINIMAX_M2, d.HERMES))
MINIMAX_M3 = MINIMAX_M2.but(thinking=(tagged("mm:think"), THINK), dialects=(d.MINIMAX_M3, d.HERMES))

MISTRAL = LLAMA_2.but(
    thinking=(THINK, Thinking("[THINK]", ("[/THINK]",))),
    dialects=(d.MISTRAL_LIST, d.MISTRAL, d.MISTRAL_IDS, d.MISTRAL_STRIPPED, d.HERMES),
    result="[TOOL_RESULTS]{content}[/TOOL_RESULTS]",
    needs=_ALTERNATING | {Need.SHORT_CALL_IDS},
)

MUSE = OPEN.but(
    end_tokens=("<|eot|>",),
    headers=("<|start|>assistant", "to=user<|message|>", "to=commentary<|message|>"),
    sections=("<|eom|>",),
    thinking=(Thinking("to=self<|message|>", ("<|eom|>",)), THINK),
    thinks=True,
    dialects=(d.HERMES, d.MUSE),
)

NOVA = OPEN.but(thinking=(tagged("thinking"), THINK))

PHI = OPEN.but(
    end_tokens=("<|end|>", "<|endoftext|>"), headers=("<|assistant|>",), dialects=(d.PHI_FUNCTOOLS, d.PHI, d.HERMES)
)

PLAMO = OPEN.but(
    end_tokens=("<|plamo:tag|>",),
    thinking=(Thinking("<|plamo:begin_think:plamo|>", ("<|plamo:end_think:plamo|>",)), THINK),
    dialects=(d.PLAMO, d.HERMES),
)

SOLAR = OPEN.but(
    end_tokens=("<|calls|>", "<|flush|>", "<|begin|>user", "<|begin|>tool"),
    headers=("<|begin|>assistant", "<|content|>"),
    sections=("<|end|>",),
    thinking=(Thinking("<|think|>", ("<|end|>",)), THINK),
    thinks=True,
    dialects=(d.SOLAR, d.HERMES),
)

SEED = OPEN.but(
    end_tokens=("<seed:eos>",),
    thinking=(tagged("seed:think"), THINK),
    thinks=True,
    dialects=(d.SEED_XML, d.HERMES),
)

SMOLLM2 = CHATML.but(
    dialects=(d.SMOLLM2,),
    # Given a result in tags, or in a turn of its own, this model makes the call again.
    result="{name} returned: {content}",
    after_results="Now tell me the answer in your own words.",
    ignores_tools=True,
)
