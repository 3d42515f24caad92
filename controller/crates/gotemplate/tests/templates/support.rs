//! A small embedding: some data of every type, and a few functions with typed parameters.

use std::sync::Arc;

use gotemplate::{
    Args, Budget, Callee, CycleGuard, Environment, Function, Hosted, List, ListType,
    MACHINE_STACK_BYTES, Machine, Map, MapType, Meter, Param, Parsed, Result, Signature, Value,
};

static FUNCTIONS: &[Function] = &[
    Function::new("id", &[Param::Any], |_, args| Ok(args.any(0).clone())),
    Function::new("wantmap", &[Param::Map], |_, args| Ok(args.any(0).clone())),
    Function::new("wantint", &[Param::Int], |_, args| Ok(args.any(0).clone())),
    Function::new("wantfloat", &[Param::Float], |_, args| Ok(args.any(0).clone())),
    Function::new("wantstr", &[Param::String], |_, args| Ok(args.any(0).clone())),
    Function::variadic("list", &[], Param::Any, |_, args| Ok(List::new(args.to_vec()).into())),
    Function::new("site", &[], |call, _| Ok(Value::Uint64(call.site))),
    Function::new("set", &[Param::Map, Param::String, Param::Any], |_, args| {
        args.map(0).insert(args.str(1), args.any(2).clone());
        Ok("".into())
    }),
];

static INCLUDE: Hosted = Hosted {
    name: "include",
    signature: Signature { fixed: &[Param::String, Param::Any], rest: None },
};

struct Includer;

impl Environment for Includer {
    fn call(&self, machine: &mut Machine<'_>, _: &Hosted, args: Args<'_>) -> Result<Value> {
        machine.execute(args.str(0), args.any(1), |output| output.into())
    }
}

fn resolve(name: &[u8]) -> Option<Callee> {
    let function =
        FUNCTIONS.iter().find(|function| function.name.as_bytes() == name).map(Callee::Function);
    function.or((name == b"include").then_some(Callee::Hosted(&INCLUDE)))
}

fn data() -> Value {
    let list =
        vec![Value::Int(1), Value::Nil, "x".into(), Map::from_iter([("k", 2.5.into())]).into()];
    Value::Map(Map::from_iter([
        ("s", "str".into()),
        ("e", "".into()),
        ("i", Value::Int(3)),
        ("i64", Value::Int64(-2)),
        ("u", Value::Uint64(2)),
        ("f", 1e6.into()),
        ("n", Value::Nil),
        ("l", List::new(list).into()),
        ("m", Map::from_iter([("k", "v".into()), ("a", Value::Nil)]).into()),
        ("ss", Map::from_iter([("k", "v".into())]).with_type(MapType::STRINGS).into()),
        ("strs", List::strings(["a", "b"]).into()),
        ("b", Value::bytes("hi")),
        ("nl", List::nil(ListType::ANY).into()),
        ("nm", Map::nil().into()),
    ]))
}

pub fn parse(text: &[u8], meter: &Meter) -> Result<Parsed> {
    Parsed::new(text.into(), &resolve, meter).map_err(|error| error.in_file("main"))
}

/// Runs `text` as the file `main`.
pub fn run_within(budget: Budget, text: &[u8]) -> Result<Vec<u8>> {
    let (meter, _guard, mut state) = (Meter::new(budget), CycleGuard::enter(), ());
    let mut machine = Machine::new(&meter, &Includer, &mut state);
    machine.add("main".into(), Arc::new(parse(text, &meter)?))?;
    machine.execute(b"main", &data(), <[u8]>::to_vec)
}

/// The output or the error of `text`, on a thread with the stack that the crate asks for.
pub fn run_on_full_stack(budget: Budget, text: String) -> Result<String, String> {
    let run = move || match run_within(budget, text.as_bytes()) {
        Ok(output) => Ok(String::from_utf8_lossy(&output).into_owned()),
        Err(error) => Err(error.to_string()),
    };
    let thread = std::thread::Builder::new()
        .stack_size(MACHINE_STACK_BYTES)
        .spawn(run)
        .expect("a thread starts");
    thread.join().expect("no template panics")
}
