//! Whatever accepts items and passes them on: queues, topics and webhook providers.

mod family;
mod queue;
mod topic;
mod webhook;

use std::collections::BTreeSet;
use std::sync::{Arc, atomic::AtomicU64};

pub use queue::{
    Departure, Fetch, Layout, Nack, Orphan, Presence, Queue, Refusal, Release, Resize, Return,
};
pub use topic::Topic;
pub use webhook::{Webhook, WebhookCall};

use super::context::Context;
use super::index_by;
use super::protocol::Demand;
use super::setup::Setup;
use crate::kernel::Watched;
use crate::plan::Part;
use crate::units::*;

pub struct Broker {
    queues: Watched<QueueId, Queue>,
    topics: List<TopicId, Topic>,
    webhooks: Watched<WebhookId, Webhook>,
    /// The queues that are simple but for their limits, or for their consumers' prefetch.
    limited: BTreeSet<QueueId>,
}

index_by!(Broker: QueueId => queues: Queue, TopicId => topics: Topic, WebhookId => webhooks: Webhook);

/// Each family of queues in the copy has a depth of its own.
impl Clone for Broker {
    fn clone(&self) -> Broker {
        let Broker { queues, topics, webhooks, limited } = self;
        let (topics, webhooks, limited) = (topics.clone(), webhooks.clone(), limited.clone());
        let mut copy = Broker { queues: queues.clone(), topics, webhooks, limited };
        for (front, _) in queues.entries().filter(|(_, it)| !it.members().is_empty()) {
            let depth = Arc::new(AtomicU64::new(queues[front].family_depth()));
            self.family_ids(front).into_iter().for_each(|id| copy.queues[id].share_depth(&depth));
        }
        copy
    }
}

impl Broker {
    pub fn new(setup: &Setup) -> Broker {
        let rekeyed = setup.plan.rekeyed_queues();
        let queue = |id| Queue::new(setup, id).rekeyed(rekeyed.contains(&id));
        Broker {
            queues: setup.plan.queues.ids().map(queue).collect(),
            topics: setup.plan.topics.ids().map(|id| Topic::new(setup, id)).collect(),
            webhooks: setup.plan.webhooks.ids().map(|id| Webhook::new(setup, id)).collect(),
            limited: BTreeSet::new(),
        }
    }

    pub fn reconfigure_queue(&mut self, cx: &mut Context, id: QueueId, demand: Demand) -> Layout {
        let layout = self.queues[id].reconfigure(cx, demand);
        _ = match self.queues[id].has_limits(demand) {
            true => self.limited.insert(id),
            false => self.limited.remove(&id),
        };
        layout
    }

    #[inline(always)]
    pub fn has_limits(&self) -> bool {
        !self.limited.is_empty()
    }

    /// From now on it notes its parts of this kind that change.
    pub fn watch(&mut self, kind: Part) {
        match kind {
            Part::Queue(_) => self.queues.watch(),
            Part::Webhook(_) => self.webhooks.watch(),
            _ => {}
        }
    }

    #[inline(always)]
    pub fn take_changed(&mut self, each: &mut impl FnMut(Part)) {
        while let Some(id) = self.queues.next_changed() {
            each(Part::Queue(self.queues[id].front()));
        }
        while let Some(id) = self.webhooks.next_changed() {
            each(Part::Webhook(id));
        }
    }

    /// The queue at this place in a topic's list, if the topic sends to it.
    #[inline(always)]
    pub fn bound_queue(&self, topic: TopicId, position: usize) -> Option<QueueId> {
        self.topics[topic].spec().queues[position].queue().filter(|&id| self.queues[id].is_bound())
    }
}
