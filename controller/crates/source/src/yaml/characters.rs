//! Decodes a stream of bytes into the characters that the YAML parser is to see.
//!
//! The text is UTF-8, unless a byte order mark says UTF-16. Bytes that do not decode become U+FFFD.

use std::cell::Cell;
use std::io::Read;
use std::rc::Rc;

use crate::limits::YAML_NODE;

const READ_BYTES: usize = 1 << 16;

/// Appends the text of some bytes. If they end in what may be part of a character, it says how many bytes that is.
type Decode = fn(&[u8], &mut String) -> usize;

pub(super) struct Characters<R> {
    input: R,
    /// Chosen when the first bytes have been read.
    decode: Option<Decode>,
    /// The start of a character that the last read cut in two.
    partial: Vec<u8>,
    text: String,
    at: usize,
    recent: [char; 3],
    pending: Rc<Cell<u64>>,
}

impl<R: Read> Characters<R> {
    /// Bytes are added to `pending` as they are read, and the input fails once that passes the limit of a node.
    pub fn new(input: R, pending: Rc<Cell<u64>>) -> Self {
        Characters {
            input,
            decode: None,
            partial: Vec::new(),
            text: String::new(),
            at: 0,
            recent: [' '; 3],
            pending,
        }
    }

    fn refill(&mut self) -> Result<(), String> {
        let read = self
            .input
            .by_ref()
            .take(READ_BYTES as u64)
            .read_to_end(&mut self.partial)
            .map_err(|error| error.to_string())?;
        self.pending.set(self.pending.get() + read as u64);
        YAML_NODE.check(self.pending.get()).map_err(|error| error.to_string())?;
        let is_first = self.decode.is_none();
        let decode = self.decode.get_or_insert(match self.partial[..] {
            [0xff, 0xfe, ..] => |bytes, text| decode_utf16(bytes, u16::from_le_bytes, text),
            [0xfe, 0xff, ..] => |bytes, text| decode_utf16(bytes, u16::from_be_bytes, text),
            _ => decode_utf8,
        });
        self.text.clear();
        let mut undecided = decode(&self.partial, &mut self.text);
        if read < READ_BYTES {
            undecided = 0;
        } else if undecided > 0 {
            // The next read may complete the character, so its U+FFFD is taken back.
            self.text.pop();
        }
        self.partial.drain(..self.partial.len() - undecided);
        let has_mark = is_first && self.text.starts_with('\u{feff}');
        self.at = if has_mark { '\u{feff}'.len_utf8() } else { 0 };
        Ok(())
    }
}

fn decode_utf8(bytes: &[u8], text: &mut String) -> usize {
    let mut invalid = 0;
    for chunk in bytes.utf8_chunks() {
        invalid = chunk.invalid().len();
        text.push_str(chunk.valid());
        text.extend((invalid > 0).then_some(char::REPLACEMENT_CHARACTER));
    }
    invalid
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16, text: &mut String) -> usize {
    let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(unit).collect();
    text.push_str(&String::from_utf16_lossy(&units));
    if matches!(units.last(), Some(0xd800..0xdc00)) { 2 } else { 0 }
}

impl<R: Read> Iterator for Characters<R> {
    type Item = Result<char, granit_parser::ErrorKind>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.at == self.text.len()
            && let Err(message) = self.refill()
        {
            return Some(Err(granit_parser::ErrorKind::InputDecoding { message }));
        }
        let character = self.text[self.at..].chars().next()?;
        self.at += character.len_utf8();
        let before = self.recent;
        self.recent = [before[1], before[2], character];
        // Helm accepts these in a JSON string, and a YAML parser does not. No field that is used can hold one.
        Some(Ok(match (before, character) {
            (_, '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}') => ' ',
            // An escaped surrogate, which may lack its other half, becomes an ordinary escape.
            (['\\', 'u', 'd' | 'D'], '8' | '9' | 'a'..='f' | 'A'..='F') => '0',
            _ => character,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(bytes: &[u8]) -> String {
        Characters::new(bytes, Rc::default()).map(|character| character.unwrap()).collect()
    }

    #[test]
    fn a_character_that_two_reads_share_stays_whole() {
        for padding in 0..4 {
            let text = "x".repeat(padding) + &"😀".repeat(READ_BYTES / 2);
            let marked = format!("\u{feff}{text}");
            assert!(decoded(marked.as_bytes()) == text);
            for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
                let bytes: Vec<_> = marked.encode_utf16().flat_map(to_bytes).collect();
                assert!(decoded(&bytes) == text);
            }
        }
    }

    #[test]
    fn bytes_that_are_not_utf8_are_replaced() {
        assert_eq!(decoded(b"caf\xe9 \xe2\x82"), "caf\u{fffd} \u{fffd}");
    }
}
