"""The `weir` command."""

import argparse
import asyncio
import io
import os
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from adapters.local.adapter import DEFAULT_MODEL
from gateway import logs
from gateway.commands.doctor import doctor
from gateway.commands.explain import explain
from gateway.commands.keys import make_key
from gateway.config import load
from gateway.config.reload import Reloader
from gateway.config.schema import Config
from gateway.config.source import ConfigError
from gateway.http.server import serve
from normalizers.errors import GatewayError

_KEY_VARIABLE = "WEIR_BACKEND_API_KEY"
_FLAGS = {"url": "--backend", "listen": "--listen", "model": "--local", "api_key": _KEY_VARIABLE}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="weir", description="Makes every LLM backend behave like one correct OpenAI API."
    )
    parser.add_argument("--version", action="version", version=f"weir {version('weir-gateway')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        source = sub.add_mutually_exclusive_group(required=name != "serve")
        source.add_argument("--config", type=Path, metavar="FILE", help="a YAML config")
        source.add_argument(
            "--backend", metavar="URL", help=f"one server, with all its models; its key is ${_KEY_VARIABLE}"
        )
        source.add_argument("--local", metavar="MODEL", help="a hub name or a folder, for the bundled engine")
        return sub

    serving = command("serve", f"run the gateway; with no options, on {DEFAULT_MODEL}")
    serving.add_argument("--listen", metavar="HOST:PORT", help="default: the config's, or 127.0.0.1:8080")
    serving.add_argument("--allow-anonymous", action="store_true", help="listen beyond loopback with no keys")
    command("check", "validate a config, and print it with its defaults filled in and its secrets masked")
    probing = command("doctor", "find out what works directly, what weir repairs and what stays broken")
    probing.add_argument("models", nargs="*", metavar="MODEL", help="default: all")
    probing.add_argument("--json", action="store_true", help="print JSON, not a table")
    command("explain", "show a model's profile, and why it has that one").add_argument("model", metavar="MODEL")
    keys = commands.add_parser("keys", help="make client keys").add_subparsers(dest="action", required=True)
    keys.add_parser("new", help="make a key, and print it with its config").add_argument(
        "name", nargs="?", default="app"
    )
    return parser


def _config(args: argparse.Namespace) -> Config:
    overrides = {name: value for name in ("listen", "allow_anonymous") if (value := getattr(args, name, None))}
    if args.config is not None:
        return load.from_file(args.config, overrides)
    if args.backend is not None:
        backend, target = {"url": args.backend, "api_key": os.environ.get(_KEY_VARIABLE)}, {}
    else:
        backend, target = {"type": "local"}, {"model": DEFAULT_MODEL if args.local is None else args.local}
    data = {"backends": {"backend": backend}, "models": {"*": {"targets": [{"backend": "backend"} | target]}}}
    return load.from_flags(data | overrides, _FLAGS)


def _run(work: Coroutine[Any, Any, int]) -> int:
    new_loop: Callable[[], asyncio.AbstractEventLoop] | None = None
    if sys.platform != "win32":
        from uvloop import new_event_loop as new_loop
    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.run(work)


def _dispatch(args: argparse.Namespace) -> int:
    if args.command == "keys":
        return make_key(args.name)
    reloader = Reloader(args.config, partial(_config, args)) if args.config else None
    config = reloader.config if reloader else _config(args)
    if args.command == "check":
        print(load.show(config), end="")
        return 0
    logs.configure(sys.stdout if args.command == "serve" else sys.stderr)
    if args.command == "doctor":
        return _run(doctor(config, args.models, args.json))
    return _run(explain(config, args.model) if args.command == "explain" else serve(config, reloader))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        status = _dispatch(_parser().parse_args())
    except (ConfigError, GatewayError) as error:
        print(error, file=sys.stderr)
        status = 2
    except KeyboardInterrupt:
        status = 130
    sys.exit(status)
