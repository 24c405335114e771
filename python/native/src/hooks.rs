//! Announcing ops, and hearing of them.

use crate::callback::{Callback, apply};
use crate::values::FromPython;
use pyo3::exceptions::{PyRuntimeError, PyTypeError};
use pyo3::prelude::*;
use std::path::PathBuf;
use tenport_rs::{self as rs, Hooks, OpInfo, Values, sys::*};

choices! { Point(u32):
    "before_program" = TENPORT_HOOK_BEFORE_PROGRAM, "after_program" = TENPORT_HOOK_AFTER_PROGRAM,
    "before_op" = TENPORT_HOOK_BEFORE_OP, "after_op" = TENPORT_HOOK_AFTER_OP
}
choices! { Direction(i32):
    "plain" = TENPORT_DIRECTION_PLAIN, "in_place" = TENPORT_DIRECTION_IN_PLACE, "unknown" = TENPORT_DIRECTION_UNKNOWN
}
choices!(Mode(i64): "files" = TENPORT_DUMP_FILES, "values" = TENPORT_DUMP_VALUES, "outputs" = TENPORT_DUMP_OUTPUTS);

options!(OpInfo: name, scope, location, debug_string, index, program_id, run_id, inputs, outputs, attributes, failure);
record! { OpInfo:
    name, scope, location, debug_string, index, program_id, run_id, runtime_data, inputs, outputs, attributes, failure
}
options! { rs::Operand:
    id, description, mesh, placements, runtime_data, name, direction as Direction, unknown_shape, alias_of
}
record!(rs::Operand: id, description, mesh, placements, runtime_data, name, direction as Direction, unknown_shape);

// A name, whether there is a list, and values of one type.
from_python!(|attribute, _| -> rs::Attribute {
    let (name, is_list, items): (_, _, Py<PyAny>) = FromPython::from_python(attribute, "an attribute's name")?;
    let items = items.bind(attribute.py());
    let numbers = items.extract().map(Values::Ints).or_else(|_: PyErr| items.extract().map(Values::Floats));
    let values = numbers.or_else(|_: PyErr| Vec::from_python(items, "an attribute").map(Values::Texts))?;
    Ok(Self { name, is_list, values })
});
to_python!(|attribute: rs::Attribute, py| {
    let items = match attribute.values {
        Values::Ints(list) => list.to_python(py),
        Values::Floats(list) => list.to_python(py),
        Values::Texts(list) => list.to_python(py),
    }?;
    (attribute.name, if attribute.is_list { items } else { items.get_item(0)? }).to_python(py)
});

struct Points(tenport_hook_point_t);

from_python!(|points, _| -> Points {
    let bits = Vec::<Point>::from_python(points, "point")?.iter().fold(0, |bits, point| bits | point.0);
    (bits != 0)
        .then_some(Self(bits))
        .ok_or_else(|| PyTypeError::new_err("give at least one point, such as \"after_op\""))
});

/// The address of an op until its callback returns, and 0 afterwards.
#[pyclass(module = "tenport._native")]
#[derive(Clone, Copy)]
struct Loan(usize);

from_python!(|loan, _| -> Loan {
    let message = "the op's callback has returned; keep the result of fetch() instead of the operand";
    Some(*loan.cast::<Self>()?.borrow()).filter(|loan| loan.0 != 0).ok_or_else(|| PyRuntimeError::new_err(message))
});

impl Loan {
    /// Not `interruptible`, because it may run a C runtime's provider.
    fn with<T: Send>(self, py: Python, call: impl FnOnce(&rs::Op) -> T + Send) -> T {
        // SAFETY: the callback has not returned.
        py.detach(move || call(&unsafe { rs::Op::from_raw(self.0 as _) }))
    }
}

/// The callback gets the loan, the point and the op's info.
fn hear(callback: &Callback, op: &rs::Op) -> rs::Result<()> {
    callback.run(|callable| {
        let loan = Bound::new(callable.py(), Loan(op.as_ptr() as usize))?;
        let result = apply(callable, (loan.clone().into_any(), Point(op.point()), op.info()));
        loan.borrow_mut().0 = 0;
        result.map(drop)
    })
}

functions! { |py|
    fn hooks_create() = py.detach(Hooks::new);
    fn hooks_global() = py.detach(Hooks::global).as_ptr() as usize;
    fn is_listening(hooks: Hooks, points: Points) = hooks.is_listening(points.0);
    fn subscribe(hooks: Hooks, points: Points, callback: Callback) =
        py.detach(|| hooks.subscribe(points.0, move |op| hear(&callback, op)));
    fn subscribe_dump(hooks: Hooks, folder: PathBuf, filter: Option<String>, mode: Mode) =
        py.detach(|| hooks.subscribe_dump(&folder, filter.as_deref(), mode.0));
    fn unsubscribe(hooks: Hooks, id: u64) = py.detach(|| hooks.unsubscribe(id));
    fn replay(hooks: Hooks, path: PathBuf) = py.detach(|| hooks.replay(&path));
    fn announce(hooks: Hooks, point: Point, op: OpInfo, fetch: Callback, store: Option<Callback>) = {
        let put = |key: usize, shards: rs::Shards| store.as_ref().map_or(Ok(()), |store| store.call((key, shards)));
        let provider = rs::Provider { fetch: &|key| fetch.call((key,)), store: store.as_ref().and(Some(&put)) };
        py.detach(|| hooks.announce(point.0, &op, &provider))
    };

    fn op_check(_loan: Loan) = ();
    // SAFETY: the docstrings leave it to the program not to read a borrowed tensor too late.
    fn op_fetch(loan: Loan, at: usize, copy: bool) = loan.with(py, |op| unsafe { op.fetch(at, copy) });
    // SAFETY: likewise.
    fn op_fetch_mesh(loan: Loan, at: usize, copy: bool) = loan.with(py, |op| unsafe { op.fetch_mesh(at, copy) });
    // SAFETY: likewise.
    fn op_borrow(loan: Loan, at: usize, shard: usize) = loan.with(py, |op| unsafe { op.borrow(at, shard) });
    fn op_replace(loan: Loan, at: usize, values: rs::AnyTensor) = loan.with(py, |op| op.replace(at, &values));
}
