//! Reading a document as Go reads it into a struct or into plain JSON.
//!
//! Field names match in any case, null leaves a field empty, and a number or boolean may stand for a string.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::{Error, Node, Scalar, View};
use crate::data::{Data, Table};

/// The entries of a map that stands for a struct.
pub(crate) struct Fields<'d>(Vec<(Cow<'d, str>, Node<'d>)>);

impl<'d> Node<'d> {
    pub(crate) fn is_null(self) -> bool {
        self.scalar() == Some(&Scalar::Null)
    }

    /// A map's entries. Null has none. `what` names the node in the error.
    pub(crate) fn entries(self, what: &str) -> Result<Vec<(Cow<'d, str>, Node<'d>)>, Error> {
        match self.view()? {
            View::Map(entries) => Ok(entries),
            View::Scalar(Scalar::Null) => Ok(Vec::new()),
            _ => Err(self.error(format!("{what} must be a map of keys to values"))),
        }
    }

    pub(crate) fn fields(self, what: &str) -> Result<Fields<'d>, Error> {
        self.entries(what).map(Fields)
    }

    pub(crate) fn text(self, what: &str) -> Result<Cow<'d, str>, Error> {
        match self.view()? {
            // Too large for the 32 bits that Helm prints, as a commit such as 1234e56 is.
            View::Scalar(Scalar::Float(float)) if (*float as f32).is_infinite() => {
                Ok(if *float > 0.0 { "+Inf" } else { "-Inf" }.into())
            }
            View::Scalar(scalar) => Ok(scalar.to_text()),
            _ => Err(self.error(format!("{what} must be text, not a list or a map"))),
        }
    }

    /// The node as Helm reads values, where every number is a float.
    pub(crate) fn to_data(self) -> Result<Data, Error> {
        Ok(match self.view()? {
            View::Scalar(Scalar::Null) => Data::Null,
            View::Scalar(Scalar::Bool(flag)) => Data::Bool(*flag),
            View::Scalar(Scalar::Int(int)) => Data::Float(*int as f64),
            View::Scalar(Scalar::Uint(int)) => Data::Float(*int as f64),
            View::Scalar(Scalar::Float(float)) => Data::Float(*float),
            View::Scalar(Scalar::Text(text)) => Data::Text((&**text).into()),
            View::List(members) => {
                Data::List(members.map(Node::to_data).collect::<Result<_, _>>()?)
            }
            View::Map(entries) => Data::Map(table(&entries)?),
        })
    }

    /// As [`Node::to_data`], for a node that must be a map or null. `what` names the node in the error.
    pub(crate) fn to_table(self, what: &str) -> Result<Table, Error> {
        table(&self.entries(what)?)
    }

    /// The node as the Kubernetes client would send it: whole numbers that fit are integers.
    pub(crate) fn to_json(self) -> Result<Json, Error> {
        Ok(match self.view()? {
            View::Scalar(Scalar::Null) => Json::Null,
            View::Scalar(Scalar::Bool(flag)) => Json::Bool(*flag),
            View::Scalar(Scalar::Int(int)) => Json::from(*int),
            View::Scalar(Scalar::Uint(int)) => Json::from(*int as f64),
            View::Scalar(Scalar::Float(float)) => crate::json::number(*float),
            View::Scalar(Scalar::Text(text)) => Json::from(&**text),
            View::List(members) => members.map(Node::to_json).collect::<Result<_, _>>()?,
            View::Map(entries) => entries
                .into_iter()
                .map(|(key, value)| Ok((key, value.to_json()?)))
                .collect::<Result<_, Error>>()?,
        })
    }
}

fn table(entries: &[(Cow<'_, str>, Node<'_>)]) -> Result<Table, Error> {
    let mut table = Vec::with_capacity(entries.len());
    for (key, node) in entries {
        table.push((key.as_ref().into(), node.to_data()?));
    }
    Ok(Table::from_entries(table))
}

impl<'d> Fields<'d> {
    pub(crate) fn get(&self, name: &str) -> Option<Node<'d>> {
        self.0.iter().rfind(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, node)| *node)
    }

    /// The field, unless it is absent or null.
    pub(crate) fn present(&self, name: &str) -> Option<Node<'d>> {
        self.get(name).filter(|node| !node.is_null())
    }

    pub(crate) fn text(&self, name: &str) -> Result<String, Error> {
        self.present(name).map_or(Ok(String::new()), |node| node.text(name).map(Cow::into_owned))
    }

    pub(crate) fn flag(&self, name: &str) -> Result<bool, Error> {
        self.present(name).map_or(Ok(false), |node| match node.scalar() {
            Some(Scalar::Bool(flag)) => Ok(*flag),
            _ => Err(node.error(format!("{name} must be true or false"))),
        })
    }

    pub(crate) fn list<T>(
        &self,
        name: &str,
        read: impl Fn(Node<'d>) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        self.present(name).map_or(Ok(Vec::new()), |node| match node.view()? {
            View::List(members) => members.map(read).collect(),
            _ => Err(node.error(format!("{name} must be a list"))),
        })
    }

    pub(crate) fn text_map(&self, name: &str) -> Result<BTreeMap<String, String>, Error> {
        let entries = self.present(name).map_or(Ok(Vec::new()), |node| node.entries(name))?;
        entries
            .into_iter()
            .map(|(key, node)| Ok((key.to_string(), node.text(&key)?.into_owned())))
            .collect()
    }

    pub(crate) fn nested(&self, name: &str) -> Result<Fields<'d>, Error> {
        self.present(name).map_or(Ok(Fields(Vec::new())), |node| node.fields(name))
    }
}
