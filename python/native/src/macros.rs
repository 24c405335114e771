//! The tables in which the binding is written. `values.rs` has the traits that they use.

/// `from_python!(|object, name| -> Type { ... })` implements `FromPython`.
macro_rules! from_python {
    ($(<$($inner:ident),*>)? |$object:ident, $name:pat_param| -> $kind:ty $body:block) => {
        impl $(<$($inner: $crate::values::FromPython),*>)? $crate::values::FromPython for $kind {
            #[inline]
            fn from_python($object: &Bound<PyAny>, $name: &str) -> PyResult<Self> $body
        }
    };
}

/// `to_python!(|value: Type, py| ...)` implements `ToPython`.
macro_rules! to_python {
    ($(<$($inner:ident),*>)? |$value:tt: $kind:ty, $py:ident| $body:expr) => {
        impl $(<$($inner: $crate::values::ToPython),*>)? $crate::values::ToPython for $kind {
            #[inline]
            fn to_python(self, $py: Python<'_>) -> $crate::values::Object<'_> {
                let $value = self;
                $body
            }
        }
    };
}

/// Functions of the module, which `add` puts there. Their arguments are `FromPython`, and their bodies `ToPython`.
///
/// A body holds the GIL. A call that takes a lock, waits or runs callbacks goes in `py.detach`, and one whose work
/// grows with a tensor in `interruptible`.
macro_rules! functions {
    (|$py:ident| $($(#[$doc:meta])* fn $name:ident($($argument:ident: $kind:ty),*) = $body:expr;)*) => {
        pub fn add(module: &Bound<PyModule>) -> PyResult<()> {
            $({
                $(#[$doc])*
                #[pyfunction]
                #[allow(clippy::too_many_arguments)]
                fn $name<'py>($py: Python<'py>, $($argument: &Bound<'py, PyAny>),*) -> $crate::values::Object<'py> {
                    use $crate::values;
                    $(let $argument: $kind = values::FromPython::from_python($argument, stringify!($argument))?;)*
                    values::ToPython::to_python($body, $py)
                }
                module.add_function(wrap_pyfunction!($name, module)?)?;
            })*
            Ok(())
        }
    };
}

/// A class's attributes, whose values are `ToPython`, and after `---` its methods. PyO3 drops a name's `get_`.
macro_rules! class {
    ($class:ident as $this:ident; $($(#[$doc:meta])* $name:ident = $value:expr;)* --- $($methods:tt)*) => {
        #[pymethods]
        #[allow(non_snake_case)]
        impl $class {
            $($(#[$doc])*
            #[getter]
            fn $name<'py>(&self, py: Python<'py>) -> $crate::values::Object<'py> {
                let $this = self;
                $crate::values::ToPython::to_python($value, py)
            })*

            $($methods)*
        }
    };
}

/// Implements `Options`. None leaves a default, and an unknown keyword is refused.
///
/// `field as Type` reads that type and converts it. After the `;`, `keyword: Type => |fields, value| ...` sets fields.
macro_rules! options {
    ($kind:ty: $($field:ident $(as $via:ty)?),*
        $(; $($key:ident: $read:ty => |$fields:ident, $value:pat_param| $set:expr),*)?) => {
        impl $crate::values::Options for $kind {
            // A name that is a constant then costs nothing.
            #[inline(always)]
            fn set(&mut self, name: &str, value: Option<&Bound<PyAny>>) -> PyResult<()> {
                use $crate::values::FromPython;
                match (name, value) {
                    ($(stringify!($field))|* $($(| stringify!($key))*)?, None) => {}
                    $((stringify!($field), Some(value)) => {
                        self.$field = FromPython::from_python(value, name)$(.map(|read: $via| read.into()))??
                    })*
                    $($((stringify!($key), Some(value)) => {
                        let ($fields, $value) = (self, <$read>::from_python(value, name)?);
                        $set
                    })*)?
                    _ => {
                        let known = [$(stringify!($field),)* $($(stringify!($key),)*)?].join(", ");
                        let message = format!("unexpected keyword argument '{name}'; the options are {known}");
                        return Err(pyo3::exceptions::PyTypeError::new_err(message));
                    }
                }
                Ok(())
            }
        }
    };
}

/// Gives a struct to Python as a dict of these fields. `field as function` passes one through that first.
macro_rules! record {
    ($kind:ty: $($field:ident $(as $via:path)?),*) => {
        to_python!(|fields: $kind, py| {
            let dict = pyo3::types::PyDict::new(py);
            $(let value = $crate::values::ToPython::to_python($($via)?(fields.$field), py)?;
            dict.set_item(pyo3::intern!(py, stringify!($field)), value)?;)*
            Ok(dict.into_any())
        });
    };
}

/// A type for C's constants, which Python names by strings in any case, or by members of ttnn's enumerations.
macro_rules! choices {
    ($name:ident($kind:ty): $($text:literal = $constant:expr),*) => {
        pub struct $name(pub $kind);

        impl $name {
            pub const NAMES: &[(&str, $kind)] = &[$(($text, $constant as $kind)),*];
        }

        impl From<$name> for $kind {
            fn from(choice: $name) -> Self {
                choice.0
            }
        }

        from_python!(|object, name| -> $name { $crate::values::choose(object, name, Self::NAMES, "").map(Self) });
        to_python!(|choice: $name, py| {
            let known = $name::NAMES.iter().find(|known| known.1 == choice.0);
            Ok(pyo3::types::PyString::new(py, known.map_or("unknown", |known| known.0)).into_any())
        });
    };
}
