"""The clients that come from npm. pytest collects this file only when it is named: see docs/reference/clients.md."""

import os
from pathlib import Path

import pytest

from tests.gateway.fronts.apis import as_text
from tests.gateway.fronts.clients import last_turn, lines_for, run, scripted, weather_call
from tests.harness import raw, say

_PATCH = "*** Begin Patch\n*** Add File: made.txt\n+Through weir.\n*** End Patch\n"
_QUIET_CODEX = ("analytics.enabled", "feedback.enabled", "check_for_update_on_startup", "features.plugins")
_QUIET_CLAUDE = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")


@pytest.fixture
def packages():
    return Path(os.environ["WEIR_CLIENTS"]).expanduser() / "node_modules"


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    return folder


def _codex(weir, home, packages, model="chat"):
    (home / ".codex").mkdir()
    (home / ".codex" / "config.toml").write_text(lines_for("Codex", weir).replace('"chat"', f'"{model}"'))
    options = ["--skip-git-repo-check", "--sandbox=workspace-write", *(f"--config={key}=false" for key in _QUIET_CODEX)]
    return [packages / ".bin" / "codex", "exec", *options]


async def test_the_vercel_sdk_finishes_a_tool_loop(rig, tmp_path, packages):
    weir = await scripted(rig, weather_call)
    script = lines_for("Vercel AI SDK", weir)
    printed = await run(rig, tmp_path, "node", "--input-type=module", "--eval", script, cwd=packages.parent)
    assert (printed, last_turn(weir)) == ("Done.", ("get_weather", "Sleet in Oslo."))


@pytest.mark.parametrize(
    ("model", "tool", "arguments"),
    [
        ("chat", "exec_command", {"cmd": "echo Through weir. > made.txt"}),
        ("gpt-5.5", "apply_patch", {"input": _PATCH}),  # Codex offers its custom tool only to models that it knows.
    ],
)
async def test_codex_creates_a_file(rig, tmp_path, packages, project, model, tool, arguments):
    weir = await scripted(rig, lambda tools: as_text(tool, **arguments), model)
    printed = await run(rig, tmp_path, *_codex(weir, tmp_path, packages, model), "Make a file.", cwd=project)
    assert (printed, last_turn(weir)[0]) == ("Done.", tool)
    assert (project / "made.txt").read_text() == "Through weir.\n", last_turn(weir)


@pytest.mark.parametrize("first_ping", [10, 0.02], ids=["as a status", "as an event"])
async def test_codex_compacts_after_a_full_context(rig, tmp_path, packages, project, first_ping):
    full = raw(0.2, b'{"error": {"message": "The maximum context length is 8 tokens."}}', status=400)
    models = {"chat": {"targets": [{"backend": "b"}]}}
    weir = await rig.weir(full, say("A summary."), say("Done."), models=models, keep_alive={"first": first_ping})
    codex = _codex(weir, tmp_path, packages)
    with pytest.raises(AssertionError, match="ran out of room"):
        await run(rig, tmp_path, *codex, "Make a file.", cwd=project)
    assert await run(rig, tmp_path, *codex, "resume", "--last", "Go on.", cwd=project) == "Done."
    assert "A summary." in str(weir.backend.body["messages"])


async def test_claude_code_creates_a_file(rig, tmp_path, packages, project):
    made = project / "made.txt"
    weir = await scripted(rig, lambda tools: as_text("Write", file_path=str(made), content="Through weir.\n"))
    launcher = packages / "@anthropic-ai" / "claude-code" / "cli-wrapper.cjs"  # It needs no install script.
    script = f'{lines_for("Claude Code", weir)}exec node "$0" --print "Make a file." --permission-mode acceptEdits'
    printed = await run(rig, tmp_path, "sh", "-c", script, launcher, cwd=project, **dict.fromkeys(_QUIET_CLAUDE, "1"))
    assert (printed, last_turn(weir)[0]) == ("Done.", "Write")
    assert made.read_text() == "Through weir.\n"
