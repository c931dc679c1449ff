"""The running program.

A request comes in through `http`, is let in by `access`, and is answered by an `exchange` with `backends`. A front in
`fronts` writes the reply. `service` holds them together, on a `config` and a `store`.
"""
