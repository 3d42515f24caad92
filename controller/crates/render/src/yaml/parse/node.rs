//! What nodes have in common in block and flow style: anchors, tags, aliases and scalars.

use std::borrow::Cow;

use super::cursor::{Mark, Token};
use super::{Parser, Result};
use crate::yaml::document::Built;
use crate::yaml::{Error, InGo, Scalar};

pub(super) const NO_CONTENT: &str = "did not find expected node content";
const CORE_TAGS: &str = "tag:yaml.org,2002:";

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Properties<'a> {
    anchor: Option<&'a str>,
    /// The name of a standard tag, such as `int`. Empty for any other tag, which makes a scalar text.
    tag: Option<&'a str>,
}

impl<'a> Properties<'a> {
    pub(super) fn is_empty(self) -> bool {
        self.anchor.is_none() && self.tag.is_none()
    }

    /// `None` if a node would get two anchors or two tags.
    pub(super) fn and(self, other: Self) -> Option<Self> {
        let clash = self.anchor.and(other.anchor).or(self.tag.and(other.tag)).is_some();
        (!clash).then(|| Self { anchor: self.anchor.or(other.anchor), tag: self.tag.or(other.tag) })
    }
}

/// The start of a node, held back until it is known whether a colon follows and makes it the first key of a map.
pub(super) struct Head<'a> {
    pub start: Mark,
    pub properties: Properties<'a>,
    pub body: Body<'a>,
}

pub(super) enum Body<'a> {
    Absent,
    Plain(Cow<'a, str>),
    Text(Cow<'a, str>),
    Alias(&'a str),
    /// A list or map in brackets, not read yet.
    Brackets,
}

impl<'a> Parser<'a> {
    /// Reads a node's properties, and its content if that is a scalar or alias. Outside brackets, both are on one line.
    #[inline]
    pub(super) fn head(&mut self, mut token: Token, indent: isize) -> Result<Head<'a>> {
        let (start, mut properties) = (self.cursor.mark(), Properties::default());
        while token == Token::Property {
            let before = self.cursor.clone();
            let Some(both) = properties.and(self.property()?) else {
                // A second anchor or tag begins another node.
                self.cursor = before;
                break;
            };
            properties = both;
            token = self.cursor.token();
            if self.cursor.brackets == 0 && self.cursor.line != start.line {
                return Ok(Head { start, properties, body: Body::Absent });
            }
        }
        let body = match token {
            Token::Plain => Body::Plain(self.cursor.plain(indent)?),
            Token::Quoted => Body::Text(self.cursor.quoted()?),
            Token::Alias if properties.is_empty() => Body::Alias(self.anchor_name()?),
            Token::Open => Body::Brackets,
            _ => Body::Absent,
        };
        Ok(Head { start, properties, body })
    }

    /// Adds the node to the document.
    #[inline]
    pub(super) fn add(
        &mut self,
        Head { start, properties, body }: Head<'a>,
        indent: isize,
    ) -> Result<()> {
        let (line, is_plain) = (start.line, !matches!(body, Body::Text(_)));
        let text = match body {
            Body::Absent => "".into(),
            Body::Plain(text) | Body::Text(text) => text,
            Body::Alias(name) => return self.alias(name, start),
            Body::Brackets => return self.brackets(properties, indent),
        };
        let built = match (properties.tag, is_plain) {
            (None, true) => self.add_plain(text, line),
            (Some("merge"), _) if text == "<<" => self.builder.merge_key(line),
            (None, false) => self.builder.scalar(Scalar::Text(text), line),
            (Some(tag), _) => match Scalar::tagged(text, tag) {
                Some(scalar) => self.builder.scalar(scalar, line),
                None => Err(Error::new(line, format!("the value does not fit its tag !!{tag}"))),
            },
        }?;
        self.anchor(properties, Some(built));
        Ok(())
    }

    /// Adds a scalar that has neither quotes nor a tag.
    #[inline(always)]
    pub(super) fn add_plain(&mut self, text: Cow<'a, str>, line: usize) -> Result<Built> {
        match &*text {
            "<<" => self.builder.merge_key(line),
            _ => self.builder.scalar(Scalar::plain(text), line),
        }
    }

    /// Adds a node with nothing in it, which is null unless it has a tag.
    pub(super) fn add_empty(&mut self, properties: Properties<'a>) -> Result<()> {
        self.add(Head { start: self.cursor.mark(), properties, body: Body::Absent }, -1)
    }

    /// Adds a list or map, whose members `fill` reads.
    #[inline]
    pub(super) fn collection(
        &mut self,
        is_map: bool,
        properties: Properties<'a>,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let line = self.cursor.line;
        if is_map {
            self.builder.open_map(line)?
        } else {
            self.builder.open_list(line)?
        }
        let slot = self.anchor(properties, None);
        fill(self)?;
        let built = self.builder.close()?;
        if let Some(slot) = slot {
            self.anchored[slot] = Some(built);
        }
        Ok(())
    }

    #[inline]
    fn anchor(&mut self, properties: Properties<'a>, node: Option<Built>) -> Option<usize> {
        self.anchors.insert(properties.anchor?, self.anchored.len());
        self.anchored.push(node);
        Some(self.anchored.len() - 1)
    }

    fn alias(&mut self, name: &str, start: Mark) -> Result<()> {
        let line = start.line;
        match self.anchors.get(name).map(|&slot| self.anchored[slot]) {
            Some(Some(node)) => self.builder.alias(node, line),
            Some(None) => Err(Error::new(line, "an anchor contains itself")),
            None => {
                let (before_end, length) = (self.cursor.left_after(start) - 1, name.len());
                let problem = "an alias names no anchor; text that starts with * needs quotes";
                Err(Error::new(line, problem).in_go(InGo::UnknownAnchor { before_end, length }))
            }
        }
    }

    pub(super) fn property(&mut self) -> Result<Properties<'a>> {
        Ok(match self.cursor.peek() {
            b'&' => Properties { anchor: Some(self.anchor_name()?), tag: None },
            _ => Properties { anchor: None, tag: Some(self.tag()?) },
        })
    }

    pub(super) fn anchor_name(&mut self) -> Result<&'a str> {
        self.cursor.skip_indicator(1, false);
        let name = self.cursor.take_while(is_word_byte);
        if name.is_empty() || !(self.cursor.is_gap(0) || b"?:,]}%@`".contains(&self.cursor.peek()))
        {
            return Err(self.cursor.error("did not find expected alphabetic or numeric character"));
        }
        Ok(name)
    }

    fn tag(&mut self) -> Result<&'a str> {
        let cursor = &mut self.cursor;
        let (start, is_verbatim) = (cursor.at, cursor.byte(1) == b'<');
        cursor.skip_indicator(1 + usize::from(is_verbatim), false);
        let word = cursor.rest().iter().take_while(|&&byte| is_word_byte(byte)).count();
        if !is_verbatim && cursor.byte(word) == b'!' {
            cursor.at += word + 1;
        }
        let handle = cursor.slice(start, cursor.at);
        let suffix =
            cursor.take_while(|byte| is_word_byte(byte) || b";/?:@&=+$,.!~*'()[]%".contains(&byte));
        let is_escape = |after: &str| {
            after.get(..2).is_some_and(|code| code.bytes().all(|b| b.is_ascii_hexdigit()))
        };
        if !suffix.split('%').skip(1).all(is_escape) {
            return Err(cursor.error("did not find URI escaped octet"));
        }
        if suffix.is_empty() && handle != "!" {
            return Err(cursor.error("did not find expected tag URI"));
        }
        if is_verbatim && cursor.peek() != b'>' {
            return Err(cursor.error("did not find the expected '>'"));
        }
        cursor.at += usize::from(is_verbatim);
        if !cursor.is_gap(0) {
            return Err(cursor.error("did not find expected whitespace or line break"));
        }
        match (handle, self.handles.get(handle)) {
            // A bare `!` makes a scalar text, yet leaves `<<` its meaning, just as `!!merge` does.
            ("!", _) if suffix.is_empty() => Ok("merge"),
            ("!<", _) => Ok(suffix.strip_prefix(CORE_TAGS).unwrap_or_default()),
            ("!!", None) | (_, Some(&CORE_TAGS)) => Ok(suffix),
            ("!", _) | (_, Some(_)) => Ok(""),
            _ => Err(cursor.grammar_error("found undefined tag handle")),
        }
    }
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}
