//! Runs the real binary in a scratch folder, as a user would.

use std::path::PathBuf;
use std::process::Command;

#[track_caller]
pub fn assert_says(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "expected {words:?} in:\n{text}");
}

/// A folder with a scenario in `s.toml`, in which to run `sim`.
pub struct Folder(tempfile::TempDir);

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Folder {
    pub fn with(parts: &[&str]) -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        folder.write("s.toml", &parts.join("\n"));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Arguments are split at spaces, and `~` stands for a space inside one.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sim"));
        command.current_dir(&self.0).args(line.split(' ').map(|word| word.replace('~', " ")));
        command
    }

    pub fn sim(&self, line: &str) -> Ran {
        let output = self.command(line).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Ran { code: output.status.code().unwrap(), out, err }
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, words: &str) {
        let ran = self.sim(line);
        assert_says(&ran.err, words);
        assert_eq!((ran.code, ran.out.as_str()), (2, ""));
    }
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("no JSON: {}", self.err))
    }
}
