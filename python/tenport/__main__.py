"""`python -m tenport` prints what a C or C++ build needs to use the packaged library."""

import argparse
import os
import sys
from pathlib import Path

PREFIX = Path(__file__).parent
ANSWERS = {
    "--cflags": ("the compiler's flags", f"-I{PREFIX}/include"),
    "--libs": ("the linker's flags", f"-L{PREFIX}/lib -Wl,-rpath,{PREFIX}/lib -ltenport"),
    "--cmake-dir": ("the value for CMake's tenport_DIR", f"{PREFIX}/lib/cmake/tenport"),
    "--pkgconfig-dir": ("the folder for PKG_CONFIG_PATH", f"{PREFIX}/lib/pkgconfig"),
    "--library": ("the shared library, for dlopen", f"{PREFIX}/lib/libtenport.so.1"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tenport", description="Prints a line for each option.")
    if sys.argv[1:] and not sys.argv[1].startswith("-"):
        parser.error("this prints build flags; for inspect, convert and diff, run the `tenport` command")
    for option, (meaning, answer) in ANSWERS.items():
        parser.add_argument(option, help=meaning, dest="answers", action="append_const", const=answer)
    print("\n".join(parser.parse_args().answers or parser.error("give at least one option")))


def _run_command() -> None:
    """The wheel's `tenport` script. The program stays in the package, beside the library that it links."""
    os.execv(PREFIX / "bin/tenport", ["tenport", *sys.argv[1:]])


if __name__ == "__main__":
    main()
