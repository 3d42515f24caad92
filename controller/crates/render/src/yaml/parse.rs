//! From text to a [`Document`]. The only module that knows the parser.

use std::collections::HashMap;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError};

use super::document::Builder;
use super::{Document, Error, Scalar, line_at_end};

impl<'a> Document<'a> {
    /// Reads the first document of a text. Like Helm, it stops where that document's top node ends.
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let options = granit_parser::options! {
            block_scalar_eof_without_line_feed: true,
            block_scalar_indent_at_least_one: true,
            bom_inside_document_as_content: true,
            emit_comments: false,
        };
        let mut builder = Builder::default();
        let mut anchors = HashMap::new();
        let mut open_anchors = Vec::new();
        for event in Parser::new_from_str_with_options(printable(bytes)?, options) {
            let (event, span) = event.map_err(syntax_error)?;
            let line = span.start.line();
            let (anchor, built) = match event {
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    let tag = tag.as_deref().map(|tag| {
                        tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default()
                    });
                    let built = match (tag.as_deref(), style) {
                        (None, ScalarStyle::Plain { .. }) | (Some("merge"), _) if value == "<<" => {
                            builder.merge_key(line)
                        }
                        (None, ScalarStyle::Plain { .. }) => {
                            builder.scalar(Scalar::plain(value), line)
                        }
                        (None, _) => builder.scalar(Scalar::Text(value), line),
                        (Some(tag), _) => match Scalar::tagged(value, tag) {
                            Some(scalar) => builder.scalar(scalar, line),
                            None => Err(Error::new(
                                line,
                                format!("the value does not fit its tag !!{tag}"),
                            )),
                        },
                    };
                    (anchor_id, built?)
                }
                Event::SequenceStart { anchor_id, .. } => {
                    open_anchors.push(anchor_id);
                    builder.open_list(line)?;
                    continue;
                }
                Event::MappingStart { anchor_id, .. } => {
                    open_anchors.push(anchor_id);
                    builder.open_map(line)?;
                    continue;
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    (open_anchors.pop().unwrap_or(0), builder.close()?)
                }
                Event::Alias { anchor_id, .. } => {
                    let to = anchors
                        .get(&anchor_id)
                        .ok_or_else(|| Error::new(line, "an anchor contains itself"))?;
                    (0, builder.alias(*to, line)?)
                }
                _ => continue,
            };
            if builder.is_complete() {
                break;
            }
            if anchor != 0 {
                anchors.insert(anchor, built);
            }
        }
        Ok(builder.finish())
    }
}

fn syntax_error(error: ScanError) -> Error {
    let problem = match error.kind() {
        ErrorKind::UnexpectedCharacter { .. } => {
            "a value that starts with this character needs quotes".into()
        }
        _ => error.info(),
    };
    Error::new(error.marker().line(), problem)
}

/// Whether YAML text may hold this character.
pub(super) fn is_allowed(c: char) -> bool {
    matches!(c, '\t' | '\n' | '\r' | ' '..='~' | '\u{85}' | '\u{a0}'..='\u{fffd}' | '\u{10000}'..)
}

/// The bytes as text, without a byte order mark.
fn printable(bytes: &[u8]) -> Result<&str, Error> {
    let text = super::utf8(bytes)?;
    // No early exit, so that the usual all-ASCII text is checked with vector instructions.
    let plain =
        bytes.iter().fold(true, |plain, &b| plain & ((b' '..=b'~').contains(&b) | (b == b'\n')));
    if !plain && let Some(at) = text.find(|c| !is_allowed(c)) {
        return Err(Error::new(line_at_end(&bytes[..at]), "control characters are not allowed"));
    }
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}
