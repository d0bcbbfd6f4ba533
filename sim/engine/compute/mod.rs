//! Whatever does the work: workers, their replicas, and the runs and tasks on those.

mod consumers;
mod fast;
mod poll;
mod readings;
mod replica;
mod run;
mod step;
mod task;
#[cfg(test)]
mod tests;
mod worker;

use consumers::Consumers;
pub use fast::Begun;
pub use replica::{Life, Replica, ScaleDown};
pub use run::{Deadline, RunStart};
pub use step::{Next, Step};
use task::Tasks;
pub use task::{Task, TaskKind, Wait};
pub use worker::Worker;

use super::index_by;
use super::protocol::{Live, ReplicaId};
use super::setup::Setup;
use crate::units::*;

pub struct Compute {
    workers: List<WorkerId, Worker>,
    steps: List<StepId, Step>,
    replicas: List<ReplicaId, Replica>,
    tasks: Tasks,
    consumers: List<QueueId, Consumers>,
    /// When a worker last polled, and its rank.
    last_poll: (Time, u32),
    first_death: Time,
    has_handlers: bool,
}

index_by!(Compute: WorkerId => workers: Worker, StepId => steps: Step, ReplicaId => replicas: Replica);

impl Compute {
    pub fn new(setup: &Setup, live: &[(WorkerId, Live)]) -> Compute {
        let live_part = |id| live.iter().find(|(worker, _)| *worker == id).map(|&(_, part)| part);
        Compute {
            workers: setup
                .plan
                .workers
                .ids()
                .map(|id| Worker::new(setup, id, live_part(id)))
                .collect(),
            steps: setup.plan.steps.ids().map(|id| Step::new(setup, id)).collect(),
            replicas: List::default(),
            tasks: Tasks::default(),
            consumers: setup.plan.queues.iter().map(|_| Consumers::default()).collect(),
            last_poll: (Time::ZERO, 0),
            first_death: Time::NEVER,
            has_handlers: !live.is_empty(),
        }
    }

    /// Takes in a step that has just been added to the plan.
    pub fn add_step(&mut self, setup: &Setup, id: StepId) {
        self.steps.push(Step::new(setup, id));
    }

    /// Whether live code serves any worker.
    pub fn has_handlers(&self) -> bool {
        self.has_handlers
    }

    /// When a replica first died.
    pub fn first_death(&self) -> Time {
        self.first_death
    }
}
