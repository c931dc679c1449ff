"""State that outlives a request: limits, budgets, cached replies and seals.

`base` is the interface. `memory` serves one replica, and `redis` several. `connection` finds Redis's primary, and
`shared` carries on when it is down.
"""
