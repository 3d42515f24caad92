//! Checking values against a compiled schema. Messages name keys and quote the schema, but never a value.

use std::collections::HashSet;
use std::fmt::Display;

use gotemplate::{Error, Meter, Result, Str, Value};

use super::MAX_PROBLEMS;
use super::rule::{Comparison, Measure, NodeId, Program, Rule};
use crate::funcs::regex::Cache;
use crate::json;

/// What is wrong with the value, each entry in the form `.a.b[0] must be ...`. Empty if it is valid.
pub(super) fn problems(program: &Program, value: &Value, meter: &Meter) -> Result<Vec<String>> {
    let mut checker = Checker {
        program,
        meter,
        patterns: Cache::default(),
        path: Vec::new(),
        scopes: Vec::new(),
        trying: false,
        problems: Vec::new(),
    };
    checker.node(0, value, &mut Seen::default())?;
    Ok(checker.problems)
}

struct Checker<'a> {
    program: &'a Program,
    meter: &'a Meter,
    patterns: Cache,
    path: Vec<Step>,
    /// The resource of each subschema being applied, outermost first.
    scopes: Vec<usize>,
    /// Whether a failure is only an answer, as inside `anyOf`, and not a problem.
    trying: bool,
    problems: Vec<String>,
}

enum Step {
    Key(Str),
    Index(usize),
}

/// The positions of the members of a list or map that some rule has been applied to.
type Seen = HashSet<usize>;

impl Checker<'_> {
    /// Whether the value is valid. If so, adds to `seen`.
    fn node(&mut self, id: NodeId, value: &Value, seen: &mut Seen) -> Result<bool> {
        self.meter.visit(self.scopes.len()).map_err(|error| {
            match self.scopes.len() > gotemplate::MAX_VALUE_DEPTH {
                true => "its references form a loop or are nested too deep".into(),
                false => error,
            }
        })?;
        let node = &self.program.nodes[id];
        self.scopes.push(node.resource);
        let (mut valid, mut own) = (true, Seen::default());
        for rule in &node.rules {
            self.meter.work(1)?;
            valid &= self.rule(rule, value, &mut own)?;
            if !valid && self.trying {
                break;
            }
        }
        self.scopes.pop();
        if valid || !self.trying {
            self.meter.work(own.len())?;
            seen.extend(own);
        }
        Ok(valid)
    }

    fn rule(&mut self, rule: &Rule, value: &Value, seen: &mut Seen) -> Result<bool> {
        Ok(match (rule, value) {
            (Rule::Never, _) => self.fail("is not allowed"),
            (Rule::Type(types), _) => {
                let is_integer = as_number(value).is_some_and(|number| number.fract() == 0.0);
                types
                    .iter()
                    .any(|name| *name == type_name(value) || (*name == "integer" && is_integer))
                    || self.fail(format_args!(
                        "must be {}, not {}",
                        types.join(" or "),
                        type_name(value)
                    ))
            }
            (Rule::OneOfValues(allowed), _) => {
                let shown = || {
                    allowed
                        .iter()
                        .take(12)
                        .map(|text| format!("{text:.60}"))
                        .collect::<Vec<_>>()
                        .join(", ")
                };
                let more = if allowed.len() > 12 { ", ..." } else { "" };
                allowed.contains(&self.canonical(value)?)
                    || self.fail(format_args!("must be one of {}{more}", shown()))
            }
            (Rule::Format(name, test), Value::Str(text)) => {
                self.meter.work(text.len())?;
                test(&text.to_text()) || self.fail(format_args!("must be a valid {name}"))
            }
            (Rule::Pattern(pattern), Value::Str(text)) => {
                self.matches(pattern, text)? || self.fail(format_args!("must match {pattern}"))
            }
            (Rule::Limit { measure, comparison, limit }, _) => {
                self.limit(value, *measure, *comparison, *limit)?
            }
            (Rule::MultipleOf(factor), _) => {
                as_number(value).is_none_or(|number| is_multiple(number, *factor))
                    || self.fail(format_args!("must be a multiple of {factor}"))
            }
            (Rule::Unique, Value::List(items)) => {
                let distinct = items
                    .iter()
                    .map(|item| self.canonical(item))
                    .collect::<Result<HashSet<_>>>()?;
                distinct.len() == items.len() || self.fail("must not hold the same item twice")
            }
            (Rule::Required { when, keys }, Value::Map(map))
                if when.iter().all(|key| map.contains_key(key)) =>
            {
                self.meter.work(keys.len())?;
                let missing = keys.iter().filter(|key| !map.contains_key(key));
                self.all(missing, |this, key| {
                    this.at(Step::Key(key.clone()), |this| Ok(this.fail("is required")))
                })?
            }
            (Rule::Dependent { when, schema }, Value::Map(map)) if map.contains_key(when) => {
                self.node(*schema, value, seen)?
            }
            (Rule::Properties { named, patterns, rest }, Value::Map(map)) => {
                self.meter.work(map.len())?;
                self.all(
                    map.entries().into_iter().enumerate(),
                    |this, (position, (key, member))| {
                        let by_name = named
                            .binary_search_by(|(name, _)| name.cmp(&key))
                            .ok()
                            .map(|at| named[at].1);
                        let mut schemas = Vec::from_iter(by_name);
                        for (pattern, schema) in patterns {
                            schemas.extend(this.matches(pattern, &key)?.then_some(schema));
                        }
                        schemas.extend(rest.filter(|_| schemas.is_empty()));
                        this.all(schemas, |this, schema| {
                            this.member(schema, Step::Key(key.clone()), &member, position, seen)
                        })
                    },
                )?
            }
            (Rule::PropertyNames(schema), Value::Map(map)) => {
                self.all(map.keys(), |this, key| {
                    let valid =
                        this.attempt(*schema, &Value::Str(key.clone()), &mut Seen::default())?;
                    this.at(Step::Key(key), |this| Ok(valid || this.fail("is not an allowed name")))
                })?
            }
            (Rule::Items { prefix, rest }, Value::List(items)) => {
                let schemas = prefix.iter().chain(rest.iter().cycle());
                self.all(items.iter().zip(schemas).enumerate(), |this, (index, (item, schema))| {
                    this.member(*schema, Step::Index(index), item, index, seen)
                })?
            }
            (Rule::Contains { schema, least, most, counts_as_seen }, Value::List(items)) => {
                let mut found = 0.0;
                for (index, item) in items.iter().enumerate() {
                    if self.attempt(*schema, item, &mut Seen::default())? {
                        found += 1.0;
                        seen.extend(counts_as_seen.then_some(index));
                    }
                }
                (*least..=*most).contains(&found)
                    || self.fail("holds too few or too many items of the required form")
            }
            (Rule::Reference(index), _) => self.node(self.target(*index)?, value, seen)?,
            (Rule::All(schemas), _) => {
                self.all(schemas, |this, schema| this.node(*schema, value, seen))?
            }
            (Rule::Any(schemas) | Rule::ExactlyOne(schemas), _) => {
                let any_will_do = matches!(rule, Rule::Any(_));
                let mut matches = 0;
                for schema in schemas {
                    if matches == 0 || !any_will_do || self.program.tracks_members {
                        matches += usize::from(self.attempt(*schema, value, seen)?);
                    }
                }
                match matches {
                    0 => self.fail("has none of the allowed forms"),
                    _ => {
                        any_will_do
                            || matches == 1
                            || self.fail("must have exactly one of the allowed forms")
                    }
                }
            }
            (Rule::Not(schema), _) => {
                !self.attempt(*schema, value, &mut Seen::default())?
                    || self.fail("has a form that is ruled out")
            }
            (Rule::If { condition, then, otherwise }, _) => {
                let branch = if self.attempt(*condition, value, seen)? { then } else { otherwise };
                self.all(branch, |this, schema| this.node(*schema, value, seen))?
            }
            (Rule::Unevaluated { properties: Some(schema), .. }, Value::Map(map)) => self.unseen(
                *schema,
                map.entries().into_iter().map(|(key, member)| (Step::Key(key), member)),
                seen,
            )?,
            (Rule::Unevaluated { items: Some(schema), .. }, Value::List(items)) => {
                self.unseen(*schema, (0..).map(Step::Index).zip(items.iter().cloned()), seen)?
            }
            _ => true,
        })
    }

    fn limit(
        &mut self,
        value: &Value,
        measure: Measure,
        comparison: Comparison,
        limit: f64,
    ) -> Result<bool> {
        let (amount, verb, unit) = match (measure, value, as_number(value)) {
            (Measure::Number, _, Some(number)) => (number, "be", ""),
            (Measure::Characters, Value::Str(text), _) => {
                self.meter.work(text.len() / 16)?;
                (json::lossy(text).chars().count() as f64, "have", " characters")
            }
            (Measure::Items, Value::List(items), _) => (items.len() as f64, "have", " items"),
            (Measure::Keys, Value::Map(map), _) => (map.len() as f64, "have", " keys"),
            _ => return Ok(true),
        };
        let (holds, words) = match comparison {
            Comparison::AtLeast => (amount >= limit, "at least"),
            Comparison::Above => (amount > limit, "above"),
            Comparison::AtMost => (amount <= limit, "at most"),
            Comparison::Below => (amount < limit, "below"),
        };
        Ok(holds || self.fail(format_args!("must {verb} {words} {limit}{unit}")))
    }

    fn target(&self, index: usize) -> Result<NodeId> {
        let target = self.program.targets[index].as_ref().ok_or("a reference was not resolved")?;
        let Some(name) = &target.dynamic else { return Ok(target.node) };
        self.meter.work(self.scopes.len() * (1 + name.len() / 16))?;
        let anchor_in = |resource: &usize| {
            self.program.dynamic_anchors.get(&(*resource, name.clone())).copied()
        };
        Ok(self.scopes.iter().find_map(anchor_in).unwrap_or(target.node))
    }

    fn unseen(
        &mut self,
        schema: NodeId,
        members: impl Iterator<Item = (Step, Value)>,
        seen: &mut Seen,
    ) -> Result<bool> {
        self.all(members.enumerate(), |this, (position, (step, member))| {
            Ok(seen.contains(&position) || this.member(schema, step, &member, position, seen)?)
        })
    }

    fn member(
        &mut self,
        schema: NodeId,
        step: Step,
        member: &Value,
        position: usize,
        seen: &mut Seen,
    ) -> Result<bool> {
        seen.extend(self.program.tracks_members.then_some(position));
        self.at(step, |this| this.node(schema, member, &mut Seen::default()))
    }

    fn at(&mut self, step: Step, check: impl FnOnce(&mut Self) -> Result<bool>) -> Result<bool> {
        self.path.push(step);
        let valid = check(self);
        self.path.pop();
        valid
    }

    /// Whether every check passes. Goes on after a failure only if that will be reported.
    fn all<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut check: impl FnMut(&mut Self, T) -> Result<bool>,
    ) -> Result<bool> {
        let mut valid = true;
        for item in items {
            valid &= check(self, item)?;
            if !valid && self.trying {
                break;
            }
        }
        Ok(valid)
    }

    fn attempt(&mut self, schema: NodeId, value: &Value, seen: &mut Seen) -> Result<bool> {
        let before = std::mem::replace(&mut self.trying, true);
        let valid = self.node(schema, value, seen);
        self.trying = before;
        valid
    }

    fn matches(&mut self, pattern: &Str, text: &[u8]) -> Result<bool> {
        self.meter.work(1 + pattern.len() / 16)?;
        let pattern = self.patterns.get(self.meter, pattern, text)?.map_err(Error::new)?;
        Ok(pattern.search(self.meter, text)?.is_match())
    }

    fn canonical(&self, value: &Value) -> Result<String> {
        json::emit(value, json::Style::Raw, self.meter)
    }

    /// Reports a problem with the current value. Always false.
    fn fail(&mut self, problem: impl Display) -> bool {
        if !self.trying && self.problems.len() <= MAX_PROBLEMS {
            let steps = self.path.iter().map(|step| match step {
                Step::Key(key) => format!(".{:.100}", key.to_text()),
                Step::Index(index) => format!("[{index}]"),
            });
            self.problems.push(format!(
                "{} {:.1000}",
                steps.collect::<String>(),
                problem.to_string()
            ));
        }
        false
    }
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Nil => "null",
        Value::Bool(_) => "boolean",
        Value::Str(_) => "string",
        Value::List(_) => "array",
        Value::Map(_) => "object",
        _ => "number",
    }
}

fn as_number(value: &Value) -> Option<f64> {
    match value {
        Value::Float(number) => Some(*number),
        Value::Int64(number) => Some(*number as f64),
        _ => None,
    }
}

/// In decimal, as the numbers were written, so that 0.3 is a multiple of 0.1.
fn is_multiple(number: f64, factor: f64) -> bool {
    let decimal = |float: f64| -> Option<(u128, i32)> {
        let text = format!("{:e}", float.abs());
        let (digits, exponent) = text.split_once('e')?;
        let digits = digits.replace('.', "");
        Some((digits.parse().ok()?, exponent.parse::<i32>().ok()? - digits.len() as i32))
    };
    let (Some((digits, exponent)), Some((divisor @ 1.., scale))) =
        (decimal(number), decimal(factor))
    else {
        return false;
    };
    // The shortest form of a number has no trailing zero, so one with more decimal places than the divisor is not a
    // multiple.
    digits == 0
        || exponent >= scale
            && (scale..exponent).fold(digits % divisor, |rest, _| rest * 10 % divisor) == 0
}
