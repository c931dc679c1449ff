"""`weir keys new`. The key is shown once and stored nowhere."""

import textwrap

import yaml

from gateway.access.keys import new_key
from gateway.config.values import hashed


def make_key(name: str | None, admin: bool) -> int:
    key, holder = new_key(), "operator" if admin else "client"
    section = {name or ("admin" if admin else "app"): {"hash": hashed(key)} | ({"admin": True} if admin else {})}
    entry = textwrap.indent(yaml.safe_dump({"keys": section}, allow_unicode=True, sort_keys=False), "  ")
    print(f"Give the {holder} this key:\n\n  {key}\n\nAnd add this to the config:\n\n{entry}", end="")
    return 0
