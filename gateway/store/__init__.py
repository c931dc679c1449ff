"""State that outlives a request: limits, budgets, cached replies and seals.

`base` is the interface. `memory` serves one process; `redis` serves several, and `shared` carries on when it is down.
"""
