"""Fuzzes one of `targets`. Keep what it finds as a test.

pip install atheris
python -m tests.fuzz {text,dialect,deltas,framing,chunks} -max_total_time=60 -max_len=64
"""

import sys

import atheris

with atheris.instrument_imports(include=["adapters", "normalizers"]):
    from tests.fuzz.targets import TARGETS

target = TARGETS[sys.argv.pop(1)]
atheris.Setup(sys.argv, lambda data: target(data.ljust(4, b"\0")))
atheris.Fuzz()
