"""A reply's way out: a backend's events in, legal events out. Streamed and whole replies take this one path.

    pipeline ──▶ choice ──▶ runaway ──▶ scanner ──▶ text_output ──▶ stops ──▶ json_answer      text
                    │                      │
                    │                  text_calls
                    └──────────────────────┴──────▶ calls           calls, parsed by the server or found in the text

`scanner` reads with `marker_set`, `markers` and `quoting`; `calls` with `fragments` and `arguments`. `doubts` says
whether a finished reply is worth asking for again.
"""
