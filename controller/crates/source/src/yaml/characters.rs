//! A stream of bytes as the characters that the YAML parser is to see.

use std::cell::Cell;
use std::io::Read;
use std::rc::Rc;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use crate::limits::YAML_NODE;

pub(super) struct Characters<R> {
    input: DecodeReaderBytes<R, Vec<u8>>,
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
        let input = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding_rs::UTF_8))
            .bom_override(true)
            .build(input);
        Characters {
            input,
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
            .take(1 << 16)
            .read_to_end(&mut self.partial)
            .map_err(|error| error.to_string())?;
        self.pending.set(self.pending.get() + read as u64);
        YAML_NODE.check(self.pending.get()).map_err(|error| error.to_string())?;
        let whole = self.partial.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        whole.clone_into(&mut self.text);
        self.partial.drain(..self.text.len());
        self.at = 0;
        Ok(())
    }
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
