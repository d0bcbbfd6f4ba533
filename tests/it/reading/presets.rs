//! How a preset is applied. What each one holds is tested against its source elsewhere.

use incident_sim::scenario::{Scenario, presets};

use super::assert_has;

/// What `sim show` prints for one component.
fn shown(components: &str, heading: &str) -> String {
    let text = format!("duration = '1h'\n[source.s]\nrate = '1/s'\nsend = 'q'\n{components}");
    let page = Scenario::from_toml("test", &text).unwrap().show("baseline").unwrap();
    page.split("\n\n").find(|table| table.starts_with(heading)).unwrap().to_owned()
}

fn with_a_queue() -> Vec<&'static str> {
    let all = presets().unwrap().into_iter();
    let names: Vec<_> = all.filter(|it| it.sections.contains(&"queue")).map(|it| it.name).collect();
    assert!(names.len() >= 2);
    names
}

#[test]
fn a_workers_preset_covers_its_queue_declared_or_not() {
    for name in with_a_queue() {
        let origin = format!("# preset {name}");
        let declared =
            format!("[queue.q]\nttl = '7s'\n[worker.w]\nconsume = 'q'\npreset = '{name}'");
        assert_has(&shown(&declared, "[queue.q]"), &origin);
        assert_has(&shown(&declared, "[queue.q]"), "ttl = \"7s\"");
        assert_has(&shown(&format!("[worker.q]\npreset = '{name}'"), "[queue.q]"), &origin);
        assert_has(
            &shown(&format!("[queue]\nq.like = 'p'\np.preset = '{name}'"), "[queue.q]"),
            &origin,
        );
    }
}

#[test]
fn a_queues_own_preset_wins() {
    let [one, other, ..] = with_a_queue()[..] else { unreachable!() };
    let workers =
        format!("[worker]\nq.preset = '{one}'\nw = {{ consume = 'q', preset = '{other}' }}");
    assert!(
        !shown(&format!("[queue.q]\npreset = 'none'\n{workers}"), "[queue.q]").contains("# preset")
    );
    let undecided = Scenario::from_toml("test", &format!("duration = '1h'\n[queue.q]\n{workers}"));
    assert_has(&undecided.unwrap_err().to_string(), "has consumers with the presets");
}

#[test]
fn a_preset_for_another_kind_of_component_is_refused() {
    let error = super::refusal(&format!("[link.l]\npreset = '{}'", with_a_queue()[0]));
    assert_has(&error, "has nothing for a link");
}
