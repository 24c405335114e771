//! Every exported function, one file per noun, in the header's order. The comments become the header's.
//!
//! Each function is unsafe for the one reason that `boundary` states, and holds no logic.
#![allow(non_camel_case_types, unsafe_op_in_unsafe_fn, clippy::missing_safety_doc)]

pub(crate) mod boundary;
mod numbers;

pub mod status;

pub mod library;

pub mod executor;

pub mod dtype;

pub mod desc;

pub mod layout;

pub mod tensor;

pub mod view;

pub mod convert;

pub mod lazy;

pub mod fold;

pub mod dlpack;

pub mod dltensor;

pub mod mesh;

pub mod mesh_tensor;

pub mod event;

pub mod context;

pub mod context_transfer;

pub mod backend;

pub mod pjrt;

pub mod packing;

pub mod conv;

pub mod conv_plan;

pub mod program;

pub mod compare;

pub mod checkpoint;

pub mod tensorbin;

pub mod callback;

pub mod attribute;

pub mod announcement;

pub mod op;

pub mod function;
pub mod hooks;

pub mod dump;

pub mod replay;

pub mod diff;
