"""Tests examples/python/scanner.py, in a folder that has the repositories app, lib and large."""

import asyncio
import http.client
import logging
import os
from pathlib import Path
from unittest import IsolatedAsyncioTestCase

from scanner import SessionManager, Targets

from ferry_sandbox import AsyncClient

logging.getLogger().addHandler(logging.NullHandler())
SITE = os.environ["SITE"]
TARGETS = Targets(
    copied={"targets/app": Path("app"), "targets/lib": Path("lib")},
    mounted={"large": Path("large").resolve()},
    files={"notes/scope.md": b"in scope\n"},
    hosts=[SITE],
)


class Scanner(IsolatedAsyncioTestCase):
    async def test_a_scan_is_created_reused_and_cleaned_up(self):
        async with AsyncClient() as ferry:
            manager = SessionManager(ferry)
            status = []
            scan, same = await asyncio.gather(*(manager.create_or_reuse("1", TARGETS, status.append) for _ in range(2)))
            self.assertIs(scan, same)
            self.assertEqual(status, ["Reading the targets", "Copying the targets", "Starting the proxy", "Ready"])

            read = await scan.exec("sh", "-c", "cd /workspace; cat targets/app/file targets/lib/file large/file notes/scope.md")
            self.assertEqual(read.stdout, b"TODO app\nlib\nTODO large\nin scope\n")
            await scan.exec("sh", "-c", "cd /workspace; touch targets/app/new large/fixed large/.git/planted")
            self.assertEqual([Path(path).exists() for path in ("app/new", "large/fixed", "large/.git/planted")], [False, True, False])

            fetched = await scan.exec("busybox", "wget", "-qO-", f"http://{SITE}/inside")
            self.assertEqual(fetched.stdout, b"hello /inside")
            from_home = http.client.HTTPConnection(scan.proxy.address)
            self.addCleanup(from_home.close)
            from_home.request("GET", f"http://{SITE}/home")
            self.assertEqual(from_home.getresponse().read(), b"hello /home")
            logged = await scan.exec("sh", "-c", "until grep -q /home /tmp/requests.log; do sleep 0.05; done; cat /tmp/requests.log")
            self.assertIn(b"/inside", logged.stdout)

        # The first manager has lost its ferry, and a second one finds the sandbox.
        with self.assertLogs("scanner", "ERROR"):
            await manager.cleanup("1")
        async with AsyncClient() as ferry:
            manager = SessionManager(ferry)
            scan = await manager.create_or_reuse("1", TARGETS, status.append)
            self.assertEqual(status[-1], "Reused")
            self.assertEqual(await scan.session.read_file("/workspace/targets/app/new"), b"")
            self.assertEqual(sum(job.exit_code is None for job in await scan.session.jobs()), 1)
            await manager.cleanup("1")
            await manager.cleanup("1")
            self.assertEqual((await ferry.sessions(), await ferry.history()), ([], []))
