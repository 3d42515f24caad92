//! Numbers and quoted strings in Go's syntax, both ways.

mod float;
mod number;
mod quote;

pub use float::format_float;
pub use number::{format_int, parse_float, parse_int, parse_uint};
pub use quote::quote;
pub(crate) use quote::{quote_with, unquote, unquote_rune};
