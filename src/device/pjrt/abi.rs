//! The part of PJRT's C API that transfers need. tests/pjrt_abi.rs holds it to the official header.
#![allow(non_camel_case_types)]
// That test includes this file, and is alone in using some of it.
#![cfg_attr(test, allow(dead_code))]

use std::ffi::{c_char, c_int, c_void};

/// Any of PJRT's opaque objects.
pub type Opaque = *mut c_void;

/// A struct's name, its size, and each field's name, offset and size.
#[cfg(test)]
pub type StructLayout = (&'static str, usize, &'static [(&'static str, usize, usize)]);

/// The arguments of one function in the table.
pub trait Call {
    const NAME: &'static str;
    /// Its place among the table's functions.
    const SLOT: usize;
}

macro_rules! structs {
    ($($name:ident $(= $function:ident @ $slot:literal)? { $($field:ident: $type:ty),* })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub struct $name {
                pub struct_size: usize,
                pub extension_start: Opaque,
                $(pub $field: $type),*
            }

            impl Default for $name {
                fn default() -> Self {
                    // SAFETY: every field is a number, a raw pointer or an optional function.
                    Self { struct_size: size_of::<Self>(), ..unsafe { std::mem::zeroed() } }
                }
            }

            $(impl Call for $name {
                const NAME: &'static str = concat!("PJRT_", stringify!($function));
                const SLOT: usize = $slot;
            })?
        )*

        #[cfg(test)]
        pub const STRUCTS: &[StructLayout] = &[$((
            concat!("PJRT_", stringify!($name)),
            size_of::<$name>(),
            &[$((stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>())),*],
        )),*];

        #[cfg(test)]
        pub const SLOTS: &[(&str, usize)] = &[$($((concat!("PJRT_", stringify!($function)), $slot),)?)*];
    };
}

/// The start of the table. Its functions follow.
#[repr(C)]
pub struct Api {
    pub struct_size: usize,
    pub extension_start: Opaque,
    pub pjrt_api_version: Api_Version,
}

structs! {
    Api_Version { major_version: c_int, minor_version: c_int }
    // `int64_value` stands for a union of that size.
    NamedValue { name: *const c_char, name_size: usize, r#type: c_int, int64_value: i64, value_size: usize }
    Buffer_MemoryLayout_Tiled {
        minor_to_major: *const i64, minor_to_major_size: usize, tile_dims: *const i64, tile_dim_sizes: *const usize,
        num_tiles: usize
    }
    Buffer_MemoryLayout_Strides { byte_strides: *const i64, num_byte_strides: usize }
    // `tiled` is the largest member of a union.
    Buffer_MemoryLayout { tiled: Buffer_MemoryLayout_Tiled, r#type: c_int }

    Error_Destroy_Args = Error_Destroy @ 0 { error: Opaque }
    Error_Message_Args = Error_Message @ 1 { error: Opaque, message: *const c_char, message_size: usize }
    Error_GetCode_Args = Error_GetCode @ 2 { error: Opaque, code: c_int }
    Plugin_Initialize_Args = Plugin_Initialize @ 3 {}
    Event_Destroy_Args = Event_Destroy @ 5 { event: Opaque }
    Event_Await_Args = Event_Await @ 8 { event: Opaque }
    Event_OnReady_Args = Event_OnReady @ 9 {
        event: Opaque, callback: Option<unsafe extern "C" fn(Opaque, *mut c_void)>, user_arg: *mut c_void
    }
    Client_Create_Args = Client_Create @ 10 {
        create_options: *const NamedValue, num_options: usize, kv_get_callback: Opaque, kv_get_user_arg: Opaque,
        kv_put_callback: Opaque, kv_put_user_arg: Opaque, client: Opaque, kv_try_get_callback: Opaque,
        kv_try_get_user_arg: Opaque
    }
    Client_Destroy_Args = Client_Destroy @ 11 { client: Opaque }
    Client_PlatformName_Args = Client_PlatformName @ 12 {
        client: Opaque, platform_name: *const c_char, platform_name_size: usize
    }
    Client_AddressableDevices_Args = Client_AddressableDevices @ 16 {
        client: Opaque, addressable_devices: *const Opaque, num_addressable_devices: usize
    }
    Client_BufferFromHostBuffer_Args = Client_BufferFromHostBuffer @ 22 {
        client: Opaque, data: *const c_void, r#type: c_int, dims: *const i64, num_dims: usize,
        byte_strides: *const i64, num_byte_strides: usize, host_buffer_semantics: c_int, device: Opaque,
        memory: Opaque, device_layout: *mut Buffer_MemoryLayout, done_with_host_buffer: Opaque, buffer: Opaque
    }
    DeviceDescription_ToString_Args = DeviceDescription_ToString @ 28 {
        device_description: Opaque, to_string: *const c_char, to_string_size: usize
    }
    Device_GetDescription_Args = Device_GetDescription @ 29 { device: Opaque, device_description: Opaque }
    Device_LocalHardwareId_Args = Device_LocalHardwareId @ 31 { device: Opaque, local_hardware_id: c_int }
    Buffer_Destroy_Args = Buffer_Destroy @ 58 { buffer: Opaque }
    Buffer_ElementType_Args = Buffer_ElementType @ 59 { buffer: Opaque, r#type: c_int }
    Buffer_Dimensions_Args = Buffer_Dimensions @ 60 { buffer: Opaque, dims: *const i64, num_dims: usize }
    Buffer_DynamicDimensionIndices_Args = Buffer_DynamicDimensionIndices @ 62 {
        buffer: Opaque, dynamic_dim_indices: *const usize, num_dynamic_dims: usize
    }
    Buffer_GetMemoryLayout_Args = Buffer_GetMemoryLayout @ 63 { buffer: Opaque, layout: Buffer_MemoryLayout }
    Buffer_Device_Args = Buffer_Device @ 65 { buffer: Opaque, device: Opaque }
    Buffer_CopyToDevice_Args = Buffer_CopyToDevice @ 69 { buffer: Opaque, dst_device: Opaque, dst_buffer: Opaque }
    Buffer_ToHostBuffer_Args = Buffer_ToHostBuffer @ 70 {
        src: Opaque, host_layout: *mut Buffer_MemoryLayout, dst: *mut c_void, dst_size: usize, event: Opaque
    }
    Buffer_ReadyEvent_Args = Buffer_ReadyEvent @ 72 { buffer: Opaque, event: Opaque }
    Buffer_IncreaseExternalReferenceCount_Args = Buffer_IncreaseExternalReferenceCount @ 74 { buffer: Opaque }
    Buffer_DecreaseExternalReferenceCount_Args = Buffer_DecreaseExternalReferenceCount @ 75 { buffer: Opaque }
    Buffer_OpaqueDeviceMemoryDataPointer_Args = Buffer_OpaqueDeviceMemoryDataPointer @ 76 {
        buffer: Opaque, device_memory_ptr: *mut c_void
    }
    Client_CreateViewOfDeviceBuffer_Args = Client_CreateViewOfDeviceBuffer @ 93 {
        client: Opaque, device_buffer_ptr: *mut c_void, dims: *const i64, num_dims: usize, element_type: c_int,
        layout: *mut Buffer_MemoryLayout, device: Opaque,
        on_delete_callback: Option<unsafe extern "C" fn(*mut c_void, *mut c_void)>,
        on_delete_callback_arg: *mut c_void, stream: isize, buffer: Opaque, memory: Opaque
    }
    Buffer_CopyRawToHost_Args = Buffer_CopyRawToHost @ 100 {
        buffer: Opaque, dst: *mut c_void, offset: i64, transfer_size: i64, event: Opaque
    }
}

macro_rules! constants {
    ($($name:ident = $c_name:ident = $value:literal),*) => {
        $(pub const $name: c_int = $value;)*
        #[cfg(test)]
        pub const CONSTANTS: &[(&str, c_int)] = &[$((stringify!($c_name), $value)),*];
    };
}

constants!(
    MAJOR_VERSION = PJRT_API_MAJOR = 0,
    INVALID_ARGUMENT = PJRT_Error_Code_INVALID_ARGUMENT = 3,
    RESOURCE_EXHAUSTED = PJRT_Error_Code_RESOURCE_EXHAUSTED = 8,
    UNIMPLEMENTED = PJRT_Error_Code_UNIMPLEMENTED = 12,
    VALUE_STRING = PJRT_NamedValue_kString = 0,
    VALUE_INT64 = PJRT_NamedValue_kInt64 = 1,
    VALUE_INT64_LIST = PJRT_NamedValue_kInt64List = 2,
    VALUE_FLOAT = PJRT_NamedValue_kFloat = 3,
    VALUE_BOOL = PJRT_NamedValue_kBool = 4,
    ONLY_DURING_CALL = PJRT_HostBufferSemantics_kImmutableOnlyDuringCall = 0,
    UNTIL_TRANSFER_COMPLETES = PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes = 1,
    LAYOUT_TILED = PJRT_Buffer_MemoryLayout_Type_Tiled = 0,
    LAYOUT_STRIDES = PJRT_Buffer_MemoryLayout_Type_Strides = 1,
    TYPE_U8 = PJRT_Buffer_Type_U8 = 6
);

/// The suffix and value of each `PJRT_Buffer_Type`, and the DLPack code and bits that it stands for.
pub const TYPES: &[(&str, c_int, u8, u8)] = &[
    ("F32", 11, 2, 32),
    ("BF16", 13, 4, 16),
    ("F16", 10, 2, 16),
    ("F64", 12, 2, 64),
    ("PRED", 1, 6, 8),
    ("S8", 2, 0, 8),
    ("S16", 3, 0, 16),
    ("S32", 4, 0, 32),
    ("S64", 5, 0, 64),
    ("U8", 6, 1, 8),
    ("U16", 7, 1, 16),
    ("U32", 8, 1, 32),
    ("U64", 9, 1, 64),
    ("C64", 14, 5, 64),
    ("C128", 15, 5, 128),
    ("F8E5M2", 16, 12, 8),
    ("F8E4M3FN", 17, 10, 8),
    ("F8E4M3B11FNUZ", 18, 9, 8),
    ("F8E5M2FNUZ", 19, 13, 8),
    ("F8E4M3FNUZ", 20, 11, 8),
    ("S4", 21, 0, 4),
    ("U4", 22, 1, 4),
    ("S2", 24, 0, 2),
    ("U2", 25, 1, 2),
    ("F8E4M3", 26, 8, 8),
    ("F8E3M4", 27, 7, 8),
    ("F8E8M0FNU", 28, 14, 8),
    ("F4E2M1FN", 29, 17, 4),
];
