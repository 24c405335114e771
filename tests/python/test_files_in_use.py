"""Loaded files that change or are too many, and saves that are killed."""

import fcntl
import os
import pickle
import shutil
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tenport
from support import run_python

ONES = np.ones((64, 64), np.float32)


def overwrite(path, other):
    with open(path, "r+b") as file:
        file.write(other.read_bytes())


CHANGES = [
    shutil.copy,
    shutil.copy2,
    lambda _, path: os.truncate(path, 5000),
    lambda other, path: overwrite(path, other),
]


def save_old(save, path, value):
    """Every such file has the same size and time, as in an image or an archive."""
    save(path, value)
    os.utime(path, (0, 0))
    return path


def save_one(path, value):
    tenport.save(path, {"w": value})


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("is_lent", [False, True])
@pytest.mark.parametrize("layout", ["row_major", "tile"])
@pytest.mark.parametrize(
    "save, load", [(save_one, lambda path: tenport.load(path)["w"]), (tenport.save_tensorbin, tenport.load_tensorbin)]
)
def test_every_read_of_a_changed_file_names_it(tmp_path, change, is_lent, layout, save, load):
    path, other = (
        save_old(save, tmp_path / name, tenport.from_dlpack(ONES * factor).convert(layout=layout))
        for name, factor in (("used", 1), ("other", 2))
    )
    w = load(path)
    lazy, shards = tenport.concat([tenport.scaled(w, 2.0), ONES]), tenport.MeshTensor([w, w], 2, [tenport.Shard(0)])
    words = tenport.from_raw(w, shape=[ONES.size], dtype="uint32") if is_lent else w
    change(other, path)
    reads = [
        *(w.convert, w.to_numpy, w.raw, words.convert, lazy[:1].convert, shards.gather),
        lambda: pickle.dumps(w),
        lambda: tenport.compare(ONES, w),
        lambda: tenport.save(tmp_path / "saved", {"w": w}),
        lambda: tenport.save_tensorbin(tmp_path / "saved", tenport.converted(lazy.T, "bfloat8_b")),
        lambda: tenport.Context.host().upload(w).ready.wait(),
        lambda: tenport.from_dlpack(ONES).convert(out=w),
    ]
    for read in reads:
        with pytest.raises(ValueError, match=f"{path} has been overwritten or truncated"):
            read()
    assert not (tmp_path / "saved").exists() and lazy[64:].to_numpy().all()


@pytest.mark.parametrize("mode, values_in", [("values", "*.bin"), ("files", "*.safetensors")])
def test_a_dump_that_changes_is_named(tmp_path, mode, values_in):
    for name, values in ("used", ONES), ("other", 2 * ONES):
        hooks = tenport.Hooks()
        with hooks.dump(tmp_path / name, mode=mode):
            hooks.announce("after_op", "op", outputs=[values])
            hooks.announce("after_op", "op", outputs=[values + 1])
    used, other = (max((tmp_path / name).glob(values_in)) for name in ("used", "other"))
    os.utime(used, (0, 0))
    hooks, seen = tenport.Hooks(), []

    def read(op):
        seen.append(op.outputs[0].fetch().to_numpy()[0, 0])
        shutil.copy(other, used)

    with hooks.after_op(read), pytest.raises(ValueError, match=f"{used} has"):
        hooks.replay(tmp_path / "used")
    assert seen == [1]


def test_a_kept_copy_hides_neither_a_write_nor_a_change(tmp_path):
    save_one(path := tmp_path / "w", ONES)
    written, changed = tenport.load(path)["w"], tenport.load(path)["w"]
    assert written[:, :8].convert()[5, 5].item() == changed[:, :8].convert()[5, 5].item() == 1
    written.to_numpy()[5, 13] = 7
    assert written[:, 8:16].convert()[5, 5].item() == 7
    os.truncate(path, 0)
    with pytest.raises(ValueError, match="truncated"):
        changed[:, 8:16].convert()


def test_files_outnumber_descriptors_and_may_be_replaced(tmp_path):
    script = """
        import os, resource, shutil, sys, tenport
        os.chdir(sys.argv[1])
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        tenport.save_tensorbin("zeros", tenport.zeros((64, 64)))
        held = [tenport.load_tensorbin(shutil.copy("ones", str(number))) for number in range(100)]
        for first in 0, 90:
            os.remove(str(first)), os.chmod(str(first + 1), 0o400), os.rename(str(first + 2), "moved")
            tenport.save_tensorbin(str(first + 3), tenport.zeros((64, 64)))
            assert all(tensor.convert().to_numpy().all() for tensor in held[first : first + 5])
            shutil.copy("zeros", "moved"), shutil.copy("zeros", str(first + 4))
            for number in first + 2, first + 4:
                try:
                    held[number].convert()
                except ValueError as error:
                    print(f"/{number} has been overwritten" in str(error))
    """
    tenport.save_tensorbin(tmp_path / "ones", ONES)
    assert run_python(script, tmp_path).split() == ["True"] * 4


def test_running_out_of_mappings_is_an_error(tmp_path):
    if (limit := int(Path("/proc/sys/vm/max_map_count").read_text())) > 1 << 21:
        pytest.skip(f"vm.max_map_count is {limit}, too many to use up")
    script = """
        import mmap, sys, tenport
        own = [mmap.mmap(-1, 1) for _ in range(int(sys.argv[2]) - 4000)]
        held = []
        try:
            while True:
                held.append(tenport.load_tensorbin(sys.argv[1]))
        except MemoryError as error:
            print(len(held) > 1000, "vm.max_map_count" in str(error), len([bytearray(1 << 20) for _ in range(9)]))
        del held
        print(tenport.load_tensorbin(sys.argv[1]).shape)
    """
    tenport.save_tensorbin(tmp_path / "w", ONES)
    assert run_python(script, tmp_path / "w", limit).split("\n") == ["True True 9", "(64, 64)"]


def test_a_file_counts_as_data_only_where_it_may_be_written(tmp_path):
    script = """
        import json, resource, sys, tenport
        sizes = {"small": (0, 64), "large": (64, 8 << 30)}
        header = {name: {"dtype": "U8", "shape": [b - a], "data_offsets": [a, b]} for name, (a, b) in sizes.items()}
        with open(sys.argv[1], "wb") as file:
            file.write((504).to_bytes(8, "little") + json.dumps(header).encode().ljust(504))
            file.truncate(512 + (8 << 30))
        resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
        model = tenport.load(sys.argv[1])
        model["small"].raw()[0] = 7
        print(model["small"][0].item(), model["large"][-1].item())
        print(tenport.load(sys.argv[1], read_only=True)["large"].raw()[9])
        try:
            model["large"].raw()
        except MemoryError as error:
            print(sys.argv[1] in str(error))
    """
    assert run_python(script, tmp_path / "sparse").split() == ["7", "0", "0", "True"]


def test_a_killed_save_leaves_nothing_after_the_next(tmp_path):
    code = "import sys, tenport; tenport.save(sys.argv[1], {'w': tenport.zeros([1]).broadcast_to([1 << 30])})"
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "killed"]) as saver:
        counts = Path(f"/proc/{saver.pid}/io")
        while int(counts.read_text().split()[3]) < 8 << 20 and saver.poll() is None:
            time.sleep(0.001)
        saver.kill()
    run_python("import sys, tenport; tenport.save(sys.argv[1], {})", tmp_path / "next")
    assert saver.returncode < 0 and os.listdir(tmp_path) == ["next"]


def test_a_save_removes_only_drafts_whose_writer_is_gone(tmp_path):
    machine = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    drafts = {name: tmp_path / f".tenport-{name}.tmp" for name in (f"{machine}-dead", f"{machine}-live", "far", "old")}
    for path in drafts.values():
        path.touch()
    os.utime(drafts["old"], (0, 0))
    with open(drafts[f"{machine}-live"]) as live:
        fcntl.flock(live, fcntl.LOCK_EX)
        run_python("import sys, tenport; tenport.save(sys.argv[1], {})", tmp_path / "next")
    assert [name for name, path in drafts.items() if path.exists()] == [f"{machine}-live", "far"]


def test_a_save_keeps_the_access_control_list(tmp_path):
    entries = [(1, 6, -1), (2, 4, 4321), (4, 0, -1), (16, 4, -1), (32, 0, -1)]  # One other user may read, and no group.
    name, listed = "system.posix_acl_access", struct.pack("I", 2) + b"".join(struct.pack("HHi", *it) for it in entries)
    save_one(path := tmp_path / "w", ONES)
    try:
        os.setxattr(path, name, listed)
    except OSError as error:
        pytest.skip(f"this file system has no access control lists: {error}")
    save_one(path, ONES)
    assert os.getxattr(path, name) == listed
