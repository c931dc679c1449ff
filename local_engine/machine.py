"""How much CPU and memory this process may really use, and which GPU, inside a container too."""

import os
from collections.abc import Iterator
from pathlib import Path

from local_engine.errors import SetupError

MIB = 1 << 20


def usable_cores(root: Path = Path("/")) -> int:
    """Cores that can be kept busy: threads beyond a quota are throttled, and hyperthreads add nothing."""
    cpus = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    topology = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    limits = [len({_read(root / topology.format(cpu)) or cpu for cpu in cpus})]
    for group in _control_groups(root, "cpu"):
        quota, _, period = _read(group / "cpu.max").partition(" ")
        if not quota:  # Version 1.
            quota, period = _read(group / "cpu.cfs_quota_us"), _read(group / "cpu.cfs_period_us")
        if quota.isdecimal() and period.isdecimal():
            limits.append(int(quota) // int(period))
    return max(1, min(limits))


def free_memory(root: Path = Path("/")) -> int:
    """Bytes that can still be allocated. File pages count as free, since the kernel gives them up."""
    system = _table(root / "proc/meminfo").get("MemAvailable:")
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [system * 1024 if system else physical]
    for group in _control_groups(root, "memory"):
        limit = _read(group / "memory.max") or _read(group / "memory.limit_in_bytes")
        if limit.isdecimal():
            use = _table(group / "memory.stat")
            limits.append(int(limit) - use.get("anon", use.get("total_rss", 0)))
    return max(0, min(limits))


def select_gpu(device: str) -> None:
    """For `cuda:N`, hides the other GPUs, so that every thread and library uses that one. Call it before torch."""
    _, _, number = device.partition(":")
    if not number:
        return
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:
        cards = visible.split(",")
        if int(number) >= len(cards):
            raise SetupError(f"There is no {device} among CUDA_VISIBLE_DEVICES={visible}: choose another device.")
        number = cards[int(number)].strip()
    os.environ["CUDA_VISIBLE_DEVICES"] = number


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's cgroup and those above it, in version 2 and version 1."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            group = Path(path.lstrip("/"))
            yield from (mount / level for level in (group, *group.parents))


def _table(path: Path) -> dict[str, int]:
    return {words[0]: int(words[1]) for words in map(str.split, _read(path).splitlines())}


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
