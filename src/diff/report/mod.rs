//! A diff for a terminal, for a program, and as a page.

mod charts;
mod html;
mod json;
mod text;

pub use html::html;
pub use json::json;
pub use text::text;
