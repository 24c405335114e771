import ctypes
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def runtime_path(tmp_path_factory):
    """runtime.c, built with the flags that the package prints."""
    flags = subprocess.check_output([sys.executable, "-m", "tenport", "--cflags", "--libs"], text=True).split()
    path = tmp_path_factory.mktemp("runtime") / "libruntime.so"
    source = Path(__file__).parent / "python/runtime.c"
    subprocess.run(["cc", "-Wall", "-Werror", "-shared", "-fPIC", "-pthread", source, *flags, "-o", path], check=True)
    return path


@pytest.fixture(scope="session")
def runtime(runtime_path):
    return ctypes.CDLL(runtime_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped:
        report.outcome = "failed"
    return report
