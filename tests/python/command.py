"""Runs the `tenport` command that the package holds."""

import json
import subprocess
import sys

from tenport._library import COMMAND as PROGRAM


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


def written(*arguments):
    """The files that a conversion writes, and does not keep from an earlier run."""
    files = json.loads(command("convert", "--json", *arguments))["files"]
    return [file["name"] for file in files if not file["resumed"]]


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def visible(folder):
    return {name for name in contents(folder) if name[0] != "."}


def peak_mib(*arguments):
    """The kernel counts a parent's peak in, so a small parent is put between."""
    parent = "import os, sys; _, s, r = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], {}), 0); print(s, r[2])"
    said = subprocess.check_output([sys.executable, "-IS", "-c", parent, PROGRAM, *arguments], text=True)
    status, peak = map(int, said.splitlines()[-1].split())
    assert status == 0
    return peak / 1024
