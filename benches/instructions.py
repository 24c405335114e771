"""Counts the instructions of each job in instructions.c under an emulator, with a kernel set and the next best."""

import os
import re
import subprocess
import sys
from pathlib import Path


def under_qemu(program: str, isa: str) -> dict[str, float]:
    # qemu logs a line for each instruction, which ends in the name of its function. Its versions name the option apart.
    settings = {"TENPORT_ISA": isa, "QEMU_SINGLESTEP": "1", "QEMU_ONE_INSN_PER_TB": "1", "QEMU_LOG": "exec,nochain"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(["qemu-aarch64", program], env=os.environ | settings, **pipes) as run:
        marks = [count for count, line in enumerate(run.stderr) if line.endswith(b" mark\n")]
        jobs = [line.split(" ", 2) for line in run.stdout.read().decode().splitlines()]
    if run.returncode:
        sys.exit(f"{program} failed")
    spans = zip(jobs, marks[::2], marks[1::2], strict=True)
    return {name: (end - start) / int(size) for (size, _, name), start, end in spans}


def under_bochs(program: str, isa: str) -> dict[str, float]:
    command = [Path(__file__).parents[1] / "tools/emulator/run", program]
    printed = subprocess.check_output(command, env=os.environ | {"TENPORT_ISA": isa}, text=True)
    return {name: int(ticks) / int(size) for size, ticks, name in re.findall(r"^(\d+) (\d+) (.+)", printed, re.M)}


if __name__ == "__main__":
    program, isa = sys.argv[1:]
    per_byte, base = {"neon": (under_qemu, "portable"), "avx512": (under_bochs, "avx2")}[isa]
    own, theirs = per_byte(program, isa), per_byte(program, base)
    print(f"| job | {isa} | {base} | ratio |\n| --- | --- | --- | --- |")
    for job in own:
        print(f"| {job} | {own[job]:.2f} | {theirs[job]:.2f} | {own[job] / theirs[job]:.2f} |")
