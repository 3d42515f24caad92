//! The functions that every Go template has. `slice` is left to the embedding program, as Sprig replaces it.

use super::compare::{equal, less, less_or_equal};
use super::{Callee, escape};
use crate::{Args, Call, Error, Function, Param, Result, Value, fmt};

const ONE: &[Param] = &[Param::Any];
const TWO: &[Param] = &[Param::Any, Param::Any];

/// The built-in function of this name.
pub(crate) fn builtin(name: &[u8]) -> Option<Callee> {
    Some(Callee::Function(match name {
        b"and" => return Some(Callee::And),
        b"or" => return Some(Callee::Or),
        b"not" => {
            &const { Function::new("not", ONE, |_, args| Ok((!args.any(0).is_true()).into())) }
        }
        b"len" => &const { Function::new("len", ONE, len) },
        b"index" => &const { Function::variadic("index", ONE, Param::Any, index) },
        b"call" => {
            &const {
                Function::variadic("call", ONE, Param::Any, |_, _| {
                    Err("no value is a function".into())
                })
            }
        }
        b"eq" => &const { Function::variadic("eq", TWO, Param::Any, equals_any) },
        b"ne" => {
            &const { Function::new("ne", TWO, |_, args| Ok((!equal(args.any(0), args.any(1))?).into())) }
        }
        b"lt" => {
            &const { Function::new("lt", TWO, |_, args| Ok(less(args.any(0), args.any(1))?.into())) }
        }
        b"ge" => {
            &const { Function::new("ge", TWO, |_, args| Ok((!less(args.any(0), args.any(1))?).into())) }
        }
        b"le" => {
            &const {
                Function::new("le", TWO, |_, args| {
                    Ok(less_or_equal(args.any(0), args.any(1))?.into())
                })
            }
        }
        b"gt" => {
            &const {
                Function::new("gt", TWO, |_, args| {
                    Ok((!less_or_equal(args.any(0), args.any(1))?).into())
                })
            }
        }
        b"print" => &const { Function::variadic("print", &[], Param::Any, print) },
        b"println" => &const { Function::variadic("println", &[], Param::Any, println) },
        b"printf" => &const { Function::variadic("printf", &[Param::String], Param::Any, printf) },
        b"html" => &const { Function::variadic("html", &[], Param::Any, escape::html) },
        b"js" => &const { Function::variadic("js", &[], Param::Any, escape::js) },
        b"urlquery" => {
            &const { Function::variadic("urlquery", &[], Param::Any, escape::url_query) }
        }
        _ => return None,
    }))
}

fn print(call: &mut Call<'_>, args: Args<'_>) -> Result<Value> {
    fmt::sprint(&args, call.meter).map(Value::Str)
}

fn println(call: &mut Call<'_>, args: Args<'_>) -> Result<Value> {
    fmt::sprintln(&args, call.meter).map(Value::Str)
}

fn printf(call: &mut Call<'_>, args: Args<'_>) -> Result<Value> {
    fmt::sprintf(args.str(0), args.rest(1), call.meter).map(Value::Str)
}

fn equals_any(_: &mut Call<'_>, args: Args<'_>) -> Result<Value> {
    for other in args.rest(1) {
        if equal(args.any(0), other)? {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

fn len(_: &mut Call<'_>, args: Args<'_>) -> Result<Value> {
    let length = match args.any(0) {
        Value::Str(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(list) => list.len(),
        Value::Map(map) => map.len(),
        other => return Err(Error::new(format!("{} has no length", other.type_name()))),
    };
    Ok(Value::Int(length as i64))
}

fn index(_: &mut Call<'_>, args: Args<'_>) -> Result<Value> {
    if args.any(0).is_nil() {
        return Err(Error::new("cannot index <nil>"));
    }
    args.rest(1).iter().try_fold(args.any(0).clone(), |container, key| {
        let position = || key.as_integer().and_then(|position| usize::try_from(position).ok());
        let element = match (&container, key) {
            (Value::Map(map), Value::Str(key)) => {
                Some(map.get(key).unwrap_or_else(|| map.ty().element.zero()))
            }
            (Value::List(list), _) => position().and_then(|at| list.get(at).cloned()),
            (Value::Str(text), _) => {
                position().and_then(|at| text.get(at).copied().map(Value::Uint8))
            }
            (Value::Bytes(bytes), _) => {
                position().and_then(|at| bytes.get(at).copied().map(Value::Uint8))
            }
            (Value::Map(_), _) => {
                return Err(Error::new(format!("cannot index a map with {}", key.type_name())));
            }
            _ => return Err(Error::new(format!("cannot index {}", container.type_name()))),
        };
        element.ok_or_else(|| match key.as_integer() {
            Some(_) => Error::new("index out of range"),
            None => Error::new(format!(
                "cannot index {} with {}",
                container.type_name(),
                key.type_name()
            )),
        })
    })
}
