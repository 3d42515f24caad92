//! Lists and maps in brackets.

use super::cursor::Token;
use super::node::{Body, Head, NO_CONTENT, Properties};
use super::{Parser, Result};
use crate::yaml::Error;

impl<'a> Parser<'a> {
    /// `indent` is the column of the enclosing block list or map.
    pub(super) fn brackets(&mut self, properties: Properties<'a>, indent: isize) -> Result<()> {
        let (start, could_be_key) = (self.cursor.mark(), self.cursor.fresh);
        let is_map = self.cursor.peek() == b'{';
        let close = if is_map { b'}' } else { b']' };
        self.collection(is_map, properties, |this| {
            this.cursor.skip_indicator(1, true);
            this.cursor.brackets += 1;
            while !this.comes(close) {
                this.member(close, indent)?;
                if this.comes(b',') {
                    this.cursor.skip_indicator(1, true);
                } else if !this.comes(close) {
                    return Err(this.unexpected(
                        &format!("did not find expected ',' or '{}'", char::from(close)),
                        indent,
                    ));
                }
            }
            this.cursor.brackets -= 1;
            this.cursor.skip_indicator(1, false);
            Ok(())
        })?;
        if could_be_key && self.cursor.take_colon(start) {
            Err(Error::complex_key(start.line))
        } else {
            Ok(())
        }
    }

    /// An entry of a map, or an item of a list, where `key: value` makes a map of one entry.
    fn member(&mut self, close: u8, indent: isize) -> Result<()> {
        let is_explicit = self.cursor.token() == Token::Question;
        if is_explicit {
            self.cursor.skip_indicator(1, false);
        }
        let head = self.flow_head(indent)?;
        let has_value = if is_explicit && self.comes(b':') {
            self.cursor.skip_indicator(1, false);
            true
        } else {
            self.cursor.take_colon(head.start)
        };
        if close == b'}' {
            self.entry(head, has_value, close, indent)
        } else if has_value || is_explicit {
            self.collection(true, Properties::default(), |this| {
                this.entry(head, has_value, close, indent)
            })
        } else {
            self.add(head, indent)
        }
    }

    fn entry(&mut self, key: Head<'a>, has_value: bool, close: u8, indent: isize) -> Result<()> {
        self.add(key, indent)?;
        if !has_value || self.comes(b',') || self.comes(close) {
            return self.add_empty(Properties::default());
        }
        let value = self.flow_head(indent)?;
        self.add(value, indent)
    }

    fn flow_head(&mut self, indent: isize) -> Result<Head<'a>> {
        let token = self.cursor.token();
        let head = self.head(token, indent)?;
        if matches!(head.body, Body::Absent) && head.properties.is_empty() {
            return Err(self.unexpected(NO_CONTENT, indent));
        }
        Ok(head)
    }

    fn comes(&mut self, indicator: u8) -> bool {
        self.cursor.token();
        self.cursor.peek() == indicator
    }
}
