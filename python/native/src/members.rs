//! `Tensor`'s attributes and methods. Those that are about frameworks or the package's other classes go on to Python.

use crate::errors::raise;
use crate::handle::checked_address;
use crate::options::{self, Flag, Layout};
use crate::output::Output;
use crate::package::in_python;
use crate::tensor::{Tensor, is_host};
use crate::values::{FromPython, Object, ToPython};
use crate::{buffer, capsule, table, view};
use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyMemoryView, PyTuple};
use std::ffi::c_int;
use tenport_rs::{self as rs, sys::*};

type Tuple<'py> = Bound<'py, PyTuple>;

fn is_float4_pair(dtype: tenport_dtype_t) -> bool {
    (dtype.code, dtype.lanes) == (TENPORT_CODE_FLOAT4_E2M1FN, 2)
}

impl Tensor {
    fn order<'py>(
        &self,
        py: Python<'py>,
        getter: unsafe extern "C" fn(*const tenport_tensor_t, *mut i32) -> bool,
    ) -> PyResult<Option<Tuple<'py>>> {
        let mut order = [0; TENPORT_MAX_RANK];
        // SAFETY: there is room for any rank.
        unsafe { getter(self.as_ptr(), order.as_mut_ptr()) }
            .then(|| PyTuple::new(py, &order[..self.ndim()]))
            .transpose()
    }
}

#[pymethods]
impl Tensor {
    /// The tensor at a `tenport_tensor_t *` that a runtime hands out. It is retained.
    #[staticmethod]
    unsafe fn from_address<'py>(address: &Bound<'py, PyAny>) -> Object<'py> {
        rs::Tensor::share(checked_address(address)? as _).to_python(address.py())
    }

    /// The logical extents.
    #[getter]
    fn get_shape<'py>(&self, py: Python<'py>) -> PyResult<Tuple<'py>> {
        PyTuple::new(py, self.shape())
    }

    /// The strides in elements, or None for tiles and blocks.
    #[getter]
    fn get_strides<'py>(&self, py: Python<'py>) -> PyResult<Option<Tuple<'py>>> {
        self.strides().map(|strides| PyTuple::new(py, strides)).transpose()
    }

    /// The extents with the padding of tiles or blocks.
    #[getter]
    fn get_padded_shape<'py>(&self, py: Python<'py>) -> PyResult<Tuple<'py>> {
        PyTuple::new(py, self.padded_shape())
    }

    /// The number of logical dimensions.
    #[getter]
    fn ndim(&self) -> usize {
        self.rank()
    }

    /// The number of logical elements.
    #[getter]
    fn size(&self) -> i64 {
        self.element_count()
    }

    /// The dtype of the stored elements.
    #[getter]
    fn get_dtype<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.dtype().to_python(py)
    }

    /// The dtype that reads give: float32 for block floats, and what was uploaded for a device tensor.
    #[getter]
    fn get_logical_dtype<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.logical_dtype().to_python(py)
    }

    /// One of "row_major", "strided", "tile" and "blocked". `description.tag()` spells the blocks.
    #[getter]
    fn get_layout<'py>(&self, py: Python<'py>) -> Object<'py> {
        Layout(self.layout()).to_python(py)
    }

    /// The height and width of a tile, or None if there are no tiles.
    #[getter]
    fn tile(&self) -> PyResult<Option<(i32, i32)>> {
        let desc = (self.layout() == TENPORT_LAYOUT_TILE).then(|| self.describe()).transpose().map_err(raise)?;
        Ok(desc.map(|desc| (desc.tile_height, desc.tile_width)))
    }

    /// The dimensions from the slowest-varying to the fastest, as in torch. None unless the strides are dense.
    #[getter]
    fn dim_order<'py>(&self, py: Python<'py>) -> PyResult<Option<Tuple<'py>>> {
        self.order(py, tenport_tensor_dim_order)
    }

    /// The reverse of `dim_order`, as in XLA.
    #[getter]
    fn minor_to_major<'py>(&self, py: Python<'py>) -> PyResult<Option<Tuple<'py>>> {
        self.order(py, tenport_tensor_minor_to_major)
    }

    /// Where the memory is.
    #[getter]
    fn get_device<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.device().to_python(py)
    }

    /// Whether the memory is the host's, plain or pinned. A context's CPU devices do not count.
    #[getter]
    fn is_on_host(&self) -> bool {
        is_host(self.location().0) && !self.has_context()
    }

    /// Whether the tensor has no memory, and its values are computed each time that they are read.
    #[getter]
    fn get_is_lazy(&self) -> bool {
        self.is_lazy()
    }

    /// The address of the first element or tile. 0 for a lazy value, and while a transfer is filling the tensor.
    #[getter]
    fn data_ptr(&self) -> usize {
        self.data() as usize
    }

    /// The stored bytes, with padding, exponents and gaps.
    #[getter]
    fn nbytes(&self) -> usize {
        self.byte_size()
    }

    /// Whether the data must not be written.
    #[getter]
    fn readonly(&self) -> bool {
        self.is_read_only()
    }

    /// Everything about the tensor but its data.
    #[getter]
    fn description<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.describe().to_python(py)
    }

    /// The event of the transfer that fills the tensor. Reads and exports wait for it by themselves.
    #[getter]
    fn get_ready<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.ready().to_python(py)
    }

    /// The context whose device holds the tensor, or None.
    #[getter]
    fn get_context<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.context().to_python(py)
    }

    /// What ctypes passes for a tensor: its borrowed `tenport_tensor_t *`.
    #[getter(_as_parameter_)]
    fn as_parameter(&self) -> usize {
        self.as_ptr() as usize
    }

    fn _wait(&self, py: Python) -> PyResult<()> {
        self.wait(py)
    }

    /// A copy in another dtype and layout, made in one pass.
    ///
    /// layout: "row_major", "tile", oneDNN's tag such as "nChw16c", or XLA's layout such as "{1,0:T(8,128)}".
    /// out: a tensor of the same shape, whose dtype and layout the result takes, or a uint8 buffer for its bytes.
    /// tile: the height and width of a tile. Default (32, 32).
    /// pad_value: the value in the padding.
    /// saturate: clamps what an integer or a float of at most 8 bits cannot hold.
    /// ties_away: packs block floats with ties away from zero.
    /// subbyte_padded: gives each element of a sub-byte dtype a byte to itself.
    #[pyo3(
        signature = (
            dtype=None, layout=None, *, out=None,
            tile=None, pad_value=None, saturate=Flag(false), ties_away=Flag(false), subbyte_padded=Flag(false)
        ),
        text_signature = "($self, dtype=None, layout=None, *, out=None, tile=None, pad_value=0.0, saturate=False, \
                          ties_away=False, subbyte_padded=False)"
    )]
    #[allow(clippy::too_many_arguments)]
    fn convert<'py>(
        this: &Bound<'py, Self>,
        dtype: Option<&Bound<PyAny>>,
        layout: Option<&Bound<PyAny>>,
        out: Option<&Bound<'py, PyAny>>,
        tile: Option<&Bound<PyAny>>,
        pad_value: Option<f64>,
        saturate: Flag,
        ties_away: Flag,
        subbyte_padded: Flag,
    ) -> Object<'py> {
        let (py, mut source) = (this.py(), this.get());
        let options = options::parse(dtype, layout, tile, pad_value, [saturate, ties_away, subbyte_padded])?;
        source.wait(py)?;
        let regrouped: Bound<Self>;
        if options.dtype.bits != 0 && is_float4_pair(options.dtype) != is_float4_pair(source.dtype().0) {
            regrouped = in_python!(py, regroup_pairs(this, options.saturate != 0))?.cast_into()?;
            source = regrouped.get();
        }
        match out {
            Some(out) => Output::from_python(out, "out")?.convert(py, source, &options),
            None => source.work(py, || source.inner.convert(&options)).to_python(py),
        }
    }

    /// A view whose dimension i is this tensor's dimension `order[i]`.
    #[pyo3(name = "permute", signature = (*order))]
    fn permuted(&self, order: &Tuple) -> PyResult<Self> {
        let (mut dims, rank) = (view::integers(order, "order")?, self.ndim() as i32);
        dims.iter_mut().filter(|dim| (-rank..0).contains(*dim)).for_each(|dim| *dim += rank);
        self.view(self.permute(&dims))
    }

    /// A view with the dimensions reversed.
    #[getter(T)]
    fn transposed(&self) -> PyResult<Self> {
        let dims: Vec<_> = (0..self.ndim() as i32).rev().collect();
        if dims.len() < 2 { Ok(self.clone()) } else { self.view(self.permute(&dims)) }
    }

    /// A view with another shape. One extent may be -1.
    #[pyo3(name = "reshape", signature = (*shape))]
    fn reshaped(&self, shape: &Tuple) -> PyResult<Self> {
        self.view(self.reshape(&view::integers(shape, "shape")?))
    }

    /// A read-only view that repeats size-1 and missing leading dimensions.
    fn broadcast_to(&self, py: Python, shape: &Bound<PyAny>) -> PyResult<Self> {
        self.view(self.broadcast(&view::integers(&PyTuple::new(py, [shape])?, "shape")?))
    }

    /// The stored bytes, from the lowest address to the highest, without a copy.
    fn raw<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyMemoryView>> {
        PyMemoryView::from(&self.view(self.view_bytes()).to_python(py)?)
    }

    fn __getitem__(&self, index: &Bound<PyAny>) -> PyResult<Self> {
        view::index(self, index)
    }

    fn __len__(&self) -> PyResult<usize> {
        let first =
            self.shape().first().ok_or_else(|| PyTypeError::new_err("a tensor without dimensions has no length"));
        Ok(*first? as usize)
    }

    fn __iter__<'py>(this: &Bound<'py, Self>) -> Object<'py> {
        this.get().__len__()?;
        // SAFETY: the call gives a new reference or sets an exception.
        unsafe { Bound::from_owned_ptr_or_err(this.py(), ffi::PySeqIter_New(this.as_ptr())) }
    }

    /// The value of a tensor of one element, as a Python number.
    fn item<'py>(this: &Bound<'py, Self>) -> Object<'py> {
        in_python!(this.py(), item(this))
    }

    fn __bool__(this: &Bound<Self>) -> PyResult<bool> {
        in_python!(this.py(), to_number(this, "bool"))?.extract()
    }

    fn __int__<'py>(this: &Bound<'py, Self>) -> Object<'py> {
        in_python!(this.py(), to_number(this, "int"))
    }

    fn __float__<'py>(this: &Bound<'py, Self>) -> Object<'py> {
        in_python!(this.py(), to_number(this, "float"))
    }

    fn __complex__<'py>(this: &Bound<'py, Self>) -> Object<'py> {
        in_python!(this.py(), to_number(this, "complex"))
    }

    fn __format__<'py>(this: &Bound<'py, Self>, spec: &str) -> Object<'py> {
        in_python!(this.py(), formatted(this, spec))
    }

    fn __repr__<'py>(this: &Bound<'py, Self>) -> Object<'py> {
        in_python!(this.py(), show(this))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Object<'py> {
        in_python!(this.py(), reduce(this))
    }

    /// The logical values, without a copy where NumPy can hold the memory. Block floats become float32.
    #[pyo3(signature = (*, copy=None))]
    fn to_numpy<'py>(this: &Bound<'py, Self>, copy: Option<&Bound<'py, PyAny>>) -> Object<'py> {
        in_python!(this.py(), to_numpy(this, copy))
    }

    /// As `to_numpy`. torch needs a copy of read-only memory and of negative strides.
    #[pyo3(signature = (*, copy=None))]
    fn to_torch<'py>(this: &Bound<'py, Self>, copy: Option<&Bound<'py, PyAny>>) -> Object<'py> {
        in_python!(this.py(), to_torch(this, copy))
    }

    /// As `to_numpy`. JAX needs a copy of gapped, broadcast and unaligned memory.
    fn to_jax<'py>(this: &Bound<'py, Self>) -> Object<'py> {
        in_python!(this.py(), to_jax(this))
    }

    /// A ttnn tensor with the same dtype, tiles and padding. The arguments are those of `tenport.to_ttnn`.
    #[pyo3(signature = (*, shape=None, device=None, memory_config=None))]
    fn to_ttnn<'py>(
        this: &Bound<'py, Self>,
        shape: Option<&Bound<'py, PyAny>>,
        device: Option<&Bound<'py, PyAny>>,
        memory_config: Option<&Bound<'py, PyAny>>,
    ) -> Object<'py> {
        in_python!(this.py(), to_ttnn(this, shape, device, memory_config))
    }

    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(this: &Bound<'py, Self>, dtype: Option<&Bound<'py, PyAny>>, copy: Option<bool>) -> Object<'py> {
        in_python!(this.py(), as_array(this, dtype, copy))
    }

    fn __jax_array__<'py>(this: &Bound<'py, Self>) -> Object<'py> {
        Self::to_jax(this)
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        self.location()
    }

    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> Object<'py> {
        capsule::export(py, self, stream, max_version, dl_device, copy)
    }

    #[classattr]
    fn __dlpack_c_exchange_api__(py: Python) -> PyResult<Bound<PyCapsule>> {
        table::publish(py)
    }

    unsafe fn __getbuffer__(this: Bound<Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        buffer::fill(this, &mut *view, flags)
    }

    unsafe fn __releasebuffer__(&self, view: *mut ffi::Py_buffer) {
        buffer::release(&mut *view);
    }
}
