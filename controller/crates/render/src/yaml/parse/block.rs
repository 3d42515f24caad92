//! Lists and maps that are laid out by indentation.

use super::ahead::NO_KEY;
use super::cursor::Token;
use super::node::{Body, Head, NO_CONTENT, Properties};
use super::{Parser, Result};

impl<'a> Parser<'a> {
    /// Reads a member of the list or map at column `indent`. Under a map, a list need not be indented further.
    pub(super) fn block_node(&mut self, indent: isize, in_map: bool) -> Result<()> {
        // Properties on a line of their own belong to the node. On the line of a map's first key, they are the key's.
        let mut outer = Properties::default();
        loop {
            let token = self.cursor.token();
            let (column, fresh) = (self.cursor.column(), self.cursor.fresh);
            let may_align = token == Token::Block || (token == Token::Dash && in_map);
            if token == Token::Boundary || column < indent || (column == indent && !may_align) {
                return self.add_empty(outer);
            }
            match token {
                Token::Dash if fresh => {
                    return self
                        .collection(false, outer, |this| this.items(column, column == indent));
                }
                Token::Question | Token::Colon if fresh => {
                    return self.collection(true, outer, |this| this.entries(column, None));
                }
                // The next two arms are shortcuts for the commonest nodes. The general case below would read them too.
                Token::Plain if fresh && self.cursor.clone().plain_key().is_some() => {
                    return self.collection(true, outer, |this| this.entries(column, None));
                }
                Token::Plain if !fresh && outer.is_empty() => {
                    let (line, text) = (self.cursor.line, self.cursor.plain(indent)?);
                    return self.add_plain(text, line).map(drop);
                }
                Token::Block => {
                    let (start, body) =
                        (self.cursor.mark(), Body::Text(self.cursor.block(indent)?.into()));
                    return self.add(Head { start, properties: outer, body }, indent);
                }
                Token::Plain | Token::Quoted | Token::Alias | Token::Open | Token::Property => {}
                _ if outer.is_empty() => return Err(self.unexpected(NO_CONTENT, indent)),
                _ => return self.add_empty(outer),
            }
            let before = self.cursor.clone();
            let mut head = self.head(token, indent)?;
            if fresh && self.cursor.take_colon(head.start) {
                return self.collection(true, outer, |this| this.entries(column, Some(head)));
            }
            // If this node cannot take the anchor or tag that came before it, those belong to an empty node of their
            // own.
            let is_alias = matches!(head.body, Body::Alias(_));
            let Some(both) = outer.and(head.properties).filter(|both| both.is_empty() || !is_alias)
            else {
                self.cursor = before;
                return self.add_empty(outer);
            };
            head.properties = both;
            if !matches!(head.body, Body::Absent) {
                let start = head.start;
                self.add(head, indent)?;
                return if indent < 0 && fresh { self.refuse_as_key(start) } else { Ok(()) };
            }
            outer = head.properties;
        }
    }

    /// `aligned` if the dashes stand in the column of the enclosing map, whose next key then ends the list.
    fn items(&mut self, column: isize, aligned: bool) -> Result<()> {
        while let Some(token) = self.next_member(column) {
            if token != Token::Dash || self.cursor.column() > column || !self.cursor.fresh {
                return if aligned {
                    Ok(())
                } else {
                    Err(self.unexpected("did not find expected '-' indicator", column))
                };
            }
            self.cursor.skip_indicator(1, true);
            self.block_node(column, false)?;
        }
        Ok(())
    }

    /// `first` is a key whose colon has been read.
    fn entries(&mut self, column: isize, first: Option<Head<'a>>) -> Result<()> {
        if let Some(key) = first {
            self.add(key, column)?;
            self.block_node(column, true)?;
        }
        while let Some(token) = self.next_member(column) {
            let in_place = |this: &Self| this.cursor.column() == column && this.cursor.fresh;
            match token {
                Token::Plain
                    if in_place(self)
                        && let Some(key) = self.cursor.plain_key() =>
                {
                    self.add_plain(key.into(), self.cursor.line)?;
                }
                Token::Plain | Token::Quoted | Token::Alias | Token::Open | Token::Property
                    if in_place(self) =>
                {
                    let key = self.head(token, column)?;
                    let start = key.start;
                    if !self.cursor.take_colon(start) {
                        return Err(self.not_a_key(start));
                    }
                    self.add(key, column)?;
                }
                Token::Question if in_place(self) => {
                    self.cursor.skip_indicator(1, true);
                    self.block_node(column, true)?;
                    if self.cursor.token() != Token::Colon || !in_place(self) {
                        self.add_empty(Properties::default())?;
                        continue;
                    }
                    self.cursor.skip_indicator(1, true);
                }
                _ => return Err(self.unexpected(NO_KEY, column)),
            }
            self.block_node(column, true)?;
        }
        Ok(())
    }

    /// The next token, unless it lies outside the list or map at this column.
    #[inline]
    fn next_member(&mut self, column: isize) -> Option<Token> {
        let token = self.cursor.token();
        (token != Token::Boundary && self.cursor.column() >= column).then_some(token)
    }
}
