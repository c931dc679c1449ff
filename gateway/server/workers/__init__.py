"""`workers: N`: several processes on one port that behave as one. With one worker, nothing here is loaded.

The parent answers no HTTP. It holds the listening sockets, the config, and all that there must be only one of: the
store, the queues of backends with a `concurrency`, and the engines. Each worker runs a whole `Service`, with stand-ins
for those three. What a worker keeps for itself, such as its metrics and its history, any other can ask for.

`link` carries calls between the parent and a worker. `supervisor`, `shared`, `holdings` and `engines` are the parent's
side; `worker` and `stand_ins` are the other.
"""
