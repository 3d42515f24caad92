//! Walking the characters of text that need not be UTF-8.

/// Each character with its bytes. Every byte that is not UTF-8 counts as one U+FFFD.
pub fn characters(text: &[u8]) -> impl Iterator<Item = (char, &[u8])> {
    gotemplate::unicode::runes(text)
        .scan(text, |rest, (c, width)| Some((c, rest.split_off(..width)?)))
}

/// The last of [`characters`], found from the end.
pub fn last_character(text: &[u8]) -> Option<(char, &[u8])> {
    characters(&text[text.len().saturating_sub(4)..]).last()
}

/// As [`characters`], without the bytes.
pub fn chars(text: &[u8]) -> impl Iterator<Item = char> {
    characters(text).map(|(c, _)| c)
}
