//! Seeds, verdicts, sweeps, bisection, search and shards.

mod bisect;
mod commands;
mod search;
mod seeds;
mod shards;
mod sweep;
mod verdicts;

use std::path::PathBuf;
use std::process::Command;

use incident_sim::{Report, Scenario, Study};

/// 1,000 items, one a second, each done in 100 ms for a cent.
const STEADY: &str = r#"
duration = "1000s"
[source.jobs]
every = "1s"
send = "jobs"
[queue.jobs]
[worker.w]
consume = "jobs"
steps = [{ name = "job", work = "100ms" }]
[meter.runs]
usage = "worker.w.runs"
price = "$0.01"
"#;

/// An M/M/1 queue at half load, with about 1,000 items.
const RANDOM: &str = r#"
duration = "2000s"
[source.jobs]
rate = "0.5/s"
send = "jobs"
[queue.jobs]
[worker.w]
consume = "jobs"
steps = [{ name = "job", work = { exponential = "1s" } }]
"#;

fn study(parts: &[&str]) -> Study {
    Study::new(Scenario::from_toml("test", &parts.join("\n")).unwrap())
}

fn run(parts: &[&str]) -> Report {
    study(parts).run().unwrap()
}

#[track_caller]
fn assert_says(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "expected {words:?} in:\n{text}");
}

/// A folder with a scenario in `s.toml`, in which to run `sim`.
struct Folder(tempfile::TempDir);

struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Folder {
    fn with(parts: &[&str]) -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        folder.write("s.toml", &parts.join("\n"));
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Arguments are split at spaces, and `~` stands for a space inside one.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sim"));
        command.current_dir(&self.0).args(line.split(' ').map(|word| word.replace('~', " ")));
        command
    }

    fn sim(&self, line: &str) -> Ran {
        let output = self.command(line).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Ran { code: output.status.code().unwrap(), out, err }
    }

    #[track_caller]
    fn refuses(&self, line: &str, words: &str) {
        let ran = self.sim(line);
        assert_says(&ran.err, words);
        assert_eq!((ran.code, ran.out.as_str()), (2, ""));
    }
}

impl Ran {
    #[track_caller]
    fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("no JSON: {}", self.err))
    }
}
