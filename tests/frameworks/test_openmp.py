"""torch's OpenMP threads do the package's work."""

import os
import subprocess
import sys
import textwrap

PRELUDE = """
import os, pathlib, threading, numpy as np

def pool_threads():
    return [name for task in pathlib.Path("/proc/self/task").iterdir()
            if (name := (task / "comm").read_text()).startswith("tenport")]

def converts_right(rows):
    import tenport
    x = np.arange(rows * 1000, dtype=np.float32).reshape(rows, 1000)
    return np.array_equal(tenport.from_dlpack(x.T).convert("float64").to_numpy(), x.T)
"""


def run(code):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    subprocess.run([sys.executable, "-c", PRELUDE + textwrap.dedent(code)], env=environment, check=True, timeout=120)


def test_calls_use_torchs_threads_and_follow_its_count():
    run("""
        import tenport, torch
        tenport.set_num_threads(3)
        torch.set_num_threads(1)
        before = len(os.listdir("/proc/self/task"))
        assert converts_right(500) and converts_right(3000) and tenport.get_num_threads() == 3
        assert len(os.listdir("/proc/self/task")) == before + 2 and not pool_threads()
        tenport.set_num_threads(0)
        assert tenport.get_num_threads() == 1 and converts_right(3000)
    """)


def test_a_forked_child_leaves_its_parents_team_alone():
    run("""
        import signal, torch
        torch.set_num_threads(2)
        torch.ones(1 << 22).sum()
        for _ in "before the package is imported", "and after":
            if (child := os.fork()) == 0:
                signal.alarm(60)
                import tenport
                tenport.set_num_threads(2)
                os._exit(not converts_right(3000))
            assert os.waitpid(child, 0)[1] == 0 and converts_right(3000)
    """)
