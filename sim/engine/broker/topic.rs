//! A topic, which only lists queues.

use crate::engine::context::Context;
use crate::engine::event::Action;
use crate::engine::setup::Setup;
use crate::plan::{self, Keyed};
use crate::units::TopicId;

#[derive(Clone)]
pub struct Topic {
    spec: plan::Topic,
    /// Its keys when it was last reconfigured.
    former: plan::Topic,
    sends: u64,
}

impl Topic {
    pub(super) fn new(setup: &Setup, id: TopicId) -> Topic {
        let spec = setup.plan.topics[id].clone();
        Topic { former: spec.clone(), spec, sends: 0 }
    }

    pub fn spec(&self) -> &plan::Topic {
        &self.spec
    }

    pub fn keys(&mut self) -> &mut dyn Keyed {
        &mut self.spec
    }

    /// What blocked a publisher may no longer be in its way.
    pub fn reconfigure(&mut self, cx: &mut Context, id: TopicId) {
        let plan::Topic { enabled, queues, atomic, .. } =
            std::mem::replace(&mut self.former, self.spec.clone());
        if (enabled, &queues, atomic) != (self.spec.enabled, &self.spec.queues, self.spec.atomic) {
            cx.defer(Action::Republish(id));
        }
    }

    pub fn note_send(&mut self) {
        self.sends += 1;
    }

    pub fn sends(&self) -> u64 {
        self.sends
    }
}
