//! Defaults, emptiness and questions about types.

use gotemplate::Param::{Any, Bool, String as Text};
use gotemplate::{Function, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::variadic("default", &[Any], Any, |_, args| {
        Ok(args.any(args.any(1).is_true().into()).clone())
    }),
    Function::new("empty", &[Any], |_, args| Ok((!args.any(0).is_true()).into())),
    Function::variadic("coalesce", &[], Any, |_, args| {
        Ok(args.iter().find(|value| value.is_true()).cloned().unwrap_or_default())
    }),
    Function::variadic("all", &[], Any, |_, args| Ok(args.iter().all(Value::is_true).into())),
    Function::variadic("any", &[], Any, |_, args| Ok(args.iter().any(Value::is_true).into())),
    Function::new("ternary", &[Any, Any, Bool], |_, args| {
        Ok(args.any((!args.bool(2)).into()).clone())
    }),
    Function::new("typeOf", &[Any], |_, args| Ok(args.any(0).type_name().into())),
    Function::new("typeIs", &[Text, Any], |_, args| {
        Ok((*args.str(0) == args.any(1).type_name()).into())
    }),
    Function::new("typeIsLike", &[Text, Any], |_, args| {
        let name = args.any(1).type_name();
        Ok((*args.str(0) == name || *args.str(0) == name.trim_start_matches('*')).into())
    }),
    Function::new("kindOf", &[Any], |_, args| Ok(args.any(0).kind().name().into())),
    Function::new("kindIs", &[Text, Any], |_, args| {
        Ok((*args.str(0) == args.any(1).kind().name()).into())
    }),
    Function::new("deepEqual", &[Any, Any], |call, args| {
        Ok(args.any(0).deep_equal(args.any(1), call.meter)?.into())
    }),
    Function::new("deepCopy", &[Any], |call, args| match args.any(0) {
        Value::Nil => Err("cannot copy nil".into()),
        value => value.deep_copy(call.meter),
    }),
];
