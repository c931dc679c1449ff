"""A request's way in.

`admit` checks it once, against `shapes`. `plan` then fits it to one deployment, anew for each attempt, with the help
of `history` and `emulation`. No step changes a dict that it was given: each attempt starts from the client's own.
"""
