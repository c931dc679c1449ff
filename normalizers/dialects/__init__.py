"""The ways in which models write tool calls as text.

A dialect (`grammar`) is a sequence of parts, and each part can both read and write itself. The parts that hold
arguments are JSON (`objects`), XML-like (`tags`, `elements`) or literals (`literals`); `values` reads one value for any
of them, at a `cursor`, and types it by the tool's schema (`schemas`).

`catalog` lists the known dialects. `derive` builds one from what a chat template wrote of the calls in `probes`, with
the help of `bodies` and `markup`.
"""
