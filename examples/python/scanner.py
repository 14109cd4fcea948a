#!/usr/bin/env python3
"""A security scanner's session manager, on ferry. Each scan has a sandbox with its targets, its tools and a proxy that sees its traffic.

scanner.py ID FOLDER... [--mount FOLDER] [--image IMAGE]
"""

import argparse
import asyncio
import contextlib
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ferry_sandbox import AsyncClient, AsyncSession, AsyncTunnel, Event, ExecResult, File, Mount, Source

logger = logging.getLogger("scanner")

# This stands in for a proxy such as mitmproxy. It logs each request, and passes it on to ferry's proxy, which has the last word.
PROXY_SCRIPT = b"""upstream=${http_proxy#http://}
tee -a /tmp/requests.log | busybox nc "${upstream%:*}" "${upstream##*:}"
"""
PROXY_PORT = 48080
PROXY = ["busybox", "nc", "-ll", "-p", str(PROXY_PORT), "-e", "sh", "/workspace/tools/proxy.sh"]
PROXY_IS_READY = ["sh", "-c", f"until busybox nc 127.0.0.1 {PROXY_PORT} -e true; do sleep 0.05; done"]

STATUS = {"preparing": "Reading the targets", "sending": "Copying the targets", "ready": "Starting the proxy"}


@dataclass(frozen=True)
class Targets:
    """What a scan looks at. Each key is a path under /workspace."""

    copied: Mapping[str, Path] = field(default_factory=dict)
    mounted: Mapping[str, Path] = field(default_factory=dict)
    """Folders that are too large to copy. The scan may write fixes there, but ferry keeps .git, .agents and .codex read-only."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    hosts: Sequence[str] = ()


@dataclass(frozen=True)
class Scan:
    """A scan's sandbox, and the port at which this machine reaches its proxy."""

    session: AsyncSession
    proxy: AsyncTunnel

    async def exec(self, *command: str) -> ExecResult:
        """Run a tool, with its traffic going through the proxy."""
        return await self.session.exec(command, env={"http_proxy": f"http://127.0.0.1:{PROXY_PORT}"}, timeout=600)


class SessionManager:
    """Keeps one sandbox for each scan. A scanner that starts again finds its sandboxes as it left them."""

    def __init__(self, ferry: AsyncClient, image: str | None = None) -> None:
        self._ferry = ferry
        self._image = image
        self._scans: dict[str, Scan] = {}
        self._locks: dict[str, asyncio.Lock] = {}

    async def create_or_reuse(self, scan_id: str, targets: Targets, status: Callable[[str], None]) -> Scan:
        """Return the scan's sandbox, and tell `status` of each phase on the way."""
        async with self._locks.setdefault(scan_id, asyncio.Lock()):
            if scan_id not in self._scans:
                self._scans[scan_id] = await self._open(scan_id, targets, status)
            return self._scans[scan_id]

    async def cleanup(self, scan_id: str) -> None:
        """End the scan's sandbox, and drop what it has written to its copies. A failure is only logged, so the next scan can start."""
        scan = self._scans.pop(scan_id, None)
        if scan is None:
            return
        try:
            try:
                await scan.proxy.close()
            finally:
                await scan.session.down(discard=True)
        except Exception:
            logger.exception("could not clean up scan %s; `ferry session down %s` ends it", scan_id, scan.session.name)

    async def _open(self, scan_id: str, targets: Targets, status: Callable[[str], None]) -> Scan:
        phases = dict(STATUS)

        def on_event(event: Event) -> None:
            if event.notice:
                logger.warning("%a", event.notice)
            elif event.phase in phases:
                status(phases.pop(event.phase))

        files = {**targets.files, "tools/proxy.sh": PROXY_SCRIPT}
        session = await self._ferry.open(
            f"scan-{scan_id}",
            image=self._image,
            no_workspace=True,
            no_project_config=True,  # the targets are other people's code
            sources=[Source(path, name) for name, path in targets.copied.items()],
            mounts=[Mount(path, name, writable=True) for name, path in targets.mounted.items()],
            files=[File(dest, content=content) for dest, content in files.items()],
            net=targets.hosts,
            discard=True,
            on_event=on_event,
        )
        async with contextlib.AsyncExitStack() as on_failure:
            on_failure.push_async_callback(session.close)
            proxy = await start_proxy(session)
            on_failure.pop_all()
        status("Reused" if session.reused else "Ready")
        return Scan(session, proxy)


async def start_proxy(session: AsyncSession) -> AsyncTunnel:
    """Start the proxy unless it runs already, and open its port on this machine."""
    if not any(job.command == PROXY and job.exit_code is None for job in await session.jobs()):
        await session.spawn(PROXY, timeout=0)
    if (await session.exec(PROXY_IS_READY, timeout=60)).exit_code != 0:
        raise RuntimeError("the proxy did not start")
    return await session.port(PROXY_PORT)


async def main() -> None:
    parser = argparse.ArgumentParser(description="List the files that have a TODO.")
    parser.add_argument("id")
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--mount", action="append", default=[], type=Path)
    parser.add_argument("--image")
    args = parser.parse_args()
    targets = Targets(
        copied={f"targets/{path.resolve().name}": path for path in args.folders},
        mounted={f"targets/{path.resolve().name}": path.resolve() for path in args.mount},
        files={"tools/scan.sh": b"grep -rl --exclude-dir=.git TODO /workspace/targets | sort\n"},
    )
    async with AsyncClient() as ferry:
        manager = SessionManager(ferry, args.image)
        try:
            scan = await manager.create_or_reuse(args.id, targets, status=print)
            found = await scan.exec("sh", "/workspace/tools/scan.sh")
            print(found.stdout.decode(errors="replace"), end="")
        finally:
            await manager.cleanup(args.id)


if __name__ == "__main__":
    asyncio.run(main())
