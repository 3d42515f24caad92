//! Reads a repository's index, in YAML or JSON, as a stream. An index can be far larger than the renderer's parser
//! allows, so this holds only the current node and those that anchors name.
//!
//! Scalars stay text: an index is read only for fields that Helm takes as strings.

mod characters;

use std::cell::Cell;
use std::collections::HashMap;
use std::io::Read;
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle, ScanError, Span};

use crate::limits::YAML_NODE;
use crate::{Error, ErrorKind};
use characters::Characters;

/// Charged for each node, on top of its text.
const NODE_BYTES: u64 = 96;

pub(crate) enum Node {
    Null,
    Text { text: String, plain: bool },
    List(Vec<Rc<Node>>),
    Map(Vec<(Rc<Node>, Rc<Node>)>),
}

impl Node {
    /// A field's value. Like Go's decoder, it ignores the case of the name.
    pub fn field(&self, name: &str) -> &Node {
        let Node::Map(pairs) = self else { return &Node::Null };
        pairs
            .iter()
            .find(|(key, _)| key.text().eq_ignore_ascii_case(name))
            .map_or(&Node::Null, |(_, value)| value)
    }

    pub fn text(&self) -> &str {
        if let Node::Text { text, .. } = self { text } else { "" }
    }

    pub fn items(&self) -> impl Iterator<Item = &Node> {
        let items = if let Node::List(items) = self { items.as_slice() } else { &[] };
        items.iter().map(Rc::as_ref)
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Node::Null)
    }
}

/// A value that has been reached but not yet read.
pub(crate) enum Value {
    Unread(Event<'static>),
    Read(Rc<Node>),
}

type Events<'a> = Box<dyn Iterator<Item = Result<(Event<'static>, Span), ScanError>> + 'a>;

pub(crate) struct Reader<'a> {
    events: Events<'a>,
    /// Bytes of input since the last event. The parser holds a whole scalar, so a runaway one is cut off at the input.
    pending: Rc<Cell<u64>>,
    anchors: HashMap<usize, Rc<Node>>,
    /// Bytes of all nodes that are held now, and of those that anchors will go on holding.
    held: u64,
    anchored: u64,
}

impl<'a> Reader<'a> {
    pub fn new(input: impl Read + 'a) -> Reader<'a> {
        let pending = Rc::new(Cell::new(0));
        let characters = Characters::new(input, pending.clone());
        let options = granit_parser::options! {
            emit_comments: false,
            block_scalar_indent_at_least_one: true,
            // JSON sets no limit on the length of a key.
            simple_key_max_lookahead: 1 << 16,
        };
        let events = Box::new(Parser::new_from_fallible_iter_with_options(characters, options));
        Reader { events, pending, anchors: HashMap::new(), held: 0, anchored: 0 }
    }

    /// The first document. Helm ignores any others.
    pub fn root(&mut self) -> Result<Value, Error> {
        Ok(self.next()?.map_or_else(|| Value::Read(Rc::new(Node::Null)), Value::Unread))
    }

    /// Reads a value whole. The caller drops it before reading the next.
    pub fn node(&mut self, value: Value) -> Result<Rc<Node>, Error> {
        self.held = self.anchored;
        match value {
            Value::Unread(event) => self.build(event),
            Value::Read(node) => Ok(node),
        }
    }

    /// Visits the fields of a mapping one at a time; `visit` must read each value. Anything else has no fields.
    pub fn fields(
        &mut self,
        value: Value,
        visit: &mut dyn FnMut(&mut Self, &str, Value) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if let Value::Unread(Event::MappingStart { anchor_id: 0, .. }) = value {
            while let Some(event) = self.next()? {
                let key = self.node(Value::Unread(event))?;
                let value = self.root()?;
                if is_merge(&key) {
                    let mut pairs = Vec::new();
                    let merged = self.node(value)?;
                    self.merge(&merged, &mut pairs)?;
                    self.fields(Value::Read(Rc::new(Node::Map(pairs))), visit)?;
                } else {
                    visit(self, key.text(), value)?;
                }
            }
        } else if let Node::Map(pairs) = &*self.node(value)? {
            pairs
                .iter()
                .try_for_each(|(key, value)| visit(self, key.text(), Value::Read(value.clone())))?;
        }
        Ok(())
    }

    /// Visits the items of a list one at a time. Anything else has no items.
    pub fn items(
        &mut self,
        value: Value,
        mut visit: impl FnMut(&Node) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if let Value::Unread(Event::SequenceStart { anchor_id: 0, .. }) = value {
            while let Some(event) = self.next()? {
                visit(&*self.node(Value::Unread(event))?)?;
            }
            return Ok(());
        }
        self.node(value)?.items().try_for_each(visit)
    }

    /// The start of the next node, or nothing at the end of a collection or of the input.
    fn next(&mut self) -> Result<Option<Event<'static>>, Error> {
        while let Some(next) = self.events.next() {
            let (event, _) = next.map_err(|error| match YAML_NODE.check(self.pending.get()) {
                Ok(()) => ErrorKind::Malformed.because(crate::error::excerpt(&error.to_string())),
                Err(too_large) => too_large,
            })?;
            self.pending.set(0);
            match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                event if event.is_node() => return Ok(Some(event)),
                _ => {}
            }
        }
        Ok(None)
    }

    /// Recursion is bounded by the parser's limit on nesting.
    fn build(&mut self, event: Event<'static>) -> Result<Rc<Node>, Error> {
        let (held, anchored, anchor) = (self.held, self.anchored, event.anchor_id());
        self.charge(NODE_BYTES)?;
        let node = match event {
            Event::Alias { anchor_id, .. } => {
                let node = self.anchors.get(&anchor_id).cloned();
                return node
                    .ok_or_else(|| ErrorKind::Malformed.because("a YAML anchor contains itself"));
            }
            Event::Scalar { value, style, tag, .. } => {
                self.charge(value.len() as u64)?;
                let plain = matches!(style, ScalarStyle::Plain { .. }) && tag.is_none();
                match &*value {
                    "" | "~" | "null" | "Null" | "NULL" if plain => Node::Null,
                    _ => Node::Text { text: value.into_owned(), plain },
                }
            }
            Event::SequenceStart { .. } => {
                let mut items = Vec::new();
                while let Some(event) = self.next()? {
                    items.push(self.build(event)?);
                }
                Node::List(items)
            }
            _ => self.build_map()?,
        };
        let node = Rc::new(node);
        if let Some(anchor) = anchor {
            self.anchored = anchored + (self.held - held);
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn build_map(&mut self) -> Result<Node, Error> {
        let (mut pairs, mut inherited) = (Vec::new(), Vec::new());
        while let Some(event) = self.next()? {
            let key = self.build(event)?;
            let Some(event) = self.next()? else { break };
            let value = self.build(event)?;
            if is_merge(&key) {
                self.merge(&value, &mut inherited)?;
            } else {
                pairs.push((key, value));
            }
        }
        pairs.append(&mut inherited);
        Ok(Node::Map(pairs))
    }

    fn merge(&mut self, from: &Node, into: &mut Vec<(Rc<Node>, Rc<Node>)>) -> Result<(), Error> {
        for node in std::iter::once(from).chain(from.items()) {
            if let Node::Map(pairs) = node {
                self.charge(NODE_BYTES * pairs.len() as u64)?;
                into.extend_from_slice(pairs);
            }
        }
        Ok(())
    }

    fn charge(&mut self, bytes: u64) -> Result<(), Error> {
        self.held += bytes;
        YAML_NODE.check(self.held)
    }
}

fn is_merge(key: &Node) -> bool {
    matches!(key, Node::Text { text, plain: true } if text == "<<")
}
