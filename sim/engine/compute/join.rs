//! A task forks into several, and waits for them: the steps of a parallel group, or the requests of
//! a fan-out.

use super::{Compute, Task, TaskKind, Wait};
use crate::engine::context::Context;
use crate::engine::protocol::{Failure, JoinId, Reply, TaskId};
use crate::plan::{OnError, Program};
use crate::units::*;

#[derive(Clone, Default)]
pub(super) struct Join {
    parent: TaskId,
    /// Those under way, in no order.
    children: Vec<TaskId>,
    /// For a fan-out.
    requests: Requests,
}

#[derive(Clone, Copy, Default)]
struct Requests {
    all: u32,
    at_once: u64,
    quorum: Option<u32>,
    begun: u32,
    succeeded: u32,
    failed: u32,
    failure: Option<Failure>,
}

/// Joins keep their lists of children when they are reused.
#[derive(Clone, Default)]
pub(super) struct Joins {
    all: List<JoinId, Join>,
    free: Vec<JoinId>,
}

impl Compute {
    fn open_join(&mut self, parent: TaskId, requests: Requests) -> JoinId {
        let id = self.joins.free.pop().unwrap_or_else(|| self.joins.all.push(Join::default()));
        (self.joins.all[id].parent, self.joins.all[id].requests) = (parent, requests);
        self.tasks[parent].wait = Wait::Join(id);
        id
    }

    /// It meets the same draws as its parent would have.
    fn fork(
        &mut self,
        cx: &mut Context,
        join: JoinId,
        kind: TaskKind,
        (step, part): (StepId, u32),
    ) -> TaskId {
        let Task { replica, lineage, outcomes, delivery, .. } =
            self.tasks[self.joins.all[join].parent];
        cx.ledger.hold(delivery.message.stage);
        let id = self.side_task(cx, replica, kind, delivery, outcomes);
        let (task, children) = (&mut self.tasks[id], &mut self.joins.all[join].children);
        (task.program, task.lineage, task.fanned_out) = (Program::of(step), lineage, part);
        task.place = Some((join, children.len() as u32));
        children.push(id);
        id
    }

    /// Forks a task for each step of the group that a task has come to, and returns them in order.
    pub fn fork_group(&mut self, cx: &mut Context, id: TaskId) -> &[TaskId] {
        let first = self.tasks[id].program.start;
        let last = self.steps[first].last_of_group;
        let join = self.open_join(id, Requests::default());
        for step in (first.0..=last.0).map(StepId) {
            self.fork(cx, join, TaskKind::Branch, (step, 0));
        }
        self.tasks[id].program.start = last;
        &self.joins.all[join].children
    }

    /// Begins the present step's fan-out. `None` if the item has no request to make.
    pub fn open_fanout(&mut self, cx: &Context, id: TaskId) -> Option<JoinId> {
        let (spec, all) = (self.step_of(id), self.fanout(cx, id));
        let quorum = spec.quorum.map(|quorum| quorum.min(all.into()) as u32);
        let requests = Requests { all, at_once: spec.width(), quorum, ..Requests::default() };
        (all > 0).then(|| self.open_join(id, requests))
    }

    /// A task for a fan-out's next request, if there is room for one.
    pub fn fork_request(&mut self, cx: &mut Context, id: JoinId) -> Option<TaskId> {
        let Join { parent, children, requests } = &mut self.joins.all[id];
        if requests.begun == requests.all || children.len() as u64 >= requests.at_once {
            return None;
        }
        requests.begun += 1;
        let part = (self.tasks[*parent].program.start, requests.begun - 1);
        Some(self.fork(cx, id, TaskKind::Request, part))
    }

    /// Counts a request's outcome, and returns that of its step if this decides it.
    pub fn note_request(&mut self, id: JoinId, reply: Reply) -> Option<Reply> {
        let Join { parent, requests, .. } = &mut self.joins.all[id];
        let task = &mut self.tasks[*parent];
        let step = &mut self.steps[task.program.start];
        match reply {
            Ok(()) => requests.succeeded += 1,
            Err(failure) => {
                (requests.failed, requests.failure) = (requests.failed + 1, Some(failure))
            }
        }
        step.errors += u64::from(reply.is_err());
        let Requests { all, succeeded, failed, failure, .. } = *requests;
        let outcome = match requests.quorum {
            Some(quorum) if succeeded >= quorum => return Some(Ok(())),
            Some(quorum) if all - failed >= quorum => return None,
            None if step.spec.on_error == OnError::Continue || reply.is_ok() => {
                (succeeded + failed == all).then_some(failure.map_or(Ok(()), Err))
            }
            _ => Some(reply),
        };
        reply.err().inspect(|failure| step.note_code(&mut task.outcomes, failure.code));
        outcome
    }

    /// The join that a task was forked for, and the task that waits there.
    pub fn join_of(&self, id: TaskId) -> Option<(JoinId, TaskId)> {
        let (join, _) = self.tasks[id].place?;
        Some((join, self.joins.all[join].parent))
    }

    /// The task that this one was forked from, at any remove, or else itself.
    pub fn root_of(&self, id: TaskId) -> TaskId {
        self.join_of(id).map_or(id, |(_, parent)| self.root_of(parent))
    }

    /// A child leaves its join, and its parent takes over what it holds and knows.
    pub fn rejoin(&mut self, id: TaskId) {
        let Some((join, position)) = self.tasks[id].place.take() else { return };
        let Join { parent, children, .. } = &mut self.joins.all[join];
        children.swap_remove(position as usize);
        children
            .get(position as usize)
            .inspect(|&&moved| self.tasks[moved].place = Some((join, position)));
        let (parent, memory, outcomes) =
            (*parent, self.tasks[id].take_memory(), self.tasks[id].outcomes);
        self.tasks[parent].add_memory(memory);
        self.tasks[parent].outcomes.add(outcomes);
        self.move_units(id, parent);
    }

    /// Those still under way, in the order that they were forked.
    pub fn children(&self, id: JoinId) -> Vec<TaskId> {
        let mut children = self.joins.all[id].children.clone();
        children.sort_unstable_by_key(|&child| {
            (self.tasks[child].program.end, self.tasks[child].fanned_out)
        });
        children
    }

    pub fn has_children(&self, id: JoinId) -> bool {
        !self.joins.all[id].children.is_empty()
    }

    pub fn has_quorum(&self, id: JoinId) -> bool {
        self.joins.all[id].requests.quorum.is_some()
    }

    /// It has no children left.
    pub fn close_join(&mut self, id: JoinId) {
        self.joins.free.push(id);
    }
}
