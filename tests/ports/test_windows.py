"""What only Windows does."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import tenport
from command import command, refusal
from support import run_python
from tenport._library import LIBRARY

ONES = np.ones((32, 32), np.float32)


def test_a_file_that_forbids_its_deletion_is_left_whole(tmp_path):
    tenport.save(path := tmp_path / "w", {"w": ONES})
    with open(path, "rb"), pytest.raises(OSError, match=r"os error (5|32)\)"):
        tenport.save(path, {})
    assert os.listdir(tmp_path) == ["w"] and "w" in tenport.load(path)


@pytest.mark.parametrize("status, is_complete", [(0, True), (0xC000013A, False)], ids=["exit", "Ctrl-C"])
def test_ctrl_c_does_not_complete_a_dump(tmp_path, status, is_complete):
    code = """if True:
        import ctypes, sys, time, numpy, tenport
        tenport.global_hooks.announce("after_op", "op", outputs=[numpy.ones(3)])
        # As the console's handler does.
        kernel = ctypes.windll.kernel32
        kernel.CreateThread(None, 0, kernel.ExitProcess, ctypes.c_void_p(int(sys.argv[1])), 0, None)
        time.sleep(100)
    """
    subprocess.run([sys.executable, "-c", code, str(status)], env=os.environ | {"TENPORT_DUMP": str(tmp_path)})
    assert json.loads((tmp_path / "run-0.jsonl").read_text().splitlines()[0])["complete"] == is_complete


def test_the_dll_stays_loaded(tmp_path):
    code = """
        import _ctypes, ctypes, sys
        _ctypes.FreeLibrary(ctypes.CDLL(sys.argv[1])._handle)
        print(ctypes.windll.kernel32.GetModuleHandleW("freed.dll") != 0)
    """
    assert run_python(code, shutil.copy(LIBRARY, tmp_path / "freed.dll")) == "True"


def test_a_tensors_name_stays_one_file_in_the_folder(tmp_path):
    tenport.save(source := tmp_path / "a.safetensors", dict.fromkeys([r"..\up", "a:b", "c?"], ONES))
    command("convert", source, f"{tmp_path}\\out.pt\\", "--format=tensorbin")
    assert sorted(path.name.partition("_")[0] for path in tmp_path.glob("*/*.tensorbin")) == [
        "..%5Cup",
        "a%3Ab",
        "c%3F",
    ]


def test_names_that_differ_only_in_case_are_refused(tmp_path):
    tenport.save(source := tmp_path / "a.safetensors", {"w": ONES, "W": 2 * ONES})
    assert "does not tell" in refusal("convert", source, tmp_path / "out", "--format=tensorbin")


def test_the_script_waits_for_the_command():
    start = [sys.executable, "-c", "import tenport.__main__ as main; main._run_command()", "inspect", "absent"]
    assert subprocess.run(start, capture_output=True).returncode == 2
