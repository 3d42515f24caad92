//! A second shared cluster, with the fault proxy, that one test at a time has to itself.

use std::ops::Deref;
use std::sync::{LazyLock, Mutex, MutexGuard};

use hrr_testbed::lock;

use super::*;

/// A [`Test`] that may stop the operator or the API server and inject faults, until it is dropped.
pub struct Exclusive {
    test: Test,
    _turn: MutexGuard<'static, Test>,
}

impl Deref for Exclusive {
    type Target = Test;

    fn deref(&self) -> &Test {
        &self.test
    }
}

impl Test {
    /// Waits for its turn. It costs less than a private cluster, but earlier tests' releases are still there.
    #[track_caller]
    pub fn exclusive() -> Exclusive {
        static CLUSTER: LazyLock<Mutex<Test>> = LazyLock::new(|| {
            // A request that the proxy delays holds a turn.
            let operator_args = &["--concurrency=128"];
            Mutex::new(Test::private_with(Setup { proxy: true, operator_args, ..Setup::default() }))
        });
        let turn = lock(&CLUSTER);
        if CLUSTER.is_poisoned() {
            turn.proxy().heal();
            turn.cluster().start_api_server().must();
            turn.kill_operator();
            turn.operator().start().must();
            CLUSTER.clear_poison();
        }
        Exclusive { test: turn.neighbour(), _turn: turn }
    }

    /// Ends the operator with SIGKILL, and deletes its Lease so that the next one need not wait.
    #[track_caller]
    pub fn kill_operator(&self) {
        self.operator().kill();
        let lease = self.api().path("Lease", "hrr-system", "hrr").must();
        self.api().delete(&lease, &json!({})).must();
    }
}
