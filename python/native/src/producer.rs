//! How each Python type hands over its tensors, looked up once per type.

use crate::c10::Functions;
use crate::package::{Recent, in_python};
use crate::table::CAPSULE_NAME;
use pyo3::ffi;
use pyo3::prelude::*;
use tenport_rs::sys::{DLPACK_MAJOR_VERSION, DLPackExchangeAPI, DLPackExchangeAPIHeader};

#[derive(Clone, Copy)]
pub enum Producer {
    NumPy,
    Torch(Table, Functions),
    Table(Table),
    Other,
}

#[derive(Clone, Copy)]
pub struct Table(pub &'static DLPackExchangeAPI);

// SAFETY: a table never changes.
unsafe impl Send for Table {}

impl Producer {
    #[inline]
    pub fn of(object: &Bound<PyAny>) -> PyResult<Self> {
        static RECENT: Recent<Producer> = Recent::new(64);
        // SAFETY: an object keeps its type alive. Taking a reference would cost more than the search.
        let class = unsafe { Borrowed::from_ptr(object.py(), object.get_type_ptr().cast()) };
        RECENT.get(&class, || Self::look_up(&class))
    }

    #[cold]
    fn look_up(class: &Bound<PyAny>) -> PyResult<Self> {
        let (is_numpy, capsule, torch) = in_python!(class.py(), shortcuts(class))?.extract()?;
        Ok(match (is_numpy, supported_table(&capsule), torch) {
            (true, ..) => Self::NumPy,
            (_, Some(table), Some(functions)) => Self::Torch(table, functions),
            (_, Some(table), None) => Self::Table(table),
            _ => Self::Other,
        })
    }

    #[inline]
    pub fn table(self) -> Option<&'static DLPackExchangeAPI> {
        match self {
            Self::Torch(table, _) | Self::Table(table) => Some(table.0),
            Self::NumPy | Self::Other => None,
        }
    }
}

/// The first table in the capsule's chain that has our major version.
fn supported_table(capsule: &Bound<PyAny>) -> Option<Table> {
    // SAFETY: the capsule's name says that it holds a table, which lives as long as the process. Every version
    // starts with the same header.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule.as_ptr(), CAPSULE_NAME.as_ptr()) == 0 {
            return None;
        }
        let mut header =
            ffi::PyCapsule_GetPointer(capsule.as_ptr(), CAPSULE_NAME.as_ptr()).cast::<DLPackExchangeAPIHeader>();
        while header.as_ref()?.version.major != DLPACK_MAJOR_VERSION {
            header = (*header).prev_api;
        }
        Some(Table(&*header.cast()))
    }
}
