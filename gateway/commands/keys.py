"""`weir keys new`. The key is shown once and stored nowhere."""

import textwrap

import yaml

from gateway.access.keys import new_key
from gateway.config.values import hashed


def make_key(name: str | None, admin: bool) -> int:
    key, holder, usual_name = new_key(), "client", "app"
    settings: dict[str, object] = {"hash": hashed(key)}
    if admin:
        holder, usual_name, settings["admin"] = "operator", "admin", True
    section = {name or usual_name: settings}
    entry = textwrap.indent(yaml.safe_dump({"keys": section}, allow_unicode=True, sort_keys=False), "  ")
    print(f"Give the {holder} this key:\n\n  {key}\n\nAnd add this to the config:\n\n{entry}", end="")
    return 0
