use super::attribute::tenport_attribute_t;
use super::boundary::{Growable, array, lend, read_struct};
use super::callback::call_back;
use super::desc::{TENPORT_LAYOUT_DEFAULT, TENPORT_MAX_RANK, read_desc, tenport_desc_t};
use super::mesh::{read_sharding, tenport_mesh_t, tenport_placement_t};
use super::status::tenport_status_t;
use super::tensor::tenport_tensor_t;
use crate::error::{Result, ensure, error};
use crate::hooks::{Announcement, Attribute, Direction, Label, Operand, OperandLabel, Shards};
use crate::layout::Desc;
use crate::mesh::{Placement, Sharding};
use crate::tensor::TensorRef;
use std::ffi::{CStr, c_char, c_void};
use std::ptr;

/// What an op does with an operand. Later releases may add values.
pub type tenport_direction_t = i32;
/// An input is only read, and an output is only written.
pub const TENPORT_DIRECTION_PLAIN: tenport_direction_t = 0;
/// The op overwrites this input, so that afterwards it shows the new values. They are an output too, with a new id.
pub const TENPORT_DIRECTION_IN_PLACE: tenport_direction_t = 1;
/// The runtime cannot tell whether the op reads or writes it. It is listed among the inputs.
pub const TENPORT_DIRECTION_UNKNOWN: tenport_direction_t = 2;

/// What an operand's `extension` points at.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_operand_details_t {
    pub struct_size: usize,
    /// Such as "weight". It may be NULL.
    pub name: *const c_char,
    /// Whether the op also overwrites the operand.
    pub direction: tenport_direction_t,
    /// Nonzero if the dtype and shape are not known, as for some outputs before their op. `desc` is then any
    /// complete description without elements, and the data is unavailable.
    pub unknown_shape: u32,
    /// Nonzero if `alias_of` is set. In a callback, first ask
    /// `TENPORT_HAS_FIELD(details, tenport_operand_details_t, alias_of)`.
    pub is_alias: u64,
    /// The id of a value whose memory this operand shares, as a view of a KV cache shares the cache's. A diff then knows
    /// that an op which writes the one changes the other.
    pub alias_of: u64,
}

// SAFETY: integers and pointers only, without padding.
unsafe impl Growable for tenport_operand_details_t {}

/// An input or output of an op, without its data. It points at what the runtime keeps anyway.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_operand_t {
    /// The runtime's id for the value, the same in every op that names it, and no other value's within the run.
    pub id: u64,
    /// As tenport_desc_complete or a _describe call left it. On a mesh it describes the global tensor, or the
    /// first shard if an axis is per-device. For a device tensor it has the stored dtype or the logical one.
    pub desc: *const tenport_desc_t,
    /// NULL for a single tensor.
    pub mesh: *const tenport_mesh_t,
    /// One for each axis of `mesh`. NULL means per-device on all.
    pub placements: *const tenport_placement_t,
    /// The runtime's own, such as its buffer.
    pub runtime_data: *mut c_void,
    /// NULL, or a `const tenport_operand_details_t *`. Operands lie in arrays and cannot grow, but that can.
    pub extension: *const c_void,
}

/// An op, or a whole program with its arguments and results, as a runtime announces it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_op_info_t {
    pub struct_size: usize,
    /// Such as "ttnn.conv2d". In this and the next two strings, callbacks see "" for NULL.
    pub name: *const c_char,
    /// Where the op came from in the frontend's source.
    pub location: *const c_char,
    /// Any longer text, such as the op's line in the compiler's IR.
    pub debug_string: *const c_char,
    /// The op's position in its program.
    pub index: u64,
    /// The runtime's id for the program.
    pub program_id: u64,
    /// Tells runs of one program apart.
    pub run_id: u64,
    /// The runtime's own, such as its op object.
    pub runtime_data: *mut c_void,
    /// What the op reads, or a program's arguments.
    pub inputs: *const tenport_operand_t,
    /// The entries of `inputs`.
    pub input_count: usize,
    /// What the op writes, or a program's results.
    pub outputs: *const tenport_operand_t,
    /// The entries of `outputs`.
    pub output_count: usize,
    /// The part of the model that it belongs to, such as "layer1.0.conv1". Callbacks see "" for NULL.
    pub scope: *const c_char,
    /// The op's settings.
    pub attributes: *const tenport_attribute_t,
    /// The entries of `attributes`.
    pub attribute_count: usize,
    /// NULL, or after an op that failed, the runtime's message. Its outputs are then unavailable.
    pub failure: *const c_char,
}

// SAFETY: integers and pointers only, without padding.
unsafe impl Growable for tenport_op_info_t {}

/// Gives an operand's data by filling `shards`, which starts all NULL: one entry for a single tensor, else one
/// for each device of the mesh, left NULL where another process holds it.
///
/// The library releases every entry, also after a failure. The tensors may borrow the runtime's buffers, on the
/// host or on a device, until tenport_hooks_announce returns. TENPORT_UNAVAILABLE, or no entry at all, says that
/// there is no data, as for an output that is not computed yet.
pub type tenport_operand_fetch_t = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        operand: *const tenport_operand_t,
        shards: *mut *mut tenport_tensor_t,
        shard_count: usize,
    ) -> tenport_status_t,
>;

/// Makes `shards` the operand's contents, by copying them into the runtime's buffers or by retaining them.
///
/// They are new host tensors, already in the operand's dtype, layout and sharding. A NULL entry leaves that
/// device's shard as it is.
pub type tenport_operand_store_t = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        operand: *const tenport_operand_t,
        shards: *const *const tenport_tensor_t,
        shard_count: usize,
    ) -> tenport_status_t,
>;

/// How a runtime gives and takes operand data. Both functions run only when a callback asks, and only during
/// tenport_hooks_announce, so `user_data` is borrowed and has no destructor.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_operand_provider_t {
    pub struct_size: usize,
    /// NULL makes every operand unavailable.
    pub fetch: tenport_operand_fetch_t,
    /// NULL refuses every replacement.
    pub store: tenport_operand_store_t,
    /// The first argument of both functions.
    pub user_data: *mut c_void,
}

// SAFETY: integers and nullable pointers only, without padding.
unsafe impl Growable for tenport_operand_provider_t {}

/// A runtime's structs, checked. It lives only during the announcement, which keeps their pointers valid.
pub struct Announced {
    pub(super) point: u32,
    pub(super) info: tenport_op_info_t,
    provider: tenport_operand_provider_t,
}

/// The size of a description in version 1.0. Runtimes that were built then keep announcing those.
const FIRST_DESC_SIZE: usize = std::mem::offset_of!(tenport_desc_t, element_bits) + size_of::<u32>();

/// Callbacks read descriptions in place, so what they index by must be sound. The rest is checked on a fetch.
#[inline]
unsafe fn check_operands(operands: *const tenport_operand_t, count: usize, name: &str) -> Result<()> {
    for (index, operand) in array(operands, count, name)?.iter().enumerate() {
        if !operand.extension.is_null() {
            check_details(operand.extension.cast()).map_err(|error| error.context(format_args!("{name}[{index}]")))?;
        }
        let desc = operand.desc;
        let complete = !desc.is_null()
            && (*desc).struct_size >= FIRST_DESC_SIZE
            && (*desc).layout != TENPORT_LAYOUT_DEFAULT
            && (0..=(*desc).padded_rank).contains(&(*desc).rank)
            && (*desc).padded_rank <= TENPORT_MAX_RANK as i32;
        ensure!(complete, InvalidArgument, "{name}[{index}].desc is NULL or incomplete; see tenport_desc_complete");
    }
    Ok(())
}

unsafe fn check_details(details: *const tenport_operand_details_t) -> Result<()> {
    let tenport_operand_details_t { struct_size, direction, .. } = read_struct(details, "extension")?;
    let whole = struct_size >= std::mem::offset_of!(tenport_operand_details_t, unknown_shape) + size_of::<u32>();
    ensure!(whole, InvalidArgument, "extension->struct_size is {struct_size}; initialise the struct with TENPORT_INIT");
    let known = (TENPORT_DIRECTION_PLAIN..=TENPORT_DIRECTION_UNKNOWN).contains(&direction);
    ensure!(known, InvalidArgument, "direction is {direction}; it must be a TENPORT_DIRECTION_* value, 0 to 2");
    Ok(())
}

impl Announced {
    #[inline]
    pub(super) unsafe fn new(
        point: u32,
        info: *const tenport_op_info_t,
        provider: *const tenport_operand_provider_t,
    ) -> Result<Self> {
        let mut info = read_struct(info, "info")?;
        info.struct_size = size_of::<tenport_op_info_t>();
        for text in [&mut info.name, &mut info.scope, &mut info.location, &mut info.debug_string] {
            if text.is_null() {
                *text = c"".as_ptr();
            }
        }
        check_operands(info.inputs, info.input_count, "inputs")?;
        check_operands(info.outputs, info.output_count, "outputs")?;
        for (index, attribute) in array(info.attributes, info.attribute_count, "attributes")?.iter().enumerate() {
            attribute.check().map_err(|error| error.context(format_args!("attributes[{index}]")))?;
        }
        let provider = if provider.is_null() { Growable::zeroed() } else { read_struct(provider, "provider")? };
        Ok(Self { point, info, provider })
    }

    /// Which of the op's operands a callback points at.
    pub(super) fn locate(&self, operand: *const tenport_operand_t) -> Result<Operand> {
        let found = self.label().operands().find(|&candidate| ptr::eq(self.operand(candidate), operand));
        found.ok_or_else(|| error!(InvalidArgument, "operand must point into this op's inputs or outputs"))
    }

    fn details(&self, operand: Operand) -> Option<tenport_operand_details_t> {
        let details = self.operand(operand).extension;
        // SAFETY: `new` checked it.
        (!details.is_null()).then(|| unsafe { read_struct(details.cast(), "extension") }.ok()).flatten()
    }

    fn operand(&self, operand: Operand) -> &tenport_operand_t {
        // SAFETY: `new` checked both arrays, and an `Operand` comes from this op's label.
        unsafe {
            match operand {
                Operand::Input(index) => &*self.info.inputs.add(index),
                Operand::Output(index) => &*self.info.outputs.add(index),
            }
        }
    }
}

unsafe fn optional_text<'a>(text: *const c_char) -> Option<&'a CStr> {
    (!text.is_null()).then(|| CStr::from_ptr(text))
}

impl Announcement for Announced {
    fn label(&self) -> Label<'_> {
        let tenport_op_info_t { index, program_id, run_id, input_count, output_count, .. } = self.info;
        let texts = [self.info.name, self.info.scope, self.info.location, self.info.debug_string];
        // SAFETY: `new` left no NULL among them.
        let [name, scope, location, debug_string] = texts.map(|text| unsafe { CStr::from_ptr(text) });
        // SAFETY: it is NULL or a C string.
        let failure = unsafe { optional_text(self.info.failure) };
        Label { name, scope, location, debug_string, failure, index, program_id, run_id, input_count, output_count }
    }

    fn attributes(&self) -> Vec<(String, Attribute)> {
        // SAFETY: `new` checked each of them.
        (0..self.info.attribute_count).map(|index| unsafe { (*self.info.attributes.add(index)).read() }).collect()
    }

    fn operand_label(&self, operand: Operand) -> OperandLabel<'_> {
        let details = self.details(operand);
        let direction = match details.map(|details| details.direction) {
            Some(TENPORT_DIRECTION_IN_PLACE) => Direction::InPlace,
            Some(TENPORT_DIRECTION_UNKNOWN) => Direction::Unknown,
            _ => Direction::Plain,
        };
        // SAFETY: it is NULL or a C string.
        let name = details.and_then(|details| unsafe { optional_text(details.name) });
        let alias_of = details.filter(|details| details.is_alias != 0).map(|details| details.alias_of);
        OperandLabel { name: name.unwrap_or_default(), direction, alias_of }
    }

    fn id(&self, operand: Operand) -> u64 {
        self.operand(operand).id
    }

    fn device_id(&self, operand: Operand) -> i32 {
        // SAFETY: `new` checked the description.
        unsafe { (*self.operand(operand).desc).device.device_id }
    }

    fn desc(&self, operand: Operand) -> Result<Desc> {
        let known = self.details(operand).is_none_or(|details| details.unknown_shape == 0);
        ensure!(known, Unavailable, "its shape is not known");
        // SAFETY: as above.
        unsafe { read_desc(self.operand(operand).desc, "desc") }
    }

    fn sharding(&self, operand: Operand) -> Result<Option<Sharding>> {
        let &tenport_operand_t { mesh, placements, .. } = self.operand(operand);
        // SAFETY: the runtime keeps both alive during the announcement.
        (!mesh.is_null()).then(|| unsafe { read_sharding(mesh, placements, Placement::PerDevice) }).transpose()
    }

    fn fetch(&self, operand: Operand, shard_count: usize) -> Result<Shards> {
        let fetch = self.provider.fetch.ok_or_else(|| error!(Unavailable, "the runtime provides no data"))?;
        let mut handles = vec![ptr::null_mut(); shard_count];
        let (user_data, operand) = (self.provider.user_data, self.operand(operand));
        // SAFETY: the call follows `tenport_operand_fetch_t`.
        let outcome = call_back(|| unsafe { fetch(user_data, operand, handles.as_mut_ptr(), shard_count) });
        // SAFETY: each entry is NULL or a reference that is now ours.
        let take =
            |handle: *mut tenport_tensor_t| (!handle.is_null()).then(|| unsafe { TensorRef::from_raw(handle.cast()) });
        let shards = handles.into_iter().map(take).collect();
        outcome.map(|()| shards)
    }

    fn store(&self, operand: Operand, shards: &Shards) -> Result<()> {
        let store = self.provider.store.ok_or_else(|| error!(Unsupported, "the runtime takes no replacements here"))?;
        let handles: Vec<_> = shards.iter().map(|shard| shard.as_ref().map(lend).unwrap_or_default()).collect();
        // SAFETY: the call follows `tenport_operand_store_t`.
        call_back(|| unsafe { store(self.provider.user_data, self.operand(operand), handles.as_ptr(), handles.len()) })
    }
}
