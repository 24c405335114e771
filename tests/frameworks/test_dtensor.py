import os
import subprocess
import sys
from pathlib import Path


def test_a_two_process_gloo_job_prepares_a_sharded_weight(tmp_path):
    job, environment = Path(__file__).with_name("dtensor_job.py"), os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [subprocess.Popen([sys.executable, job, rank, tmp_path / "store"], env=environment) for rank in "01"]
    try:
        assert [process.wait(240) for process in ranks] == [0, 0]
    finally:
        for process in ranks:
            process.kill()
