use super::announcement::*;
use super::attribute::*;
use super::boundary::{Growable, guard, into_handle, lend, object};
use super::checkpoint::read_path;
use super::desc::tenport_desc_t;
use super::hooks::tenport_hooks_t;
use super::mesh::tenport_placement_t;
use super::op::TENPORT_HOOK_AFTER_OP;
use super::status::{TENPORT_OK, tenport_status_t};
use super::tensor::tenport_tensor_t;
use crate::dtype::DType;
use crate::dump::{DumpReader, OpRecord, OperandRecord, Outline};
use crate::error::{Result, ensure, error};
use crate::feature;
use crate::hooks::{Attribute, Operand, Shards};
use crate::layout::{Arrangement, Desc};
use crate::mesh::AnyTensor;
use crate::tensor::Memory;
use std::any::Any;
use std::ffi::{c_char, c_void};
use std::ptr;

/// Announces the ops of a dump again, in order, at TENPORT_HOOK_AFTER_OP. `path` is the dump's folder, or one
/// run's `.jsonl` file. Values that the dump lacks are unavailable, and replacements are refused.
///
/// Errors: TENPORT_NOT_FOUND, TENPORT_IO_ERROR, TENPORT_BAD_FILE (also a dump without ops), TENPORT_INVALID_ARGUMENT (a
/// folder with several runs), TENPORT_UNSUPPORTED (a newer format), and the status of a callback that stops
/// the program.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_hooks_replay(hooks: *mut tenport_hooks_t, path: *const c_char) -> tenport_status_t {
    guard(|| {
        feature::FILES.require()?;
        let hooks = object(hooks, "hooks")?;
        let dump = DumpReader::open(read_path(path, "path")?)?;
        let provider = tenport_operand_provider_t {
            struct_size: size_of::<tenport_operand_provider_t>(),
            fetch: Some(fetch),
            ..Growable::zeroed()
        };
        for (position, op) in dump.ops().iter().enumerate() {
            let mut pointees = Pointees::default();
            let info = pointees
                .op(op, |operand, record| record.has_values().then(|| dump.load(position, operand)).transpose())?;
            hooks.announce(TENPORT_HOOK_AFTER_OP, Announced::new(TENPORT_HOOK_AFTER_OP, &info, &provider)?)?;
        }
        Ok(())
    })
}

unsafe extern "C" fn fetch(
    _: *mut c_void,
    operand: *const tenport_operand_t,
    out: *mut *mut tenport_tensor_t,
    count: usize,
) -> tenport_status_t {
    let shards = &*(*operand).runtime_data.cast::<Shards>();
    for (index, shard) in shards.iter().take(count).enumerate() {
        out.add(index).write(shard.clone().map(into_handle).unwrap_or_default());
    }
    TENPORT_OK
}

/// Keeps alive what an op's C structs point at.
#[derive(Default)]
pub(super) struct Pointees(Vec<Box<dyn Any>>);

impl Pointees {
    fn list<T: 'static>(&mut self, values: impl IntoIterator<Item = T>) -> *const T {
        let values: Vec<_> = values.into_iter().collect();
        let start = values.as_ptr();
        self.0.push(Box::new(values));
        start
    }

    fn text(&mut self, text: &str) -> *const c_char {
        self.list(text.bytes().chain([0])).cast()
    }

    pub(super) fn op(
        &mut self,
        op: &OpRecord,
        load: impl Fn(Operand, &OperandRecord) -> Result<Option<AnyTensor>>,
    ) -> Result<tenport_op_info_t> {
        let operands = op.operands().map(|(operand, record)| self.operand(record, load(operand, record)?));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let attributes = op.attributes.iter().map(|(name, value)| self.attribute(name, value));
        let (attributes, inputs) = (attributes.collect::<Result<Vec<_>>>()?, self.list(operands));
        Ok(tenport_op_info_t {
            struct_size: size_of::<tenport_op_info_t>(),
            name: self.text(&op.name),
            location: self.text(&op.location),
            debug_string: self.text(&op.debug_string),
            index: op.index,
            program_id: op.program_id,
            run_id: op.run_id,
            runtime_data: ptr::null_mut(),
            inputs,
            input_count: op.inputs.len(),
            outputs: inputs.wrapping_add(op.inputs.len()),
            output_count: op.outputs.len(),
            scope: self.text(&op.scope),
            attributes: self.list(attributes),
            attribute_count: op.attributes.len(),
            failure: op.failure.as_ref().map_or(ptr::null(), |failure| self.text(failure)),
        })
    }

    fn operand(&mut self, record: &OperandRecord, values: Option<AnyTensor>) -> Result<tenport_operand_t> {
        let placeholder = Outline { dtype: DType::UINT8, shape: vec![0] };
        let &Outline { dtype, ref shape } = record.outline.as_ref().unwrap_or(&placeholder);
        let (mut mesh, mut placements) = (ptr::null(), ptr::null());
        let (desc, shards) = match values {
            None => {
                // Blocks that lay along another dimension than the last have no row-major description.
                let dense = |dtype: DType| Desc::dense(dtype.into(), shape, Arrangement::default_for(dtype));
                let desc = dense(dtype).or_else(|_| dense(dtype.decoded()));
                (desc.map_err(|error| error!(BadFile, "operand {} is damaged: {error}", record.id))?, Vec::new())
            }
            Some(AnyTensor::Single(tensor)) => (tensor.desc().clone(), vec![Some(tensor)]),
            Some(AnyTensor::Mesh(tensor)) => {
                mesh = lend(tensor.sharding().mesh());
                placements = self.list((0..).map_while(|axis| tenport_placement_t::of(tensor.sharding(), axis)));
                self.list([tensor.clone()]);
                (tensor.model().desc().with_shape(shape)?, tensor.shards().to_vec())
            }
        };
        let details = tenport_operand_details_t {
            struct_size: size_of::<tenport_operand_details_t>(),
            name: self.text(&record.name),
            direction: record.direction as tenport_direction_t,
            unknown_shape: record.outline.is_none().into(),
            is_alias: record.alias_of.is_some().into(),
            alias_of: record.alias_of.unwrap_or(0),
        };
        Ok(tenport_operand_t {
            id: record.id,
            desc: self.list([tenport_desc_t::new(&desc, Memory::host(ptr::null_mut()))]),
            mesh,
            placements,
            runtime_data: self.list::<Shards>([shards]).cast_mut().cast(),
            extension: self.list([details]).cast(),
        })
    }

    fn attribute(&mut self, name: &str, value: &Attribute) -> Result<tenport_attribute_t> {
        let mut texts = |texts: &[String]| {
            let pointers: Vec<_> = texts.iter().map(|text| self.text(text)).collect();
            self.list(pointers).cast()
        };
        let (kind, count, values) = match value {
            Attribute::Int(value) => (TENPORT_ATTRIBUTE_INT, 1, ptr::from_ref(value).cast()),
            Attribute::Float(value) => (TENPORT_ATTRIBUTE_FLOAT, 1, ptr::from_ref(value).cast()),
            Attribute::String(value) => (TENPORT_ATTRIBUTE_STRING, 1, texts(std::slice::from_ref(value))),
            Attribute::Ints(values) => (TENPORT_ATTRIBUTE_INTS, values.len(), values.as_ptr().cast()),
            Attribute::Floats(values) => (TENPORT_ATTRIBUTE_FLOATS, values.len(), values.as_ptr().cast()),
            Attribute::Strings(values) => (TENPORT_ATTRIBUTE_STRINGS, values.len(), texts(values)),
        };
        ensure!(u32::try_from(count).is_ok(), BadFile, "attribute {name:?} has {count} values");
        Ok(tenport_attribute_t { name: self.text(name), kind, count: count as u32, values })
    }
}
