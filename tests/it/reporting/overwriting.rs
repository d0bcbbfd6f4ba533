//! No command destroys a file that it reads, or one that another tool wrote.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use crate::folder::{Folder, assert_says};

const SCENARIO: &str = "
duration = '10s'
source.s = { replay = { file = 't.csv', rows = 'events' }, call = 'w' }
worker.w.steps = [{ work = { samples = 'ms.csv' } }]
mitigation.other.set.source.s.replay.file = 'u.csv'
expect.all = ['failed == 0']
";
const JEST: &str = "// Jest Snapshot v1\n\nexports[`scenario report 1`] = `ok`;\n";

fn folder() -> Folder {
    let folder = Folder::with(&[]);
    folder.write("scenarios/a.toml", SCENARIO);
    for name in ["t", "u", "v"] {
        folder.write(&format!("scenarios/{name}.csv"), "time\n0\n1\n");
    }
    folder.write("scenarios/ms.csv", "ms\n5\n");
    folder
}

fn contents(folder: &Folder) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let entries = walkdir::WalkDir::new(folder.path("")).into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| !entry.file_type().is_dir());
    files.map(|it| (it.path().to_owned(), fs::read(it.path()).ok())).collect()
}

#[track_caller]
fn refuses(folder: &Folder, line: &str, words: &str) {
    let before = contents(folder);
    folder.refuses(line, words);
    assert_eq!(contents(folder), before, "{line}");
}

#[test]
fn no_output_replaces_a_scenario_or_its_data() {
    let folder = folder();
    for command in [
        "run scenarios/a.toml --out",
        "run scenarios/a.toml --shard 0/2 --out",
        "explain scenarios/a.toml --out",
        "trace scenarios/a.toml --out",
        "sweep scenarios/a.toml --vary worker.w.replicas=1,2 --out",
        "bisect scenarios/a.toml --vary worker.w.replicas=1..4 --until failed>0 --out",
        "search scenarios/a.toml --out",
        "diff scenarios/a.toml scenarios/a.toml --out",
        "diff scenarios scenarios --out",
        "test --junit",
        "test --accept --junit",
    ] {
        for input in ["a.toml", "t.csv", "u.csv", "ms.csv"] {
            refuses(&folder, &format!("{command} scenarios/../scenarios/{input}"), "an input");
        }
    }
}

#[test]
fn nor_a_file_that_only_a_flag_names() {
    let folder = folder();
    for command in [
        "run scenarios/a.toml --set source.s.replay.file=v.csv",
        "sweep scenarios/a.toml --vary source.s.replay.file=t.csv,v.csv",
    ] {
        refuses(&folder, &format!("{command} --out scenarios/v.csv"), "an input");
    }
}

#[test]
fn nor_a_saved_result_a_shard_or_a_saved_report() {
    let folder = folder();
    for line in
        ["run scenarios/a.toml -o r.json", "run scenarios/a.toml --shard 0/1 -o 0", "test --accept"]
    {
        assert_eq!(folder.sim(line).code, 0);
    }
    refuses(&folder, "diff r.json scenarios/a.toml --out ./r.json", "an input");
    refuses(&folder, "merge 0 --out ./0", "an input");
    refuses(&folder, "test --junit reports/a.snap", "an input");
}

#[test]
fn nor_the_data_of_a_scenario_that_cannot_be_read() {
    let folder = folder();
    folder.write("scenarios/a.toml", &format!("not TOML{SCENARIO}"));
    refuses(&folder, "test --junit scenarios/t.csv", "an input");
    refuses(&folder, "test --junit scenarios/a.toml", "an input");
}

#[test]
fn two_outputs_cannot_be_one_file() {
    let folder = folder();
    fs::create_dir(folder.path("reports")).unwrap();
    refuses(&folder, "test --accept --junit ./reports/a.snap", "another output");
}

#[cfg(unix)]
#[test]
fn a_link_is_the_file_that_it_leads_to() {
    let folder = folder();
    let link = |to, name| std::os::unix::fs::symlink(to, folder.path(name)).unwrap();
    link("scenarios/t.csv", "soft");
    link("scenarios", "folder");
    fs::hard_link(folder.path("scenarios/t.csv"), folder.path("hard")).unwrap();
    for name in ["soft", "hard", "folder/t.csv"] {
        refuses(&folder, &format!("run scenarios/a.toml --out {name}"), "an input");
    }
    link("reports/a.snap", "dangling");
    refuses(&folder, "test --accept --junit dangling", "another output");
    link("loop", "loop");
    refuses(&folder, "run scenarios/a.toml --out loop", "cannot write");

    fs::create_dir(folder.path("reports")).unwrap();
    link("../scenarios/t.csv", "reports/a.snap");
    refuses(&folder, "test --accept", "an input");
}

#[test]
fn accepting_deletes_only_its_own_reports() {
    let folder = folder();
    folder.write("reports/jest.snap", JEST);
    folder.write("reports/empty.snap", "");
    folder.write("reports/insta.snap", "---\nexpression: render(\"scenario report\")\n---\nok\n");
    folder.write("reports/text.snap", "---\nsource: a.rs\n---\nexpression: scenario report\n");
    let before = contents(&folder);
    folder.write("reports/gone.snap", "---\nsource: a.rs\nexpression: scenario report\n---\nok\n");

    assert_says(folder.sim("test --accept").out, "2 passed, 0 failed");
    fs::remove_file(folder.path("reports/a.snap")).unwrap();
    assert_eq!(contents(&folder), before);
}

#[test]
fn accepting_replaces_only_its_own_reports() {
    let folder = folder();
    folder.write("reports/a.snap", JEST);
    let ran = folder.sim("test --accept");
    assert_says(&ran.out, "a.snap is not a report that `sim test` saved");
    assert_eq!((ran.code, folder.read("reports/a.snap").as_str()), (2, JEST));
}

#[test]
fn one_report_that_cannot_be_saved_leaves_the_rest_as_they_were() {
    let folder = folder();
    folder.sim("test --accept");
    folder.write("scenarios/ms.csv", "ms\n9\n");
    folder.write(
        "scenarios/z/b.toml",
        "duration = '1s'\nsource.s = { rate = '1/s', send = 'q' }\nqueue.q = {}",
    );
    folder.write("reports/z", "a file, where a folder is needed");
    refuses(&folder, "test --accept --junit out.xml", "cannot change");
}
