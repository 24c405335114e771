"""python -m tenport.trace, on scripts that know nothing of Tenport."""

import subprocess
import sys

import pytest
from traced import recording

import tenport

TORCH = """
import sys
assert "torch" not in sys.modules and sys.argv[1:] == ["--dump", "own"] and __name__ == "__main__"
import torch
model = torch.nn.Sequential(torch.nn.Linear(2, 2, bias=False))
model.load_state_dict({"0.weight": torch.eye(2)})
torch.compile(lambda x: x + 1, backend="eager", fullgraph=True)(model(torch.ones(1, 2)))
sys.exit(0)
"""


def traced(folder, source, *arguments):
    (folder / "script.py").write_text(source)
    command = [sys.executable, "-m", "tenport.trace", "--dump", "ops", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_a_torch_script(tmp_path):
    done = traced(tmp_path, TORCH, "script.py", "--dump", "own")
    assert done.returncode == 0, done.stderr
    with recording() as ops:
        tenport.global_hooks.replay(tmp_path / "ops")
    assert [op.name for op in ops] == ["aten.eye", "aten.ones", "aten.t", "aten.mm", "torch.compile"]
    assert (ops[3].scope, ops[3].location) == ("0", f"{tmp_path}/script.py:7")
    assert ops[-1].outputs[0].values.to_numpy().tolist() == [[2, 2]]
    assert '"complete":true' in (tmp_path / "ops/run-0.jsonl").read_text()


@pytest.mark.parametrize(("source", "status", "message"), [("", 1, "ran no op"), ("raise SystemExit(3)", 3, "")])
def test_a_module_that_runs_no_op_or_fails(tmp_path, source, status, message):
    done = traced(tmp_path, source, "-m", "script")
    assert done.returncode == status and message in done.stderr
