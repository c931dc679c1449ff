"""The benchmark of workers still runs."""

import pytest

from benchmarks.workers import LOADS, compare


@pytest.mark.slow
async def test_it_gives_a_figure_for_each_load():
    rows = (await compare([2], rounds=1, seconds=0.1)).splitlines()[2:]
    assert [row.split(" | ")[0] for row in rows[: len(LOADS)]] == [f"| {load.title}" for load in LOADS]
    assert all(float(row.split(" | ")[1].split()[0].replace(",", "")) > 0 for row in rows)
