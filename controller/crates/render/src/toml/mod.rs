//! TOML as Helm's `toToml` writes it and `fromToml` reads it.

mod emit;
mod parse;

pub(crate) use emit::emit;
pub(crate) use parse::parse;

fn is_bare_key_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}
