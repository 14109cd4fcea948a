"""The Python side of the suite in python.go. It prints its figures as JSON, in seconds.

python.py calls ROUNDS CONTAINER
python.py sessions COUNT
"""

import asyncio
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

from ferry_sandbox import AsyncClient, Session

KIB = bytes(range(256)) * 4


def calls(rounds: int, container: str) -> dict[str, float]:
    """Time the contestants in turn, so that a slow spell of the machine affects them all. The first round is a warm-up."""
    with Session.open("bench", discard=True) as s:
        s.write_file("/tmp/kib", KIB)
        contestants: dict[str, Callable[[], bool]] = {
            "docker": lambda: subprocess.run(["docker", "exec", container, "true"]).returncode == 0,
            "exec": lambda: s.exec(["true"]).exit_code == 0,
            "first read": lambda: s.read_file("/tmp/kib") == KIB,
            "read": lambda: s.read_file("/tmp/kib") == KIB,
        }
        times: dict[str, list[float]] = {name: [] for name in contestants}
        for _ in range(rounds + 1):
            s.exec(["sh", "-c", "kill -9 -1"])  # this ends the job that answers reads, as a pause would
            for name, contestant in contestants.items():
                began = time.perf_counter()
                if not contestant():
                    sys.exit(f"{name} has failed")
                times[name].append(time.perf_counter() - began)
    return {name: statistics.median(took[1:]) for name, took in times.items()}


async def sessions(count: int) -> dict[str, float]:
    """Open all the sessions at once. Only when all are up does each write a file, run a command on it, and end."""

    async def use(ferry: AsyncClient, name: str, arrived: asyncio.Event) -> None:
        try:
            s = await ferry.open(name, discard=True)
        finally:
            arrived.set()
        async with s:
            for arrival in arrivals:
                await arrival.wait()
            await s.write_file("name", name)
            ran = await s.exec(["cat", "name"])
            if ran.stdout != name.encode():
                raise RuntimeError(f"{name} has printed {ran.stdout!r}")

    arrivals = [asyncio.Event() for _ in range(count)]
    began = time.perf_counter()
    async with AsyncClient() as ferry:
        outcomes = await asyncio.gather(*(use(ferry, f"many-{n}", arrived) for n, arrived in enumerate(arrivals)), return_exceptions=True)
    errors = [outcome for outcome in outcomes if outcome is not None]
    for error in errors:
        print(repr(error), file=sys.stderr)
    return {"took": time.perf_counter() - began, "errors": len(errors)}


if __name__ == "__main__":
    verb, number, *rest = sys.argv[1:]
    print(json.dumps(calls(int(number), *rest) if verb == "calls" else asyncio.run(sessions(int(number)))))
