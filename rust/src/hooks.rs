use crate::call::{Argument, c_path, c_string, hand_over, lent};
use crate::op::LIST;
use crate::{Error, Op, OpInfo, Result, Tensor, Values, status_of};
use std::ffi::c_void;
use std::path::Path;
use std::ptr;
use tenport_sys::*;

handle! {
    /// A registry of op callbacks. A subscription is known by its id.
    Hooks, tenport_hooks_t, tenport_hooks_retain, tenport_hooks_release
}

/// One entry for a single tensor, or else one for each device of the mesh.
pub type Shards = Vec<Option<Tensor>>;

/// How a runtime gives and takes an operand's data. Both functions get the operand's `runtime_data`.
pub struct Provider<'a> {
    /// No entries at all say that there is no data.
    pub fetch: &'a (dyn Fn(usize) -> Result<Shards> + Sync),
    /// `None` refuses every replacement.
    pub store: Option<&'a (dyn Fn(usize, Shards) -> Result<()> + Sync)>,
}

impl Hooks {
    pub fn new() -> Result<Self> {
        make!(tenport_hooks_create())
    }

    /// The registry of the whole process.
    pub fn global() -> Self {
        get!(tenport_hooks_retain(tenport_hooks_global().cast_const()))
    }

    methods! {
        /// `points` is an OR of `TENPORT_HOOK_*`.
        pub fn is_listening(points: tenport_hook_point_t) -> bool = get tenport_hooks_is_listening(points);
        pub fn unsubscribe(id: u64) -> Result<()> = call tenport_hooks_unsubscribe(id);
        /// Announces the ops of a dump again.
        pub fn replay(path: &Path) -> Result<()> = call tenport_hooks_replay(&c_path(path)?);
    }

    /// The callback runs on the thread that announces, and its error stops the program.
    pub fn subscribe<F: Fn(&Op) -> Result<()> + Send + Sync + 'static>(&self, points: u32, callback: F) -> Result<u64> {
        unsafe extern "C" fn run<F: Fn(&Op) -> Result<()>>(callback: *mut c_void, op: *mut tenport_op_t) -> i32 {
            // SAFETY: the library passes on what it was handed.
            status_of(unsafe { &*callback.cast::<F>() }(&Op(op)))
        }
        hand_over(callback, |data, drop| make!(tenport_hooks_subscribe(self, points, Some(run::<F> as _), data, drop)))
    }

    /// Saves the operands of each op whose name or scope matches a shell pattern.
    pub fn subscribe_dump(&self, folder: &Path, filter: Option<&str>, mode: tenport_dump_mode_t) -> Result<u64> {
        let filter = filter.map(c_string).transpose()?;
        let options = tenport_dump_options_t { filter: filter.as_ref().to_c(), mode, ..Default::default() };
        make!(tenport_hooks_subscribe_dump_with(self, &c_path(folder)?, &raw const options))
    }

    /// Calls the subscribers of one point. Ask [`Self::is_listening`] before making the `OpInfo`.
    pub fn announce(&self, point: tenport_hook_point_t, op: &OpInfo, provider: &Provider) -> Result<()> {
        // It has room for all, so it does not move once it has been pointed at.
        let mut details = Vec::with_capacity(op.inputs.len() + op.outputs.len());
        let (mut operands, mut texts) = (Vec::new(), Vec::<Vec<_>>::new());
        for operand in op.inputs.iter().chain(&op.outputs) {
            details.push(tenport_operand_details_t {
                name: operand.name.as_ptr(),
                direction: operand.direction,
                unknown_shape: operand.unknown_shape.into(),
                is_alias: operand.alias_of.is_some().into(),
                alias_of: operand.alias_of.unwrap_or(0),
                ..Default::default()
            });
            let placements = operand.mesh.as_ref().map(|mesh| mesh.one_each(Some(&operand.placements))).transpose()?;
            operands.push(tenport_operand_t {
                id: operand.id,
                desc: (&operand.description).to_c(),
                mesh: operand.mesh.as_ref().to_c(),
                placements: placements.flatten().to_c(),
                runtime_data: operand.runtime_data as _,
                extension: details.as_ptr().wrapping_add(operands.len()).cast(),
            });
        }
        let attributes = Vec::from_iter(op.attributes.iter().map(|attribute| {
            let (kind, count, values) = match &attribute.values {
                Values::Ints(list) => (TENPORT_ATTRIBUTE_INT, list.len(), list.as_ptr().cast()),
                Values::Floats(list) => (TENPORT_ATTRIBUTE_FLOAT, list.len(), list.as_ptr().cast()),
                Values::Texts(list) => {
                    texts.push(list.iter().map(|text| text.as_ptr()).collect());
                    (TENPORT_ATTRIBUTE_STRING, list.len(), texts[texts.len() - 1].as_ptr().cast())
                }
            };
            let kind = kind + LIST * i32::from(attribute.is_list || count != 1);
            tenport_attribute_t { name: attribute.name.as_ptr(), kind, count: count as u32, values }
        }));
        let (inputs, outputs) = operands.split_at(op.inputs.len());
        let info = tenport_op_info_t {
            struct_size: size_of::<tenport_op_info_t>(),
            name: op.name.as_ptr(),
            scope: op.scope.as_ptr(),
            location: op.location.as_ptr(),
            debug_string: op.debug_string.as_ptr(),
            index: op.index,
            program_id: op.program_id,
            run_id: op.run_id,
            runtime_data: op.runtime_data as _,
            inputs: inputs.as_ptr(),
            input_count: inputs.len(),
            outputs: outputs.as_ptr(),
            output_count: outputs.len(),
            attributes: attributes.as_ptr(),
            attribute_count: attributes.len(),
            failure: op.failure.as_ref().to_c(),
        };
        let table = tenport_operand_provider_t {
            fetch: Some(fetch),
            store: provider.store.and(Some(store as _)),
            user_data: ptr::from_ref(provider).cast_mut().cast(),
            ..Default::default()
        };
        call!(tenport_hooks_announce(self, point, &raw const info, &raw const table))
    }
}

type Handles = *mut *mut tenport_tensor_t;

unsafe extern "C" fn fetch(from: *mut c_void, operand: *const tenport_operand_t, out: Handles, count: usize) -> i32 {
    // SAFETY: `announce` gave the provider, and the library lends the operand.
    let shards = unsafe { ((*from.cast::<Provider>()).fetch)((*operand).runtime_data as usize) };
    // SAFETY: there is room for `count` references.
    status_of(shards.and_then(|shards| unsafe { give(shards, out, count) }))
}

unsafe extern "C" fn store(
    to: *mut c_void,
    operand: *const tenport_operand_t,
    shards: *const *const tenport_tensor_t,
    count: usize,
) -> tenport_status_t {
    // SAFETY: `announce` gave the provider, and the library lends the rest.
    status_of(unsafe {
        let shards = lent(shards, count).iter().map(|&shard| Tensor::share(shard)).collect();
        (*to.cast::<Provider>()).store.map_or(Ok(()), |store| store((*operand).runtime_data as usize, shards))
    })
}

/// Passes no tensors to C, or else `count` of them.
///
/// # Safety
/// `out` has `count` NULL entries.
pub(crate) unsafe fn give(tensors: Shards, out: Handles, count: usize) -> Result<()> {
    if !tensors.is_empty() && tensors.len() != count {
        return Err(Error::invalid(format!("there are {} tensors, where {count} are due", tensors.len())));
    }
    // SAFETY: an `Option<Tensor>` is laid out as a nullable handle.
    (0..).zip(tensors).for_each(|(at, tensor)| unsafe { out.cast::<Option<Tensor>>().add(at).write(tensor) });
    Ok(())
}
