//! A topic, which only lists queues.

use crate::engine::setup::Setup;
use crate::plan::{self, Keyed};
use crate::units::TopicId;

pub struct Topic {
    spec: plan::Topic,
    sends: u64,
}

impl Topic {
    pub(super) fn new(setup: &Setup, id: TopicId) -> Topic {
        Topic { spec: setup.plan.topics[id].clone(), sends: 0 }
    }

    pub fn spec(&self) -> &plan::Topic {
        &self.spec
    }

    pub fn keys(&mut self) -> &mut dyn Keyed {
        &mut self.spec
    }

    pub fn note_send(&mut self) {
        self.sends += 1;
    }

    pub fn sends(&self) -> u64 {
        self.sends
    }
}
