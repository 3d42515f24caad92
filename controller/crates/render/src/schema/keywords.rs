//! The keywords of one schema object: the form that each must have, and the rules that they make.

use std::collections::BTreeSet;

use gotemplate::{Error, Result, Str};

use super::compile::{Compiler, Draft, Scope};
use super::form::{address, anchor, count, flag, list, map, number, text, types};
use super::format;
use super::rule::{Comparison, Measure, NodeId, Rule};
use crate::data::{Data, Table};
use crate::json;

pub(super) struct Keywords<'c, 'd> {
    compiler: &'c mut Compiler<'d>,
    table: &'d Table,
    scope: Scope,
    /// Before 2019, what stands beside `$ref` does not apply.
    overridden: bool,
    /// Whether the references under the keyword being read are left unresolved.
    asleep: bool,
}

impl<'c, 'd> Keywords<'c, 'd> {
    pub(super) fn read(
        compiler: &'c mut Compiler<'d>,
        table: &'d Table,
        scope: Scope,
    ) -> Result<Vec<Rule>> {
        let overridden = scope.draft < Draft::V2019 && table.contains_key(b"$ref".as_slice());
        let mut this = Keywords { compiler, table, scope, overridden, asleep: false };
        let mut rules = Vec::new();
        for (keyword, value) in table.iter() {
            let keyword = str::from_utf8(keyword).unwrap_or_default();
            if this.knows(keyword) {
                let before = rules.len();
                this.asleep = this.sleeps(keyword);
                this.keyword(keyword, value, &mut rules).map_err(|error| within(keyword, error))?;
                if !this.applies(keyword) {
                    rules.truncate(before);
                }
            }
        }
        this.groups(&mut rules)?;
        rules.retain(|rule| {
            !overridden || matches!(rule, Rule::Reference(_) | Rule::OneOfValues(_))
        });
        Ok(rules)
    }

    fn knows(&self, keyword: &str) -> bool {
        let draft = self.scope.draft;
        match keyword {
            "id" => draft == Draft::V4,
            "$id" | "const" | "contains" | "propertyNames" => draft >= Draft::V6,
            "if" | "then" | "else" | "$comment" | "readOnly" | "writeOnly" | "examples"
            | "contentEncoding" | "contentMediaType" => draft >= Draft::V7,
            "$defs"
            | "$anchor"
            | "$recursiveAnchor"
            | "$recursiveRef"
            | "$vocabulary"
            | "contentSchema"
            | "deprecated"
            | "dependentRequired"
            | "dependentSchemas"
            | "minContains"
            | "maxContains"
            | "unevaluatedItems"
            | "unevaluatedProperties" => draft >= Draft::V2019,
            "additionalItems" => draft < Draft::V2020,
            "$dynamicAnchor" | "$dynamicRef" | "prefixItems" => draft == Draft::V2020,
            _ => true,
        }
    }

    /// Of the keywords beside such a `$ref`, Helm still applies `const`.
    fn applies(&self, keyword: &str) -> bool {
        !self.overridden || matches!(keyword, "$ref" | "const")
    }

    /// Whether Helm lets the references under a keyword point nowhere. It does so in nearly all cases where the keyword
    /// has no effect.
    fn sleeps(&self, keyword: &str) -> bool {
        match keyword {
            "contains" | "propertyNames" | "if" => false,
            "then" => matches!(self.get("if"), None | Some(Data::Bool(false))),
            "else" => matches!(self.get("if"), None | Some(Data::Bool(true))),
            "additionalItems" => {
                self.overridden || !matches!(self.get("items"), Some(Data::List(_)))
            }
            _ => self.overridden,
        }
    }

    /// A keyword that stands by itself.
    fn keyword(&mut self, keyword: &str, value: &'d Data, rules: &mut Vec<Rule>) -> Result<()> {
        let draft = self.scope.draft;
        let size = |measure| {
            let comparison =
                if keyword.starts_with("min") { Comparison::AtLeast } else { Comparison::AtMost };
            count(value).map(|limit| Rule::Limit { measure, comparison, limit })
        };
        let bound = |comparison| {
            number(value).map(|limit| Rule::Limit { measure: Measure::Number, comparison, limit })
        };
        let is_set = |flag: &str| self.table.get(flag.as_bytes()) == Some(&Data::Bool(true));
        let rule = match keyword {
            "type" => Rule::Type(types(value)?),
            "title" | "description" | "$comment" | "$schema" | "id" | "contentEncoding"
            | "contentMediaType" => {
                return text(value).map(drop);
            }
            "$id" => return address(value).map(drop),
            "$recursiveAnchor" if draft == Draft::V2019 => return flag(value).map(drop),
            "$anchor" | "$dynamicAnchor" | "$recursiveAnchor" => return anchor(value, draft),
            "$vocabulary" => {
                return map(value)?.iter().try_for_each(
                    |(name, is_required)| match format::is_uri(&name.to_text()) {
                        true => flag(is_required).map(drop),
                        false => Err("must name each vocabulary by its address".into()),
                    },
                );
            }
            "contentSchema" => return self.dormant(value).map(drop),
            "readOnly" | "writeOnly" | "deprecated" => return flag(value).map(drop),
            "examples" => return list(value).map(drop),
            "$ref" | "$dynamicRef" | "$recursiveRef" => {
                let target = if draft == Draft::V4 { text(value) } else { address(value) }?;
                self.compiler.reference(target.to_string(), keyword != "$ref", self.scope)
            }
            "const" => Rule::OneOfValues(self.canonical(std::slice::from_ref(value))?),
            "enum" => {
                let (given, distinct) = (list(value)?.len(), self.canonical(list(value)?)?);
                if draft < Draft::V2019 && (given == 0 || distinct.len() < given) {
                    return Err("must list at least one value, and none twice".into());
                }
                Rule::OneOfValues(distinct)
            }
            "format" => match format::find(text(value)?) {
                Some((name, test)) if draft < Draft::V2019 => Rule::Format(name, test),
                _ => return Ok(()),
            },
            "pattern" => Rule::Pattern(self.pattern(text(value)?)?),
            "minLength" | "maxLength" => size(Measure::Characters)?,
            "minItems" | "maxItems" => size(Measure::Items)?,
            "minProperties" | "maxProperties" => size(Measure::Keys)?,
            "minimum" => bound(if is_set("exclusiveMinimum") {
                Comparison::Above
            } else {
                Comparison::AtLeast
            })?,
            "maximum" => bound(if is_set("exclusiveMaximum") {
                Comparison::Below
            } else {
                Comparison::AtMost
            })?,
            "exclusiveMinimum" | "exclusiveMaximum" if draft == Draft::V4 => {
                let bound = if keyword.ends_with("Minimum") { "minimum" } else { "maximum" };
                self.get(bound).ok_or_else(|| format!("needs {bound} beside it"))?;
                return flag(value).map(drop);
            }
            "exclusiveMinimum" => bound(Comparison::Above)?,
            "exclusiveMaximum" => bound(Comparison::Below)?,
            "multipleOf" => Rule::MultipleOf(
                Some(number(value)?).filter(|n| *n > 0.0).ok_or("must be above 0")?,
            ),
            "uniqueItems" if flag(value)? => Rule::Unique,
            "required" => Rule::Required { when: None, keys: self.names(value)? },
            "propertyNames" => Rule::PropertyNames(self.schema(value)?),
            "not" => Rule::Not(self.schema(value)?),
            "allOf" => Rule::All(self.schemas(value)?),
            "anyOf" => Rule::Any(self.schemas(value)?),
            "oneOf" => Rule::ExactlyOne(self.schemas(value)?),
            "definitions" | "$defs" => {
                return map(value)?.iter().try_for_each(|(name, schema)| {
                    self.check_form(schema)
                        .and_then(|()| self.dormant(schema))
                        .map(drop)
                        .map_err(|error| within(&name.to_text(), error))
                });
            }
            "dependencies" | "dependentRequired" | "dependentSchemas" => {
                for (when, needs) in map(value)?.iter() {
                    rules.push(match (keyword, needs) {
                        ("dependentRequired", _) | ("dependencies", Data::List(_)) => {
                            Rule::Required { when: Some(when.clone()), keys: self.names(needs)? }
                        }
                        _ => Rule::Dependent { when: when.clone(), schema: self.schema(needs)? },
                    });
                }
                return Ok(());
            }
            _ => return Ok(()),
        };
        rules.push(rule);
        Ok(())
    }

    /// The keywords that only make sense together.
    fn groups(&mut self, rules: &mut Vec<Rule>) -> Result<()> {
        let named = self.with("properties", Self::named_schemas)?.unwrap_or_default();
        let patterns = self.with("patternProperties", Self::named_schemas)?.unwrap_or_default();
        patterns.iter().try_for_each(|(pattern, _)| self.pattern(pattern).map(drop))?;
        let rest = self.with("additionalProperties", Self::schema_or_flag)?;
        if !named.is_empty() || !patterns.is_empty() || rest.is_some() {
            rules.push(Rule::Properties { named, patterns, rest });
        }

        let is_tuple =
            self.scope.draft < Draft::V2020 && matches!(self.get("items"), Some(Data::List(_)));
        let prefix = self
            .with(if is_tuple { "items" } else { "prefixItems" }, Self::schemas)?
            .unwrap_or_default();
        let additional = self.with("additionalItems", Self::schema_or_flag)?;
        let rest = if is_tuple { additional } else { self.with("items", Self::schema)? };
        if !prefix.is_empty() || rest.is_some() {
            rules.push(Rule::Items { prefix, rest });
        }

        let least = self.with("minContains", |_, value| count(value))?.unwrap_or(1.0);
        let most = self.with("maxContains", |_, value| count(value))?.unwrap_or(f64::INFINITY);
        if let Some(schema) = self.with("contains", Self::schema)? {
            rules.push(Rule::Contains {
                schema,
                least,
                most,
                counts_as_seen: self.scope.draft == Draft::V2020,
            });
        }

        let (then, otherwise) =
            (self.with("then", Self::schema)?, self.with("else", Self::schema)?);
        rules.extend(self.with("if", Self::schema)?.map(|condition| Rule::If {
            condition,
            then,
            otherwise,
        }));

        let properties = self.with("unevaluatedProperties", Self::schema)?;
        let items = self.with("unevaluatedItems", Self::schema)?;
        if properties.is_some() || items.is_some() {
            self.compiler.program.tracks_members = true;
            rules.push(Rule::Unevaluated { properties, items });
        }
        Ok(())
    }

    fn get(&self, keyword: &str) -> Option<&'d Data> {
        self.table.get(keyword.as_bytes()).filter(|_| self.knows(keyword))
    }

    fn with<T>(
        &mut self,
        keyword: &str,
        read: fn(&mut Self, &'d Data) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.get(keyword) else { return Ok(None) };
        self.asleep = self.sleeps(keyword);
        read(self, value).map(Some).map_err(|error| within(keyword, error))
    }

    fn schema(&mut self, value: &'d Data) -> Result<NodeId> {
        self.check_form(value)?;
        self.schema_or_flag(value)
    }

    /// In draft 4, a boolean is not a schema.
    fn check_form(&self, schema: &Data) -> Result<()> {
        if self.scope.draft == Draft::V4 { map(schema).map(drop) } else { Ok(()) }
    }

    fn schema_or_flag(&mut self, value: &'d Data) -> Result<NodeId> {
        if self.asleep { self.dormant(value) } else { self.compiler.node(value, self.scope) }
    }

    /// A subschema that applies only where something refers to it.
    fn dormant(&mut self, value: &'d Data) -> Result<NodeId> {
        let mut scope = self.scope;
        scope.dormant_under = self.compiler.program.nodes.len();
        self.compiler.node(value, scope)
    }

    fn schemas(&mut self, value: &'d Data) -> Result<Vec<NodeId>> {
        match list(value)? {
            [] => Err("must list at least one schema".into()),
            schemas => schemas.iter().map(|schema| self.schema(schema)).collect(),
        }
    }

    fn named_schemas(&mut self, value: &'d Data) -> Result<Vec<(Str, NodeId)>> {
        let entries = map(value)?.iter();
        entries
            .map(|(name, schema)| {
                Ok((name.clone(), self.schema(schema).map_err(|e| within(&name.to_text(), e))?))
            })
            .collect()
    }

    fn names(&self, value: &Data) -> Result<Vec<Str>> {
        let names =
            list(value)?.iter().map(|name| text(name).cloned()).collect::<Result<Vec<_>>>()?;
        if names.iter().collect::<BTreeSet<_>>().len() < names.len() {
            return Err("must not list a name twice".into());
        }
        if names.is_empty() && self.scope.draft == Draft::V4 {
            Err("must list a name".into())
        } else {
            Ok(names)
        }
    }

    fn pattern(&self, pattern: &Str) -> Result<Str> {
        self.compiler.meter.check()?;
        crate::funcs::regex::syntax::parse(pattern).map(|_| pattern.clone()).map_err(Error::new)
    }

    fn canonical(&self, values: &[Data]) -> Result<BTreeSet<String>> {
        let meter = self.compiler.meter;
        values
            .iter()
            .map(|value| json::emit(&value.to_value(meter)?, json::Style::Raw, meter))
            .collect()
    }
}

/// Adds one step to the front of the path in an error.
fn within(step: &str, error: Error) -> Error {
    let joint = if error.message().starts_with('/') { "" } else { ": " };
    if error.is_over_budget() { error } else { Error::new(format_args!("/{step}{joint}{error}")) }
}
