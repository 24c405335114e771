use super::boundary::{array, c_string};
use crate::error::{Result, ensure, error};
use crate::hooks::{Attribute, Float};
use std::ffi::{CStr, c_char, c_void};

/// What an attribute's `values` point at. Later releases may add values.
pub type tenport_attribute_kind_t = i32;
/// One `int64_t`. A truth value is 0 or 1.
pub const TENPORT_ATTRIBUTE_INT: tenport_attribute_kind_t = 1;
/// One `double`.
pub const TENPORT_ATTRIBUTE_FLOAT: tenport_attribute_kind_t = 2;
/// One `const char *`.
pub const TENPORT_ATTRIBUTE_STRING: tenport_attribute_kind_t = 3;
/// A list of `int64_t`.
pub const TENPORT_ATTRIBUTE_INTS: tenport_attribute_kind_t = 4;
/// A list of `double`.
pub const TENPORT_ATTRIBUTE_FLOATS: tenport_attribute_kind_t = 5;
/// A list of `const char *`.
pub const TENPORT_ATTRIBUTE_STRINGS: tenport_attribute_kind_t = 6;

/// A setting of an op, such as a stride or an epsilon.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_attribute_t {
    /// The runtime's name for the setting.
    pub name: *const c_char,
    /// The type of `values`.
    pub kind: tenport_attribute_kind_t,
    /// The length of a list, and otherwise 1.
    pub count: u32,
    /// The address of the value, or of a list's first entry.
    pub values: *const c_void,
}

impl tenport_attribute_t {
    /// Callbacks read attributes in place, so all that they point at must be there.
    pub(super) unsafe fn check(&self) -> Result<()> {
        c_string(self.name, "name")?;
        let Self { kind, count, .. } = *self;
        match kind {
            TENPORT_ATTRIBUTE_INT..=TENPORT_ATTRIBUTE_STRING => {
                ensure!(count == 1, InvalidArgument, "count is {count}, but this kind is one value");
            }
            TENPORT_ATTRIBUTE_INTS..=TENPORT_ATTRIBUTE_STRINGS => {}
            _ => return Err(error!(InvalidArgument, "kind is {kind}; it must be a TENPORT_ATTRIBUTE_* value, 1 to 6")),
        }
        ensure!(count == 0 || !self.values.is_null(), InvalidArgument, "values is NULL");
        ensure!(self.values.cast::<i64>().is_aligned(), InvalidArgument, "values is not aligned");
        if matches!(kind, TENPORT_ATTRIBUTE_STRING | TENPORT_ATTRIBUTE_STRINGS) {
            let whole = self.list::<*const c_char>().iter().all(|text| !text.is_null());
            ensure!(whole, InvalidArgument, "a string is NULL");
        }
        Ok(())
    }

    /// After [`Self::check`].
    pub(super) unsafe fn read(&self) -> (String, Attribute) {
        let text = |text: &*const c_char| CStr::from_ptr(*text).to_string_lossy().into_owned();
        let value = match self.kind {
            TENPORT_ATTRIBUTE_INT => Attribute::Int(self.list()[0]),
            TENPORT_ATTRIBUTE_FLOAT => Attribute::Float(self.list::<Float>()[0]),
            TENPORT_ATTRIBUTE_STRING => Attribute::String(text(&self.list()[0])),
            TENPORT_ATTRIBUTE_INTS => Attribute::Ints(self.list().to_vec()),
            TENPORT_ATTRIBUTE_FLOATS => Attribute::Floats(self.list().to_vec()),
            _ => Attribute::Strings(self.list().iter().map(text).collect()),
        };
        (text(&self.name), value)
    }

    unsafe fn list<T>(&self) -> &[T] {
        array(self.values.cast(), self.count as usize, "values").unwrap_or_default()
    }
}
