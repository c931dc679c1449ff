"""The ways in which models write tool calls as text.

A dialect (`grammar`) is a sequence of parts, and each part can both read and write itself. The parts that hold
arguments are JSON (`objects`), XML-like (`tags`) or literals (`literals`); `values` reads one value for any of them.
`catalog` lists the known dialects, and `derive` builds one from samples.
"""
