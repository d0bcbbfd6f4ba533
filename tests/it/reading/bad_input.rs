use incident_sim::scenario::Scenario;

use super::*;

/// Each case is wrong on its last line.
#[track_caller]
fn refused(cases: &[(&str, &str)]) {
    for (more, reason) in cases {
        let error = refusal(more);
        assert_has(&error, reason);
        assert_has(&error, &format!("test.toml:{}:", 9 + more.lines().count()));
    }
}

fn steps(steps: &str) -> String {
    format!("[worker.w]\nsteps = [{steps}]")
}

#[test]
fn an_error_shows_the_file_the_line_and_a_suggestion() {
    let expected = "\
unknown key `replicsa` in a worker
  --> test.toml:10:1
   |
10 | replicsa = 2
   | ^^^^^^^^
   |
   = help: did you mean `replicas`?";
    assert_eq!(refusal("replicsa = 2"), expected);
}

#[test]
fn wrong_types_and_values() {
    refused(&[
        ("replicas = ", "not valid TOML"),
        ("replicas = 'four'", "does not start with a number"),
        ("replicas = 1.5", "a whole number"),
        ("replicas = -1", "negative"),
        ("replicas = nan", "does not start with a number"),
        ("replicas = inf", "does not start with a number"),
        ("replicas = 1e300", "too large"),
        ("replicas = [1]", "not a list"),
        ("replicas = 'unlimited'", "number"),
        ("enabled = 1", "true or false"),
        ("timeout = 30", "no unit"),
        ("timeout = '1GB'", "is a size"),
        ("timeout = { exponential = '1s' }", "not a table"),
        ("scale_in = 'drian'", "did you mean `drain`?"),
        ("restart = { median = '2s', p99 = '1s' }", "less than the median"),
        ("restart = { median = '2s' }", "needs `p99`"),
        ("restart = { uniform = ['2s', '1s'] }", "lower value comes first"),
        ("restart = { exponential = '2s', max = '1s' }", "unknown key `max`"),
        ("restart = { pareto = '2s', shape = 1 }", "has no mean"),
        ("restart = { weighted = [['2s', 0]] }", "more than zero"),
        ("restart = { samples = [] }", "no samples"),
        ("replicas = '= offered'", "only a fault's or a rule's"),
    ]);
}

#[test]
fn unknown_and_misplaced_keys() {
    refused(&[
        ("[workers.w]", "did you mean `worker`?"),
        ("capacity = 5", "belongs in a queue"),
        ("seed = 5", "at the top of the file"),
        ("restart.facter = 2", "did you mean `factor`?"),
        ("threads = 4", "did you mean `concurrency`?"),
        ("[queue.q]\nretries = 3", "did you mean `max_deliveries`?"),
        (&steps("{ call = 'db', retries = 3 }"), "did you mean `retry.attempts`?"),
        (&steps("{ sleep = '1s' }"), "did you mean `work`?"),
        ("[host]\nmemory = '1GB'", "host.NAME.KEY"),
        ("[host.'a b']", "cannot be a name"),
        ("[mitigation.all]", "reserved"),
        ("[mitigation.m]\nworker.api.replicas = 2", "write `set.worker"),
        ("[expect]\nfxi = []", "no variant `fxi`"),
        ("[search]\nfaults = ['kil']", "did you mean `kill`?"),
        (&steps("{ wrok = '1s' }"), "did you mean `work`?"),
        (&steps("{ work = '1s', hold = '1MB' }"), "does one thing"),
        (&steps("{ name = 'a', done = true }, { name = 'a', done = true }"), "two steps"),
    ]);
}

#[test]
fn keys_that_would_be_ignored() {
    let source = "[source.s]\nsend = 'db'\nevery = '1s'\n";
    refused(&[
        (&steps("{ work = '1s', buffer = 'all' }"), "belongs in a step with `transfer`"),
        (&steps("{ hold = '1MB', retry.attempts = 2 }"), "unknown key `retry`"),
        (&steps("{ call = 'db', retry.backoff = '1s' }"), "without `retry.attempts`"),
        (&steps("{ call = 'db', retry = 'yes' }"), "attempts = ..."),
        (&steps("{ work = '1s', per = 'size' }"), "a time per size"),
        ("batch = 10", "without `batch.mode` or `poll`"),
        ("[queue.q]\nredeliver = 'lease'", "without a `lease`"),
        ("[queue.q]\non_crash = 'wait-lease'", "without a `lease`"),
        ("[rule.r]\nset.queue.jobs.on_crash = 'wait-lease'", "without a `lease`"),
        ("[fault.f]\nkill = 'worker.api'\nfactor = 3", "without `slow`"),
        (&format!("{source}curve = [1, 2]"), "without `rate`"),
        (
            "[source.s]\nsend = 'db'\nevery = '1s'\nburst = { every = '1h', for = '1s' }",
            "without `rate`",
        ),
    ]);
    assert_has(&refusal(&format!("{source}rate = '1/s'")), "exclude each other");
    assert_has(&refusal("[source.s]\nsend = 'db'"), "needs one of `rate`");
    assert_has(&refusal("[source.s]\nrate = '1/s'"), "needs `send` or `call`");
}

#[test]
fn dangling_names() {
    refused(&[
        (&steps("{ send = 'job' }"), "did you mean `jobs`?"),
        (&steps("{ send = 'api' }"), "takes its items from \"jobs\""),
        (&steps("{ send = [] }"), "somewhere to go"),
        (
            &steps("{ done = true, if = 'later.ok' }, { name = 'later', done = true }"),
            "no earlier step",
        ),
        (&steps("{ work = '1s' }, { done = true, if = '1.hit' }"), "neither hits nor misses"),
        (&steps("{ done = true, if = 'from.user' }"), "did you mean `users`?"),
        (&format!("[topic.w]\n{}", steps("{ send = 'w' }")), "write \"queue.w\" or \"topic.w\""),
        ("host = 'app'", "no host `app`"),
        ("like = 'bd'", "did you mean `db`?"),
        ("preset = 'no-such'", "no preset `no-such`"),
        ("[fault.f]\nkill = 'source.users'", "expected a worker, queue, host or supervisor"),
        ("[mitigation.m]\nwith = ['n']", "no mitigation `n`"),
        ("[mitigation.m]\nset.worker.apo.replicas = 2", "did you mean `api`?"),
        ("[mitigation.m]\nset.queue.api.capacity = 2", "no queue `api`"),
        ("[mitigation.m]\nset.worker.api.steps.prase.work = '1s'", "did you mean `parse`?"),
        ("[mitigation.m]\nadd.worker.api.replicas = 2", "use `set`"),
        ("[mitigation.m]\nadd.queue.db.capacity = 2", "use `set`"),
        ("[mitigation.m]\nadd.worker.api.steps.x.done = true", "`before` or `after`"),
    ]);
}

#[test]
fn cycles() {
    refused(&[
        ("like = 'api'", "cycle: api, api"),
        ("[mitigation]\na.with = 'b'\nb.with = 'a'", "cycle: a, b, a"),
        ("[supervisor.s]\nchildren = ['supervisor.s']", "cycle"),
        ("[queue.q]\ndead_letter = 'q'", "into itself"),
        ("[metric]\na = 'a + 1'", "use one another"),
    ]);
}

#[test]
fn what_cannot_change_mid_run() {
    let fault = |set: &str| format!("[host.h]\n[meter.m]\nfee = '$1'\n[fault.f]\nset.{set}");
    let late = |set: &str| format!("[host.h]\n[mitigation.m]\nat = '1m'\n{set}");
    refused(&[
        (&fault("worker.api.host = 'h'"), "`host` cannot change"),
        (&fault("worker.api.like = 'db'"), "`like` cannot change"),
        (&fault("worker.api.preset = 'x'"), "`preset` cannot change"),
        (&fault("worker.api.steps.query.send = 'db'"), "action cannot change"),
        (&fault("worker.api.steps = []"), "list of steps cannot change"),
        (&fault("source.users.call = 'db'"), "cannot change"),
        (&fault("meter.m.fee = '$2'"), "a meter cannot change"),
        (&fault("worker.api.timeout = '= offered'"), "takes a duration"),
        (&fault("worker.api.consume = '= offered'"), "takes no formula"),
        (&late("set.worker.api.host = 'h'"), "cannot be deployed mid-run"),
        (&late("add.queue.q.backlog = 5"), "cannot be deployed mid-run"),
        (&late("add.meter.m = { usage = 'worker.api.runs', price = '$1' }"), "already running"),
        (
            &late(
                "set.worker.api.steps = [{ name = 'query', call = 'db' }, { name = 'parse', work = '1s' }]",
            ),
            "order of steps",
        ),
    ]);
}

#[test]
fn meters_whose_units_disagree() {
    let meter = |keys: &str| format!("[link.l]\n[meter]\nm = {{ {keys} }}");
    refused(&[
        (&meter("usage = 'worker.api.runs', price = '$0.09/GB'"), "price is for a size"),
        (&meter("usage = 'link.l.bytes', price = '$38/Mbps'"), "add `percentile = 95`"),
        (&meter("usage = 'link.l.bytes', price = '$38/Mbps', percentile = 0.95"), "as 95"),
        (&meter("usage = 'link.l.bytes', price = '$1/GB', free = '5s'"), "expected a size"),
        (&meter("usage = 'queue.jobs.depth', price = '$1'"), "must accumulate"),
        (&meter("usage = 'failed / offered', price = '$1'"), "must accumulate"),
        (&meter("usage = 'cost', price = '$1'"), "cannot be a cost"),
        (&meter("usage = 'offered'"), "needs a `price`"),
        (&meter("usage = 'offered', tiers = [{ up_to = 5, price = '$1' }]"), "last tier"),
        (
            &meter("usage = 'worker.api.busy_time * worker.api.memory', price = '$1/GB-s'"),
            "no `memory`",
        ),
    ]);
}

#[test]
fn limits() {
    let source = |keys: &str| format!("[source]\ns = {{ send = 'db', {keys} }}");
    let guards: Vec<_> = (1..=33).map(|n| format!("{{ done = true, if = '{n}.ok' }}")).collect();
    refused(&[
        (&source("every = '0s'"), "more than zero"),
        (&source("every = { exponential = '0s' }"), "more than zero"),
        (&source("rate = '2e8/s'"), "at most"),
        (&source("every = '1ns'"), "at most 100,000,000 items a second"),
        (&source("rate = '1/s', keys = 1_000_000_001"), "at most 1,000,000,000"),
        (
            &source("rate = '1/s', keys = { from = 4_294_967_295, count = 2 }"),
            "below 4,294,967,296",
        ),
        ("[queue.q]\nlease = '0s'", "more than zero"),
        ("[queue.q]\nmax_deliveries = 65_536", "at most 65,535"),
        ("poll = 0", "more than zero"),
        ("concurrency = 1001\nreplicas = 10_000", "10,000,000 slots"),
        ("concurrency = 5\nreplicas = 18446744073709551615", "`replicas` may be at most"),
        (&source("rate = '1/s', keys.from = 18446744073709551615"), "may be at most"),
        ("[rule.r]\nset.worker.api.replicas = 10_000_001", "at most 10,000,000"),
        (&steps("{ send = 'db', fanout = 1001 }"), "at most 1,000"),
        (&steps(&format!("{{ done = true }}, {}", guards.join(", "))), "at most 32"),
        (&format!("about = {}{}", "[".repeat(70), "]".repeat(70)), "nested at most"),
    ]);
    let many = |count, body| (0..count).map(|n| format!("n{n} = {body}\n")).collect::<String>();
    assert_has(&refusal(&format!("[host]\n{}", many(100_000, "{}"))), "at most 100,000 components");
    assert_has(
        &refusal(&format!("[source]\n{}", many(65_535, "{ like = 'users' }"))),
        "at most 65,535 sources",
    );
    assert_has(
        &refusal(&format!("[mitigation]\n{}", many(10_001, "{}"))),
        "at most 10,000 mitigations",
    );
    assert_has(&refusal(&format!("#{}", " ".repeat(10_000_000))), "10 MB");
}

#[test]
fn the_top_level() {
    for (assignment, reason) in [
        ("duration=11y", "at most 10 years"),
        ("duration=0s", "more than zero"),
        ("duration=none", "has no `duration`"),
        ("format=2", "reads `format = 1`"),
        ("seed=-1", "negative"),
        ("measure_from=1h", "must be before"),
        ("measure_until=2h", "within the run"),
        ("duraton=1h", "did you mean `duration`?"),
        ("duration", "expected PATH=VALUE"),
        ("worker..replicas=1", "expected a path"),
        ("worker.api.replicas=", "expected a value"),
    ] {
        assert_has(&scenario("").set(assignment).unwrap_err().to_string(), reason);
    }
}

#[test]
fn files_that_are_not_scenarios() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.toml");
    let error = || Scenario::load(&path).unwrap_err().to_string();
    assert_has(&error(), "there is no file");
    for (bytes, reason) in [
        (&b""[..], "is empty"),
        (b"duration = '1h'", "no source"),
        (b"\ntitle = '\xe9'", "a.toml:2:"),
    ] {
        std::fs::write(&path, bytes).unwrap();
        assert_has(&error(), reason);
    }
    assert_has(&Scenario::load(folder.path()).unwrap_err().to_string(), "is a folder");
}

#[test]
fn a_message_cannot_drive_the_terminal() {
    for more in ["\"\\u001b[2J\" = 1", "timeout = \"1\\u001b[2J\\u009b\"", "# \u{1b}[2J"] {
        assert!(!refusal(more).contains(|c: char| c.is_control() && c != '\n'));
    }
}
