//! No template exhausts the stack, the memory or the processor, and none leaks.

use std::time::Duration;

use gotemplate::{Budget, CycleGuard, List, MAX_NESTING, Map, Meter, Value};

use crate::support::{run_on_full_stack, run_within};

/// Small enough to run out quickly, and with no clock to depend on.
const SMALL: Budget = Budget { depth: 100, steps: 200_000, time: Duration::MAX, bytes: 1 << 20 };
const UNTIMED: Budget =
    Budget { depth: usize::MAX, steps: u64::MAX, time: Duration::MAX, bytes: 1 << 30 };

fn failure(budget: Budget, text: &str) -> String {
    run_on_full_stack(budget, text.into()).expect_err(text)
}

#[test]
fn each_runaway_ends_at_the_budget_that_it_strains() {
    for (text, budget) in [
        ("{{range 1000000}}{{range 1000000}}{{end}}{{end}}", "work budget"),
        ("{{$l := list}}{{range 60}}{{$l = list $l $l}}{{end}}{{printf `%.0s` $l}}", "work budget"),
        ("{{$s := `a`}}{{range 64}}{{$s = print $s $s}}{{end}}", "memory budget"),
        ("{{$l := list}}{{range 1000000}}{{$l = list $l 1 2 3 4 5 6 7}}{{end}}", "memory budget"),
        ("{{range 100000}}{{printf `%900s` ``}}{{end}}", "memory budget"),
        ("{{printf `%1000000[1]s%1000000[1]s` ``}}", "memory budget"),
        ("{{define `t`}}{{template `t`}}{{end}}{{template `t`}}", "depth budget"),
        ("{{set .m `self` .m}}{{.m}}", "contains itself"),
    ] {
        let message = failure(SMALL, text);
        assert!(
            message.contains(budget) && message.starts_with("main:1: ") && message.len() < 300,
            "{message}"
        );
    }
    let message =
        failure(Budget { time: Duration::ZERO, ..UNTIMED }, "{{range 1000000000000}}{{end}}");
    assert!(message.contains("time budget"), "{message}");
}

#[test]
fn memory_that_is_given_back_can_be_used_again() {
    let text = "{{range 100}}{{$s := printf `%100000s` ``}}{{end}}done";
    assert_eq!(
        run_on_full_stack(Budget { steps: u64::MAX, ..SMALL }, text.into()).unwrap(),
        "done"
    );
}

#[test]
fn a_large_tree_counts_as_memory() {
    assert!(failure(SMALL, &"{{.}}".repeat(50_000)).contains("memory budget"));
}

#[test]
fn the_stack_holds_whatever_the_depth_budget_is() {
    let inner = MAX_NESTING - 2;
    let blocks =
        format!("{}{{{{template `t` $}}}}{}", "{{range 1}}".repeat(inner), "{{end}}".repeat(inner));
    let calls = format!("{{{{{}include `t` ${}}}}}", "id (".repeat(inner), ")".repeat(inner));
    for body in ["{{include `t` .}}", &blocks, &calls] {
        let message =
            failure(UNTIMED, &format!("{{{{define `t`}}}}{body}{{{{end}}}}{{{{template `t` .}}}}"));
        assert!(message.contains("depth budget"), "{message}");
    }
}

#[test]
fn nesting_is_limited_but_a_chain_of_else_if_is_not() {
    assert!(failure(UNTIMED, &format!("{{{{{}", "(".repeat(1_000_000))).contains("nest more than"));
    assert!(failure(UNTIMED, &"{{if 1}}".repeat(100_000)).contains("nest more than"));
    let chain =
        format!("{{{{if 0}}}}{}{{{{else}}}}last{{{{end}}}}", "{{else if 0}}".repeat(20_000));
    assert_eq!(run_on_full_stack(UNTIMED, chain).unwrap(), "last");
}

#[test]
fn a_deep_value_is_dropped_without_recursion_and_refused_by_walks() {
    let wrap = |inner, level| match level % 2 {
        0 => Value::List(List::new(vec![inner])),
        _ => Value::Map(Map::from_iter([("k", inner)])),
    };
    let check = move || {
        let meter = Meter::new(Budget { bytes: 0, ..UNTIMED });
        let [a, b] = [(); 2].map(|()| (0..200_000).fold(Value::Nil, wrap));
        assert!(a.deep_equal(&b, &Meter::default()).unwrap_err().is_over_budget());
        assert!(a.deep_copy(&Meter::default()).unwrap_err().is_over_budget());
        drop((a, b));
        meter.reserve(0).unwrap();
    };
    std::thread::Builder::new().stack_size(8 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn a_map_that_contains_itself_is_freed() {
    let meter = Meter::new(Budget { bytes: 0, ..UNTIMED });
    let guard = CycleGuard::enter();
    let map = Map::new();
    map.insert("self", List::new(vec![map.clone().into()]));
    drop(map);
    assert!(meter.reserve(0).is_err());
    drop(guard);
    meter.reserve(0).unwrap();

    assert!(run_within(SMALL, b"{{set .m `top` .}}{{.gone.x}}").is_err());
    meter.reserve(0).unwrap();
}
