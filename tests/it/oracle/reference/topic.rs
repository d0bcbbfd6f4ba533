//! Topics: one publish, and a copy for each queue.

use super::admission::Admission;
use super::attempt::Status;
use super::ledger::{Branch, Need};
use super::queue::Message;
use super::spec::Name;
use super::{Action, Sim};

impl Sim {
    pub fn bound_queues(&self, topic: Name) -> Vec<Name> {
        let queues = self.spec.topics[&topic].queues.iter().copied();
        queues.filter(|&queue| self.exists(queue.into())).collect()
    }

    pub fn publish(&mut self, id: usize, topic: Name) -> Admission {
        let (spec, stage) =
            (self.spec.topics[&topic].clone(), self.requests[self.attempts[id].request].stage);
        if !spec.enabled {
            return Admission::down();
        }
        // Balancers pick last, so that a publisher that another queue holds up takes no turn.
        let (bound, mut queues) = (self.bound_queues(topic), Vec::new());
        let (balanced, plain): (Vec<Name>, Vec<Name>) =
            bound.iter().partition(|&&it| self.is_forwarding(it.into()));
        for name in [plain, balanced].concat() {
            let copy = self.copy_of(id, name.into());
            let queue = self.balance(copy);
            queues.push((copy, queue));
            let admission = queue.map_or(Admission::down(), |queue| {
                self.admission(Message { queue, ..copy }, Some(id))
            });
            match admission {
                Admission::Blocked(_) => self.mark("one queue holds up a publish"),
                Admission::Refused(_) if spec.atomic => self.mark("an atomic topic refuses"),
                _ => continue,
            }
            return self.enqueue(copy, admission);
        }
        queues.sort_by_key(|(copy, _)| bound.iter().position(|&it| it == copy.queue.name));
        self.mark("a publish");
        self.count(format!("topic.{topic}.sends"));
        let (mut answer, mut has_reached) = (Admission::Accepted, false);
        for &(copy, queue) in &queues {
            if let refusal @ Admission::Refused(_) = queue
                .map_or(Admission::down(), |queue| self.admission(Message { queue, ..copy }, None))
            {
                answer = self.enqueue(copy, refusal);
            } else {
                let stage = self.plain_child(stage, Branch::Topic(copy.queue.name));
                self.accept(Message { queue: queue.unwrap(), stage, ..copy });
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
        for (id, attempt) in
            self.attempts.iter().enumerate().filter(|(_, it)| it.target.name == topic)
        {
            if let Status::Blocked(queue, turn) = attempt.status {
                blocked.push((queue, turn, id));
            }
        }
        blocked.sort();
        for (queue, turn, id) in blocked {
            // A rival may have won meanwhile.
            if self.attempts[id].status == Status::Over {
                continue;
            }
            self.offer(id);
            if self.attempts[id].status != Status::Blocked(queue, turn) {
                self.offer_room(queue);
            }
        }
    }
}
