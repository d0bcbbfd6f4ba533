//! The keys that faults and rules change, each with its overrides.

use super::Control;
use crate::engine::context::Context;
use crate::kernel::Map;
use crate::plan::*;

pub type KeyId = (Part, Field);

#[derive(Clone)]
pub(super) struct KeyState {
    pub key: Key,
    /// As its part has it.
    value: Value,
    pub overrides: Overrides,
}

#[derive(Clone, Default)]
pub(super) struct Settings {
    pub keys: Map<KeyId, KeyState>,
    pub history: History,
}

impl Settings {
    pub fn new(plan: &Plan) -> Settings {
        let (mut settings, mut copy) = (Settings::default(), None);
        for &Change { part, field, .. } in plan.triggers.iter().flat_map(|it| &it.changes) {
            let keys = copy.get_or_insert_with(|| plan.clone()).keys(part);
            // A change to a step's `work` may take its `per` away.
            let per = matches!(part, Part::Step(_)).then(Step::per_field);
            for field in [field].into_iter().chain(per) {
                keys.with(field, &mut |key, parameter| {
                    let (value, overrides) = (parameter.get(), Overrides::new(parameter.get()));
                    settings.keys.insert((part, field), KeyState { key, value, overrides });
                });
            }
        }
        settings
    }
}

impl KeyState {
    /// Whether it can take a value that was worked out mid-run.
    pub fn allows(&self, value: &Value) -> bool {
        !self.key.positive || value.number(self.key.kind) != Some(0.0)
    }
}

impl Control {
    pub fn key(&self, id: KeyId) -> Key {
        self.settings.keys[&id].key
    }

    pub fn value(&self, id: KeyId) -> &Value {
        &self.settings.keys[&id].value
    }

    /// The value that a formula's result gives a key, unless the key cannot take it.
    pub fn computed_value(&self, id: KeyId, number: f64) -> Option<Value> {
        let state = &self.settings.keys[&id];
        Value::from_number(state.key.kind, number).filter(|value| state.allows(value))
    }

    pub fn push_override(&mut self, firing: Firing, id: KeyId, to: Override) {
        let active = &mut self.active[&firing];
        active.keys.push(id);
        self.settings.keys[&id].overrides.push(firing, active.stays, to);
    }

    pub fn end_override(&mut self, firing: Firing, id: KeyId) {
        self.settings.keys[&id].overrides.end(firing);
    }

    /// The value that a key's overrides now give, if its part has yet to be given that.
    pub fn take_change(&mut self, cx: &Context, id: KeyId) -> Option<Value> {
        let state = &mut self.settings.keys[&id];
        let (InForce { value, is_misfit }, name) = (state.overrides.in_force(), state.key.names[0]);
        let has_changed = value != std::mem::replace(&mut state.value, value.clone());
        if is_misfit {
            self.warn(format!(
                "a change to one parameter of `{name}` of {} did not fit the others in force; give \
                 the whole distribution",
                cx.plan.path(id.0)
            ));
        }
        has_changed.then(|| {
            self.settings.history.record(cx.now, id, value.clone());
            self.touch(id.0);
            value
        })
    }
}
