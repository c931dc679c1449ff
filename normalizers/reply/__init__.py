"""A reply's way out: a backend's events in, legal events out. Streamed and whole replies take this one path.

    pipeline ──▶ choice ──▶ scanner ──▶ transcript ──▶ stops          text
                    │          │
                    └──────────┴──────▶ calls                         calls, parsed by the server or found in the text

`scanner` reads with `lexicon`, `markers` and `quoting`; `calls` with `fragments` and `arguments`.
"""
