//! `Tensor`'s attributes and methods. `tenport._methods` adds those that are about Python's own objects.

use crate::handle::checked_address;
use crate::options::Layout;
use crate::output::Output;
use crate::package::in_python;
use crate::tensor::{Tensor, is_host};
use crate::values::{FromPython, Object, Options, ToPython};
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

fn reversed(order: &mut [i32]) -> &[i32] {
    order.reverse();
    order
}

class! { Tensor as tensor;
    /// The logical extents.
    get_shape = tensor.shape();
    /// The strides in elements, or None for tiles and blocks.
    get_strides = tensor.strides();
    /// The extents with the padding of tiles or blocks.
    get_padded_shape = tensor.padded_shape();
    /// The number of logical dimensions.
    get_ndim = tensor.rank();
    /// The number of logical elements.
    get_size = tensor.element_count();
    /// The dtype of the stored elements.
    get_dtype = tensor.dtype();
    /// The dtype that reads give: float32 for block floats, and what was uploaded for a device tensor.
    get_logical_dtype = tensor.logical_dtype();
    /// One of "row_major", "strided", "tile" and "blocked". `description.tag()` spells the blocks.
    get_layout = Layout(tensor.layout());
    /// The height and width of a tile, or None if there are no tiles.
    get_tile = (tensor.layout() == TENPORT_LAYOUT_TILE)
        .then(|| tensor.describe().map(|desc| (desc.tile_height, desc.tile_width)));
    /// The dimensions from the slowest-varying to the fastest, as in torch. None unless the strides are dense.
    get_dim_order = tensor.dim_order(&mut [0; TENPORT_MAX_RANK]).as_deref();
    /// The reverse of `dim_order`, as in XLA.
    get_minor_to_major = tensor.dim_order(&mut [0; TENPORT_MAX_RANK]).map(reversed);
    /// Where the memory is.
    get_device = tensor.device();
    /// Whether the memory is the host's, plain or pinned. A context's CPU devices do not count.
    get_is_on_host = is_host(tensor.location().0) && !tensor.has_context();
    /// Whether the tensor has no memory, and its values are computed each time that they are read.
    get_is_lazy = tensor.is_lazy();
    /// The address of the first element or tile. 0 for a lazy value, and while a transfer is filling the tensor.
    get_data_ptr = tensor.data() as usize;
    /// The stored bytes, with padding, exponents and gaps.
    get_nbytes = tensor.byte_size();
    /// Whether the data must not be written.
    get_readonly = tensor.is_read_only();
    /// Everything about the tensor but its data.
    get_description = tensor.describe();
    /// The event of the transfer that fills the tensor. Reads and exports wait for it by themselves.
    get_ready = tensor.ready();
    /// The context whose device holds the tensor, or None.
    get_context = tensor.context();
    /// The handle of the stream on which another library's device memory is ready. 0 is the default stream.
    get_stream = tensor.stream() as usize;
    /// What ctypes passes for a tensor: its borrowed `tenport_tensor_t *`.
    get__as_parameter_ = tensor.as_ptr() as usize;
    /// A view with the dimensions reversed.
    get_T = match tensor.rank() as i32 {
        0 | 1 => Ok(tensor.clone()),
        rank => Tensor::made(tensor.permute(&Vec::from_iter((0..rank).rev()))),
    };

    ---

    /// The tensor at a `tenport_tensor_t *` that a runtime hands out. It is retained.
    #[staticmethod]
    unsafe fn from_address<'py>(address: &Bound<'py, PyAny>) -> Object<'py> {
        rs::Tensor::share(checked_address(address)? as _).to_python(address.py())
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
            tile=None, pad_value=None, saturate=None, ties_away=None, subbyte_padded=None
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
        pad_value: Option<&Bound<PyAny>>,
        saturate: Option<&Bound<PyAny>>,
        ties_away: Option<&Bound<PyAny>>,
        subbyte_padded: Option<&Bound<PyAny>>,
    ) -> Object<'py> {
        let (py, mut source, mut options) = (this.py(), this.get(), rs::ConvertOptions::default());
        options.set("dtype", dtype)?;
        options.set("layout", layout)?;
        options.set("tile", tile)?;
        options.set("pad_value", pad_value)?;
        options.set("saturate", saturate)?;
        options.set("ties_away", ties_away)?;
        options.set("subbyte_padded", subbyte_padded)?;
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
        let (mut dims, rank) = (view::integers(order, "an entry of order")?, self.rank() as i32);
        dims.iter_mut().filter(|dim| (-rank..0).contains(*dim)).for_each(|dim| *dim += rank);
        Tensor::made(self.permute(&dims))
    }

    /// A view with another shape. One extent may be -1.
    #[pyo3(name = "reshape", signature = (*shape))]
    fn reshaped(&self, shape: &Tuple) -> PyResult<Self> {
        Tensor::made(self.reshape(&view::integers(shape, "an entry of shape")?))
    }

    /// A read-only view that repeats size-1 and missing leading dimensions.
    fn broadcast_to(&self, py: Python, shape: &Bound<PyAny>) -> PyResult<Self> {
        Tensor::made(self.broadcast(&view::integers(&PyTuple::new(py, [shape])?, "an entry of shape")?))
    }

    /// The stored bytes, from the lowest address to the highest, without a copy.
    fn raw<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyMemoryView>> {
        PyMemoryView::from(&Tensor::made(self.view_bytes()).to_python(py)?)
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
