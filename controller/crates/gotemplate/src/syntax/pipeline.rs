//! Parses expressions: `$x := a b | c (d).e`.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use super::blocks::{Parser, add, settle};
use super::{Operand, Pipeline, Slot, Span, Term};
use crate::Result;
use crate::exec::builtin;

/// Where a pipeline stands, which decides how it ends and how many variables it may set.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Context {
    Action,
    Range,
    Parentheses,
}

/// The variables of the template being parsed. `$`, whose name is empty, is always in scope.
#[derive(Default)]
pub(super) struct Variables<'a> {
    slots: HashMap<&'a [u8], Slot, RandomState>,
    /// For each slot after the first, how many of its declarations are in scope.
    visible: Vec<u32>,
    declared: Vec<Slot>,
}

impl<'a> Variables<'a> {
    pub fn slots(&self) -> usize {
        self.visible.len() + 1
    }

    pub fn mark(&self) -> usize {
        self.declared.len()
    }

    pub fn forget_since(&mut self, mark: usize) {
        for slot in self.declared.drain(mark..) {
            self.visible[slot as usize - 1] -= 1;
        }
    }

    fn declare(&mut self, name: &'a [u8]) -> Slot {
        if name.is_empty() {
            return 0;
        }
        let slot = *self.slots.entry(name).or_insert_with(|| add(&mut self.visible, 0) + 1);
        self.visible[slot as usize - 1] += 1;
        self.declared.push(slot);
        slot
    }

    fn find(&self, name: &[u8]) -> Option<Slot> {
        if name.is_empty() {
            return Some(0);
        }
        self.slots.get(name).copied().filter(|slot| self.visible[*slot as usize - 1] > 0)
    }
}

impl Parser<'_> {
    /// Parses a pipeline and the `}}` or `)` that ends it.
    pub fn pipeline(&mut self, context: Context) -> Result<Pipeline> {
        let mut pipeline = self.targets(context)?;
        let from = self.open_commands.len();
        loop {
            self.scanner.spaces();
            if if context == Context::Parentheses {
                self.scanner.eat(b")")
            } else {
                self.scanner.eat_close()
            } {
                break;
            }
            let command = self.command()?;
            if self.open_commands.len() > from
                && let head = &self.tree.operands[command.start as usize]
                && !matches!(head.term, Term::Call(_) | Term::Variable(_) | Term::Group(_))
                && head.fields.is_empty()
            {
                return Err(self.scanner.error_in("cannot pipe into", head.text.start as usize));
            }
            self.open_commands.push(command);
        }
        if self.open_commands.len() == from {
            return Err(self.scanner.error("missing value"));
        }
        pipeline.commands = settle(&mut self.open_commands, from, &mut self.tree.commands);
        Ok(pipeline)
    }

    /// Parses `$x :=`, `$x =` or, for a range, `$i, $x :=`. Like Go, this takes even an assignment as bringing its
    /// name into scope; running it is what fails.
    #[inline(always)]
    fn targets(&mut self, context: Context) -> Result<Pipeline> {
        let mut pipeline =
            Pipeline { commands: Span::default(), targets: [0; 2], targets_len: 0, assigns: false };
        loop {
            self.scanner.spaces();
            let start = self.scanner.at;
            if !self.scanner.eat(b"$") {
                return if pipeline.targets_len == 0 {
                    Ok(pipeline)
                } else {
                    Err(self.scanner.unexpected())
                };
            }
            let name = self.scanner.name()?;
            self.scanner.spaces();
            pipeline.assigns = self.scanner.eat(b"=");
            let is_last = pipeline.assigns || self.scanner.eat(b":=");
            if !is_last && !self.scanner.eat(b",") {
                self.scanner.at = start;
                return Ok(pipeline);
            }
            pipeline.targets[usize::from(pipeline.targets_len)] = self.variables.declare(name);
            pipeline.targets_len += 1;
            if is_last {
                return Ok(pipeline);
            }
            if context != Context::Range || pipeline.targets_len == 2 {
                return Err(self.scanner.error("too many variables"));
            }
        }
    }

    /// Parses operands up to the end of the pipeline, or up to and past a `|`.
    #[inline(always)]
    fn command(&mut self) -> Result<Span> {
        let from = self.open_operands.len();
        loop {
            self.grow()?;
            let operand = self.operand()?;
            self.open_operands.push(operand);
            let separated = self.scanner.spaces();
            if self.scanner.eat(b"|")
                || self.scanner.at_close()
                || self.scanner.rest().starts_with(b")")
            {
                return Ok(settle(&mut self.open_operands, from, &mut self.tree.operands));
            }
            if !separated {
                return Err(self.scanner.unexpected());
            }
        }
    }

    #[inline(always)]
    fn operand(&mut self) -> Result<Operand> {
        let start = self.scanner.at;
        let term = self.term()?;
        let from = self.tree.fields.len();
        if matches!(term, Term::Dot | Term::Variable(_) | Term::Group(_) | Term::Call(_)) {
            while matches!(self.scanner.rest(), [b'.', next, ..] if !next.is_ascii_digit()) {
                self.scanner.at += 1;
                let name = self.scanner.name()?;
                if name.is_empty() && self.scanner.at == start + 1 {
                    break;
                } else if name.is_empty() {
                    return Err(self.scanner.error_in("missing field name in", start));
                }
                self.tree.fields.push(Span::new(self.scanner.at - name.len(), self.scanner.at));
                self.grow()?;
            }
        }
        Ok(Operand {
            term,
            fields: Span::new(from, self.tree.fields.len()),
            text: Span::new(start, self.scanner.at),
        })
    }

    /// Parses a term. A dot is left for the caller, since it may begin a field.
    #[inline(always)]
    fn term(&mut self) -> Result<Term> {
        let start = self.scanner.at;
        Ok(match self.scanner.rest() {
            [b'+' | b'-' | b'0'..=b'9', ..] | [b'.'] | [b'.', b'0'..=b'9', ..] => {
                Term::Number(add(&mut self.tree.numbers, self.scanner.number()?))
            }
            [b'.', ..] => Term::Dot,
            [b'\'', ..] => Term::Number(add(&mut self.tree.numbers, self.scanner.character()?)),
            [b'"' | b'`', ..] => {
                Term::String(add(&mut self.tree.strings, self.scanner.string(&self.tree.source)?))
            }
            [b'$', ..] => {
                self.scanner.at += 1;
                let slot = self.variables.find(self.scanner.name()?);
                Term::Variable(
                    slot.ok_or_else(|| self.scanner.error_in("undefined variable", start))?,
                )
            }
            [b'(', ..] => {
                self.scanner.at += 1;
                let group = self.nested(|parser| parser.pipeline(Context::Parentheses))?;
                Term::Group(add(&mut self.tree.groups, group))
            }
            _ => match self.scanner.name()? {
                b"" => return Err(self.scanner.unexpected()),
                b"nil" => Term::Nil,
                b"true" => Term::Bool(true),
                b"false" => Term::Bool(false),
                name => {
                    let callee = builtin(name).or_else(|| (self.functions)(name));
                    Term::Call(
                        callee.ok_or_else(|| self.scanner.error_in("undefined function", start))?,
                    )
                }
            },
        })
    }
}
