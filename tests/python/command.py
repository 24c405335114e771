"""Runs the `tenport` command that the package holds."""

import subprocess
from pathlib import Path

import tenport

PROGRAM = Path(tenport.__file__).parent / "bin/tenport"


def run(*arguments):
    return subprocess.run([PROGRAM, *map(str, arguments)], capture_output=True, text=True, timeout=300)


def command(*arguments):
    """What it prints when it succeeds."""
    done = run(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(*arguments):
    """What it says when it fails."""
    done = run(*arguments)
    assert done.returncode == 2, done.stdout + done.stderr
    return done.stderr
