//! Which of a replica's tasks has which job.
//!
//! madsim keeps a record of every task that was ever spawned, so one task serves many items.

use std::task::Waker;

use crate::engine::{JobId, JobItem};
use crate::units::{Id, List, ids};

ids!(PoolTaskId);

#[derive(Default)]
pub struct TaskPool {
    /// Until the first task picks it up.
    pub startup: Option<JobId>,
    tasks: List<PoolTaskId, PoolTask>,
    idle: Vec<PoolTaskId>,
    /// How many of the tasks have a task. The first task spawns the others.
    spawned: usize,
    spawner: Option<Waker>,
}

#[derive(Default)]
struct PoolTask {
    /// Until its run ends or is cancelled.
    job: Option<JobId>,
    /// Until its task picks it up.
    offer: Option<(JobId, JobItem)>,
    waker: Option<Waker>,
    /// Whether its task is running, and will look for its next job unprompted.
    is_looking: bool,
}

impl PoolTask {
    fn prompt(&self) {
        self.waker.iter().filter(|_| !self.is_looking).for_each(Waker::wake_by_ref);
    }
}

impl TaskPool {
    pub fn assign(&mut self, job: JobId, job_item: JobItem) -> PoolTaskId {
        let id = self.idle.pop().unwrap_or_else(|| {
            self.spawner.take().into_iter().for_each(Waker::wake);
            self.tasks.push(PoolTask::default())
        });
        let task = &mut self.tasks[id];
        (task.job, task.offer) = (Some(job), Some((job, job_item)));
        task.prompt();
        id
    }

    /// Does nothing unless the task has this job.
    pub fn cancel(&mut self, id: PoolTaskId, job: JobId) {
        if let Some(task) = self.tasks.get_mut(id.index()).filter(|task| task.job == Some(job)) {
            task.job = None;
            task.prompt();
        }
    }

    /// A task that has no task yet.
    pub fn next_to_spawn(&mut self, waker: &Waker) -> Option<PoolTaskId> {
        if self.spawned == self.tasks.len() {
            self.spawner = Some(waker.clone());
            return None;
        }
        self.spawned += 1;
        Some(PoolTaskId::new(self.spawned - 1))
    }

    pub fn pick_up(&mut self, id: PoolTaskId, waker: &Waker) -> Option<(JobId, JobItem)> {
        let task = &mut self.tasks[id];
        task.waker.get_or_insert_with(|| waker.clone());
        task.is_looking = false;
        task.offer.take()
    }

    pub fn is_cancelled(&self, id: PoolTaskId) -> bool {
        self.tasks[id].job.is_none()
    }

    /// Frees a task, and says whether its job's run is still open.
    pub fn release(&mut self, id: PoolTaskId) -> bool {
        self.idle.push(id);
        self.tasks[id].is_looking = true;
        self.tasks[id].job.take().is_some()
    }

    /// The jobs that no task has picked up.
    pub fn into_unstarted(self) -> Vec<JobId> {
        let offered = self.tasks.iter().filter_map(|task| Some(task.offer?.0));
        offered.chain(self.startup).collect()
    }
}
