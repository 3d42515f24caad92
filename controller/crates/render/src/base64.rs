//! Decodes base 64 by Go's rules, which Helm and the API server both follow.

use std::sync::LazyLock;

use data_encoding::{BASE64, Encoding};

static LENIENT: LazyLock<Encoding> = LazyLock::new(|| {
    let mut rules = BASE64.specification();
    rules.ignore.push_str("\r\n");
    rules.check_trailing_bits = false;
    rules.encoding().expect("line breaks are not in the alphabet")
});

/// The bytes that `text` encodes. Padding is required. Line breaks, and stray bits in the last character, are ignored.
pub fn decode_base64(text: &[u8]) -> Option<Vec<u8>> {
    // The library would read on after the padding, where Go refuses any more data.
    let padding = &text[memchr::memchr(b'=', text).unwrap_or(text.len())..];
    if !padding.iter().all(|byte| b"=\r\n".contains(byte)) {
        return None;
    }
    LENIENT.decode(text).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_go_accepts_is_decoded() {
        for text in ["QQ==", "QR==", "Q\nQ=\r\n=\n"] {
            assert_eq!(decode_base64(text.as_bytes()).unwrap(), b"A", "{text:?}");
        }
        for text in ["QQ", "QQ=", "QQ===", "QQ======", "QQ==QQ==", "Q===", "====", "QQ== "] {
            assert_eq!(decode_base64(text.as_bytes()), None, "{text:?}");
        }
    }
}
