//! Past its budget of restarts, everything in a supervisor dies together.

use crate::support::{Case, case};

/// `flaky` dies at 10, 20 and 30 s. Beside it is a buffer that gains an item each second.
fn tree() -> Case {
    case(
        r#"
        duration = "40s"
        source.s = { every = "1s", start = "500ms", send = "buffer" }
        queue.buffer.durable = false
        worker.flaky.steps = []
        worker.sibling = { replicas = 2, steps = [] }
        fault.f = { every = "10s", kill = "worker.flaky" }
        [supervisor.top]
        children = ["worker.flaky", "worker.sibling", "queue.buffer"]
        max_restarts = 2
        window = "1m"
        restart = "3s"
        "#,
    )
}

#[test]
fn one_death_too_many_takes_everything_down() {
    tree().gives(
        "supervisor.top.restarts == 1; supervisor.top.restarts[30s..30001ms] == 1
         worker.flaky.kills == 3; worker.sibling.kills == 2; worker.sibling.replicas.up[..32s] == 0
         lost.crash == 30; failed == 3; pending == 7",
    );
}

#[test]
fn a_durable_queue_keeps_its_items_and_still_refuses_while_down() {
    tree().set("queue.buffer.durable=true").gives("lost == 0; failed == 3");
}

#[test]
fn deaths_outside_the_window_are_forgotten() {
    tree().set("supervisor.top.window=19s").gives("supervisor.top.restarts == 0; lost == 0");
    tree().set("supervisor.top.enabled=false").gives("supervisor.top.restarts == 0");
}

#[test]
fn the_count_starts_over_after_a_restart() {
    tree().set("supervisor.top.max_restarts=0").gives("supervisor.top.restarts == 3");
    tree().set("supervisor.top.max_restarts=1").gives("supervisor.top.restarts == 1");
}

#[test]
fn a_supervisor_that_gives_up_is_one_death_to_its_own() {
    let nested = case(
        r#"
        duration = "40s"
        source.s = { every = "10s", start = "10s", send = "flaky" }
        worker.flaky = { replicas = 4, steps = [{ crash = true }] }
        worker.cousin.steps = []
        supervisor.inner = { children = ["worker.flaky"], max_restarts = 0 }
        supervisor.outer = { children = ["supervisor.inner", "worker.cousin"], max_restarts = 2, window = "1m" }
        "#,
    );
    nested.gives(
        "supervisor.inner.restarts == 3; worker.flaky.kills == 12
         supervisor.outer.restarts == 1; worker.cousin.kills[30s..] == 1",
    );
}

#[test]
fn a_fault_can_kill_a_supervisor_and_hold_it_down() {
    let killed = tree().set("fault.f.kill=supervisor.top; fault.f.count=1");
    killed.gives("supervisor.top.restarts == 1; lost.crash == 10; failed == 3");
    killed.set("fault.f.for=8s").gives("failed == 8; worker.sibling.replicas.up[..17s] == 0");
}

#[test]
fn a_child_is_back_once_its_own_restart_has_passed_too() {
    let slow = tree().set("worker.sibling.restart=6s");
    slow.gives("worker.sibling.replicas.up[..36s] == 0; worker.sibling.replicas.up[..37s] == 2");
}

#[test]
fn a_supervisor_that_dies_with_the_one_above_forgets_its_count() {
    case(
        r#"
        duration = "1m"
        worker.a = {}
        supervisor.inner = { children = ["worker.a"], max_restarts = 1, window = "1m" }
        supervisor.outer.children = ["supervisor.inner"]
        fault.first = { at = "10s", kill = "worker.a" }
        fault.whole = { at = "20s", kill = "supervisor.outer" }
        fault.second = { at = "30s", kill = "worker.a" }
        "#,
    )
    .gives("worker.a.kills == 3; supervisor.inner.restarts == 0");
}
