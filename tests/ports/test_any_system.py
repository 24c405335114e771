"""What each system does in a way of its own. These run under wine, and on Linux without its extras."""

import contextlib
import os
import shutil
import stat
import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest

import tenport
from command import command
from support import assert_same, run_python
from tenport._library import LIBRARY

VALUES = np.arange(300_000, dtype=np.float32)


def saved(path, values=VALUES):
    tenport.save(path, {"w": values})
    return path


def read(tensor):
    """By the library's own reading, which lends no address."""
    return tensor.convert().to_numpy()


def indices(dump):
    hooks, seen = tenport.Hooks(), []
    with hooks.after_op(lambda op: seen.append(op.outputs[0].fetch().item())):
        hooks.replay(dump)
    return seen


@contextlib.contextmanager
def together(code, count, *arguments):
    """Processes that know their `rank`, and that all go on from `meet()` at once."""
    start = "import sys, numpy as np, tenport\nrank, meet = int(sys.argv[1]), lambda: input('\\n')\n"
    program = [sys.executable, "-uc", start + textwrap.dedent(code)]
    with contextlib.ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        ranks = [stack.enter_context(subprocess.Popen([*program, str(n), *arguments], **pipes)) for n in range(count)]

        def meet():
            said = [rank.stdout.readline().strip() for rank in ranks]
            for rank in ranks:
                print(file=rank.stdin, flush=True)
            return said

        yield meet
    assert [rank.returncode for rank in ranks] == [0] * count


@pytest.mark.parametrize("name", ["größe 模型 🙂", "/".join(["long" * 20] * 5)], ids=["not ASCII", "long"])
def test_any_path_works(tmp_path, name):
    folder = tmp_path / name
    command("convert", saved(tmp_path / "é.safetensors"), folder / "ü.safetensors")
    saved(folder / "ü.safetensors", read(tenport.load(folder)["w"]) + 1)
    assert_same(read(tenport.load(folder)["w"]), VALUES + 1)
    with (hooks := tenport.Hooks()).dump(folder / "ø", mode="files"):
        hooks.announce("after_op", "op", outputs=[np.array(7)])
    assert indices(folder / "ø") == [7] and name.partition("/")[0] in os.listdir(tmp_path)


@pytest.mark.parametrize("change", [lambda path: saved(path, -VALUES), os.remove, lambda it: it.rename(f"{it}2")])
def test_a_loaded_tensor_outlives_its_name(tmp_path, change):
    plain, written = (tenport.load(path)["w"] for path in [saved(tmp_path / "w")] * 2)
    written.to_numpy()[[0, 150_000, -1]] = 7
    with contextlib.suppress(PermissionError) if change is os.remove else contextlib.nullcontext():
        change(tmp_path / "w")
    assert_same(read(plain), VALUES)
    assert np.flatnonzero(read(written) != VALUES).tolist() == [0, 150_000, 299_999]


def test_saving_over_loaded_files_leaves_nothing_behind(tmp_path):
    held = [tenport.load(saved(tmp_path / "w", VALUES + step))["w"] for step in range(3)]
    held[2].to_numpy()[5] = -1
    saved(tmp_path / "w", held[2])
    assert [read(tensor)[5] for tensor in (*held, tenport.load(tmp_path / "w")["w"])] == [5, 6, -1, -1]
    del held
    run_python("import sys, tenport; tenport.save(sys.argv[1], {})", tmp_path / "w")
    assert os.listdir(tmp_path) == ["w"]


def overwrite(other, path):
    with open(path, "r+b") as file:
        file.write(other.read_bytes())


@pytest.mark.parametrize("is_lent", [False, True])
@pytest.mark.parametrize("change", [shutil.copy, shutil.copy2, lambda _, path: os.truncate(path, 5000), overwrite])
def test_a_change_is_refused_by_the_system_or_noticed(tmp_path, change, is_lent):
    path, other = saved(tmp_path / "w"), saved(tmp_path / "other", -VALUES)
    os.utime(path, (1e9, 1e9)), os.utime(other, (1e9, 1e9))
    tensor = tenport.load(path)["w"]
    assert not is_lent or tensor.to_numpy()[1] == 1
    before = path.read_bytes()
    with contextlib.suppress(OSError):
        change(other, path)
    if path.read_bytes() == before:
        assert sys.platform == "win32"
        assert_same(read(tensor), VALUES)
    else:
        with pytest.raises(ValueError, match="overwritten or truncated"):
            read(tensor)


def test_a_read_only_file_stays_so(tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "notes.txt").write_text("kept")
    for path in saved(source / "model.safetensors"), source / "notes.txt":
        path.chmod(stat.S_IREAD)
    assert_same(read(tenport.load(saved(source / "model.safetensors", -VALUES))["w"]), -VALUES)
    for _ in range(2):
        command("convert", source, tmp_path / "out")
    assert not (source / "model.safetensors").stat().st_mode & stat.S_IWRITE
    assert (tmp_path / "out/notes.txt").read_text() == "kept"


def test_a_killed_save_leaves_nothing_after_the_next(tmp_path):
    code = "import sys, tenport; tenport.save(sys.argv[1], {'w': tenport.zeros([1]).broadcast_to([1 << 30])})"
    next_save = "import sys, tenport; tenport.save(sys.argv[1], {})", saved(tmp_path / "w")
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "w"]) as saver:
        while len(os.listdir(tmp_path)) < 2 and saver.poll() is None:
            time.sleep(0.001)
        saver.kill()
    assert len(os.listdir(tmp_path)) == 2
    assert_same(read(tenport.load(tmp_path / "w")["w"]), VALUES)
    run_python(*next_save)
    assert os.listdir(tmp_path) == ["w"]


def test_of_ranks_that_save_to_one_path_only_one_succeeds(tmp_path):
    code = """
        for round in range(10):
            part = tenport.distribute(np.arange(3.0), 3, [tenport.Shard(0)], devices=[rank])
            meet()
            try:
                tenport.save(f"{sys.argv[2]}/{round}", {"w": part})
                print("saved", end="")
            except FileExistsError:
                print("refused", end="")
        meet()
    """
    # Every other round replaces a file that is in use.
    held = [tenport.load(saved(tmp_path / str(round)))["w"] for round in range(0, 10, 2)]
    with together(code, 3, tmp_path) as meet:
        _, *rounds = (meet() for _ in range(11))
    for round, said in enumerate(rounds):
        shards = tenport.load(tmp_path / str(round))["w"].shards
        assert said == ["refused" if shard is None else "saved" for shard in shards] and said.count("saved") == 1
    assert all(read(tensor)[9] == 9 for tensor in held)


@pytest.mark.parametrize("mode", ["files", "values"])
def test_processes_dump_into_one_folder(tmp_path, mode):
    code = """
        with (hooks := tenport.Hooks()).dump(sys.argv[2], mode=sys.argv[3]):
            meet()
            for index in range(30):
                hooks.announce("after_op", "op", outputs=[np.array(30 * rank + index)])
            meet()
            meet()
    """
    with together(code, 3, tmp_path, mode) as meet:
        meet(), meet()
        # They still hold their locks, which must not keep a reader out.
        if mode == "values":
            seen = [index for log in tmp_path.glob("*.jsonl") for index in indices(log)]
        else:
            seen = [tenport.load(path)["output0"].item() for path in tmp_path.glob("*.safetensors")]
        # A silent process beside live runs is their worker, and leaves no run of its own.
        before = sorted(tmp_path.iterdir())
        tenport.Hooks().dump(tmp_path, mode=mode).close()
        assert sorted(tmp_path.iterdir()) == before
        meet()
    assert sorted(seen) == list(range(90))


def test_large_results_share_no_memory():
    for mebibytes in 64, 40, 64, 32:
        ones = tenport.from_dlpack(np.ones(1, np.uint8)).broadcast_to([mebibytes << 20]).convert()
        assert ones.to_numpy().all() and not tenport.zeros([10 << 20]).to_numpy().any()


@pytest.mark.parametrize("code", "ilqILQ")
def test_c_integers_keep_their_sizes(code):
    array = np.array([1, 2, 3], code)
    tensor = tenport.from_dlpack(array)
    assert tensor.dtype == array.dtype.name and memoryview(tensor).tolist() == [1, 2, 3]


def test_a_second_copy_is_found(tmp_path):
    code = """
        import ctypes, sys
        from tenport import _native
        _native.check_unique(), ctypes.CDLL(sys.argv[1]), _native.check_unique()
    """
    with pytest.raises(AssertionError, match=r"2 copies of Tenport, in .*tenport.* and .*second"):
        run_python(code, shutil.copy(LIBRARY, tmp_path / "second.dll"))


def test_a_library_that_is_no_plugin_is_named(tmp_path):
    with pytest.raises(ValueError, match="does not export GetPjrtApi"):
        tenport.Context.pjrt(LIBRARY)
    with pytest.raises(ValueError, match="cannot be loaded"):
        tenport.Context.pjrt(saved(tmp_path / "plugin.dll"))
    with pytest.raises(FileNotFoundError):
        tenport.Context.pjrt(tmp_path / "absent.dll")
