"""`python -m tenport` prints what a C or C++ build needs to use the packaged library."""

import argparse
import os
import signal
import subprocess
import sys

from ._library import COMMAND, LIBRARY, PREFIX

if sys.platform == "win32":
    _LIBS = str(next(PREFIX.glob("lib/*tenport.dll.*")))
else:
    _LIBS = f"-L{PREFIX}/lib -Wl,-rpath,{PREFIX}/lib -ltenport"
ANSWERS = {
    "--cflags": ("the compiler's flags", f"-I{PREFIX}/include"),
    "--libs": ("the linker's flags", _LIBS),
    "--cmake-dir": ("the value for CMake's tenport_DIR", f"{PREFIX}/lib/cmake/tenport"),
    "--pkgconfig-dir": ("the folder for PKG_CONFIG_PATH", f"{PREFIX}/lib/pkgconfig"),
    "--library": ("the shared library, for dlopen", str(LIBRARY)),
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
    if sys.platform == "win32":
        # There `execv` does not wait for the program, which gets Ctrl-C from the console by itself.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call([COMMAND, *sys.argv[1:]]))
    os.execv(COMMAND, ["tenport", *sys.argv[1:]])


if __name__ == "__main__":
    main()
