"""The life of any request."""

from gateway.serving.context import RequestContext
from gateway.serving.failover import Failover
from gateway.serving.operations.base import Operation
from gateway.serving.reply import Reply, Result
from normalizers.events import Usage

_NOTHING = Usage(0, 0)


async def serve(context: RequestContext, operation: Operation[Result], reply: Reply[Result]) -> None:
    async with reply:  # A failure is raised before the reply's first byte, and is an error event after it.
        route = context.route_for(operation.model)  # 404, also for a model that this key may not use.
        await context.memory.work(operation.admit, context, route)  # 400. Nothing has been spent yet.
        expected = await context.memory.work(operation.expected_usage) if context.caller.pays else _NOTHING
        await reply.begin()  # A stream's pings start here. Its headers wait for content.
        async with (
            context.meter.charge(context.caller, expected, route, context.record) as allowance,  # 429.
            context.cache_entry(operation.cache_key(context, route), route) as entry,  # No key, no cache.
        ):
            context.allowance = allowance
            if entry.value:
                result = operation.unpack(entry.value)
            else:
                result = await operation.run(Failover(context, route, operation.request), reply.deliver)
                if not (allowance and allowance.shortened):
                    await entry.save(operation.pack, result)
        await reply.finish(result)  # The lease is settled before the last bytes leave.
