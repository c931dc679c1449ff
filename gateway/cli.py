"""The `weir` command. Each of its commands loads only what it needs."""

import argparse
import gc
import io
import os
import signal
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, NoReturn

_FLAGS_OF_OTHERS = {
    **dict.fromkeys(("--port", "--host", "-p"), "Use --listen HOST:PORT"),
    **dict.fromkeys(("--model", "-m"), "Use --backend URL for a server, or --local MODEL for the bundled engine"),
    **dict.fromkeys(("--api_base", "--api-base", "--url"), "Use --backend URL"),
    "--api-key": "Set WEIR_API_KEY for weir's own key, or WEIR_BACKEND_API_KEY for the server's",
    "--num_workers": "Use --workers N",
    "-c": "Use --config FILE",
}


class _Version(argparse.Action):
    """`--version`. argparse's own would have the version looked up at every start."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> NoReturn:
        from importlib.metadata import version

        print(f"weir {version('weir-gateway')}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="weir", description="Makes every LLM backend behave like one correct OpenAI API."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, configured: bool = True) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        sub.set_defaults(parser=sub)
        if configured:
            source = sub.add_mutually_exclusive_group()
            source.add_argument("--config", type=Path, metavar="FILE", help="a YAML config")
            source.add_argument(
                "--backend", metavar="URL", help="one server, with all its models; its key is $WEIR_BACKEND_API_KEY"
            )
            source.add_argument(
                "--local",
                action="append",
                metavar="MODEL",
                help="a hub name or a folder, for the bundled engine; repeat it to add an embedder or a reranker",
            )
        return sub

    serving = command("serve", "run the gateway; with no options, on a small bundled model")
    serving.add_argument("--listen", metavar="ADDRESS", help="HOST:PORT or unix:PATH; default: 127.0.0.1:8080")
    serving.add_argument("--workers", metavar="N", help="processes on the one port; default: 1")
    serving.add_argument("--allow-anonymous", action="store_true", help="listen beyond loopback with no keys")
    serving.add_argument("--capture", action="store_true", help="show prompts and replies on the dashboard")
    serving.add_argument("--record", metavar="FOLDER", help="write each exchange with a backend to a file there")
    command("check", "validate a config, and print it with its defaults filled in and its secrets masked")
    importing = command("import", "print a LiteLLM config as weir's, and name what is left out", configured=False)
    importing.add_argument("file", type=Path, metavar="FILE")
    probing = command("doctor", "find out what works directly, what weir repairs and what stays broken")
    probing.add_argument("models", nargs="*", metavar="MODEL", help="default: all")
    probing.add_argument("--json", action="store_true", help="print JSON, not a table")
    command("explain", "show a model's profile, and why it has that one").add_argument("model", metavar="MODEL")
    replaying = command("replay", "show a recording before and after repair", configured=False)
    replaying.add_argument("file", type=Path, metavar="FILE")
    replaying.add_argument("--json", action="store_true", help="print JSON, not text")
    command("probe", "exit with 0 if a gateway is ready", configured=False).add_argument("url", metavar="URL")
    keys = command("keys", "make keys", configured=False).add_subparsers(dest="action", required=True)
    new = keys.add_parser("new", help="make a key, and print it with its config")
    new.add_argument("name", nargs="?")
    new.add_argument("--admin", action="store_true", help="it also opens the dashboard")
    return parser


def _hint(word: str) -> str:
    """For an argument that the command does not take."""
    if word.startswith("-"):
        return _FLAGS_OF_OTHERS.get(word.partition("=")[0], "")
    if word.startswith(("http://", "https://")):
        return "Use --backend URL"
    return "Use --config FILE" if word.endswith((".yaml", ".yml", ".json")) else ""


def _arguments() -> argparse.Namespace:
    """An unknown flag is reported under its own command's usage."""
    args, unknown = _parser().parse_known_args()
    if unknown:
        hints = dict.fromkeys(filter(None, map(_hint, unknown)))
        args.parser.error(". ".join([f"unrecognized arguments: {' '.join(unknown)}", *hints]))
    return args


def _run(work: Coroutine[Any, Any, int]) -> int:
    from gateway.eventloop import run

    return run(work)


def _dispatch(args: argparse.Namespace) -> int:
    sys.modules.setdefault("rich", None)  # type: ignore[arg-type] # structlog would load it, 4 MiB, and not use it.
    from gateway import logs

    logs.configure(sys.stdout if args.command == "serve" else sys.stderr)
    if args.command == "keys":
        from gateway.commands.keys import make_key

        return make_key(args.name, args.admin)
    if args.command == "import":
        from gateway.commands.litellm.command import import_config

        return import_config(args.file)
    if args.command == "replay":
        from gateway.commands.replay import replay

        return _run(replay(args.file, args.json))
    return _dispatch_configured(args)


def _dispatch_configured(args: argparse.Namespace) -> int:
    from gateway.config.environment import Environment
    from gateway.config.source import ConfigError

    environment = Environment(vars(args))
    if args.command == "serve":
        from gateway.config.reload import Reloader
        from gateway.server.server import run_server

        return _run(run_server(Reloader(environment)))
    if not environment.names_a_source:
        raise ConfigError(f"weir {args.command} needs one of --config, --backend and --local.")
    if args.command == "check":
        from gateway.config.load import show

        print(show(environment.config(strict=True)), end="")
        return 0
    if args.command == "doctor":
        from gateway.commands.doctor import doctor

        return _run(doctor(environment.config(), args.models, args.json))
    from gateway.commands.explain import explain

    return _run(explain(environment.config(), args.model))


def _status(args: argparse.Namespace) -> int:
    if args.command == "probe":
        from gateway.commands.probe import probe

        return probe(args.url)
    if args.command == "serve" and sys.platform != "win32":
        # Until it listens. As a container's first process, it would not hear a signal that has no handler.
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # To find them, it reads every package's metadata.
    gc.set_threshold(0)  # Imports leave little to collect.
    from gateway.config.source import ConfigError
    from normalizers.errors import GatewayError

    try:
        return _dispatch(args)
    except (ConfigError, GatewayError) as error:
        print(error, file=sys.stderr)
        return 2


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        status = _status(_arguments())
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:  # As under `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    sys.exit(status)
