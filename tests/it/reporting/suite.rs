//! `sim test`, through the life of a folder.

use super::*;

fn accepted() -> Folder {
    let folder = Folder::with(&[]);
    folder.write("scenarios/calls.toml", CALLS);
    folder.write("scenarios/more/poison.toml", POISON);
    let first = folder.sim("test scenarios");
    assert_says(&first.out, "MISSING calls");
    assert_eq!((first.code, folder.path("reports").exists()), (1, false));
    assert_eq!(folder.sim("test scenarios --accept").code, 0);
    folder
}

#[test]
fn a_change_fails_with_a_readable_diff_until_it_is_accepted() {
    let folder = accepted();
    assert_says(folder.sim("test scenarios").out, "2 passed, 0 failed");
    let saved = folder.read("reports/calls.snap");

    folder.write("scenarios/calls.toml", &CALLS.replace("500ms", "200ms"));
    let changed = folder.sim("test scenarios");
    for words in
        ["CHANGED calls", "-Nothing went wrong", "+ - 100 of 100 items failed (100%).", "--accept"]
    {
        assert_says(flat(&changed.out), words);
    }
    assert_eq!((changed.code, folder.read("reports/calls.snap")), (1, saved));

    assert_eq!(folder.sim("test scenarios --accept").code, 0);
    assert_eq!(folder.sim("test scenarios").code, 0);
}

#[test]
fn a_snapshot_is_the_report_wherever_the_command_is_run() {
    let folder = accepted();
    let inside =
        |line: &str| folder.command(line).current_dir(folder.path("scenarios")).output().unwrap();
    let report = String::from_utf8(inside("run calls.toml").stdout).unwrap();
    assert!(folder.read("reports/calls.snap").ends_with(&report));
    assert!(inside("test .").status.success() && inside("test more").status.success());

    let windows = folder.read("reports/calls.snap").replace('\n', "\r\n");
    folder.write("reports/calls.snap", &format!("\u{feff}{windows}"));
    assert_eq!(folder.sim("test ./scenarios/").code, 0);
}

#[test]
fn any_other_folder_keeps_its_reports_inside_it() {
    let folder = Folder::with(&[CALLS]);
    assert_eq!(folder.sim("test . --accept").code, 0);
    assert_says(folder.read("reports/s.snap"), "100 of 100 items completed");
    folder.refuses("test nowhere", "nowhere");
    folder.refuses("test reports", "not a folder with .toml files");
}

#[test]
fn an_orphan_fails_and_another_tests_snapshot_is_left_alone() {
    let folder = accepted();
    folder.write("reports/other.snap", "---\nexpression: something else\n---\ntheirs\n");
    std::fs::remove_file(folder.path("scenarios/more/poison.toml")).unwrap();
    let ran = folder.sim("test scenarios");
    assert_says(&ran.out, "poison.snap: a saved report with no scenario");
    assert_says(&ran.out, "1 passed, 1 failed");
    assert_eq!((ran.code, folder.sim("test scenarios --accept").code), (1, 0));
    assert!(
        !folder.path("reports/more/poison.snap").exists()
            && folder.path("reports/other.snap").exists()
    );
}

#[test]
fn a_failing_accept_saves_nothing_and_junit_says_why() {
    let folder = accepted();
    let saved = folder.read("reports/calls.snap");
    folder.write("scenarios/calls.toml", &CALLS.replace("500ms", "200ms"));
    folder.write("scenarios/a&b.toml", &format!("{CALLS}[expect]\nbaseline = ['cost < $0.50']"));
    assert_eq!(folder.sim("test scenarios --accept").code, 1);
    folder.write("scenarios/typo.toml", "duraton = '1s'");
    assert_eq!(folder.sim("test scenarios --accept --junit out.xml").code, 2);
    assert_eq!(folder.read("reports/calls.snap"), saved);
    for words in [
        r#"tests="4" failures="2" errors="1""#,
        r#"name="a&amp;b"><failure message="an expectation missed">baseline missed cost &lt; $0.50: $1.00 against $0.50"#,
        r#"name="more/poison"></testcase>"#,
        r#"name="typo"><error "#,
    ] {
        assert_says(folder.read("out.xml"), words);
    }
}
