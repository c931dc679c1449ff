"""Which profile a model gets."""

from pathlib import Path

import pytest

from normalizers.dialects.catalog import DIALECTS
from normalizers.profiles.choice import ServerReport, choose, is_closed
from normalizers.profiles.families import FAMILIES, PROFILES

NAMES = {
    "chatml": """Qwen/Qwen2.5-7B-Instruct qwen2.5-coder-7b-instruct-q4_k_m.gguf qwen2.5:3b Qwen/Qwen-7B-Chat qwen:32b
        Qwen/Qwen3-4B-Instruct-2507 NousResearch/Hermes-3-Llama-3.1-8B OpenHermes-2.5-Mistral-7B smollm:360m
        dolphin-2.9-llama3-8b Qwen2.5-3B /models/llama-3/qwen2-7b.gguf""",
    "qwen3": "Qwen/Qwen3-8B qwen3:30b-a3b qwen-3-32b SmolLM3-3B /hub/models--Qwen--Qwen3-0.6B/snapshots/c1",
    "qwen3-coder": "Qwen/Qwen3-Coder-30B-A3B-Instruct qwen3-coder:480b nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16",
    "qwen3.5": "Qwen/Qwen3.5-9B qwen3.6:27b accounts/fireworks/models/qwen3p5-397b-a17b Qwen4-8B",
    "qwen-thinking": "Qwen/QwQ-32B qwq:latest Qwen/Qwen3-4B-Thinking-2507 Qwen/Qwen3-VL-8B-Thinking",
    "llama-2": "meta-llama/Llama-2-7b-chat-hf llama2:13b codellama/CodeLlama-34b-Instruct-hf",
    "codellama-70b": "codellama/CodeLlama-70b-Instruct-hf codellama:70b",
    "llama-3": r"""meta-llama/Meta-Llama-3-8B-Instruct llama3.2:3b llama-3.3-70b-versatile llama3-70b-8192
        accounts/fireworks/models/llama-v3p1-8b-instruct meta.llama3-1-8b-instruct-v1:0 C:\qwen\Llama-3.2-1B.gguf""",
    "llama-4": "meta-llama/Llama-4-Scout-17B-16E-Instruct llama4:maverick",
    "functionary": "functionary-small-v3.2.Q4_K_M.gguf",
    "functionary-v3.1": "meetkai/functionary-medium-v3.1",
    "deepseek-r1": "deepseek-ai/DeepSeek-R1-Distill-Llama-8B deepseek-r1:7b DeepSeek-R1-0528-Qwen3-8B-Q4_K_M.gguf",
    "deepseek-v3": "deepseek-ai/DeepSeek-V3-0324 deepseek-chat",
    "deepseek-v3.1": "deepseek-ai/DeepSeek-V3.1-Terminus deepseek-v3p1",
    "deepseek-v3.2": "deepseek-ai/DeepSeek-V3.2",
    "deepseek-v4": "deepseek-v4-flash",
    "deepseek-v4.1": "deepseek-v4.1",
    "mistral": "mistralai/Mistral-Nemo-Instruct-2407 mixtral:8x7b ministral-3b-2410 codestral-latest",
    "mistral-small-3.2": "mistralai/Mistral-Small-3.2-24B-Instruct-2506 mistral-small3.2:24b mistral-small-2506",
    "devstral": "mistralai/Devstral-Small-2507 mistralai/Ministral-3-8B-Instruct-2512",
    "magistral": "magistral:24b mistralai/Ministral-3-8B-Reasoning-2512",
    "kimi-k2": "moonshotai/Kimi-K2-Instruct",
    "kimi-k2-thinking": "moonshotai/Kimi-K2-Thinking",
    "kimi-k3": "moonshotai/Kimi-K3",
    "glm": "zai-org/GLM-4.5-Air glm-4.7 glm-5 glm-4p6",
    "granite-3": "ibm-granite/granite-3.3-8b-instruct granite3.1-dense:2b granite-3-2b",
    "granite-3.2": "ibm-granite/granite-3.2-8b-instruct granite3.2:2b",
    "granite-4": "ibm-granite/granite-4.0-h-small granite4:micro",
    "granite-4.2": "granite-4.2-8b",
    "gpt-oss": "openai/gpt-oss-20b gpt-oss:120b openai.gpt-oss-120b-1:0",
    "minimax-m1": "MiniMaxAI/MiniMax-M1-80k",
    "minimax-m2": "MiniMaxAI/MiniMax-M2.5",
    "minimax-m3": "MiniMax-M3",
    "gemma-2": "google/gemma-2-9b-it gemma2:2b",
    "gemma-3": "gemma-3-4b-it-Q4_K_M.gguf gemma3n:e4b google/medgemma-4b-it google/medgemma-27b-it",
    "gemma-4": "google/gemma-4-31B-it gemma4:e2b",
    "functiongemma": "google/functiongemma-270m-it",
    "phi": "microsoft/Phi-4-mini-instruct phi3.5:latest",
    "smollm2": "HuggingFaceTB/SmolLM2-1.7B-Instruct smollm2:135m",
    "command-a": "CohereLabs/c4ai-command-r7b-12-2024 command-a-03-2025",
    "command-r": "command-r-plus command-r:35b",
    "lfm2": "LiquidAI/LFM2-1.2B",
    "olmo-3": "allenai/Olmo-3-7B-Instruct",
    "seed-oss": "ByteDance-Seed/Seed-OSS-36B-Instruct",
    "hunyuan": "tencent/Hunyuan-A13B-Instruct",
    "apertus": "swiss-ai/Apertus-8B-Instruct-2509",
    "apriel": "ServiceNow-AI/Apriel-1.5-15b-Thinker",
    "apriel-1.6": "ServiceNow-AI/Apriel-1.6-15b-Thinker",
    "beam": "reflection/Beam",
    "dots": "dots-studio/dots3",
    "ernie-5": "baidu/ERNIE-5.5-Flash",
    "ernie-thinking": "baidu/ERNIE-4.5-21B-A3B-Thinking",
    "firefunction": "fireworks-ai/llama-3-firefunction-v2",
    "gigachat-3": "ai-sage/GigaChat3-10B-A1.8B",
    "gigachat-3.1": "GigaChat3.1-10B-A1.8B-q4_K_M.gguf",
    "gigachat-3.5": "ai-sage/GigaChat3.5 GigaChat4",
    "glm-5.3": "zai-org/GLM-5.3",
    "hy3": "tencent/Hy3",
    "hy4": "tencent/Hy4-preview",
    "inkling": "thinkingmachines/Inkling-2-Small",
    "iquest": "IQuestLab/IQuest-Q1",
    "k2-horizon": "IFM/K2-Horizon-7B",
    "kimi-vl": "moonshotai/Kimi-VL-A3B-Thinking-2506",
    "laguna": "poolside/Laguna-XS.2",
    "ling": "inclusionAI/Ling-3.0-flash",
    "llama-nemotron": "nvidia/Llama-3_3-Nemotron-Super-49B-v1_5",
    "llm-jp": "llm-jp/llm-jp-4.1-8b-thinking",
    "minicpm5": "openbmb/MiniCPM5-1B",
    "muse": "meta-models/Muse-Glimmer-30B",
    "olmo-3-think": "allenai/Olmo-3-32B-Think",
    "plamo": "pfnet/plamo-3-31b",
    "solar-open": "upstage/Solar-Open-100B",
    "step-3": "stepfun-ai/step3",
    "step-3.5": "stepfun-ai/Step-3.5-Flash Step-3.7",
    "toolace": "Team-ACE/ToolACE-8B",
    "xing": "Xing4.0",
    "zaya": "Zyphra/ZAYA1-8B",
    "nova": "us.amazon.nova-pro-v1:0 amazon/nova-lite-v1",
    "generic": """support-bot gpt-3.5-turbo TinyLlama-1.1B-Chat open_llama_3b huggyllama/llama-30b microsoft/phi-4
        delphi-3 glm-4-9b allenai/OLMo-2-0325-32B olmo-32b command-agent command-router /opt/llama.cpp/model.gguf
        /runs/step-3000/model sampling-3 moonbeam""",
}


@pytest.mark.parametrize("profile", [*(family.name for family in FAMILIES), "generic"])
def test_a_name_picks_the_family(profile):
    names = NAMES[profile].split()
    assert {name: choose(name, ServerReport())[0].name for name in names} == dict.fromkeys(names, profile)


def test_only_names_that_always_think_begin_in_reasoning():
    assert {p.name for p in FAMILIES if p.always_thinks} == {
        *("apriel-1.6", "deepseek-r1", "ernie-thinking", "glm-5.3", "k2-horizon"),
        *("minimax-m2", "olmo-3-think", "qwen-thinking", "step-3", "step-3.5"),
    }


@pytest.mark.parametrize(
    ("profile", "template"),
    [
        ("chatml", "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"),
        ("qwen3", "<|im_start|>assistant\n{%- if enable_thinking is false %}<think>"),
        ("qwen3-coder", "<|im_start|>system\n<tool_call>\n<function=name>\n<parameter=key>"),
        ("smollm2", "<|im_start|>system\nYou are a helpful AI assistant named SmolLM"),
        ("kimi-k2", "<|im_user|>user<|im_middle|>Hi<|im_end|>"),
        ("llama-2", "<s>[INST] Hi [/INST]"),
        ("llama-3", "<|start_header_id|>user<|end_header_id|>\n\nHi<|eot_id|>"),
        ("llama-4", "<|header_start|>user<|header_end|>"),
        ("functionary", "<|start_header_id|>assistant<|end_header_id|>\n\n>>>all\n"),
        ("mistral", "[INST]Hi[/INST][TOOL_CALLS][{"),
        ("mistral-small-3.2", "[INST]Hi[/INST][TOOL_CALLS]f[CALL_ID]1[ARGS]"),
        ("devstral", "[INST]Hi[/INST][TOOL_CALLS]f[ARGS]"),
        ("deepseek-v3", "<｜User｜>Hi<｜Assistant｜>"),
        ("deepseek-v3.2", "<｜DSML｜function_calls><｜Assistant｜>"),
        ("glm", "<|user|>Hi<|assistant|><tool_call>f<arg_key>"),
        ("granite-3", "<|start_of_role|>system<|end_of_role|>respond only with <tool_call> followed by"),
        ("granite-4", "<|start_of_role|>system<|end_of_role|><tool_call></tool_call>"),
        ("gpt-oss", "<|start|>assistant<|channel|>final<|message|>Hi<|end|>"),
        ("gemma-2", "{{ raise_exception('System role not supported') }}<start_of_turn>"),
        ("gemma-3", "<start_of_turn>user\nHi<end_of_turn>"),
        ("phi", "<|user|>Hi<|end|><|assistant|>"),
        ("command-a", "<|CHATBOT_TOKEN|><|START_ACTION|>"),
        ("generic", "<|user|>\nHi</s>\n<|assistant|>"),
        ("generic", "### Instruction:\nHi\n### Response:"),
    ],
)
def test_a_template_picks_the_family_behind_an_alias(profile, template):
    assert choose("alias", ServerReport(template=template))[0].name == profile


def test_what_the_server_reports_comes_before_the_targets_name():
    profile, why = choose("qwen3", ServerReport(model="gemma-3-4b-it.gguf"))
    assert (profile.name, why) == ("gemma-3", "the server runs gemma-3-4b-it.gguf")
    assert choose("qwen3", ServerReport(model="model.gguf"))[0].name == "qwen3"


def test_a_name_tells_relatives_apart_but_yields_to_another_familys_template():
    chatml = ServerReport(template="<|im_start|>")
    assert choose("QwQ-32B", chatml)[0].name == "qwen-thinking"
    assert choose("Llama-3-8B-finetune", chatml)[0].name == "chatml"


def test_the_users_profiles_come_first():
    own = PROFILES["generic"].but(name="mine", models="qwen3-tuned")
    assert choose("Qwen3-Tuned", ServerReport(template="<|im_start|>"), [own])[0] is own
    assert choose("Qwen3-8B", ServerReport(), [own])[0].name == "qwen3"


def test_closed_models_are_known_by_name():
    closed = """gpt-4o gpt-35-turbo chatgpt-4o-latest o3 o4-mini ft:gpt-4o-mini:acme openai/gpt-5 claude-sonnet-4-5
        us.anthropic.claude-opus-4 models/gemini-2.5-pro x-ai/grok-4 codex-mini-latest"""
    others = "openai/gpt-oss-20b gpt-j-6b gpt4all-falcon Qwen3-14B-Claude-Distill marco-o1 olmo-3 gemma-3"
    assert list(filter(is_closed, (closed + " " + others).split())) == closed.split()


def test_the_manual_lists_every_profile_and_dialect():
    manual = (Path(__file__).parents[2] / "docs/reference/models.md").read_text(encoding="utf-8")
    assert [name for name in (*PROFILES, *DIALECTS) if f"`{name}`" not in manual] == []
