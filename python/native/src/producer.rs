//! How each Python type hands over its tensors, looked up once per type.

use crate::c10::Functions;
use crate::interpreter::UnderGil;
use crate::package::in_python;
use crate::table::CAPSULE_NAME;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyType;
use tenport_rs::sys::{DLPACK_MAJOR_VERSION, DLPackExchangeAPI, DLPackExchangeAPIHeader};

/// The cache keeps its types alive, so it starts again at this size.
const MAX_CACHED_TYPES: usize = 64;

static CACHE: UnderGil<Vec<(Py<PyType>, Producer)>> = UnderGil::new(Vec::new());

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
        let class = object.get_type_ptr().cast();
        let known = CACHE.with(object.py(), |cache| Some(cache.iter().find(|entry| entry.0.as_ptr() == class)?.1));
        known.map_or_else(|| Self::look_up(object.get_type()), Ok)
    }

    #[cold]
    fn look_up(class: Bound<PyType>) -> PyResult<Self> {
        let py = class.py();
        let (is_numpy, capsule, torch) = in_python!(py, shortcuts(&class))?.extract()?;
        let producer = match (is_numpy, supported_table(&capsule), torch) {
            (true, ..) => Self::NumPy,
            (_, Some(table), Some(functions)) => Self::Torch(table, functions),
            (_, Some(table), None) => Self::Table(table),
            _ => Self::Other,
        };
        let _evicted = CACHE.with(py, |cache| {
            let evicted = (cache.len() >= MAX_CACHED_TYPES).then(|| std::mem::take(cache));
            cache.push((class.unbind(), producer));
            evicted
        });
        Ok(producer)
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
