//! Turns template text into a tree.
//!
//! The parser reads bytes directly, with no token stream, and accepts exactly what Go's does. A tree is a few flat
//! vectors whose entries refer to each other, and to the source text, by [`Span`]; so it takes a handful of
//! allocations, drops without recursion and can be shared between threads. It does not know its file's name.

mod blocks;
mod constant;
mod pipeline;
mod scanner;

use std::ops::Range;

pub(crate) use constant::Number;

use crate::exec::Callee;
use crate::{Meter, Result, Str};

/// How deep blocks and parentheses may nest in one text.
pub const MAX_NESTING: usize = 1000;

/// A parsed text: its own template, and those that it defines. `Send + Sync`.
#[derive(Debug, Default)]
pub struct Parsed {
    pub(crate) source: Str,
    pub(crate) main: Template,
    pub(crate) defines: Vec<(Str, Template)>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) arms: Vec<Arm>,
    /// Each is a span of `operands`: what to evaluate, then its arguments.
    pub(crate) commands: Vec<Span>,
    pub(crate) operands: Vec<Operand>,
    /// Each is a span of `source`.
    pub(crate) fields: Vec<Span>,
    pub(crate) groups: Vec<Pipeline>,
    pub(crate) strings: Vec<Str>,
    pub(crate) numbers: Vec<Number>,
}

impl Parsed {
    /// Parses `source`. `functions` resolves the names that are not built in. An error has a line but no file.
    pub fn new(
        source: Str,
        functions: &dyn Fn(&[u8]) -> Option<Callee>,
        meter: &Meter,
    ) -> Result<Self> {
        blocks::Parser::new(&source, functions, meter).file()
    }

    /// About the bytes that the tree holds, apart from the source.
    pub fn weight(&self) -> usize {
        fn of<T>(items: &Vec<T>) -> usize {
            items.capacity() * size_of::<T>()
        }
        let statements = of(&self.defines) + of(&self.nodes) + of(&self.arms);
        let expressions =
            of(&self.commands) + of(&self.operands) + of(&self.fields) + of(&self.groups);
        size_of::<Self>() + statements + expressions + of(&self.strings) + of(&self.numbers)
    }
}

/// A run of entries in one of the tree's vectors, or of bytes in its source.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// Sources are under 4 GiB, and no vector has more entries than its source has bytes.
    #[inline]
    fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

/// A variable's place in its template's frame. Each name has one; `$` has the first.
pub(crate) type Slot = u32;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Template {
    /// A span of `nodes`, as is every other body.
    pub body: Span,
    pub slots: u32,
    /// It has only white space and comments, so it does not replace an earlier template of its name.
    pub blank: bool,
}

#[derive(Clone, Copy, Debug)]
#[repr(u32)] // As for `Str`.
pub(crate) enum Node {
    Text(Span),
    Action(Pipeline),
    /// An `if` or `with` and its `else if`s or `else with`s, as a span of `arms`.
    Choice {
        moves_dot: bool,
        arms: Span,
        otherwise: Span,
    },
    /// `range`, with the index of its one arm.
    Loop {
        arm: u32,
        otherwise: Span,
    },
    /// `template` or `block`, with indices into `strings` and `groups` and the source of its name.
    Invoke {
        name: u32,
        argument: Option<u32>,
        text: Span,
    },
    Break,
    Continue,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Arm {
    pub head: Pipeline,
    pub body: Span,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pipeline {
    pub commands: Span,
    /// The variables before `:=` or `=`: the first `targets_len` of them.
    pub targets: [Slot; 2],
    pub targets_len: u8,
    /// `=` rather than `:=`.
    pub assigns: bool,
}

impl Pipeline {
    #[inline]
    pub fn targets(&self) -> &[Slot] {
        &self.targets[..usize::from(self.targets_len)]
    }
}

/// A term and the fields that follow it: `.a.b` is [`Term::Dot`] with two fields.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub term: Term,
    pub fields: Span,
    pub text: Span,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Term {
    Dot,
    Variable(Slot),
    /// A pipeline in parentheses, as an index into `groups`.
    Group(u32),
    Call(Callee),
    Nil,
    Bool(bool),
    /// An index into `strings`.
    String(u32),
    /// An index into `numbers`.
    Number(u32),
}
