//! A queue together with the queues of the replicas that it is balanced over. Reports know them as
//! one.

use super::{Broker, Queue};
use crate::metric::{MomentKind, QueueStat};
use crate::model::gauge::{Occurrences, Peak};
use crate::units::*;

#[derive(Clone, Copy)]
pub struct Family<'a> {
    broker: &'a Broker,
    front: &'a Queue,
}

impl Broker {
    pub fn family(&self, front: QueueId) -> Family<'_> {
        Family { broker: self, front: &self.queues[front] }
    }

    /// A queue and its replicas' queues.
    pub fn family_ids(&self, front: QueueId) -> Vec<QueueId> {
        [&[front], self.queues[front].members()].concat()
    }

    /// The plan's queues, and then those of replicas.
    pub fn queue_ids(&self) -> impl Iterator<Item = QueueId> + use<> {
        self.queues.ids()
    }

    /// Makes a queue for one replica, with the keys of the one before it.
    pub fn add_member(&mut self, front: QueueId) -> QueueId {
        let id = QueueId::new(self.queues.len());
        let member = self.queues[front].new_member(id);
        self.queues.push(member)
    }

    /// Has a replica's queue take up the keys of the one before it, and the faults upon that.
    pub fn inherit(&mut self, member: QueueId, front: QueueId) {
        let inheritance = self.queues[front].inheritance();
        self.queues[member].inherit(inheritance);
    }
}

impl<'a> Family<'a> {
    fn queues(self) -> impl Iterator<Item = &'a Queue> {
        let members = self.front.members().iter().map(move |&id| &self.broker.queues[id]);
        [self.front].into_iter().chain(members)
    }

    pub fn depth(self) -> u64 {
        self.front.family_depth()
    }

    pub fn sends(self) -> u64 {
        self.queues().map(Queue::sends).sum()
    }

    pub fn load(self) -> u64 {
        self.queues().map(Queue::load).sum()
    }

    pub fn activity(self) -> u64 {
        self.queues().map(Queue::activity).sum()
    }

    pub fn depth_time(self, now: Time) -> f64 {
        self.queues().map(|queue| queue.depth_time(now)).sum()
    }

    pub fn peak(self) -> (&'a Peak, u64) {
        self.front.peak()
    }

    /// Its consumers count the `empty_polls`.
    pub fn read(self, now: Time, stat: QueueStat, empty_polls: impl Fn() -> u64) -> Option<f64> {
        let each = self.queues().map(|queue| queue.read(now, stat, &empty_polls));
        match stat {
            QueueStat::Depth => Some(self.depth() as f64),
            QueueStat::DepthMax | QueueStat::EmptyPolls => self.front.read(now, stat, &empty_polls),
            QueueStat::Requests => {
                let own = self.queues().map(|queue| queue.read(now, stat, || 0));
                Some(own.sum::<Option<f64>>()? + empty_polls() as f64)
            }
            QueueStat::Age => each.flatten().reduce(f64::max),
            _ => each.sum(),
        }
    }

    pub fn moments(self) -> Vec<(MomentKind, Occurrences)> {
        let mut all = self.front.moments();
        for queue in self.queues().skip(1) {
            all.iter_mut().zip(queue.moments()).for_each(|((_, sum), (_, more))| sum.add(more));
        }
        all
    }
}
