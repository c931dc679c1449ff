"""Fuzzes one of the targets. Keep what it finds as a test.

pip install atheris
python -m tests.fuzz TARGET -max_total_time=600 -max_len=96 -rss_limit_mb=1024 -timeout=60

The targets for replies are text, dialect, streamed, template, deltas, framing and chunks. Those for requests are paths,
bodies and forms.
"""

import sys

import atheris

_OWN = ["adapters", "normalizers", "gateway"]
name = sys.argv.pop(1)
with atheris.instrument_imports(include=_OWN):
    if name in ("paths", "bodies", "forms"):
        from tests.fuzz.requests import TARGETS
    else:
        from tests.fuzz.targets import TARGETS

target = TARGETS[name]
atheris.Setup(sys.argv, lambda data: target(data.ljust(4, b"\0")))
atheris.Fuzz()
