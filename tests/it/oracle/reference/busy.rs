//! A queue that sets aside what finds every consumer busy.

use super::clock::Event;
use super::draws::Purpose;
use super::queue::{Message, Place, QueueId, Turn};
use super::spec::Order;
use super::{Action, Sim};

impl Sim {
    /// The first wait and the longest, for one line that pushes its messages to consumers.
    pub fn busy_backoff(&self, queue: QueueId) -> Option<(u64, u64)> {
        let spec = &self.spec.queues[&queue.name];
        let asks = |it| self.pulls(it) || self.spec.workers[&it].poll.is_some();
        let is_one_line = spec.partitions.is_none() && spec.order != Order::Priority;
        let pushes = queue.member.is_none()
            && !self.is_forwarding(queue)
            && !self.takers(queue).into_iter().any(asks);
        spec.busy.filter(|_| is_one_line && pushes)
    }

    pub fn set_rest_aside(&mut self, queue: QueueId) {
        let Some((first, cap)) = self.busy_backoff(queue).filter(|_| self.gives_out(queue)) else {
            return;
        };
        let mut rest = self.on_offer(queue);
        rest.sort_by_key(|&it| matches!(self.messages[it].place, Place::Waiting(Turn::New(_))));
        for id in rest {
            self.mark("a message finds every consumer busy");
            let Message { stage, salt, accepted, .. } = self.messages[id];
            let (age, path) = (self.now - accepted, format!("queue.{queue}"));
            let (most, lineage) = (cap.min(age + first), self.lineage(stage, salt, 0).branch(age));
            let wait = most - self.draw(&path, Purpose::Delay, lineage).below(most / 2);
            self.messages[id].place = Place::Waiting(self.turn_of_returned(id));
            self.messages[id].is_aside = true;
            self.after(wait, Event::Reoffer(id));
        }
    }

    pub fn reoffer(&mut self, id: usize) {
        self.bring_back(id);
        self.later(Action::GiveOut(self.messages[id].queue));
    }

    pub fn bring_back(&mut self, id: usize) {
        if std::mem::take(&mut self.messages[id].is_aside) {
            self.cancel(Event::Reoffer(id));
        }
    }
}
