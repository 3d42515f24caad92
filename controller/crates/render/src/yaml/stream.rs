//! Texts with several documents, divided line by line as Kubernetes' own reader divides them.

use memchr::memmem;

use super::{Document, Error, line_at_end};

/// Calls `read` with each document of a values file or manifest. Errors count lines from the start of `text`.
pub(crate) fn documents(
    text: &[u8],
    mut read: impl FnMut(&Document<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    // That reader ends every line with one line feed, which shows in block scalars.
    let mut rewritten = Vec::new();
    let text = if text.ends_with(b"\n") && memchr::memchr(b'\r', text).is_none() {
        text
    } else {
        for line in text.split_inclusive(|byte| *byte == b'\n') {
            let bare = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
            rewritten.extend_from_slice(bare);
            rewritten.push(b'\n');
        }
        &rewritten
    };
    let mut part = |start: usize, end: usize| {
        Document::parse(&text[start..end])
            .and_then(|doc| read(&doc))
            .map_err(|error| error.after(&text[..start]))
    };
    let mut start = 0;
    let first = text.starts_with(b"---").then_some(0);
    for at in first.into_iter().chain(memmem::find_iter(text, b"\n---").map(|at| at + 1)) {
        let end = memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |length| at + length + 1);
        if text[at + 3..end].trim_ascii().first().is_some_and(|&next| next != b'#') {
            return Err(Error::new(
                line_at_end(&text[..at]),
                "only a comment may follow --- on its line",
            ));
        }
        // A separator with nothing before it stays part of the next document.
        if at > start {
            part(start, at)?;
            start = end;
        }
    }
    part(start, text.len())
}
