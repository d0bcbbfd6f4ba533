//! Which of a replica's tasks has which job.
//!
//! madsim keeps a record of every task that was ever spawned, so one task serves many items.

use std::task::Waker;

use crate::engine::{JobId, Parcel};
use crate::units::{Id, List, ids};

ids!(HandId);

#[derive(Default)]
pub struct Crew {
    /// Until the first task picks it up.
    pub startup: Option<JobId>,
    hands: List<HandId, Hand>,
    idle: Vec<HandId>,
    /// How many of the hands have a task. The first task spawns the others.
    spawned: usize,
    spawner: Option<Waker>,
}

#[derive(Default)]
struct Hand {
    /// Until its run ends or is cancelled.
    job: Option<JobId>,
    /// Until its task picks it up.
    offer: Option<(JobId, Parcel)>,
    waker: Option<Waker>,
    /// Whether its task is running, and will look for its next job unprompted.
    is_looking: bool,
}

impl Hand {
    fn prompt(&self) {
        self.waker.iter().filter(|_| !self.is_looking).for_each(Waker::wake_by_ref);
    }
}

impl Crew {
    pub fn assign(&mut self, job: JobId, parcel: Parcel) -> HandId {
        let id = self.idle.pop().unwrap_or_else(|| {
            self.spawner.take().into_iter().for_each(Waker::wake);
            self.hands.push(Hand::default())
        });
        let hand = &mut self.hands[id];
        (hand.job, hand.offer) = (Some(job), Some((job, parcel)));
        hand.prompt();
        id
    }

    /// Does nothing unless the hand has this job.
    pub fn cancel(&mut self, id: HandId, job: JobId) {
        if let Some(hand) = self.hands.get_mut(id.index()).filter(|hand| hand.job == Some(job)) {
            hand.job = None;
            hand.prompt();
        }
    }

    /// A hand that has no task yet.
    pub fn recruit(&mut self, waker: &Waker) -> Option<HandId> {
        if self.spawned == self.hands.len() {
            self.spawner = Some(waker.clone());
            return None;
        }
        self.spawned += 1;
        Some(HandId::new(self.spawned - 1))
    }

    pub fn pick_up(&mut self, id: HandId, waker: &Waker) -> Option<(JobId, Parcel)> {
        let hand = &mut self.hands[id];
        hand.waker.get_or_insert_with(|| waker.clone());
        hand.is_looking = false;
        hand.offer.take()
    }

    pub fn is_cancelled(&self, id: HandId) -> bool {
        self.hands[id].job.is_none()
    }

    /// Frees a hand, and says whether its job's run is still open.
    pub fn stand_down(&mut self, id: HandId) -> bool {
        self.idle.push(id);
        self.hands[id].is_looking = true;
        self.hands[id].job.take().is_some()
    }

    /// The jobs that no task has picked up.
    pub fn disband(self) -> Vec<JobId> {
        let offered = self.hands.iter().filter_map(|hand| Some(hand.offer?.0));
        offered.chain(self.startup).collect()
    }
}
