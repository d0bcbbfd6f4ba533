use std::process::Stdio;

use super::{Folder, STEADY, assert_says};

#[test]
fn the_exit_code_says_how_it_went() {
    let folder = Folder::with(&[STEADY, "[expect]\nall = ['pending == 0']"]);
    assert_eq!(folder.sim("run s.toml").code, 0);
    assert_eq!(folder.sim("run s.toml --set worker.w.replicas=0").code, 1);
    assert_eq!(folder.sim("run s.toml --set worker.w.replicas=0 --max-live 10").code, 3);
    let sweep = folder.sim("sweep s.toml --vary worker.w.replicas=0,1");
    assert_says(sweep.out, "baseline missed pending == 0 at worker.w.replicas=0\n");
    assert_eq!(sweep.code, 1);
    assert_eq!(
        folder.sim("bisect s.toml --vary worker.w.replicas=0..4 --until pending~>~0").code,
        0
    );
}

#[test]
fn a_failure_is_told_on_stderr_when_the_report_goes_elsewhere() {
    let folder = Folder::with(&[STEADY, "[expect]\nall = ['pending == 0']"]);
    let stalled = |flags| folder.sim(&format!("run s.toml --set worker.w.replicas=0 {flags}")).err;
    assert_says(stalled("--out r.txt"), "baseline missed pending == 0");
    assert_says(stalled("--format csv --max-live 10"), "baseline stopped: ");
    assert_eq!(stalled("--format text"), "");
    assert_eq!(folder.sim("run s.toml --format json").err, "");
    let sweep =
        |flags| folder.sim(&format!("sweep s.toml --vary worker.w.replicas=0,1 {flags}")).err;
    assert_says(sweep("--out r.txt"), "baseline missed pending == 0 at worker.w.replicas=0");
    assert_says(sweep("--out r.txt --max-live 10"), "baseline stopped at worker.w.replicas=0: ");
    assert_eq!(sweep("--format text"), "");
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let folder = Folder::with(&[STEADY, "[mitigation.pair]\nset.worker.w.replicas = 2"]);
    folder.refuses("run s.toml --mitigation piar", "pair");
    folder.refuses("run s.toml --seeds 0", "at least 1");
    folder.refuses("run s.toml --seeds 1,5", "a whole number");
    folder.refuses("run s.toml --seeds 5000001", "the limit for one command is 10,000,000");
    folder.refuses("run s.toml --seed 18446744073709551615 --seeds 2", "the largest seed");
    folder.refuses("run s.toml --max-events 999", "--max-events");
    folder.refuses("run s.toml --shard 2/2", "K counts from 0");
    folder.refuses("run --mitigation pair", "need a scenario");
    folder.refuses("bisect s.toml --vary worker.w.replicas=1,2 --until lost~>~0", "LOW..HIGH");
    folder.refuses("bisect s.toml --vary worker.w.replicas=1..2 --until mean(lost)~>~0", "--seeds");
}

#[test]
fn the_replay_arguments_give_the_same_report() {
    let folder = Folder::with(&[super::RANDOM, "[mitigation.a]\nset.worker.w.replicas = 2"]);
    for command in [
        "run s.toml --seeds 3 --mitigation a --set queue.jobs.ttl=2~s --max-live 1e3",
        "sweep s.toml --vary queue.jobs.ttl=1s..2s --metric lost",
        "bisect s.toml --vary queue.jobs.ttl=1s..1min --until lost~>~0 --tolerance 7% --probes 3",
    ] {
        let first = folder.sim(&format!("{command} --format json")).json();
        let words = first["replay"].as_array().unwrap().iter();
        let words: Vec<_> = words.map(|word| word.as_str().unwrap().replace(' ', "~")).collect();
        assert_eq!(folder.sim(&format!("{} --format json", words.join(" "))).json(), first);
    }
}

#[test]
fn out_is_checked_first_and_replaced_only_by_a_whole_result() {
    let folder = Folder::with(&[STEADY]);
    // This would run for hours.
    folder.refuses("run s.toml --seeds 1e7 --set duration=1d --out no/such.txt", "cannot write");
    folder.refuses("run s.toml --out ./s.toml", "an input");
    folder.write("r.json", "old");
    folder.refuses("run s.toml --set nothing=1 --out r.json", "nothing");
    assert_eq!(folder.read("r.json"), "old");

    assert_eq!(folder.sim("run s.toml --out r.json").out, "");
    assert_says(folder.read("r.json"), "\"completed\": 1000,");
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 2);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = Folder::with(&[STEADY]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output =
        folder.command("run s.toml").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn completions_know_the_flags() {
    assert_says(Folder::with(&[]).sim("completions bash").out, "--sensitivity");
}
