#!/usr/bin/env python3
"""Drive a ferry session from Python. Run it in a checkout: session.py [FLAG...]"""

import json
import subprocess
import sys


class FerryError(Exception):
    pass


def ferry(*args, stdin=b""):
    """Return the record of one session verb: the last line that it prints."""
    verb, *rest = args
    done = subprocess.run(["ferry", "session", verb, "--json", *rest], input=stdin, capture_output=True, check=False)
    record = json.loads(done.stdout.splitlines()[-1])
    if error := record.get("error"):
        raise FerryError(f"{error['message']} ({error['hint']})")
    return record


def main(flags):
    session = ferry("up", "example", *flags)
    print("reused" if session["reused"] else "started", "on", session["node"])
    try:
        ferry("cp", "-", "example:/tmp/count.sh", stdin=b"ls | wc -l; echo counted >report.txt\n")
        ran = ferry("exec", "example", "--timeout", "1m", "--", "sh", "/tmp/count.sh")
        print("exit code", ran["exit_code"], "files", ran["stdout"].strip())
        pulled = ferry("pull", "example")
        print(pulled["state"], [change["path"] for change in pulled["changes"]])
    finally:
        ferry("down", "example")


if __name__ == "__main__":
    main(sys.argv[1:])
