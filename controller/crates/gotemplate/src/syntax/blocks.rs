//! Parses the statements of a text: plain text, actions, and the keywords that open and close blocks.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use super::pipeline::{Context, Variables};
use super::scanner::Scanner;
use super::{Arm, MAX_NESTING, Node, Operand, Parsed, Span, Template};
use crate::exec::Callee;
use crate::{Error, Meter, Result, Str};

/// The most actions that room is reserved for. Their number is guessed from the braces, which may also be plain text.
const MAX_EXPECTED_ACTIONS: usize = 256;

pub(super) struct Parser<'a> {
    pub scanner: Scanner<'a>,
    pub tree: Parsed,
    pub functions: &'a dyn Fn(&[u8]) -> Option<Callee>,
    pub variables: Variables<'a>,
    // Siblings must lie side by side in the tree, so they wait on these stacks while their children are parsed.
    open_nodes: Vec<Node>,
    open_arms: Vec<Arm>,
    pub open_commands: Vec<Span>,
    pub open_operands: Vec<Operand>,
    /// Indices into `tree.defines`.
    defined: HashMap<Str, usize, RandomState>,
    meter: &'a Meter,
    unmetered: usize,
    nesting: usize,
    in_loop: bool,
}

/// What ended a run of statements.
#[derive(PartialEq)]
enum Closer {
    EndOfText,
    End,
    /// Only the word `else` has been read.
    Else,
}

/// Moves the siblings that have waited on `open` since `from` into the tree.
#[inline]
pub(super) fn settle<T: Copy>(open: &mut Vec<T>, from: usize, tree: &mut Vec<T>) -> Span {
    let start = tree.len();
    // Most nodes have a single child, and pushing it is much cheaper than a call to `memcpy`.
    match open[from..] {
        [only] => tree.push(only),
        ref several => tree.extend_from_slice(several),
    }
    open.truncate(from);
    Span::new(start, tree.len())
}

/// Adds `item` to one of the tree's vectors, and gives its index.
#[inline]
pub(super) fn add<T>(tree: &mut Vec<T>, item: T) -> u32 {
    tree.push(item);
    tree.len() as u32 - 1
}

impl<'a> Parser<'a> {
    pub fn new(
        source: &'a Str,
        functions: &'a dyn Fn(&[u8]) -> Option<Callee>,
        meter: &'a Meter,
    ) -> Self {
        // The vectors start with room for the expected number of actions, so that they seldom have to grow.
        let actions = (memchr::memchr_iter(b'{', source).count() / 2).min(MAX_EXPECTED_ACTIONS);
        let tree = Parsed {
            source: source.clone(),
            nodes: Vec::with_capacity(actions + 1),
            commands: Vec::with_capacity(actions),
            operands: Vec::with_capacity(actions * 3 / 2),
            fields: Vec::with_capacity(actions * 2),
            ..Parsed::default()
        };
        Self {
            scanner: Scanner { text: source, at: 0 },
            tree,
            functions,
            variables: Variables::default(),
            open_nodes: Vec::with_capacity(32),
            open_arms: Vec::new(),
            open_commands: Vec::with_capacity(16),
            open_operands: Vec::with_capacity(32),
            defined: HashMap::default(),
            meter,
            unmetered: 0,
            nesting: 0,
            in_loop: false,
        }
    }

    pub fn file(mut self) -> Result<Parsed> {
        self.meter.work(self.scanner.text.len() / 64)?;
        let (main, closer) = self.template()?;
        self.tree.main = main;
        match closer {
            Closer::EndOfText => Ok(self.tree),
            Closer::End => Err(self.scanner.error("unexpected {{end}}")),
            Closer::Else => Err(self.scanner.error("unexpected {{else}}")),
        }
    }

    /// Counts one more piece of the tree, which is many times the size of the text that it stands for.
    #[inline(always)]
    pub fn grow(&mut self) -> Result<()> {
        self.unmetered += 1;
        if self.unmetered < 256 { Ok(()) } else { self.charge() }
    }

    #[cold]
    fn charge(&mut self) -> Result<()> {
        self.meter.work(std::mem::take(&mut self.unmetered))?;
        let waiting = self.open_nodes.len() + self.open_arms.len() + self.open_operands.len();
        self.meter.reserve(
            self.tree.weight() + (waiting + self.variables.slots()) * 2 * size_of::<Operand>(),
        )
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MAX_NESTING {
            return Err(self
                .scanner
                .error(&format!("blocks and parentheses nest more than {MAX_NESTING} deep")));
        }
        self.nesting += 1;
        let result = parse(self);
        self.nesting -= 1;
        result
    }

    /// Parses statements that have variables of their own and are in no loop.
    fn template(&mut self) -> Result<(Template, Closer)> {
        let outer = (std::mem::take(&mut self.variables), std::mem::take(&mut self.in_loop));
        let (body, closer) = self.statements()?;
        let slots = self.variables.slots() as u32;
        (self.variables, self.in_loop) = outer;
        let blank = self.tree.nodes[body.range()].iter().all(|node| {
            let Node::Text(text) = node else { return false };
            crate::unicode::runes(&self.scanner.text[text.range()])
                .all(|(rune, _)| rune.is_whitespace())
        });
        Ok((Template { body, slots, blank }, closer))
    }

    fn statements(&mut self) -> Result<(Span, Closer)> {
        let from = self.open_nodes.len();
        let closer = loop {
            self.grow()?;
            let (text, more) = self.scanner.text();
            if !text.is_empty() {
                self.open_nodes.push(Node::Text(text));
            }
            if !more {
                break Closer::EndOfText;
            }
            if !self.scanner.comment()?
                && let Some(closer) = self.action()?
            {
                break closer;
            }
        };
        Ok((settle(&mut self.open_nodes, from, &mut self.tree.nodes), closer))
    }

    /// Parses from just after `{{`.
    fn action(&mut self) -> Result<Option<Closer>> {
        self.scanner.spaces();
        let start = self.scanner.at;
        let may_be_keyword = matches!(self.scanner.rest(), [b'b'..=b'w', ..]);
        let node = match if may_be_keyword { self.scanner.name()? } else { b"" } {
            b"end" => return self.close().map(|()| Some(Closer::End)),
            b"else" => return Ok(Some(Closer::Else)),
            b"define" if self.nesting == 0 => {
                return self.nested(|parser| parser.define(start)).map(|()| None);
            }
            b"define" => return Err(self.scanner.error("{{define}} must be at the top level")),
            keyword @ (b"if" | b"with") => self.nested(|parser| parser.choice(keyword, start))?,
            b"range" => self.nested(|parser| parser.range(start))?,
            b"block" => self.nested(|parser| parser.block(start))?,
            b"template" => self.invocation()?.0,
            b"break" | b"continue" if !self.in_loop => {
                return Err(self.scanner.error_in("no {{range}} around", start));
            }
            b"break" => self.close().map(|()| Node::Break)?,
            b"continue" => self.close().map(|()| Node::Continue)?,
            _ => {
                self.scanner.at = start;
                Node::Action(self.pipeline(Context::Action)?)
            }
        };
        self.open_nodes.push(node);
        Ok(None)
    }

    fn close(&mut self) -> Result<()> {
        self.scanner.spaces();
        if self.scanner.eat_close() { Ok(()) } else { Err(self.scanner.unexpected()) }
    }

    fn choice(&mut self, keyword: &[u8], start: usize) -> Result<Node> {
        let (from, scope) = (self.open_arms.len(), self.variables.mark());
        let closer = loop {
            let head = self.pipeline(Context::Action)?;
            let (body, closer) = self.statements()?;
            self.open_arms.push(Arm { head, body });
            if closer == Closer::Else {
                self.scanner.spaces();
                if self.scanner.eat_keyword(keyword) {
                    continue;
                }
            }
            break closer;
        };
        let otherwise = self.otherwise(closer, start)?;
        self.variables.forget_since(scope);
        let arms = settle(&mut self.open_arms, from, &mut self.tree.arms);
        Ok(Node::Choice { moves_dot: keyword == b"with", arms, otherwise })
    }

    fn range(&mut self, start: usize) -> Result<Node> {
        let scope = self.variables.mark();
        let head = self.pipeline(Context::Range)?;
        let outer = std::mem::replace(&mut self.in_loop, true);
        let (body, closer) = self.statements()?;
        self.in_loop = outer;
        let otherwise = self.otherwise(closer, start)?;
        self.variables.forget_since(scope);
        Ok(Node::Loop { arm: add(&mut self.tree.arms, Arm { head, body }), otherwise })
    }

    /// Parses the `else` part, if there is one, of the block that opened at `start`.
    fn otherwise(&mut self, mut closer: Closer, start: usize) -> Result<Span> {
        let mut body = Span::default();
        if closer == Closer::Else {
            self.close()?;
            (body, closer) = self.statements()?;
        }
        self.expect_end(&closer, start).map(|()| body)
    }

    fn expect_end(&self, closer: &Closer, start: usize) -> Result<()> {
        match closer {
            Closer::End => Ok(()),
            Closer::Else => Err(self.scanner.error("unexpected {{else}}")),
            Closer::EndOfText => {
                Err(Error::syntax("this block has no {{end}}", b"", self.scanner.text, start))
            }
        }
    }

    fn define(&mut self, start: usize) -> Result<()> {
        self.scanner.spaces();
        let name = self.scanner.string(&self.tree.source)?;
        self.close()?;
        self.definition(name, start)
    }

    fn block(&mut self, start: usize) -> Result<Node> {
        let (node, name) = self.invocation()?;
        if matches!(node, Node::Invoke { argument: None, .. }) {
            return Err(self.scanner.error("{{block}} needs a value"));
        }
        self.definition(name, start).map(|()| node)
    }

    fn invocation(&mut self) -> Result<(Node, Str)> {
        self.scanner.spaces();
        let start = self.scanner.at;
        let name = self.scanner.string(&self.tree.source)?;
        let text = Span::new(start, self.scanner.at);
        self.scanner.spaces();
        let argument =
            if self.scanner.eat_close() { None } else { Some(self.pipeline(Context::Action)?) };
        let argument = argument.map(|pipeline| add(&mut self.tree.groups, pipeline));
        Ok((Node::Invoke { name: add(&mut self.tree.strings, name.clone()), argument, text }, name))
    }

    fn definition(&mut self, name: Str, start: usize) -> Result<()> {
        let (template, closer) = self.template()?;
        self.expect_end(&closer, start)?;
        let index = *self.defined.entry(name.clone()).or_insert(self.tree.defines.len());
        match self.tree.defines.get_mut(index) {
            None => self.tree.defines.push((name, template)),
            Some((_, earlier)) if earlier.blank => *earlier = template,
            Some(_) if template.blank => {}
            Some(_) => {
                return Err(Error::syntax(
                    "second definition of template",
                    &name,
                    self.scanner.text,
                    start,
                ));
            }
        }
        Ok(())
    }
}
