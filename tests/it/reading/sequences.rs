//! Changes that follow one another in a run: faults, rules and late mitigations on the same keys.

use super::assert_has;
use crate::support::{Case, case};

/// An item of 1 MB each second for 1,000 s, each done in 100 ms. `STEP` stands for its one step.
fn steady(more: &str) -> Case {
    let base = "duration = '1000s'
        source.s = { every = '1s', size = '1MB', send = 'w' }
        worker.w = { concurrency = 100, steps = [{ name = 'a', work = '100ms' }] }";
    case(&format!("{base}\n{}", more.replace("STEP", "set.worker.w.steps.a")))
}

/// Asserts conditions on the mitigation `m`.
#[track_caller]
fn mitigated(case: &Case, conditions: &[&str]) {
    case.and(&format!("expect.m = {conditions:?}")).run().assert_held();
}

const BAD_DEPLOY: &str = "fault.f = { at = '100s', STEP.work = '1s' }\n";

#[test]
fn a_late_mitigation_can_set_a_key_back_to_the_value_in_the_file() {
    // 100 runs of 1 s, and 900 of 100 ms.
    let back = ["worker.w.busy_time == 190s"];
    let rollback = |more: &str| steady(&format!("{BAD_DEPLOY}{more}"));
    let direct = rollback("mitigation.m = { at = '200s', STEP.work = '100ms' }");
    mitigated(&direct, &back);
    mitigated(&direct.set("worker.w.steps.a.work=200ms"), &["worker.w.busy_time == 280s"]);
    let within = "mitigation = { r.STEP.work = '100ms', m = { with = 'r', at = '200s' } }";
    mitigated(&rollback(within), &back);
    // It holds for a step that replaces this one later.
    let replaced = "mitigation.r = { at = '200s', STEP.work = '100ms' }
        mitigation.g = { at = '300s', STEP.if = 'size > 1KB' }
        mitigation.m.with = ['r', 'g']";
    mitigated(&rollback(replaced), &back);

    let unset = "fault.f = { at = '100s', STEP.chance = '0%' }
        mitigation.m = { at = '200s', STEP.chance = 'none' }";
    mitigated(&steady(unset), &["worker.w.steps.a.runs == 900"]);
}

#[test]
fn a_rollback_reaches_the_copies_that_have_no_value_of_their_own() {
    let copies = steady(
        "worker.copy.like = 'w'
        worker.own = { like = 'w', concurrency = 5, replicas = 1 }
        fault.f = { at = '100s', set.worker = { copy.replicas = 3, own.replicas = 3 } }
        mitigation.m = { at = '200s', set.worker.w.replicas = 1 }",
    );
    mitigated(&copies, &["worker.copy.replica_time == 1200s", "worker.own.replica_time == 2800s"]);
}

#[test]
fn a_later_deployment_overrides_an_earlier_and_repeats_none_of_it() {
    let listed_backwards = "mitigation.a = { at = '100s', set.worker.w.replicas = 2 }
        mitigation.b = { at = '200s', set.worker.w.replicas = 3 }
        mitigation.m.with = ['b', 'a']";
    mitigated(&steady(listed_backwards), &["worker.w.replica_time == 100s + 200s + 2400s"]);
    let switched_off = "mitigation.a = { at = '100s', add.worker.x = {} }
        mitigation.b = { at = '300s', STEP.work = '1ms' }
        mitigation.m = { with = ['a', 'b'], add.rule.r = { at = '200s', set.worker.x.enabled = false } }";
    mitigated(&steady(switched_off), &["worker.x.replica_time == 100s"]);
}

/// With a `p99` equal to the median, every draw is the median.
fn spread(more: &str) -> Case {
    steady(more).set("worker.w.steps.a.work={median=1s,p99=2s}")
}

#[test]
fn one_parameter_changes_the_distribution_in_force() {
    let exact = "latency.max[200s..] == 100ms";
    let tail = "fault.tail = { at = '100s', STEP.work.p99 = '100ms' }\n";
    let after = |more: &str| spread(&format!("{tail}{more}"));
    after("rule.r = { at = '10s', STEP.work.median = '100ms' }").gives(exact);
    after("rule.r = { at = '10s', STEP.work = { median = '100ms', p99 = '9s' } }").gives(exact);

    let file = |more: &str| {
        case(&format!(
            "duration = '1000s'
            source.s = {{ every = '1s', send = 'w' }}
            worker.w = {{ concurrency = 100, steps = [{{ work = {{ median = '1s', p99 = '2s' }} }}] }}
            {more}"
        ))
    };
    let fault_first = "fault.f = { at = '10s', set.worker.w.steps.1.work.p99 = '5s' }
        mitigation.m = { at = '100s', set.worker.w.steps.1.work.median = '5s' }";
    mitigated(&file(fault_first), &["latency.max[200s..] == 5s", "latency.mean[200s..] == 5s"]);

    // What has ended is not built on.
    let ended = "fault.a = { at = '10s', for = '10s', STEP.work.median = '100ms' }
        fault.b = { at = '100s', STEP.work.p99 = '1s' }";
    spread(ended).gives("latency.mean[200s..] == 1s");
}

#[test]
fn each_parameter_follows_its_own_latest_change() {
    let tail = "fault.tail = { at = '100s', STEP.work.p99 = '1s' }";
    let with = |rule: &str| spread(&format!("{tail}\nrule.r = {{ {rule} }}"));
    // The median is back at the file's 1 s from 300 s, and the p99 stays.
    with("at = '0s', for = '5m', STEP.work.median = '100ms'")
        .gives("latency.p50[110s..300s] < 200ms; latency.mean[310s..] == 1s");
    // The rule comes later, and leaves the fault's p99.
    with("when = 'offered > 500', STEP.work.median = '1s'").gives("latency.mean[110s..] == 1s");
}

#[test]
fn changes_that_do_not_fit_together_are_a_warning() {
    let crossed = "fault.a = { at = '10s', STEP.work.p99 = '1s' }
        fault.b = { at = '20s', STEP.work.median = '2s' }";
    spread(crossed).gives("latency.mean[30s..] == 2s").warns("give the whole distribution");
    let per = "fault.a = { at = '10s', STEP.work = '200ms/MB' }
        fault.b = { at = '50s', STEP.per = 'concurrency' }";
    steady(per).gives("latency.mean[60s..] == 200ms").warns("did not fit the `work` in force");
    let alone = spread("fault.a = { at = '10s', STEP.work.p99 = '100ms' }");
    assert_has(&alone.read().unwrap_err(), "cannot be less than the median");
}

#[test]
fn a_new_work_drops_only_a_per_that_does_not_fit_it() {
    let sized = "fault.f = { at = '50s', STEP.work = '200ms/MB' }\n";
    let exact = "latency.mean[60s..] == 200ms";
    steady(&format!("{sized}fault.a = {{ at = '10s', STEP.per = 'concurrency' }}")).gives(exact);
    let late = format!("{sized}mitigation.m = {{ at = '1s', STEP.per = 'concurrency' }}");
    mitigated(&steady(&late), &[exact]);

    // The table is empty, so work that grows with it takes no time.
    let by_table = "fault.a = { at = '10s', STEP = { work = '1ms/MB', per = 'table.t.bytes' } }";
    let kept = steady(&format!("table.t = {{}}\n{sized}{by_table}"));
    kept.set("worker.w.steps.a.per=concurrency").gives("latency.max[60s..] == 0s");
}

#[test]
fn a_replaced_step_is_as_faults_and_rules_leave_it() {
    let runs = |change: &str, trigger: &str, count: u32| {
        let more =
            format!("mitigation.m = {{ at = '500s', STEP.{change} }}\nrule.r = {{ {trigger} }}");
        mitigated(&steady(&more), &[&format!("worker.w.busy_time == {count} * 100ms")]);
    };
    let guard = "if = 'size > 1KB'";
    runs(guard, "at = '10s', STEP.enabled = false", 10);
    runs(guard, "at = '400s', for = '200s', STEP.enabled = false", 800);
    runs(guard, "at = '600s', STEP.enabled = true", 1000);
    let both = "mitigation.m = { at = '500s', STEP.fail = '500' }
        rule.r = { at = '10s', STEP = { work = '1s', chance = '0%' } }";
    mitigated(&steady(both), &["failed == 0"]);
}

#[test]
fn a_meter_that_is_added_late_charges_from_then() {
    let cost = |at: &str, meter: &str, conditions: &[&str]| {
        let text = format!(
            "duration = '90d'
            source.s = {{ every = '1d', send = 'w' }}
            worker.w = {{}}
            mitigation.m = {{ at = '{at}', add.worker.x = {{}}, add.meter.m = {{ {meter} }} }}"
        );
        mitigated(&case(&text), conditions);
    };
    let rent = "usage = 'worker.x.replica_time', price = '$1/d', fee = '$100'";
    cost("75d", rent, &["cost == $115", "cost[..70d] == $0"]);
    cost("60d", rent, &["cost == $130"]);
    cost("59d", "fee = '$100'", &["cost == $200"]);
}

#[test]
fn none_unsets_the_timeout_that_a_preset_gives_its_callers() {
    let slow = case(
        "duration = '100s'
        source.s = { every = '20s', call = 'w' }
        worker.w = { preset = 'genserver', steps = [{ work = '10s' }] }",
    );
    slow.gives("failed == 5").set("source.s.timeout=none").gives("completed == 5");
    mitigated(&slow.and("mitigation.m.set.source.s.timeout = 'none'"), &["completed == 5"]);
    let late = "mitigation.m = { at = '30s', set.source.s.timeout = 'none' }";
    mitigated(&slow.and(late), &["completed == 3"]);
}
