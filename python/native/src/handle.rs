//! The base of the Python classes that own a reference to an object of the library.

use crate::package::{blank, bridge, in_python};
use crate::values::wrong_type;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};
use tenport_rs as rs;

/// Each of these types of the wrapper crosses as the package's class of the same name.
macro_rules! handles {
    ($($kind:ident),*) => {
        #[derive(Clone)]
        enum Object {
            $($kind(rs::$kind)),*
        }

        impl Object {
            fn address(&self) -> usize {
                match self {
                    $(Self::$kind(object) => object.as_ptr() as usize),*
                }
            }

            unsafe fn share(class: &str, address: usize) -> Option<Self> {
                match class {
                    $(stringify!($kind) => rs::$kind::share(address as _).map(Self::$kind),)*
                    _ => None,
                }
            }
        }

        $(from_python!(|object, name| -> rs::$kind {
            match object.cast::<Handle>().ok().and_then(|handle| handle.borrow().0.clone()) {
                Some(Object::$kind(held)) => Ok(held),
                _ => Err(wrong_type(object, name, concat!("a tenport.", stringify!($kind)))),
            }
        });
        to_python!(|object: rs::$kind, py| {
            let handle = blank::<Handle>(&bridge(py)?.getattr(pyo3::intern!(py, stringify!($kind)))?)?;
            handle.borrow_mut().0 = Some(Object::$kind(object));
            Ok(handle.into_any())
        });)*
    };
}

handles!(Checkpoint, Context, Diff, Event, Hooks, Mesh, MeshTensor, Program);

/// Owns one reference to an object of the library. ctypes passes it as its pointer.
#[pyclass(subclass, module = "tenport._native")]
pub struct Handle(Option<Object>);

#[pymethods]
impl Handle {
    #[new]
    #[pyo3(signature = (*_arguments, **_keywords))]
    fn new(_arguments: &Bound<PyTuple>, _keywords: Option<&Bound<PyDict>>) -> Self {
        Self(None)
    }

    /// For `__init__`: makes this the object that a native function has returned.
    fn _own(&mut self, made: &Self) {
        self.0 = made.0.clone();
    }

    /// That object as an instance of a subclass.
    #[classmethod]
    fn _of<'py>(class: &Bound<'py, PyType>, made: &Self) -> PyResult<Bound<'py, Self>> {
        blank::<Self>(class).inspect(|handle| handle.borrow_mut()._own(made))
    }

    /// The object at a C pointer that a runtime hands out. It is retained.
    #[classmethod]
    unsafe fn from_address<'py>(class: &Bound<'py, PyType>, address: &Bound<'py, PyAny>) -> PyResult<Bound<'py, Self>> {
        let address = checked_address(address)?;
        // A program's subclass may have any name, so the search starts at the base.
        let mut names = class.mro().iter().rev().filter_map(|base| base.getattr("__name__").ok());
        Self::_of(class, &Self(names.find_map(|name| Object::share(name.extract().ok()?, address))))
    }

    #[getter(_as_parameter_)]
    fn address(&self) -> usize {
        self.0.as_ref().map_or(0, Object::address)
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.address() == other.address()
    }

    fn __hash__(&self) -> usize {
        self.address()
    }

    fn __reduce__(this: &Bound<Self>) -> PyResult<()> {
        let class = this.get_type().name()?;
        Err(PyTypeError::new_err(format!("a {class} belongs to its process, and cannot be copied or pickled")))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: Python drops its objects under the GIL, which a runtime's destructor may need on another thread.
        unsafe { Python::assume_attached() }.detach(|| self.0 = None);
    }
}

/// An integer or a ctypes pointer that is not NULL.
pub fn checked_address(pointer: &Bound<PyAny>) -> PyResult<usize> {
    let address = pointer.extract().or_else(|_: PyErr| in_python!(pointer.py(), address_of(pointer))?.extract())?;
    if address == 0 { Err(pyo3::exceptions::PyValueError::new_err("the address is NULL")) } else { Ok(address) }
}
