"""What the package promises beyond the table of behaviours. conformance/sdk_python_test.go runs these tests, in a checkout."""

import functools
import gc
import io
import logging
import os
import pickle
import signal
import tempfile
import threading
import typing
import warnings
from datetime import datetime, timedelta, timezone
from pathlib import Path
from unittest import IsolatedAsyncioTestCase

import ferry_sandbox
from ferry_sandbox import AsyncClient, AsyncSession, FerryError, File, NoSessionError, RefusedError, ServerError, SetupFailedError

from .behaviours import sh
from .runtime import interrupt, pause, side_by_side

logging.getLogger("ferry_sandbox").addHandler(logging.NullHandler())
MIB = 1 << 20


def children():
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            if int(stat.read_text().rpartition(")")[2].split()[1]) == os.getpid():
                found.append(int(stat.parent.name))
        except OSError:
            continue
    return found


def threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("ferry")]


class Case(IsolatedAsyncioTestCase):
    def tearDown(self):
        self.assertEqual((children(), threads()), ([], []))


class Lifetime(Case):
    async def test_a_fork_outlives_its_session(self):
        async with AsyncSession.open("parent", discard=True) as parent:
            [child] = await parent.fork_many(["child"], discard=True)
        self.assertEqual((await child.exec(["echo", "alive"])).stdout, b"alive\n")
        await child.down()
        with self.assertRaises(NoSessionError):
            await child.exec(["true"])

    async def test_an_exception_holds_the_work_and_says_so(self):
        with self.assertLogs("ferry_sandbox", "WARNING") as logs, self.assertRaises(ZeroDivisionError):
            async with AsyncSession.open("failing") as s:
                await s.write_file("unpulled", "work")
                raise ZeroDivisionError
        self.assertIn(f"ferry apply {s.id}", logs.output[-1])
        async with AsyncClient() as ferry:
            self.assertEqual([change.path for change in (await ferry.show("failing")).changes], ["unpulled"])
            await ferry.drop("failing")

    async def test_an_open_that_is_interrupted_at_its_last_step_leaves_no_session(self):
        def fail_when_ready(event):
            if event.phase == "ready":
                raise ZeroDivisionError

        async with AsyncClient() as ferry:
            with self.assertRaises(ZeroDivisionError):
                await ferry.open("late", on_event=fail_when_ready)
            self.assertEqual(await ferry.sessions(), [])

    async def test_an_interrupted_run_brings_its_edits_home(self):
        async def written():
            while b"ready" not in (await logs_of("cut")):
                await pause()

        async def logs_of(run):
            try:
                return (await ferry.logs(run)).stdout
            except FerryError:
                return b""

        async with AsyncClient() as ferry:
            self.assertTrue(await interrupt(lambda: ferry.run(sh("echo so far >cut; echo ready; exec sleep 600"), name="cut"), written))
            self.assertEqual(Path("cut").read_text(), "so far\n")
            await ferry.undo("cut")

    async def test_a_detached_run_is_entered_and_attached_to(self):
        async with AsyncClient() as ferry:
            first = await ferry.start(sh("until [ -e /tmp/go ]; do sleep 0.05; done; echo went"))
            run = await first.detach()
            async with ferry.attach(run.id) as again, ferry.enter(run.id) as inside:
                await inside.spawn(["touch", "/tmp/go"])
                self.assertEqual(await again.stdout.read(), b"went\n")
                ended = await again.wait()
            self.assertLess(abs(datetime.now(timezone.utc) - ended.started_at), timedelta(hours=1))
            self.assertIn(run.id, [run.id for run in await ferry.history()])

    async def test_a_forked_process_ends_nothing(self):
        async with AsyncSession.open("shared", discard=True) as s:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)  # later Pythons warn of a fork beside threads
                child = os.fork()
            if child == 0:
                code = 1
                try:
                    with self.assertRaisesRegex(ServerError, "os.fork"):
                        await s.exec(["true"])
                    await s.close()
                    code = 0
                finally:
                    os._exit(code)
            self.assertEqual(os.waitpid(child, 0), (child, 0))
            self.assertEqual((await s.exec(["true"])).exit_code, 0)

    async def test_a_client_that_is_forgotten_ends(self):
        await AsyncClient().sessions()
        gc.collect()
        while children() or threads():
            await pause()


class Streams(Case):
    async def test_no_order_of_reading_hangs(self):
        async with AsyncSession.open("streams", discard=True) as s:
            with self.subTest("stderr that is read later"):
                async with s.start(sh(f"head -c {3 * MIB} /dev/zero >&2; echo out"), max_output=0) as process:
                    self.assertEqual(await process.stdout.read(), b"out\n")
                    self.assertEqual(len(await process.stderr.read()), 3 * MIB)
            with self.subTest("all input before any output"):
                async with s.start(["cat"], stdin=True, max_output=0) as process:
                    await process.write(bytes(5 * MIB))
                    await process.close_stdin()
                    self.assertEqual(len(await process.stdout.read()), 5 * MIB)
            with self.subTest("a wait after one line"):
                async with s.start(sh(f"echo first; head -c {18 * MIB} /dev/zero; echo last"), max_output=100) as process:
                    await process.stdout.readline()
                    self.assertTrue((await process.wait()).stdout.endswith(b"last\n"))
                    with self.assertRaises(RefusedError):
                        await process.stdout.read()
            with self.subTest("a wait beside a reader"):
                async with s.start(["head", "-c", str(18 * MIB), "/dev/zero"], max_output=0) as process:
                    out, _ = await side_by_side(process.stdout.read, process.wait)
                    self.assertEqual(len(out), 18 * MIB)
            with self.subTest("a wait in another task or thread than the one that has read"):
                async with s.start(sh(f"echo first; head -c {3 * MIB} /dev/zero"), max_output=0) as process:
                    await process.stdout.readline()
                    await side_by_side(process.wait)
                    self.assertEqual(len(await process.stdout.read()), 3 * MIB)
            with self.subTest("a wait beside a reader that gives up"):
                async with s.start(sh(f"echo first; head -c {18 * MIB} /dev/zero; touch /tmp/written"), max_output=0) as process:

                    async def give_up():
                        await process.stdout.readline()
                        await s.exec(sh("until [ -e /tmp/written ]; do sleep 0.05; done"))
                        await process.stdout.close()

                    _, ended = await side_by_side(give_up, process.wait)
                    self.assertEqual(ended.exit_code, 0)
            with self.subTest("input that is not wanted"):
                self.assertEqual((await s.exec(["head", "-c", "1"], input=iter(lambda: b"y" * 65536, None))).stdout, b"y")
                async with s.start(["true"], stdin=True) as process:
                    await process.wait()
                    with self.assertRaises(BrokenPipeError):
                        await process.write(b"late")

    async def test_files_and_jobs(self):
        async with AsyncSession.open("files", discard=True, files=[File("text", content="abcd")]) as s:
            self.assertEqual(await s.read_file("/workspace/text"), b"abcd")
            await s.write_file("/tmp/lines", io.BytesIO(b"one\ntwo"))
            async with s.stream_file("/tmp/lines") as file:
                await s.write_file("/tmp/copy", file)
            async with s.stream_file("/tmp/copy") as file:
                self.assertEqual([line async for line in file], [b"one\n", b"two"])
            for path, error in ("/tmp/absent", FileNotFoundError), ("/tmp", IsADirectoryError), ("/tmp/lines/x", NotADirectoryError):
                with self.assertRaises(error):
                    await s.stream_file(path)
            with self.assertRaises(TypeError):
                await s.write_file("/tmp/lines", None)
            with self.assertRaises(UnicodeError):
                await s.write_file("/tmp/\udcff", b"")
            self.assertEqual((await s.exec([b"cat", b"/tmp/lines"])).stdout, b"one\ntwo")

            job = await s.spawn(sh("read line; echo $line; exec sleep 600"), timeout=timedelta(minutes=10))
            self.assertIsNone((await s.logs(job)).exit_code)
            self.assertIn(job, [job.id for job in await s.jobs()])
            async with s.attach(job) as process:
                self.assertRaises(ValueError, process.send_signal, signal.SIGALRM)
                self.assertRaises(ValueError, process.resize, -1, 80)
                await s.kill(job, "KILL")
            self.assertEqual((await s.logs(job, follow=True)).exit_code, 137)


class Failures(Case):
    def program(self, script):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        path = Path(folder.name, "ferry")
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    async def test_a_ferry_that_is_of_no_use(self):
        later = """echo '{"id":0,"result":{"protocol":2,"version":"9"}}'; cat >/dev/null"""
        for ferry, says in (
            ("no-such-ferry", "cannot start no-such-ferry"),
            (self.program("echo unknown verb >&2; exit 2"), "too old"),
            (self.program(later), "ferry 9 speaks protocol 2"),
            (self.program("echo hello; exec cat"), "does not speak"),
            (self.program("echo out of luck >&2; exit 9"), "exit code 9: out of luck"),
        ):
            with self.subTest(says), self.assertRaisesRegex(ServerError, says):
                await AsyncSession.open("never", ferry=ferry)

    async def test_a_ferry_that_dies_loses_no_work(self):
        async with AsyncClient() as ferry:
            s = await ferry.open("orphan")
            await s.write_file("kept", "work")
            process = await s.start(["sleep", "600"])
            [server] = children()
            os.kill(server, signal.SIGKILL)
            for call in process.wait, functools.partial(s.read_file, "kept"):
                with self.assertRaisesRegex(ServerError, "signal 9"):
                    await call()
        async with AsyncSession.open("orphan") as s:
            self.assertEqual(await s.read_file("kept"), b"work")
            await s.down(discard=True)

    async def test_a_read_that_outlasts_its_session_says_so(self):
        async with AsyncClient() as ferry:
            async with ferry.open("short", discard=True) as s:
                await s.exec(["truncate", "-s", "1G", "/tmp/large"])
                file = await s.stream_file("/tmp/large")
            with self.assertRaisesRegex(FerryError, "session has ended"):
                await file.read()

    async def test_mistakes(self):
        async with AsyncClient() as ferry:
            with self.assertRaisesRegex(TypeError, "list of words"):
                await ferry.run("make test")
            with self.assertRaisesRegex(ValueError, "imgae"):
                await ferry.run(["true"], imgae="x")
            with self.assertRaises(SetupFailedError) as raised:
                await ferry.open("unready", setup="echo no such package; exit 1")
            self.assertIn(b"no such package", raised.exception.output.stdout + raised.exception.output.stderr)
            with self.assertRaises(LookupError) as raised:
                await ferry.find("absent")
        with self.assertRaisesRegex(ServerError, "closed"):
            await ferry.sessions()
        copy = pickle.loads(pickle.dumps(raised.exception))
        self.assertEqual((type(copy), str(copy), copy.code), (NoSessionError, str(raised.exception), 2))

    def test_every_kind_has_an_exception(self):
        errors = [value for value in vars(ferry_sandbox).values() if isinstance(value, type) and issubclass(value, FerryError)]
        self.assertEqual({error.kind for error in errors} - {"unknown", "server"}, set(typing.get_args(ferry_sandbox.types.ErrorKind)))
