//! A printed command works even if a name in it looks like a flag.

use crate::folder::{Folder, assert_says};

const SCENARIO: &str = "
duration = '10s'
source.-s = { rate = '5/s', call = '-w' }
worker.-w.steps = [{ work = '10ms' }]
metric.-m = 'offered'
mitigation.-fix.set.worker.-w.replicas = 2
expect.all = ['failed == 0']
";

fn folder() -> Folder {
    let folder = Folder::with(&[]);
    folder.write("-x.toml", SCENARIO);
    folder
}

/// The arguments of the last command in a text.
fn printed(text: &str) -> Vec<String> {
    let (_, command) = text.rsplit_once(": sim ").unwrap_or_else(|| panic!("{text}"));
    shlex::split(command.lines().next().unwrap()).unwrap()
}

fn follow(folder: &Folder, text: &str) -> String {
    let words = printed(text);
    let output = folder.command(&words[0]).args(&words[1..]).output().unwrap();
    assert_ne!(output.status.code(), Some(2), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_replay_line_gives_the_report_again() {
    let folder = folder();
    for line in [
        "run --mitigation=-fix -- -x.toml",
        "sweep --vary worker.-w.replicas=1,2 --metric=-m --mitigation=-fix -- -x.toml",
        "bisect --vary source.-s.rate=1/s..9/s --until offered>50 --mitigation=-fix -- -x.toml",
    ] {
        let report = folder.sim(line).out;
        assert_eq!(follow(&folder, &report), report);
    }
}

#[test]
fn a_file_that_was_written_can_be_run() {
    let folder = folder();
    follow(&folder, &folder.sim("new -- -y.toml").err);

    let found = folder.sim("search --out=-found.toml -- -x.toml").out;
    let line = found.lines().find(|line| line.starts_with("See it")).unwrap();
    follow(&folder, line);

    folder.write("scenarios/-x.toml", SCENARIO);
    folder.sim("test --accept");
    assert_says(folder.read("reports/-x.snap"), "Replay: sim run ./-x.toml");
}

#[test]
fn a_name_may_follow_its_flag() {
    let folder = folder();
    for line in
        ["check --mitigation -fix", "show --mitigation -fix", "trace --item -s:1 --mitigation -fix"]
    {
        let ran = folder.sim(&format!("{line} ./-x.toml"));
        assert_eq!(ran.code, 0, "{}", ran.err);
    }
}
