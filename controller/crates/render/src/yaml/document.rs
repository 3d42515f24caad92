//! A parsed document, as one flat list that borrows from the text.
//!
//! Most documents are only checked and asked for their kind, so no tree is built and aliases are not expanded.
//! A [`Document`] that exists is safe to expand: every key is a scalar, every merge is of maps, and its depth
//! and expanded size are within limits.

use std::borrow::Cow;

use super::{Error, MAX_DEPTH, Scalar};

/// What a node is taken to cost in memory once it is expanded into a tree, besides its text.
const NODE_BYTES: usize = 64;
/// The same for a map, which as JSON has its first block of entries allocated whole.
const MAP_BYTES: usize = 512;
/// The most that one document may cost once expanded.
const MAX_BYTES: usize = 64 << 20;

pub(crate) struct Document<'a> {
    items: Vec<Item<'a>>,
    size: Size,
    has_non_finite: bool,
}

struct Item<'a> {
    kind: Kind<'a>,
    line: usize,
}

enum Kind<'a> {
    Scalar(Scalar<'a>),
    /// `<<`, which as a key merges maps and elsewhere is text.
    Merge,
    /// The members follow, up to the item at `end`.
    List {
        end: usize,
    },
    /// Keys and values follow in turn, up to the item at `end`.
    Map {
        end: usize,
    },
    Alias {
        target: usize,
    },
}

/// The extent of a node with its aliases expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    const NODE: Size = Size { nodes: 1, bytes: NODE_BYTES, depth: 0 };
}

impl Document<'_> {
    pub(crate) fn root(&self) -> Node<'_> {
        Node::at(&self.items, 0)
    }

    /// About the bytes that the document takes as a tree.
    pub(crate) fn weight(&self) -> usize {
        self.size.bytes
    }

    /// Fails if converting the document would, without the cost of converting it.
    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.has_non_finite { self.root().to_json().map(drop) } else { Ok(()) }
    }
}

/// A place in a document. Never an alias.
#[derive(Clone, Copy)]
pub(crate) struct Node<'d> {
    items: &'d [Item<'d>],
    index: usize,
}

pub(crate) enum View<'d> {
    Scalar(&'d Scalar<'d>),
    List(Members<'d>),
    /// Sorted by key, with merges made and only the last of a repeated key.
    Map(Vec<(Cow<'d, str>, Node<'d>)>),
}

impl<'d> Node<'d> {
    fn at(items: &'d [Item<'d>], index: usize) -> Self {
        match items[index].kind {
            Kind::Alias { target } => Node { items, index: target },
            _ => Node { items, index },
        }
    }

    pub(crate) fn error(self, problem: impl Into<String>) -> Error {
        Error::new(self.items[self.index].line, problem)
    }

    /// Looks at the node. Infinity and NaN fail here, as Helm passes every document through JSON.
    pub(crate) fn view(self) -> Result<View<'d>, Error> {
        static MERGE: Scalar<'static> = Scalar::Text(Cow::Borrowed("<<"));
        Ok(match self.kind() {
            Kind::Scalar(Scalar::Float(float)) if !float.is_finite() => {
                return Err(
                    self.error("a number must be finite; put quotes around it if it is text")
                );
            }
            Kind::Scalar(scalar) => View::Scalar(scalar),
            Kind::Merge | Kind::Alias { .. } => View::Scalar(&MERGE),
            Kind::List { .. } => View::List(self.members()),
            Kind::Map { .. } => {
                let mut entries = Vec::with_capacity(self.members().count() / 2);
                self.collect_entries(&mut entries);
                entries.reverse();
                entries.sort_by(|a, b| a.0.bytes().cmp(b.0.bytes()));
                entries.dedup_by(|later, kept| later.0 == kept.0);
                View::Map(entries)
            }
        })
    }

    pub(crate) fn scalar(self) -> Option<&'d Scalar<'d>> {
        if let Kind::Scalar(scalar) = self.kind() { Some(scalar) } else { None }
    }

    fn kind(self) -> &'d Kind<'d> {
        &self.items[self.index].kind
    }

    fn members(self) -> Members<'d> {
        Members { items: self.items, next: self.index + 1, end: end_of(self.items, self.index) }
    }

    /// Adds a map's entries, weakest first.
    fn collect_entries(self, entries: &mut Vec<(Cow<'d, str>, Node<'d>)>) {
        let mut members = self.members();
        while let (Some(key), Some(value)) = (members.next(), members.next()) {
            match (key.kind(), value.kind()) {
                (Kind::Scalar(key), _) => entries.push((key.to_text(), value)),
                (_, Kind::List { .. }) => {
                    value
                        .members()
                        .collect::<Vec<_>>()
                        .iter()
                        .rev()
                        .for_each(|map| map.collect_entries(entries));
                }
                _ => value.collect_entries(entries),
            }
        }
    }

    fn is_mergeable(self) -> bool {
        let is_map = |node: Node<'_>| matches!(node.kind(), Kind::Map { .. });
        is_map(self) || matches!(self.kind(), Kind::List { .. }) && self.members().all(is_map)
    }
}

pub(crate) struct Members<'d> {
    items: &'d [Item<'d>],
    next: usize,
    end: usize,
}

impl<'d> Iterator for Members<'d> {
    type Item = Node<'d>;

    fn next(&mut self) -> Option<Node<'d>> {
        let index = self.next;
        (index < self.end).then(|| {
            self.next = end_of(self.items, index);
            Node::at(self.items, index)
        })
    }
}

fn end_of(items: &[Item<'_>], index: usize) -> usize {
    match items[index].kind {
        Kind::List { end } | Kind::Map { end } => end,
        _ => index + 1,
    }
}

#[cold]
fn too_large(line: usize) -> Error {
    let limit = MAX_BYTES >> 20;
    Error::new(line, format!("the document, with aliases expanded, takes over {limit} MiB"))
}

/// Puts a document together from its nodes, given in the order of the text.
#[derive(Default)]
pub(super) struct Builder<'a> {
    items: Vec<Item<'a>>,
    open: Vec<Open>,
    /// The expanded nodes and bytes so far.
    size: Size,
    has_non_finite: bool,
}

struct Open {
    index: usize,
    before: Size,
    deepest: usize,
    next: Role,
}

#[derive(Clone, Copy)]
enum Role {
    Member,
    Key,
    Value,
    Merged,
}

/// A finished node, which an alias may repeat.
#[derive(Clone, Copy)]
pub(super) struct Built {
    index: usize,
    size: Size,
}

impl<'a> Builder<'a> {
    pub(super) fn with_capacity(nodes: usize) -> Self {
        Self { items: Vec::with_capacity(nodes), ..Self::default() }
    }

    #[inline(always)]
    pub(super) fn scalar(&mut self, scalar: Scalar<'a>, line: usize) -> Result<Built, Error> {
        let text = match &scalar {
            Scalar::Text(text) => text.len(),
            Scalar::Float(float) => {
                self.has_non_finite |= !float.is_finite();
                0
            }
            _ => 0,
        };
        self.leaf(Kind::Scalar(scalar), Size { bytes: NODE_BYTES + text, ..Size::NODE }, line)
    }

    pub(super) fn merge_key(&mut self, line: usize) -> Result<Built, Error> {
        self.leaf(Kind::Merge, Size::NODE, line)
    }

    pub(super) fn alias(&mut self, to: Built, line: usize) -> Result<(), Error> {
        self.check_depth(to.size.depth, line)?;
        self.leaf(Kind::Alias { target: to.index }, to.size, line)?;
        // Helm refuses a sizeable document that is almost all repeats.
        if self.size.nodes > 1000 && self.size.nodes > 100 * self.items.len() {
            return Err(Error::new(line, "document contains excessive aliasing"));
        }
        Ok(())
    }

    pub(super) fn open_list(&mut self, line: usize) -> Result<(), Error> {
        self.open(Kind::List { end: 0 }, Role::Member, line)
    }

    pub(super) fn open_map(&mut self, line: usize) -> Result<(), Error> {
        self.open(Kind::Map { end: 0 }, Role::Key, line)
    }

    /// Ends the innermost list or map.
    pub(super) fn close(&mut self) -> Result<Built, Error> {
        let open = self.open.pop().ok_or_else(|| Error::new(1, "nothing is open"))?;
        let length = self.items.len();
        if let Kind::List { end } | Kind::Map { end } = &mut self.items[open.index].kind {
            *end = length;
        }
        let size = Size {
            nodes: self.size.nodes - open.before.nodes,
            bytes: self.size.bytes - open.before.bytes,
            depth: open.deepest + 1,
        };
        self.place(Built { index: open.index, size })
    }

    /// The document, which is null if no node was given.
    pub(super) fn finish(mut self) -> Document<'a> {
        if self.items.is_empty() {
            self.items = vec![Item { kind: Kind::Scalar(Scalar::Null), line: 1 }];
        }
        Document { items: self.items, size: self.size, has_non_finite: self.has_non_finite }
    }

    fn open(&mut self, kind: Kind<'a>, next: Role, line: usize) -> Result<(), Error> {
        self.check_depth(1, line)?;
        self.open.push(Open { index: self.items.len(), before: self.size, deepest: 0, next });
        let bytes = if matches!(kind, Kind::Map { .. }) { MAP_BYTES } else { NODE_BYTES };
        self.push(kind, Size { bytes, ..Size::NODE }, line)
    }

    #[inline(always)]
    fn leaf(&mut self, kind: Kind<'a>, size: Size, line: usize) -> Result<Built, Error> {
        self.push(kind, size, line)?;
        self.place(Built { index: self.items.len() - 1, size })
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind<'a>, size: Size, line: usize) -> Result<(), Error> {
        self.size.nodes += size.nodes;
        self.size.bytes += size.bytes;
        if self.size.bytes > MAX_BYTES {
            return Err(too_large(line));
        }
        self.items.push(Item { kind, line });
        Ok(())
    }

    fn check_depth(&self, more: usize, line: usize) -> Result<(), Error> {
        if self.open.len() + more > MAX_DEPTH {
            return Err(Error::new(
                line,
                format!("lists and maps are nested more than {MAX_DEPTH} deep"),
            ));
        }
        Ok(())
    }

    /// Checks a finished node against the part that it plays in its parent.
    #[inline(always)]
    fn place(&mut self, built: Built) -> Result<Built, Error> {
        let Some(parent) = self.open.last_mut() else { return Ok(built) };
        parent.deepest = parent.deepest.max(built.size.depth);
        let node = Node::at(&self.items, built.index);
        parent.next = match (parent.next, node.kind()) {
            (Role::Member, _) => Role::Member,
            (Role::Key, Kind::Merge) => Role::Merged,
            (Role::Key, Kind::List { .. } | Kind::Map { .. }) => {
                return Err(Error::complex_key(self.items[built.index].line));
            }
            (Role::Key, Kind::Scalar(Scalar::Null | Scalar::Uint(_))) => {
                return Err(node.error("a key that is empty, null or a huge number needs quotes"));
            }
            (Role::Key, _) => Role::Value,
            (Role::Merged, _) if !node.is_mergeable() => {
                return Err(node.error("map merge requires map or sequence of maps as the value"));
            }
            (Role::Value | Role::Merged, _) => Role::Key,
        };
        Ok(built)
    }
}
