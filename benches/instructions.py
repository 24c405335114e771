"""Counts the instructions of each job in instructions.c under qemu, with the NEON kernels and the portable ones."""

import os
import subprocess
import sys


def per_byte(program: str, isa: str) -> dict[str, float]:
    # qemu logs a line for each instruction, which ends in the name of its function. Its versions name the option apart.
    settings = {"TENPORT_ISA": isa, "QEMU_SINGLESTEP": "1", "QEMU_ONE_INSN_PER_TB": "1", "QEMU_LOG": "exec,nochain"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(["qemu-aarch64", program], env=os.environ | settings, **pipes) as run:
        marks = [count for count, line in enumerate(run.stderr) if line.endswith(b" mark\n")]
        jobs = [line.split(" ", 1) for line in run.stdout.read().decode().splitlines()]
    if run.returncode:
        sys.exit(f"{program} failed")
    spans = zip(jobs, marks[::2], marks[1::2], strict=True)
    return {name: (end - start) / int(size) for (size, name), start, end in spans}


if __name__ == "__main__":
    neon, portable = (per_byte(sys.argv[1], isa) for isa in ("neon", "portable"))
    print("| job | NEON | portable | ratio |\n| --- | --- | --- | --- |")
    for job in neon:
        print(f"| {job} | {neon[job]:.2f} | {portable[job]:.2f} | {neon[job] / portable[job]:.2f} |")
