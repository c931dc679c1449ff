"""`weir keys new`. The key is shown once and stored nowhere."""

import textwrap

import yaml

from gateway.access.keys import hashed, new_key


def make_key(name: str) -> int:
    key = new_key()
    entry = textwrap.indent(yaml.safe_dump({"keys": {name: {"hash": hashed(key)}}}, allow_unicode=True), "  ")
    print(f"Give the client this key:\n\n  {key}\n\nAnd add this to the config:\n\n{entry}", end="")
    return 0
