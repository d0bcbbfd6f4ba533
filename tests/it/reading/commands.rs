//! `list`, `new`, `check`, `show` and `schema`, run as a user would.

use std::path::Path;
use std::process::Command;

use incident_sim::scenario::built_ins;

use super::{BASE, assert_has};

/// The exit code, stdout and stderr.
fn sim(folder: &Path, args: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sim"));
    let output = command.current_dir(folder).args(args.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[test]
fn new_writes_a_scenario_that_runs_and_never_overwrites() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    assert_eq!(sim(folder, "new scenario.toml").0, 0);
    let written = std::fs::read_to_string(folder.join("scenario.toml")).unwrap();
    assert_eq!(sim(folder, "new"), (0, written, String::new()));
    assert_eq!(sim(folder, "run scenario.toml --seeds 5").0, 0);

    std::fs::write(folder.join("scenario.toml"), "mine").unwrap();
    let (code, _, error) = sim(folder, "new scenario.toml");
    assert_eq!(code, 2);
    assert_has(&error, "scenario.toml exists already");
    assert_eq!(std::fs::read_to_string(folder.join("scenario.toml")).unwrap(), "mine");
    assert_eq!(sim(folder, "new other.toml --from no-such-thing").0, 2);
    assert_eq!(std::fs::read_dir(folder).unwrap().count(), 1);
}

#[test]
fn every_built_in_is_listed_and_can_be_copied() {
    let folder = tempfile::tempdir().unwrap();
    let (code, listing, _) = sim(folder.path(), "list");
    assert_eq!(code, 0);
    for built_in in built_ins() {
        assert_has(&listing, built_in.name);
        let (code, copy, _) = sim(folder.path(), &format!("new --from {}", built_in.name));
        assert_eq!((code, copy.as_str()), (0, built_in.text));
    }
}

#[test]
fn check_compares_load_with_capacity_and_exits_2_on_bad_input() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.toml"), BASE).unwrap();
    let (code, text, _) =
        sim(folder.path(), "check a.toml --set worker.api.steps.parse.work=125ms");
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(code, 0);
    assert_has(&words, "about 36,000 items, which make about 72,000 events");
    assert_has(&words, "worker.api 10/s 10/s 8/s 125%");

    for (args, reason) in [
        ("check a.toml --set source.users.rate=1e7/s", "--max-events"),
        ("check a.toml --set worker.api.replicas=x", "error: `x`"),
        ("check a.toml --mitigation fix", "no mitigation `fix`"),
        ("show b.toml", "there is no file"),
    ] {
        let (code, text, error) = sim(folder.path(), args);
        assert_eq!((code, text.as_str()), (2, ""));
        assert_has(&error, reason);
    }
}

#[test]
fn check_counts_a_pool_as_busy_until_its_unit_is_released() {
    let folder = tempfile::tempdir().unwrap();
    let text = "duration = '1m'
        source.s = { rate = '40/s', send = 'api' }
        resource.db.capacity = 20
        worker.psp = { concurrency = 100, steps = [{ work = '180ms' }] }
        worker.api.concurrency = 100
        worker.api.steps = [{ acquire = 'db' }, { work = '20ms' }, { release = 'db' }, { call = 'psp' }]";
    std::fs::write(folder.path().join("a.toml"), text).unwrap();
    for (released, row) in [(true, "40/s 40/s 1,000/s 4%"), (false, "40/s 40/s 100/s 40%")] {
        let args = format!("check a.toml --set worker.api.steps.3.enabled={released}");
        let words = sim(folder.path(), &args).1.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_has(&words, &format!("resource.db {row}"));
    }
}

#[test]
fn show_says_where_each_value_came_from() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("a.toml"),
        format!("{BASE}[mitigation.m]\nset.worker.api.replicas = 3"),
    )
    .unwrap();
    let (_, text, _) = sim(folder.path(), "show a.toml --mitigation m --set queue.jobs.ttl=1h");
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for line in
        ["replicas = 3 # line 11", "ttl = \"1h\" # --set", "restart.backoff = \"1s\" # default"]
    {
        assert_has(&words, line);
    }
}

#[test]
fn the_schema_has_each_key_with_its_choices() {
    let schema: serde_json::Value = serde_json::from_str(&sim(Path::new("."), "schema").1).unwrap();
    let overflow = &schema["definitions"]["queue"]["properties"]["overflow"];
    assert_eq!(overflow["enum"], serde_json::json!(["reject", "drop-oldest", "block", "none"]));
    assert_has(overflow["description"].as_str().unwrap(), "Default: \"reject\"");
}
