"""A reply's way out: a backend's events in, legal events out. Streamed and whole replies take this one path.

    pipeline ──▶ choice ──▶ scanner ──▶ text_output ──▶ stops         text
                    │          │
                    └──────────┴──────▶ calls                         calls, parsed by the server or found in the text

`scanner` reads with `marker_set`, `markers` and `quoting`; `calls` with `fragments` and `arguments`.
"""
