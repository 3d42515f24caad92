//! Helm's parser reads a little ahead, so a malformed token can fail a document that has already ended, and is
//! reported in preference to its being in the wrong place.

use super::cursor::{Mark, Token};
use super::{Parser, Result};
use crate::yaml::{Error, InGo};

pub(super) const NO_KEY: &str = "did not find expected key";
const COLON_HINT: &str = " (check the indentation, and that the line above has a colon and a plain space; text with \": \" needs quotes)";

impl Parser<'_> {
    /// The error for a token that has no place here.
    #[cold]
    pub(super) fn unexpected(&mut self, problem: &str, indent: isize) -> Error {
        let misplaced = self.cursor.grammar_error(problem);
        self.look_ahead(indent).err().unwrap_or(misplaced)
    }

    /// Fails if the next token is malformed, or begins a key that is.
    pub(super) fn look_ahead(&mut self, indent: isize) -> Result<()> {
        let token = self.cursor.token();
        let (start, could_be_key) = (self.cursor.mark(), self.cursor.fresh);
        let must_be_key =
            could_be_key && self.cursor.brackets == 0 && self.cursor.column() == indent;
        if self.pass(token, indent)?
            && could_be_key
            && !self.reaches_colon(start, indent)?
            && must_be_key
        {
            return Err(self.not_a_key(start));
        }
        Ok(())
    }

    /// Fails if more text and a colon follow the top node on its line, as in `"a" b: c`.
    pub(super) fn refuse_as_key(&mut self, start: Mark) -> Result<()> {
        let before = self.cursor.clone();
        let is_key = self.reaches_colon(start, -1)?;
        self.cursor = before;
        if is_key { Err(self.cursor.grammar_error(NO_KEY)) } else { Ok(()) }
    }

    /// Reads on to see whether a colon makes a key of all that has come since `start`.
    fn reaches_colon(&mut self, start: Mark, indent: isize) -> Result<bool> {
        while self.cursor.line == start.line && !self.cursor.take_colon(start) {
            let token = self.cursor.token();
            if !self.pass(token, indent)? {
                return Ok(false);
            }
        }
        Ok(self.cursor.line == start.line)
    }

    /// Checks one token. True if it was one that can be part of a key.
    fn pass(&mut self, token: Token, indent: isize) -> Result<bool> {
        let misplaced = self.cursor.brackets == 0 && !self.cursor.fresh;
        let refuse =
            |what| Err(self.cursor.error(&format!("{what} are not allowed in this context")));
        match token {
            Token::Invalid => Err(self
                .cursor
                .error("found character that cannot start any token")
                .hinting(if self.cursor.peek() == b'\t' {
                    " (indent with spaces, not tabs)"
                } else {
                    " (text that starts with @, ` or % needs quotes)"
                })),
            Token::Dash if misplaced => refuse("block sequence entries"),
            Token::Question if misplaced => refuse("mapping keys"),
            Token::Colon if misplaced => {
                refuse("mapping values").map_err(|error| error.hinting(COLON_HINT))
            }
            Token::Boundary if self.cursor.peek() == b'%' => self.directive().map(|_| false),
            Token::Block => self.cursor.block(indent).map(|_| false),
            Token::Plain => self.cursor.plain(indent).map(|_| true),
            Token::Quoted => self.cursor.quoted().map(|_| true),
            Token::Alias => self.anchor_name().map(|_| true),
            Token::Property => self.property().map(|_| true),
            _ => Ok(false),
        }
    }

    /// The error for a line of a map that is not `key: value`.
    #[cold]
    pub(super) fn not_a_key(&self, start: Mark) -> Error {
        let unfinished = self.cursor.peek() == 0 && self.cursor.column() > 0;
        let in_go = InGo::Line(self.cursor.line + usize::from(unfinished));
        Error::new(start.line, "could not find expected ':'").in_go(in_go)
    }
}
