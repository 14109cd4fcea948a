"""The driver for sdk/behaviours.toml, which says what each function here does and what it must see."""

import collections
import functools
import json
import logging.handlers
import os
import signal
import socket
import sys
import traceback
import urllib.request
from pathlib import Path

from ferry_sandbox import AsyncClient, ConflictError, FerryError, File, Source

from .runtime import interrupt, pause, run, side_by_side

BEHAVIOURS = {}
ALL_BYTES = bytes(range(256))
NOTICES = logging.handlers.BufferingHandler(sys.maxsize)


def behaviour(name):
    return lambda function: BEHAVIOURS.setdefault(name, function)


def sh(script):
    return ["sh", "-c", script]


def count_notices(text):
    """Count the notices that have the text, and forget them all."""
    count = sum(text in record.getMessage() for record in NOTICES.buffer)
    NOTICES.flush()
    return count


async def error_of(call):
    try:
        await call()
    except FerryError as error:
        return error
    raise AssertionError("the call did not fail")


@behaviour("exec")
async def execute(ferry, s):
    ran = await s.exec(sh("cat notes.txt; echo err >&2; exit 3"))
    return {"exit_code": ran.exit_code, "stdout": ran.stdout, "stderr": ran.stderr}


@behaviour("exec-options")
async def exec_options(ferry, s):
    ran = await s.exec(sh("echo $GREETING; pwd"), env={"GREETING": "a b=c"}, cwd=Path("/tmp"))
    return {"stdout": ran.stdout}


@behaviour("secrets-stay-home")
async def secrets_stay_home(ferry, s):
    ran = await s.exec(["test", "-e", ".env"])
    return {"withheld": [secret.path for secret in s.info.withheld], "exit_code": ran.exit_code, "notices": count_notices(".env")}


@behaviour("secrets-are-named")
async def secrets_are_named(ferry, s):
    async def reopen():
        async with ferry.open("table"):
            pass

    notices = []
    for call in lambda: ferry.run(["true"]), lambda: ferry.attempts(2, ["true"]), reopen, s.push:
        await call()
        notices.append(count_notices(".env"))
    Path(".env.new").write_text("TOKEN=also-made-up\n")
    await s.push()
    await s.push()
    return {"notices": notices, "new": count_notices(".env.new")}


@behaviour("missing-word")
async def missing_word(ferry, s):
    try:
        await s.exec(["echo", None])
    except TypeError:
        return {"refused": True}
    return {"refused": False}


@behaviour("attach")
async def attach(ferry, s):
    ended = []
    for place in s, ferry:
        first = await place.start(sh('read line; echo "got $line"'), stdin=True)
        left = await first.detach()
        async with place.attach(left.id, stdin=True) as again:
            await again.write(b"x\n")
            ended.append(await again.wait())
    return {"stdout": [ran.stdout for ran in ended], "exit_codes": [ran.exit_code for ran in ended]}


@behaviour("input")
async def whole_input(ferry, s):
    fed = await s.exec(["cat"], input=ALL_BYTES * 4096)
    unfed = await s.exec(["cat"])
    return {"same": fed.stdout == ALL_BYTES * 4096, "without_input": unfed.stdout}


@behaviour("streamed-output")
async def streamed_output(ferry, s):
    async with s.start(sh('echo first; read line; echo "got $line"; echo err >&2; cat'), stdin=True) as process:
        first = await process.stdout.readline()
        await process.write(b"x\n")
        await process.close_stdin()
        rest = await process.stdout.read()
        stderr = await process.stderr.read()
        ended = await process.wait()
    return {"first": first, "rest": rest, "stderr": stderr, "exit_code": ended.exit_code}


@behaviour("slow-reader")
async def slow_reader(ferry, s):
    async with s.start(["head", "-c", "33554432", "/dev/zero"], max_output=0) as process:
        count = len(await process.stdout.read(1))
        other = await s.exec(["echo", "other"])
        assert not process.done, "the command was not held back"
        async for chunk in process.stdout.chunks():
            count += len(chunk)
    return {"other": other.stdout, "bytes": count}


@behaviour("output-cap")
async def output_cap(ferry, s):
    ran = await s.exec(sh("printf start; head -c 100000 /dev/zero; printf end"), max_output=1000)
    return {"start": ran.stdout[:5], "end": ran.stdout[-3:], "cut": ran.truncated, "under_2000_bytes": len(ran.stdout) < 2000}


@behaviour("terminal")
async def terminal(ferry, s):
    script = 'stty size; while [ "$(stty size)" = "24 80" ]; do sleep 0.05; done; stty size'
    async with s.start(sh(script), terminal=(24, 80)) as process:
        await process.stdout.readline()
        process.resize(50, 132)
        ended = await process.wait()
    return {"output": ended.stdout, "exit_code": ended.exit_code}


@behaviour("signal")
async def send_signal(ferry, s):
    async with s.start(sh("trap 'echo caught; exit 7' USR1; echo ready; while :; do sleep 0.05; done")) as process:
        await process.stdout.readline()
        process.send_signal(signal.SIGUSR1)
        ended = await process.wait()
    return {"stdout": ended.stdout, "exit_code": ended.exit_code}


@behaviour("time-limit")
async def time_limit(ferry, s):
    ran = await s.exec(["sleep", "600"], timeout=0.1)
    return {"exit_code": ran.exit_code, "timed_out": ran.timed_out}


@behaviour("cancel")
async def cancel(ferry, s):
    cancelled = await interrupt(
        lambda: s.exec(sh("echo $$ >/tmp/part; mv /tmp/part /tmp/pid; exec sleep 600")),
        when=lambda: s.exec(sh("until [ -e /tmp/pid ]; do sleep 0.05; done")),
    )
    ran = await s.exec(sh("while kill -0 $(cat /tmp/pid); do sleep 0.05; done 2>/dev/null; echo gone"))
    return {"cancelled": cancelled, "stdout": ran.stdout}


@behaviour("many-at-once")
async def many_at_once(ferry, s):
    results = await side_by_side(*(functools.partial(s.exec, ["echo", str(n)]) for n in range(20)))
    return {"right": sum(ran.stdout == b"%d\n" % n for n, ran in enumerate(results))}


@behaviour("user")
async def user(ferry, s):
    async with ferry.open("sudo", allow_sudo=True, discard=True) as sudo:
        as_root = await sudo.exec(["id", "-u"], user="root")
        usual = await sudo.exec(["id", "-u"])
    return {"as_root": as_root.stdout, "usual_is_root": usual.stdout == b"0\n"}


@behaviour("files")
async def files(ferry, s):
    await s.write_file("/tmp/new/bytes", ALL_BYTES)
    await s.write_file("/tmp/empty", b"")
    ran = await s.exec(["wc", "-c", "/tmp/new/bytes"])
    return {"same": await s.read_file("/tmp/new/bytes") == ALL_BYTES, "empty": await s.read_file("/tmp/empty"), "stdout": ran.stdout}


@behaviour("file-streams")
async def file_streams(ferry, s):
    chunks = [bytes([n]) * 65536 for n in range(48)]
    await s.write_file("/tmp/large", iter(chunks))
    async with s.stream_file("/tmp/large") as file:
        back = b"".join([chunk async for chunk in file.chunks()])
    return {"bytes": len(back), "same": back == b"".join(chunks)}


@behaviour("failed-upload")
async def failed_upload(ferry, s):
    async def failing():
        yield b"new"
        raise ZeroDivisionError

    await s.write_file("/tmp/kept", "old")
    try:
        await s.write_file("/tmp/kept", failing())
    except ZeroDivisionError:
        return {"own_error": True, "content": await s.read_file("/tmp/kept")}
    return {"own_error": False}


@behaviour("copy")
async def copy(ferry, s):
    await s.exec(sh("mkdir -p /tmp/out/.git; echo a >/tmp/out/a; echo b >/tmp/out/.git/config"))
    copied = await s.copy_out("/tmp/out", "../copied")
    await s.copy_in("../copied", "/tmp/back")
    ran = await s.exec(["ls", "-A", "/tmp/back"])
    return {"skipped": len(copied.skipped), "stdout": ran.stdout}


@behaviour("errors")
async def errors(ferry, s):
    raised = [
        await error_of(lambda: s.read_file("/tmp/absent")),
        await error_of(lambda: s.write_file("/usr/denied", b"x")),
        await error_of(lambda: s.exec(["true"], cwd="/absent")),
        await error_of(lambda: ferry.show("absent")),
        await error_of(lambda: ferry.open("table", env={"ANOTHER": "1"})),
    ]
    for error, builtin in zip(raised, [FileNotFoundError, PermissionError, FileNotFoundError, LookupError, Exception], strict=True):
        assert isinstance(error, builtin), repr(error)
    return {"kinds": [error.kind for error in raised], "code": raised[-1].code, "hint": bool(raised[-1].hint)}


@behaviour("port")
async def port(ferry, s):
    await s.write_file("/tmp/site/index.html", "served")
    async with s.start(["busybox", "httpd", "-f", "-p", "127.0.0.1:8080", "-h", "/tmp/site"]) as server, s.port(8080) as tunnel:
        body = None
        while body is None and not server.done:
            try:
                with urllib.request.urlopen(f"http://{tunnel.address}/") as reply:
                    body = reply.read()
            except OSError:
                await pause()
    with socket.socket() as probe:
        return {"body": body, "closed": probe.connect_ex((tunnel.host, tunnel.port)) != 0}


@behaviour("allow")
async def allow(ferry, s):
    fetch = ["busybox", "wget", "-qO-", f"http://{os.environ['SITE']}/"]
    before = await s.exec(fetch)
    await s.allow(os.environ["SITE"])
    after = await s.exec(fetch)
    return {"refused": before.exit_code != 0, "stdout": after.stdout}


@behaviour("pull-and-push")
async def pull_and_push(ferry, s):
    await s.write_file("pulled.txt", "inside")
    pulled = await s.pull()
    Path("pushed.txt").write_text("home")
    pushed = await s.push()
    return {
        "state": pulled.state,
        "pulled": [change.path for change in pulled.changes],
        "at_home": Path("pulled.txt").read_text(),
        "pushed": [change.path for change in pushed.changes],
        "inside": await s.read_file("pushed.txt"),
    }


@behaviour("conflict")
async def conflict(ferry, s):
    await s.write_file("both.txt", "theirs\n")
    Path("both.txt").write_text("ours\n")
    error = await error_of(s.pull)
    assert isinstance(error, ConflictError), repr(error)
    saw = {"kind": error.kind, "conflicts": [note.path for note in error.result.conflicts], "at_home": Path("both.txt").read_text()}
    await s.runs.drop(error.result.id)
    await s.exec(["rm", "both.txt"])
    Path("both.txt").unlink()
    return saw


@behaviour("reuse")
async def reuse(ferry, s):
    async with ferry.open("table") as second:
        pass
    ran = await s.exec(["echo", "alive"])
    return {"first_reused": s.reused, "second_reused": second.reused, "stdout": ran.stdout}


@behaviour("fork")
async def fork(ferry, s):
    await s.write_file("forked.txt", "before")
    async with s.fork("twin", discard=True) as twin:
        in_fork = await twin.read_file("forked.txt")
        await twin.write_file("forked.txt", "after")
    return {"name": twin.name, "in_fork": in_fork, "in_session": await s.read_file("forked.txt")}


@behaviour("leaving-holds-work")
async def leaving_holds_work(ferry, s):
    async with ferry.open("holding") as holding:
        await holding.write_file("held.txt", "work")
    told = count_notices(holding.id) == 1
    error = await error_of(lambda: holding.exec(["true"]))
    left = await ferry.show("holding")
    before_apply = Path("held.txt").exists()
    await ferry.apply("holding")
    return {"kind": error.kind, "state": left.state, "told": told, "before_apply": before_apply, "at_home": Path("held.txt").read_text()}


@behaviour("discarded-elsewhere")
async def discarded_elsewhere(ferry, s):
    async with ferry.open("twice") as first, ferry.find("twice") as found:
        await found.down(discard=True)
        error = await error_of(first.down)
    return {"kind": error.kind}


@behaviour("stopped-with-a-conflict")
async def stopped_with_a_conflict(ferry, s):
    clash = Path("clash.txt")

    async def leave():
        async with ferry.start(sh("echo theirs >clash.txt; echo ready; exec sleep 600")) as process:
            await process.stdout.readline()
            clash.write_text("ours\n")

    error = await error_of(leave)
    saw = {"state": error.result.state, "at_home": clash.read_text()}
    await ferry.drop(error.result.id)
    clash.unlink()
    return saw


@behaviour("discard")
async def discard(ferry, s):
    sources = [Source("../lib", name="a/b")]
    async with ferry.open("dropping", discard=True, sources=sources, files=[File("tools/x", content=b"extra")]) as dropping:
        ran = await dropping.exec(["cat", "/workspace/a/b/lib.txt", "/workspace/tools/x"])
        await dropping.write_file("dropped.txt", "work")
    error = await error_of(lambda: ferry.show(dropping.id))
    return {"stdout": ran.stdout, "kind": error.kind, "at_home": Path("dropped.txt").exists()}


@behaviour("run")
async def one_run(ferry, s):
    events = []
    ran = await ferry.run(sh("cat >ran.txt; echo out; exit 4"), input="in", on_event=events.append)
    phases = dict.fromkeys(event.phase for event in events if event.phase in ("preparing", "started", "ended"))
    return {
        "exit_code": ran.exit_code,
        "stdout": ran.stdout,
        "state": ran.state,
        "at_home": Path("ran.txt").read_text(),
        "phases": [*phases],
    }


@behaviour("diff-apply-undo")
async def diff_apply_undo(ferry, s):
    notes = Path("notes.txt")
    ran = await ferry.run(sh("echo two >>notes.txt"), hold=True)
    patch = await ferry.diff(ran.id)
    async with ferry.stream_diff(ran.id) as stream:
        streamed = await stream.read() == patch
    contents = [notes.read_text()]
    await ferry.apply(ran.id)
    contents.append(notes.read_text())
    await ferry.undo(ran.id)
    contents.append(notes.read_text())
    return {"state": ran.state, "in_diff": b"+two" in patch.splitlines(), "streamed": streamed, "contents": contents}


@behaviour("attempts")
async def attempts(ferry, s):
    made = await ferry.attempts(2, sh("echo $FERRY_ATTEMPT | tee attempt.txt"))
    await ferry.apply(made[1].id)
    return {"stdout": [ran.stdout for ran in made], "states": [ran.state for ran in made], "at_home": Path("attempt.txt").read_text()}


@behaviour("streamed-attempts")
async def streamed_attempts(ferry, s):
    counts = collections.Counter()
    script = "head -c ${FERRY_ATTEMPT}500000 /dev/zero"
    await ferry.attempts(2, sh(script), max_output=0, on_output=lambda chunk: counts.update({chunk.attempt: len(chunk.data)}))
    return {"bytes": [counts[1], counts[2]]}


@behaviour("streamed-set-up")
async def streamed_set_up(ferry, s):
    chunks = []
    async with ferry.open("set-up", discard=True, setup="echo installing", on_output=chunks.append):
        return {"output": b"".join(chunk.data for chunk in chunks)}


async def main():
    logging.getLogger("ferry_sandbox").addHandler(NOTICES)
    async with AsyncClient() as ferry, ferry.open("table", discard=True) as s:
        for name in sys.argv[1:]:
            try:
                report = {"saw": await BEHAVIOURS[name](ferry, s)}
            except Exception:
                report = {"failure": traceback.format_exc()}
            print(json.dumps({"name": name, **report}, default=bytes.decode), flush=True)


if __name__ == "__main__":
    run(main)
