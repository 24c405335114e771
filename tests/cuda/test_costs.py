"""What CUDA tensors cost: bytes moved, waits, host memory, and opening the driver at all."""

import os
from pathlib import Path

import numpy as np
import pytest

import tenport
from cuda_support import PIECE, TableArray, counting, numbers, pinned_like
from support import ROOT, assert_same, run_python

MATRIX = numbers(512, 1024)


def run_alone(code, *arguments, **environment):
    folders = [str(ROOT / "tests/python"), str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]
    return run_python(code, *arguments, PYTHONPATH=os.pathsep.join(folders), **environment)


@pytest.mark.standin
@pytest.mark.parametrize("index", [np.s_[7], np.s_[5:9], np.s_[:, 3], np.s_[::-8, 64:128], np.s_[3, 4:5]], ids=str)
def test_only_the_bytes_of_a_view_move(index, tmp_path):
    foreign, due = tenport.from_dlpack(TableArray(MATRIX)), MATRIX[index]
    (uploaded := tenport.Context.cuda().upload(MATRIX)).ready.wait()
    for tensor in foreign, uploaded:
        with counting() as added:
            assert_same(tensor[index].to_numpy(), due)
            assert tenport.compare(tensor[index], due).max_abs_error == 0
            tenport.save(tmp_path / "file", {"x": tensor[index]})
        assert (added.bytes_to_host, added.copies, added.pageable_bytes) == (3 * due.nbytes, 3, 0)
    with counting() as added:
        tenport.from_dlpack(due).convert(out=foreign[index])
    assert (added.bytes_to_device, added.bytes_to_host, added.copies) == (due.nbytes, 0, 1)


@pytest.mark.standin
def test_a_broadcast_moves_its_values_once():
    t = tenport.from_dlpack(TableArray(MATRIX))[0].broadcast_to((4096, 1024))
    with counting() as added:
        assert_same(t.to_numpy(), np.tile(MATRIX[0], (4096, 1)))
    assert added.bytes_to_host == MATRIX[0].nbytes


@pytest.mark.standin
def test_pinned_memory_and_other_devices_need_no_staging():
    values = numbers(3 * PIECE // 4)
    context, pinned, t = tenport.Context.cuda(), pinned_like(values), tenport.from_dlpack(TableArray(values * 2))
    with counting() as added:
        context.copy(context.upload(pinned), 1).convert(out=t)
        t.convert(out=pinned)
    assert (added.copies, added.bytes_on_device, added.pageable_bytes) == (4, 2 * values.nbytes, 0)
    assert_same(pinned, values)


OVERLAPPED = {
    "read": lambda host, t: t.convert("float64"),
    "read transposed": lambda host, t: t.T.convert(),
    "write": lambda host, t: host.convert(out=t),
    "write with gaps": lambda host, t: host[:, 1:].convert(out=t[:, 1:]),
    "upload": lambda host, t: tenport.Context.cuda().upload(host, format={"layout": "tile"}).ready.wait(),
}


@pytest.mark.standin
@pytest.mark.parametrize("name", OVERLAPPED)
def test_the_next_copy_is_queued_before_the_last_is_waited_for(name):
    host = tenport.zeros((4096, 1024))
    t = tenport.from_dlpack(TableArray(host.to_numpy()))
    with counting() as added:
        OVERLAPPED[name](host, t)
    # Of the four copies, only the last has none behind it. A busy stream is waited for first.
    assert added.overlapped_waits == 3 and added.waits <= 5


MEASURE = """
        def resident(field):
            return next(int(line.split()[1]) << 10 for line in open("/proc/self/status") if line.startswith(field))

        def check_growth(work):
            open("/proc/self/clear_refs", "w").write("5")
            before = resident("VmRSS")
            result = work()
            assert (grown := resident("VmHWM") - before) < 64 << 20, f"it took {grown >> 20} MiB"
            print(grown >> 20, "MiB")
            return result
"""


@pytest.mark.standin
@pytest.mark.parametrize("is_transposed", [False, True])
def test_saving_a_gibibyte_takes_little_host_memory(is_transposed, tmp_path):
    code = """
        import sys, numpy as np, tenport
        from cuda_support import Memory, new_stream, numbers, wrap

        side, rows = 16384, [0, 1, 4095, 4096, 9999, 16383]
        memory = Memory(4 * side * side)
        for row in rows:
            memory.write(numbers(side, start=row), 4 * side * row)
        t = wrap(memory, tenport.from_dlpack(np.empty((side, side), np.float32)), new_stream())
        is_transposed = sys.argv[2] == "True"
        check_growth(lambda: tenport.save(sys.argv[1], {"x": t.T if is_transposed else t}))
        saved = tenport.load(sys.argv[1])["x"].to_numpy(copy=False)
        saved = saved.T if is_transposed else saved
        assert (saved[rows] == [numbers(side, start=row) for row in rows]).all() and not saved[[2, 16382]].any()
    """
    try:
        print(run_alone(MEASURE + code, tmp_path / "file", is_transposed))
    finally:
        (tmp_path / "file").unlink(missing_ok=True)


@pytest.mark.standin
def test_a_quantised_file_reaches_the_device_in_little_host_memory(tmp_path):
    """It has 72 MiB, and 256 MiB there."""
    shape = (32768, 4096)
    blocks = np.random.default_rng(0).integers(0, 256, 144 * 1009, np.uint8) & 0x3B
    weight = tenport.from_raw(np.resize(blocks, shape[0] * shape[1] // 256 * 144), shape=shape, dtype="q4_k")
    tenport.save(tmp_path / "file", {"w": weight})
    code = """
        import sys, tenport
        from cuda_support import read_bytes

        weight, context = tenport.load(sys.argv[1])["w"], tenport.Context.cuda()

        def upload():
            (made := context.upload(weight, format={"dtype": "bfloat16", "layout": "tile"})).ready.wait()
            return made

        uploaded = check_growth(upload)
        for row in 0, 512, 20000, 32736:
            due = weight[row : row + 32].convert("bfloat16", "tile").raw().tobytes()
            assert read_bytes(uploaded.data_ptr + row * 8192, len(due), 0).tobytes() == due
    """
    print(run_alone(MEASURE + code, tmp_path / "file"))
    (tmp_path / "file").unlink()


def test_host_work_and_passing_through_do_not_open_the_driver(tmp_path):
    code = """
        import sys
        sys.modules["torch"] = None  # tvm-ffi would import it, and it opens the driver.
        import numpy as np, tenport, tvm_ffi
        from support import pinned, with_table, working_table

        def is_open():
            return "libcuda.so" in open("/proc/self/maps").read()

        assert not is_open()
        tenport.save(sys.argv[1], {"x": tenport.Context.host().upload(np.ones(9)), "y": pinned(3)[0]})
        t = tenport.from_dlpack(with_table(working_table(stream=0x5000))(device=(2, 0)))[::2]
        t.__dlpack__(stream=0x5000), t.__dlpack__(stream=-1), tvm_ffi.convert(lambda *_: None)(t, t), repr(t)
        assert not is_open()
        tenport.Context.cuda()
        assert is_open()
    """
    run_alone(code, tmp_path / "file")


def test_without_a_device_nothing_is_supported():
    code = """
        import pytest, tenport
        from support import HandMade

        t = tenport.from_dlpack(HandMade(device=(2, 0)).capsule())
        for attempt in tenport.Context.cuda, t.convert:
            with pytest.raises(NotImplementedError, match="CUDA_ERROR_NO_DEVICE"):
                attempt()
    """
    run_alone(code, CUDA_VISIBLE_DEVICES="")
