"""The reference names all that the code offers."""

import argparse
import re

import yaml

from adapters.registry import TYPES
from adapters.settings import Section
from gateway import cli
from gateway.config import schema
from gateway.config.environment import VARIABLES
from gateway.fronts.catalog import ENDPOINTS
from normalizers.needs import Need
from tests.docs.pages import REFERENCE
from tests.processes import ROOT


def missing(names, *pages):
    """Those that stand in no code span of the pages."""
    text = "\n".join((REFERENCE / page).read_text("utf-8") for page in pages)
    words = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`\n]+)`", text))))
    return sorted(set(names) - words)


def options_of(parser):
    """Its flags, and its commands with theirs."""
    for action in parser._actions:
        yield from (flag for flag in action.option_strings if flag not in ("-h", "--help"))
        if isinstance(action, argparse._SubParsersAction):
            for name, command in action.choices.items():
                yield name
                yield from options_of(command)


def descendants(parent):
    for child in parent.__subclasses__():
        yield child
        yield from descendants(child)


def test_every_key_of_the_config():
    roots = [schema.Config, *(adapter.settings for adapter in TYPES.values())]  # Naming them loads every section.
    sections = [*roots, *descendants(Section)]
    keys = [key for section in sections for key in section.model_fields]
    assert missing(keys, *REFERENCE.glob("*.md")) == []


def test_every_type_of_backend():
    assert missing(TYPES, "configuration.md", "hosted.md") == []


def test_every_route():
    text = "\n".join(page.read_text("utf-8") for page in REFERENCE.glob("*.md"))
    named = set(re.findall(r"`(?:[A-Z]+ )?(/[^` ]*)`", re.sub(r"/(?:ID|\{id\})`", "/*`", text)))
    assert sorted({endpoint.path for endpoint in ENDPOINTS} - named) == []


def test_every_command_and_flag():
    assert missing(options_of(cli._parser()), "commands.md") == []


def test_every_variable():
    assert missing(VARIABLES, "commands.md") == []


def test_every_need():
    assert missing(Need, "tools.md") == []


def test_every_alert():
    groups = yaml.safe_load((ROOT / "deploy/helm/weir/files/alerts.yaml").read_text("utf-8"))["groups"]
    assert missing([rule["alert"] for group in groups for rule in group["rules"]], "telemetry.md") == []
