//! An op as a runtime announces it, and as callbacks see it.

use crate::call::{Output, grown, lent};
use crate::{AnyTensor, Desc, Error, Mesh, MeshTensor, Placement, Result, Tensor};
use std::ffi::{CStr, CString, c_char};
use tenport_sys::*;

/// As `tenport_op_info_t`.
#[derive(Clone, Debug, Default)]
pub struct OpInfo {
    pub name: CString,
    pub scope: CString,
    pub location: CString,
    pub debug_string: CString,
    pub index: u64,
    pub program_id: u64,
    pub run_id: u64,
    pub runtime_data: usize,
    pub inputs: Vec<Operand>,
    pub outputs: Vec<Operand>,
    pub attributes: Vec<Attribute>,
    pub failure: Option<CString>,
}

/// As `tenport_operand_t` with its details.
#[derive(Clone, Debug, Default)]
pub struct Operand {
    pub id: u64,
    pub description: Desc,
    pub mesh: Option<Mesh>,
    /// One for each axis of the mesh.
    pub placements: Vec<Placement>,
    /// What the provider's functions get for this operand.
    pub runtime_data: usize,
    pub name: CString,
    pub direction: tenport_direction_t,
    pub unknown_shape: bool,
    pub alias_of: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Attribute {
    pub name: CString,
    /// Otherwise there is one value.
    pub is_list: bool,
    pub values: Values,
}

#[derive(Clone, Debug)]
pub enum Values {
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Texts(Vec<CString>),
}

/// What turns the kind of one value into that of a list.
pub(crate) const LIST: tenport_attribute_kind_t = TENPORT_ATTRIBUTE_INTS - TENPORT_ATTRIBUTE_INT;

output!(|text: *const c_char| -> Option<CString> { (!text.is_null()).then(|| CStr::from_ptr(text).into()) });
output!(|text: *const c_char| -> CString { Option::<CString>::from_c(text).unwrap_or_default() });
output!(|attribute: &tenport_attribute_t| -> Attribute {
    let (is_list, count, first) = (attribute.kind > LIST, attribute.count as usize, attribute.values);
    let values = match attribute.kind - LIST * i32::from(is_list) {
        TENPORT_ATTRIBUTE_INT => Values::Ints(lent(first.cast(), count).into()),
        TENPORT_ATTRIBUTE_FLOAT => Values::Floats(lent(first.cast(), count).into()),
        _ => {
            Values::Texts(lent::<*const c_char>(first.cast(), count).iter().map(|&text| Output::from_c(text)).collect())
        }
    };
    Self { name: Output::from_c(attribute.name), is_list, values }
});
output!(|operand: &tenport_operand_t| -> Operand {
    let (details, mesh) = (grown::<tenport_operand_details_t>(operand.extension.cast()), Mesh::share(operand.mesh));
    let axes = mesh.as_ref().map_or(0, Mesh::rank);
    let mut placements = lent(operand.placements, axes).to_vec();
    placements.resize(axes, Placement::default());
    Self {
        id: operand.id,
        description: Output::from_c(operand.desc),
        mesh,
        placements,
        runtime_data: operand.runtime_data as usize,
        name: Output::from_c(details.name),
        direction: details.direction,
        unknown_shape: details.unknown_shape != 0,
        alias_of: (details.is_alias != 0).then_some(details.alias_of),
    }
});
output!(|info: *const tenport_op_info_t| -> OpInfo {
    let (info, operands) = (&*info, |first, count| lent(first, count).iter().map(|at| Operand::from_c(at)).collect());
    Self {
        name: Output::from_c(info.name),
        scope: Output::from_c(info.scope),
        location: Output::from_c(info.location),
        debug_string: Output::from_c(info.debug_string),
        index: info.index,
        program_id: info.program_id,
        run_id: info.run_id,
        runtime_data: info.runtime_data as usize,
        inputs: operands(info.inputs, info.input_count),
        outputs: operands(info.outputs, info.output_count),
        attributes: lent(info.attributes, info.attribute_count).iter().map(|at| Attribute::from_c(at)).collect(),
        failure: Output::from_c(info.failure),
    }
});

/// The op that a callback is called for. Its operands are numbered through its inputs, and then through its outputs.
pub struct Op(pub(crate) *mut tenport_op_t);

argument!(|op: &Op| -> *const tenport_op_t { op.0 });
argument!(|op: &Op| -> *mut tenport_op_t { op.0 });

impl Op {
    /// # Safety
    /// The op's callback has not returned, and no other thread uses the op meanwhile.
    pub unsafe fn from_raw(handle: *mut tenport_op_t) -> Self {
        Self(handle)
    }

    pub fn as_ptr(&self) -> *mut tenport_op_t {
        self.0
    }

    methods! {
        pub fn point() -> tenport_hook_point_t = get tenport_op_point();
        pub fn info() -> OpInfo = get tenport_op_info();
    }

    /// The operand's values, gathered if they are sharded.
    ///
    /// # Safety
    /// Without `copy` the result may be the runtime's buffer, which is valid only until the callback returns.
    pub unsafe fn fetch(&self, operand: usize, copy: bool) -> Result<Tensor> {
        let fetch = if copy { tenport_op_snapshot } else { tenport_op_fetch };
        make!(fetch(self, self.operand(operand)?))
    }

    /// With every shard as it is.
    ///
    /// # Safety
    /// As for [`Self::fetch`].
    pub unsafe fn fetch_mesh(&self, operand: usize, copy: bool) -> Result<MeshTensor> {
        let fetch = if copy { tenport_op_snapshot_mesh } else { tenport_op_fetch_mesh };
        make!(fetch(self, self.operand(operand)?))
    }

    /// The runtime's own tensor for one device, without a download.
    ///
    /// # Safety
    /// It is valid only until the callback returns.
    pub unsafe fn borrow(&self, operand: usize, shard: usize) -> Result<Tensor> {
        make!(tenport_op_borrow(self, self.operand(operand)?, shard))
    }

    /// Gives the runtime other values, which are converted to the operand's dtype, layout and sharding.
    pub fn replace(&self, operand: usize, values: &AnyTensor) -> Result<()> {
        match values {
            AnyTensor::Single(tensor) => call!(tenport_op_replace(self, self.operand(operand)?, tensor)),
            AnyTensor::Mesh(spread) => call!(tenport_op_replace_mesh(self, self.operand(operand)?, spread)),
        }
    }

    fn operand(&self, number: usize) -> Result<*const tenport_operand_t> {
        // SAFETY: the op lends its info, and that its operands.
        let (inputs, outputs) = unsafe {
            let info = &*tenport_op_info(self.0);
            (lent(info.inputs, info.input_count), lent(info.outputs, info.output_count))
        };
        let found = inputs.iter().chain(outputs).nth(number).map(std::ptr::from_ref);
        found.ok_or_else(|| Error::new(TENPORT_NOT_FOUND, format!("the op has no operand {number}")))
    }
}
