//! Go's values, `fmt` and `text/template`. Nothing here knows of Helm.
//!
//! - [`Value`] is what a Go `any` can hold in a template. Values belong to one thread; only [`Str`] crosses threads.
//! - [`Function`] declares a function with its Go signature. Arguments are checked before it runs.
//! - [`Parsed`] is a parsed text, shared between threads; a [`Machine`] runs a set of them.
//! - [`Meter`] holds an execution to its [`Budget`] of depth, work, time and memory.

mod budget;
mod error;
mod exec;
pub mod fmt;
mod function;
pub mod scan;
pub mod strconv;
mod syntax;
pub mod unicode;
mod value;

pub use budget::{Budget, Held, Limit, MAX_VALUE_DEPTH, Meter};
pub use error::{Error, Result};
pub use exec::{Callee, Environment, Hosted, MACHINE_STACK_BYTES, Machine};
pub use function::{Args, Call, Function, Method, Param, Signature};
pub use syntax::{MAX_NESTING, Parsed};
pub use value::{
    Counted, CycleGuard, Element, Kind, List, ListType, Map, MapType, Object, Str, Table, Value,
};
