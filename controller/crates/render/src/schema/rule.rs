//! A compiled schema. The drafts' many keywords come down to a few kinds of rule.

use std::collections::{BTreeSet, HashMap};

use gotemplate::Str;

/// The position of a subschema in [`Program::nodes`]. The root is 0.
pub(super) type NodeId = usize;

#[derive(Default)]
pub(super) struct Program {
    pub nodes: Vec<Node>,
    /// Where each reference leads. `None` for those that nothing can reach.
    pub targets: Vec<Option<Target>>,
    /// By resource and name. `$recursiveAnchor` has the empty name.
    pub dynamic_anchors: HashMap<(usize, String), NodeId>,
    /// Whether some rule needs to know which members the others looked at.
    pub tracks_members: bool,
}

pub(super) struct Node {
    pub rules: Vec<Rule>,
    /// The nearest enclosing schema that has an address of its own.
    pub resource: usize,
}

#[derive(Clone)]
pub(super) struct Target {
    pub node: NodeId,
    /// The name of the dynamic anchor whose outermost use takes the place of `node`.
    pub dynamic: Option<String>,
}

pub(super) enum Rule {
    Never,
    Type(Vec<&'static str>),
    /// `enum` and `const`, each value as compact JSON, in which equal values have equal text.
    OneOfValues(BTreeSet<String>),
    Format(&'static str, super::format::Test),
    Pattern(Str),
    /// Bounds on a number, or on the size of a string, list or map.
    Limit {
        measure: Measure,
        comparison: Comparison,
        limit: f64,
    },
    MultipleOf(f64),
    Unique,
    /// Keys that a map must have, always or if it has the key `when`.
    Required {
        when: Option<Str>,
        keys: Vec<Str>,
    },
    Dependent {
        when: Str,
        schema: NodeId,
    },
    /// `named` is sorted.
    Properties {
        named: Vec<(Str, NodeId)>,
        patterns: Vec<(Str, NodeId)>,
        rest: Option<NodeId>,
    },
    PropertyNames(NodeId),
    Items {
        prefix: Vec<NodeId>,
        rest: Option<NodeId>,
    },
    Contains {
        schema: NodeId,
        least: f64,
        most: f64,
        counts_as_seen: bool,
    },
    /// A position in [`Program::targets`].
    Reference(usize),
    All(Vec<NodeId>),
    Any(Vec<NodeId>),
    ExactlyOne(Vec<NodeId>),
    Not(NodeId),
    If {
        condition: NodeId,
        then: Option<NodeId>,
        otherwise: Option<NodeId>,
    },
    /// This rule is the last of its node, because it needs to know which members the others have evaluated.
    Unevaluated {
        properties: Option<NodeId>,
        items: Option<NodeId>,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Measure {
    Number,
    Characters,
    Items,
    Keys,
}

#[derive(Clone, Copy)]
pub(super) enum Comparison {
    AtLeast,
    Above,
    AtMost,
    Below,
}
