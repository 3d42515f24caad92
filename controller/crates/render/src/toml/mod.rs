//! TOML as Helm's `toToml` writes it and `fromToml` reads it.

mod emit;
mod parse;

pub(crate) use emit::emit;
pub(crate) use parse::parse;
