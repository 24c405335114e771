import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F

import tenport
from support import c_global, run_python

NAMES = """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64 complex32 complex64
complex128 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn_x2""".split()


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("name", NAMES)
def test_round_trip(name):
    values = torch.tensor([[1, 2, 4], [8, 2, 1]], dtype=torch.uint8)
    x = (values.view if "x2" in name else values.to)(getattr(torch, name)).T
    for source in x, x.__dlpack__(), x.__dlpack__(max_version=(1, 0)):
        t = tenport.from_dlpack(source)
        assert (t.dtype, t.shape, t.strides, t.data_ptr) == (name, (3, 2), (1, 3), x.data_ptr())
        for back in t.to_torch(), torch.from_dlpack(t):
            assert (back.dtype, back.stride(), back.data_ptr()) == (x.dtype, x.stride(), x.data_ptr())
    assert tenport.DType(x.dtype) == name
    assert torch.equal(t.permute(1, 0).convert().to_torch().view(torch.uint8), x.T.view(torch.uint8))
    if "x2" not in name:
        assert torch.equal(t.convert("complex64").to_torch(), x.to(torch.complex64))


@pytest.mark.parametrize("tables", "10")
def test_lazy_bits_and_parameters(runtime_path, tables):
    code = """
        import ctypes, sys, torch, tenport
        identity = tenport.wrap_function(ctypes.CDLL(sys.argv[1]).identity)
        z, parameter = torch.tensor([1 + 2j, 3 + 4j]).conj(), torch.nn.Parameter(torch.ones(2))
        for x, expected in (z, [1 - 2j, 3 - 4j]), (z.imag, [-2, -4]), (parameter, [1, 1]):
            assert tenport.from_dlpack(x).to_numpy().tolist() == identity(x).tolist() == expected
        assert tenport.from_dlpack(parameter).data_ptr == parameter.data_ptr()
        print(identity(parameter).requires_grad)
    """
    assert run_python(code, runtime_path, TENPORT_DLPACK_EXCHANGE=tables) == "False"


def test_this_torch_takes_the_fast_path(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "__dlpack__", None)
    assert tenport.from_dlpack(torch.ones(2)).shape == (2,)


def test_an_import_survives_new_data():
    layer = torch.nn.Linear(4096, 4096)
    expected, t = layer.weight.detach().clone(), tenport.from_dlpack(layer.weight)
    layer.half()
    assert torch.equal(t.to_torch(), expected)


def test_a_lazy_tensor_is_no_destination():
    with pytest.raises(BufferError, match="lazily"):
        tenport.zeros([2], "complex64").convert(out=torch.ones(2, dtype=torch.complex64).conj())


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: torch.eye(2).to_sparse(), "sparse_coo"),
        (lambda: torch.empty(2, device="meta"), "meta"),
        (lambda: torch.empty(0, device="meta"), "meta"),
        (lambda: torch.nested.nested_tensor([torch.ones(1), torch.ones(2)], layout=torch.jagged), "Nested"),
    ],
)
def test_tensors_without_strided_data(runtime, make, cause):
    for call in tenport.from_dlpack, tenport.wrap_function(runtime.identity):
        with pytest.raises(BufferError, match=cause) as raised:
            call(make())
        assert len(str(raised.value)) < 100


def test_to_torch_copies_what_torch_cannot_hold():
    array = np.arange(6, dtype=np.float32)
    unaligned = tenport.from_raw(memoryview(bytearray(b"x" + array.tobytes()))[1:], shape=[6], dtype="float32")
    t = tenport.from_dlpack(array)
    for view in t[::-1], t.broadcast_to([6]), unaligned, t.convert("bfloat8_b"):
        x = view.to_torch()
        assert x.tolist() == view.to_numpy().tolist() and x.data_ptr() != view.data_ptr
        with pytest.raises(BufferError, match="needs a copy"):
            view.to_torch(copy=False)
    with pytest.raises(BufferError, match="no dtype int4"):
        t.convert("int4").to_torch()


def test_a_checkpoint_needs_no_copy_and_is_never_written(tmp_path):
    path = tmp_path / "weights.safetensors"
    tenport.save(path, {"w": torch.ones(4)})
    t = tenport.load(path)["w"]
    assert t.to_torch().zero_().data_ptr() == t.data_ptr
    assert tenport.load(path)["w"].to_torch().tolist() == [1] * 4


def float4_pairs():
    """Every byte, and the values of its low and its high half."""
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    table, codes = torch.cat([magnitudes, -magnitudes]), torch.arange(256).reshape(32, 8)
    values = torch.stack([table[codes % 16], table[codes // 16]], dim=-1)
    return codes.to(torch.uint8).view(torch.float4_e2m1fn_x2), values


def same_pairs(a, b):
    return a.dtype == b.dtype and torch.equal(a.view(torch.uint8), b.view(torch.uint8))


def test_float4_crosses_safetensors_both_ways(tmp_path):
    pairs, values = float4_pairs()
    tenport.save(tmp_path / "ours", {"w": pairs})
    assert same_pairs(safetensors.torch.load_file(tmp_path / "ours")["w"], pairs)
    assert tenport.load(tmp_path / "ours")["w"].dtype == "float4_e2m1fn_x2"
    safetensors.torch.save_file({"w": pairs}, tmp_path / "theirs")
    t = tenport.load(tmp_path / "theirs")["w"]
    assert same_pairs(t.to_torch(), pairs) and t.to_torch(copy=False).data_ptr() == t.data_ptr
    assert torch.equal(t.convert("float32").to_torch(), values.flatten(1))


def test_float4_pairs_are_cast_from_and_to_any_layout():
    pairs, values = float4_pairs()
    t, flat = tenport.from_dlpack(pairs), values.flatten(1)
    assert torch.equal(t.convert("float32").to_torch(), flat)
    assert torch.equal(t.convert("bfloat16", "tile").to_torch().float(), flat)
    assert torch.equal(t.permute(1, 0).convert("float32").to_torch(), values.transpose(0, 1).flatten(1))
    assert torch.equal(t.convert("float32", out=torch.empty(32, 16)).to_torch(), flat)
    assert same_pairs(tenport.from_dlpack(flat).convert(torch.float4_e2m1fn_x2).to_torch(), pairs)
    singles = t.convert("float4_e2m1fn", subbyte_padded=True)
    assert same_pairs(singles.to_torch(), pairs)
    with pytest.raises(BufferError, match="packed row-major"):
        singles.to_torch(copy=False)
    with pytest.raises(BufferError, match="even last extent"):
        singles[:, :3].to_torch()


def test_a_runtime_allocates_with_torch(runtime):
    result = tenport.wrap_function(runtime.to_float32)(torch.arange(6).reshape(2, 3).T)
    assert type(result) is torch.Tensor and result.tolist() == [[0, 3], [1, 4], [2, 5]]
    assert c_global(runtime, "seen_allocator") and result.data_ptr() == c_global(runtime, "last_result")
    reversed_array = np.arange(3)[::-1]
    assert tenport.wrap_function(runtime.identity)(result, reversed_array).tolist() == [2, 1, 0]


def test_a_million_imports_and_exports_leave_memory_flat(runtime_path):
    code = """
        import ctypes, sys, torch, tenport
        x, identity = torch.zeros(4, 4), tenport.wrap_function(ctypes.CDLL(sys.argv[1]).identity)

        def measure(count):
            for _ in range(count):
                identity(x, tenport.from_dlpack(x))
            return int(open("/proc/self/statm").read().split()[1]) * 4096, sys.getrefcount(x), x._use_count()

        before, after = measure(10_000), measure(1_000_000)
        print(*(late - early for early, late in zip(before, after)))
    """
    grown, *references = map(int, run_python(code, runtime_path).split())
    assert grown < 1 << 19 and references == [0, 0]


def test_dataloader_workers_convert():
    code = """
        import torch, tenport
        tenport.set_num_threads(4)
        x = torch.rand(2048, 1024)
        pack = lambda _: tenport.from_dlpack(x).convert("bfloat8_b")
        expected = pack(None).raw()
        loader = torch.utils.data.DataLoader(range(2), num_workers=2, collate_fn=pack, multiprocessing_context="fork")
        print([batch.raw() == expected for batch in loader])
    """
    assert run_python(code) == "[True, True]"


def whole_numbers(*shape):
    """Their sums are exact, so results can be equal and not just close."""
    return torch.randint(-4, 5, shape, generator=torch.Generator().manual_seed(sum(shape))).float()


@pytest.mark.parametrize(("conv", "kernel"), [(F.conv1d, (3,)), (F.conv2d, (3, 2)), (F.conv3d, (2, 3, 2))])
@pytest.mark.parametrize(("groups", "target_groups"), [(1, 1), (4, 1), (4, 2), (12, 1)])
def test_dense_weights_reproduce_torch(conv, kernel, groups, target_groups):
    x, weight = whole_numbers(2, 12, *[6] * len(kernel)), whole_numbers(24, 12 // groups, *kernel)
    dense = tenport.prepare_conv_weights(weight, groups=groups, layout="dense", target_groups=target_groups)
    assert torch.equal(conv(x, dense.to_torch(), groups=target_groups), conv(x, weight, groups=groups))


def matrix_conv(x, matrix, kernel, outputs, padding=0):
    patches = F.unfold(x, kernel, padding=padding).unflatten(1, (x.shape[1], -1)).permute(0, 3, 2, 1).flatten(2)
    return (patches @ matrix.to_torch()[0, 0, : patches.shape[-1], :outputs].float()).mT


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bfloat8_b"])
def test_matrix_weights_reproduce_conv2d(dtype):
    x, bias = whole_numbers(2, 12, 6, 7), whole_numbers(40)
    weight = whole_numbers(40, 3, 3, 2).to(memory_format=torch.channels_last)
    matrix = tenport.prepare_conv_weights(weight, groups=4, dtype=dtype)
    row = tenport.prepare_conv_bias(bias, dtype=dtype).to_torch()[0, 0, 0, :40, None]
    assert torch.equal(matrix_conv(x, matrix, (3, 2), 40) + row, F.conv2d(x, weight, bias, groups=4).flatten(2))
    assert tenport.prepare_conv_weights(weight.permute(2, 3, 1, 0), 4, dtype=dtype, order="HWIO").raw() == matrix.raw()


@pytest.mark.parametrize(("groups", "per_group"), [(1, 5), (17, 3), (34, 1)])
def test_transposed_weights_reproduce_conv_transpose2d(groups, per_group):
    x, weight = whole_numbers(2, 34, 4, 5), whole_numbers(34, per_group, 3, 2)
    expected = F.conv_transpose2d(x, weight, groups=groups)
    dense = tenport.prepare_conv_weights(weight, groups=groups, transposed=True, layout="dense")
    matrix = tenport.prepare_conv_weights(weight, groups=groups, transposed=True)
    assert torch.equal(F.conv2d(x, dense.to_torch(), padding=(2, 1)), expected)
    assert torch.equal(matrix_conv(x, matrix, (3, 2), groups * per_group, (2, 1)), expected.flatten(2))
