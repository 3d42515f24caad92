//! From schema documents to a [`Program`]: addresses, anchors and references.
//!
//! Every subschema of a document is compiled, since Helm refuses a schema with a malformed keyword anywhere. But a
//! reference is followed only if the root can reach it, so an unused definition may point nowhere.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use gotemplate::{Error, Meter, Result};
use url::Url;

use super::keywords::Keywords;
use super::rule::{Node, NodeId, Program, Rule, Target};
use crate::data::{Data, Table};
use crate::json;

/// The most documents that one schema may draw on.
const MAX_DOCUMENTS: usize = 64;
/// The largest document that a schema may refer to.
const MAX_DOCUMENT_BYTES: usize = 5 << 20;
const MAX_ADDRESS_BYTES: usize = 2048;
/// About what one subschema takes while it is being compiled.
const NODE_BYTES: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Draft {
    V4,
    V6,
    V7,
    V2019,
    V2020,
}

/// Gives the text at an address.
type Fetch<'a> = &'a mut dyn FnMut(&Url) -> Result<Vec<u8>, String>;

pub(super) fn compile(text: &[u8], meter: &Meter, fetch: Fetch<'_>) -> Result<Program> {
    let shelf = [const { OnceCell::new() }; MAX_DOCUMENTS];
    let mut compiler = Compiler {
        program: Program::default(),
        meter,
        fetch: &mut |url| fetch(url),
        shelf: shelf.iter(),
        parsed: 0,
        resources: Vec::new(),
        drafts: HashMap::new(),
        by_url: HashMap::new(),
        by_address: HashMap::default(),
        spans: Vec::new(),
        anchors: HashMap::new(),
        references: Vec::new(),
    };
    let root = compiler.parse(text)?;
    compiler.add_document(Url::parse("file:///values.schema.json").map_err(Error::new)?, root)?;
    compiler.link()?;
    Ok(compiler.program)
}

pub(super) struct Compiler<'d> {
    pub program: Program,
    pub meter: &'d Meter,
    fetch: Fetch<'d>,
    /// The unused slots for parsed documents. Each document has a slot of its own, so references into it survive later
    /// loads.
    shelf: std::slice::Iter<'d, OnceCell<Data>>,
    parsed: usize,
    resources: Vec<Resource<'d>>,
    /// The draft that each loaded metaschema is based on, by the metaschema's address.
    drafts: HashMap<String, Option<Draft>>,
    by_url: HashMap<Url, usize>,
    by_address: HashMap<*const Data, NodeId, foldhash::fast::RandomState>,
    /// For each node, the references written inside it.
    spans: Vec<Range<usize>>,
    anchors: HashMap<(usize, String), NodeId>,
    references: Vec<Reference>,
}

struct Resource<'d> {
    url: Url,
    root: &'d Data,
    draft: Draft,
}

struct Reference {
    text: String,
    is_dynamic: bool,
    scope: Scope,
}

/// What a subschema inherits from those around it.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    resource: usize,
    pub draft: Draft,
    /// The nearest enclosing subschema that applies only if something refers to it.
    pub dormant_under: NodeId,
}

impl<'d> Compiler<'d> {
    /// Compiles a subschema and those within it.
    pub(super) fn node(&mut self, schema: &'d Data, mut scope: Scope) -> Result<NodeId> {
        self.meter.work(16)?;
        self.meter.reserve(self.program.nodes.len() * NODE_BYTES)?;
        let (node, first_reference) = (self.program.nodes.len(), self.references.len());
        self.program.nodes.push(Node { rules: Vec::new(), resource: scope.resource });
        self.spans.push(0..0);
        let rules = match schema {
            Data::Bool(true) => Vec::new(),
            Data::Bool(false) => vec![Rule::Never],
            Data::Map(table) => {
                self.identify(schema, table, node, &mut scope)?;
                Keywords::read(self, table, scope)?
            }
            _ => return Err("a schema must be an object or a boolean".into()),
        };
        self.program.nodes[node] = Node { rules, resource: scope.resource };
        self.spans[node] = first_reference..self.references.len();
        self.by_address.insert(schema, node);
        Ok(node)
    }

    pub(super) fn reference(&mut self, text: String, is_dynamic: bool, scope: Scope) -> Rule {
        self.references.push(Reference { text, is_dynamic, scope });
        self.program.targets.push(None);
        Rule::Reference(self.references.len() - 1)
    }

    /// Notes the address and anchors that a subschema gives itself.
    fn identify(
        &mut self,
        schema: &'d Data,
        table: &Table,
        node: NodeId,
        scope: &mut Scope,
    ) -> Result<()> {
        let old = scope.draft < Draft::V2019;
        let id =
            text_at(table, if scope.draft == Draft::V4 { "id" } else { "$id" }).unwrap_or_default();
        let (address, fragment) = id.split_once('#').unwrap_or((&id, ""));
        if !old && !fragment.is_empty() {
            return Err("$id may hold a fragment only under draft-07 or earlier".into());
        }
        // `$schema` counts only beside an address, but Helm loads it wherever it stands.
        let named_draft = self.draft_of(schema)?;
        if old && table.contains_key(b"$ref".as_slice()) {
            return Ok(());
        }
        if !address.is_empty() {
            scope.draft = named_draft.unwrap_or(scope.draft);
            let url = self.join(scope.resource, address)?;
            if self
                .by_url
                .get(&url)
                .is_some_and(|known| !std::ptr::eq(self.resources[*known].root, schema))
            {
                return Err(format!("more than one schema has the $id {address}").into());
            }
            let outer = std::mem::replace(
                &mut scope.resource,
                self.add_resource(url, schema, scope.draft)?,
            );
            if std::ptr::eq(self.resources[outer].root, schema) {
                self.by_url.insert(self.resources[outer].url.clone(), scope.resource);
            }
        }
        // Schema generators give each property its JSON pointer as an id, and such ids are often repeated. So a
        // fragment that starts with `/` is not an anchor.
        let plain = if old {
            Some(percent_decoded(fragment)).filter(|name| !name.starts_with('/'))
        } else {
            text_at(table, "$anchor")
        };
        let dynamic = match (scope.draft, table.get(b"$recursiveAnchor".as_slice())) {
            (Draft::V2020, _) => text_at(table, "$dynamicAnchor"),
            (Draft::V2019, Some(Data::Bool(true))) => Some(String::new()),
            _ => None,
        };
        for name in plain.iter().chain(&dynamic).filter(|name| !name.is_empty()) {
            if self
                .anchors
                .insert((scope.resource, name.clone()), node)
                .is_some_and(|other| other != node)
            {
                return Err(format!("more than one schema has the anchor {name}").into());
            }
        }
        self.program.dynamic_anchors.extend(dynamic.map(|name| ((scope.resource, name), node)));
        Ok(())
    }

    /// Resolves the references that the root can reach.
    fn link(&mut self) -> Result<()> {
        let mut pending = vec![0];
        let mut reached = HashSet::new();
        while let Some(node) = pending.pop() {
            if !reached.insert(node) {
                continue;
            }
            for index in self.spans[node].clone() {
                self.meter.work(1)?;
                if self.references[index].scope.dormant_under <= node
                    && self.program.targets[index].is_none()
                {
                    let target =
                        self.resolve(index).map_err(|error| self.at_reference(index, error))?;
                    pending.push(target.node);
                    self.program.targets[index] = Some(target);
                }
            }
            if pending.is_empty() {
                pending.extend(
                    self.program.dynamic_anchors.values().filter(|node| !reached.contains(*node)),
                );
            }
        }
        Ok(())
    }

    fn at_reference(&self, index: usize, error: Error) -> Error {
        let reference = &self.references[index].text;
        error.after(format_args!("cannot follow the reference {reference:.200}: "))
    }

    fn resolve(&mut self, index: usize) -> Result<Target> {
        let Reference { text, is_dynamic, scope } = &self.references[index];
        let (text, is_dynamic, mut resource) = (text.clone(), *is_dynamic, scope.resource);
        let (address, fragment) = text.split_once('#').unwrap_or((&text, ""));
        if !address.is_empty() {
            let url = self.join(resource, address)?;
            if !self.by_url.contains_key(&url) {
                let document = self.load(&url)?;
                self.add_document(url.clone(), document)?;
            }
            resource = self.by_url.get(&url).copied().unwrap_or(resource);
        }
        let fragment = percent_decoded(fragment);
        let node = if fragment.is_empty() || fragment.starts_with('/') {
            let Resource { root, draft, .. } = self.resources[resource];
            let schema = at_pointer(root, &fragment).ok_or("nothing is there")?;
            match self.by_address.get(&std::ptr::from_ref(schema)) {
                Some(node) => *node,
                None => self.node(schema, Scope { resource, draft, dormant_under: 0 })?,
            }
        } else {
            *self.anchors.get(&(resource, fragment.clone())).ok_or("there is no such anchor")?
        };
        let key = (resource, fragment);
        Ok(Target {
            node,
            dynamic: (is_dynamic && self.program.dynamic_anchors.contains_key(&key))
                .then_some(key.1),
        })
    }

    fn add_document(&mut self, url: Url, root: &'d Data) -> Result<()> {
        let draft = self.draft_of(root)?.unwrap_or(Draft::V2020);
        let resource = self.add_resource(url, root, draft)?;
        self.node(root, Scope { resource, draft, dormant_under: 0 }).map(drop)
    }

    fn add_resource(&mut self, url: Url, root: &'d Data, draft: Draft) -> Result<usize> {
        self.meter.reserve(self.resources.len() * 2 * MAX_ADDRESS_BYTES)?;
        self.by_url.insert(url.clone(), self.resources.len());
        self.resources.push(Resource { url, root, draft });
        Ok(self.resources.len() - 1)
    }

    fn join(&self, resource: usize, address: &str) -> Result<Url> {
        let url = self.resources[resource].url.join(address).map_err(Error::new)?;
        self.meter.work(url.as_str().len())?;
        if url.as_str().len() > MAX_ADDRESS_BYTES {
            Err("an address is too long".into())
        } else {
            Ok(url)
        }
    }

    /// The draft that `$schema` names, if need be by way of other metaschemas.
    fn draft_of(&mut self, schema: &Data) -> Result<Option<Draft>> {
        let Data::Map(table) = schema else { return Ok(None) };
        let Some(address) = text_at(table, "$schema") else { return Ok(None) };
        if let Some(draft) = known_draft(&address).map(Some).or(self.drafts.get(&address).copied())
        {
            return Ok(draft);
        }
        let metaschema = Url::parse(&address).map_err(Error::new).and_then(|url| self.load(&url));
        let draft =
            self.draft_of(metaschema.map_err(|error| {
                error.after(format_args!("cannot load the $schema {address}: "))
            })?)?;
        self.drafts.insert(address, draft);
        Ok(draft)
    }

    fn load(&mut self, url: &Url) -> Result<&'d Data> {
        if known_draft(url.as_str()).is_some() {
            // A value that must itself be a schema. Only its outermost type is checked.
            return self.parse(br#"{"type": ["object", "boolean"]}"#);
        }
        let text = (self.fetch)(url)?;
        self.parse(&text)
    }

    fn parse(&mut self, text: &[u8]) -> Result<&'d Data> {
        let place = self
            .shelf
            .next()
            .ok_or_else(|| format!("more than {MAX_DOCUMENTS} documents are referred to"))?;
        if text.len() > MAX_DOCUMENT_BYTES {
            return Err(
                format!("the document is larger than {} MiB", MAX_DOCUMENT_BYTES >> 20).into()
            );
        }
        self.meter.work(text.len() / 16)?;
        let data = json::parse_counting(text, &mut self.parsed).map_err(|error| {
            format!("line {}: {}", crate::yaml::line_at_end(&text[..error.offset]), error.as_in_go)
        })?;
        Ok(place.get_or_init(|| data))
    }
}

fn known_draft(address: &str) -> Option<Draft> {
    let address = address
        .strip_prefix("http://")
        .or_else(|| address.strip_prefix("https://"))
        .unwrap_or(address);
    match address.strip_suffix('#').unwrap_or(address).strip_prefix("json-schema.org/")? {
        "schema" | "draft/2020-12/schema" => Some(Draft::V2020),
        "draft/2019-09/schema" => Some(Draft::V2019),
        "draft-07/schema" => Some(Draft::V7),
        "draft-06/schema" => Some(Draft::V6),
        "draft-04/schema" => Some(Draft::V4),
        _ => None,
    }
}

fn text_at(table: &Table, key: &str) -> Option<String> {
    if let Data::Text(text) = table.get(key.as_bytes())? { Some(text.to_string()) } else { None }
}

fn at_pointer<'d>(root: &'d Data, pointer: &str) -> Option<&'d Data> {
    pointer.split('/').skip(1).try_fold(root, |data, token| match data {
        Data::Map(table) => table.get(token.replace("~1", "/").replace("~0", "~").as_bytes()),
        Data::List(items) => items.get(token.parse::<usize>().ok()?),
        _ => None,
    })
}

pub(super) fn percent_decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}
