"""Checks a Redis URL as the client library will read it."""

from redis.asyncio import ConnectionPool
from redis.exceptions import RedisError


def url_problem(url: str, cluster: bool) -> str | None:
    """The library's own messages can quote the password."""
    try:
        pool = ConnectionPool.from_url(url.strip())
        pool.connection_class(**pool.connection_kwargs)
    except (ValueError, TypeError, RedisError):
        return "must be a Redis URL, such as redis://localhost:6379/0, with a valid port and options."
    if cluster and (pool.connection_kwargs.get("db") or not pool.connection_kwargs.get("host")):
        return "must name a host, and no database but 0, for a cluster."
    return None
