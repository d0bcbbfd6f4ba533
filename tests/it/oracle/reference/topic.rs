//! Topics: one publish, and a copy for each queue.

use super::ledger::{Branch, Need};
use super::queue::Admission;
use super::request::Status;
use super::spec::Name;
use super::{Action, Sim};

impl Sim {
    pub fn bound_queues(&self, topic: Name) -> Vec<Name> {
        let queues = self.spec.topics[&topic].queues.iter().copied();
        queues.filter(|&queue| self.exists(queue)).collect()
    }

    pub fn publish(&mut self, id: usize, topic: Name) -> Admission {
        let (spec, stage) = (self.spec.topics[&topic].clone(), self.requests[id].stage);
        if !spec.enabled {
            return Admission::Refused(Name::new("down"));
        }
        let queues = self.bound_queues(topic);
        for &queue in &queues {
            let admission = self.admission(queue, stage, Some(id));
            match admission {
                Admission::Blocked(_) => self.mark("one queue holds up a publish"),
                Admission::Refused(_) if spec.atomic => self.mark("an atomic topic refuses"),
                _ => continue,
            }
            return self.enqueue(id, queue, stage, admission);
        }
        self.mark("a publish");
        self.count(format!("topic.{topic}.sends"));
        let (mut answer, mut has_reached) = (Admission::Accepted, false);
        for &queue in &queues {
            if let refusal @ Admission::Refused(_) = self.admission(queue, stage, None) {
                answer = self.enqueue(id, queue, stage, refusal);
            } else {
                let child = self.plain_child(stage, Branch::Topic(queue));
                self.enqueue(id, queue, child, Admission::Accepted);
                has_reached = true;
            }
        }
        let has_children = self.stages.iter().any(|it| it.parent.is_some_and(|it| it.0 == stage));
        if has_reached {
            self.make_good(stage);
        } else if queues.is_empty() && !has_children {
            self.mark("a topic has no queue");
            self.miss(stage, Need::Required, "refused");
        }
        answer
    }

    pub fn reconfigure_topic(&mut self, topic: Name) {
        let spec = &self.spec.topics[&topic];
        if self.topics.insert(topic, spec.clone()).is_some_and(|old| old != *spec) {
            self.later(Action::Republish(topic));
        }
    }

    /// A topic has changed, so the publishers that its queues have blocked try again.
    pub fn republish(&mut self, topic: Name) {
        let mut blocked = Vec::new();
        for (id, request) in self.requests.iter().enumerate().filter(|(_, it)| it.target == topic) {
            if let Status::Blocked(queue, turn) = request.status {
                blocked.push((queue, turn, id));
            }
        }
        blocked.sort();
        for (queue, turn, id) in blocked {
            self.offer(id);
            if self.requests[id].status != Status::Blocked(queue, turn) {
                self.offer_room(queue);
            }
        }
    }
}
