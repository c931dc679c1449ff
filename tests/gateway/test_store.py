from gateway.store.memory import MemoryStore


async def test_values_expire():
    store = MemoryStore(10_000)
    await store.put("old", b"1", -1)
    await store.put("new", b"2", 60)
    assert await store.get(["old", "new", "never"]) == [None, b"2", None]


async def test_what_was_used_longest_ago_makes_room():
    store = MemoryStore(3_000)
    for key in "aab":
        await store.put(key, bytes(1000), 60)
    await store.get(["a"])
    await store.put("c", bytes(1000), 60)
    assert [bool(value) for value in await store.get("abc")] == [True, False, True]
