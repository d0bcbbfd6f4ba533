//! Which of a worker's replicas are in service: scaling, and replacing them in a deploy.

use super::life::Stop;
use super::replica::{Life, Replica};
use super::spec::{Effect, Name};
use super::{Action, Sim, select};

#[derive(Default)]
pub struct Worker {
    first_queues: Vec<Name>,
    /// The queues that it consumes, and its turn among those that came to them.
    queues: Vec<Name>,
    joined: u64,
    /// How many replicas it is to have in service.
    pub wanted: u64,
    /// How many of those that it is about to add are of the old release.
    old_to_add: u64,
    /// Until it has started its first replicas.
    pub is_new: bool,
    /// From the death of its last replica until one is up.
    pub is_dead: bool,
    /// The index of the replica that polls first.
    pub poll_turn: u64,
}

enum Move {
    Add(u64),
    Stop(Vec<usize>, Stop),
}

impl Sim {
    pub fn worker(&mut self, name: Name) -> &mut Worker {
        self.workers.get_mut(&name).unwrap()
    }

    /// In the order that they came.
    pub fn consumers(&self, queue: Name) -> Vec<Name> {
        let mut names: Vec<_> =
            self.workers.iter().filter(|it| it.1.queues.contains(&queue)).map(|it| *it.0).collect();
        names.sort_by_key(|it| self.workers[it].joined);
        names
    }

    /// Those in service, by index.
    pub fn serving(&self, worker: Name) -> Vec<usize> {
        select(&self.replicas, |it| it.worker == worker && it.is_serving)
    }

    /// Whether cuts cover all its replicas in service.
    pub fn is_cut_off(&self, worker: Name) -> bool {
        match &self.serving(worker)[..] {
            [] => !self.faults_on_worker(Effect::Cut, worker, &Replica::default()).is_empty(),
            all => all.iter().all(|&it| self.is_replica_under(Effect::Cut, it)),
        }
    }

    /// The queues that it consumes, and those that it began with.
    pub fn wake_queues_of(&mut self, worker: Name) {
        let (present, first) =
            (self.spec.workers[&worker].queues.clone(), self.workers[&worker].first_queues.clone());
        for &queue in present.iter().chain(first.iter().filter(|it| !present.contains(it))) {
            self.wake_queue(queue.into());
        }
    }

    pub fn reconfigure_worker(&mut self, name: Name) {
        let (queues, wanted, joined) =
            (self.spec.workers[&name].queues.clone(), self.asked_for(name), self.next_serial());
        let old_to_add = self.growth_of_old(name, wanted);
        let worker = self.workers.entry(name).or_insert(Worker {
            first_queues: queues.clone(),
            is_new: true,
            ..Worker::default()
        });
        (worker.wanted, worker.is_dead) = (wanted, worker.is_dead && wanted > 0);
        worker.old_to_add = old_to_add;
        let mut left = std::mem::replace(&mut worker.queues, queues.clone());
        let has_moved = left != queues;
        if has_moved {
            worker.joined = joined;
        }
        left.retain(|it| !queues.contains(it));
        self.replicas_of(name).into_iter().for_each(|id| self.leave_groups(id, &left));
        for queue in left {
            self.mark("a worker moves to another queue");
            self.wake_queue(queue.into());
        }
        if has_moved {
            self.clear_pullers(name);
        }
        self.note_peak(format!("worker.{name}.replicas.max"), wanted as usize);
        self.schedule_poll(name);
        self.wake_queues_of(name);
        while let Some(stop @ Move::Stop(..)) = self.next_move(name) {
            self.make_move(name, stop);
        }
        self.replicas_of(name).into_iter().for_each(|id| self.refresh(id));
        self.scale(name);
        self.worker(name).is_new = false;
        self.reconfigure_autoscaler(name);
    }

    fn outdated(&self, worker: Name) -> Vec<usize> {
        select(&self.replicas, |it| it.worker == worker && it.is_outdated)
    }

    /// Scaling out during a rolling update grows the old replicas in proportion.
    fn growth_of_old(&self, name: Name, wanted: u64) -> u64 {
        let before = self.workers.get(&name).map_or(0, |it| it.wanted);
        let Some(rollout) = self.spec.workers[&name].rollout.filter(|_| wanted > before) else {
            return 0;
        };
        let [from, to] = [before, wanted].map(|it| it + rollout.surge.of(it, f64::ceil));
        let old = self.outdated(name).len() as u64;
        let grown = (old as f64 * to as f64 / from.max(1) as f64).round() as u64;
        grown.min(wanted).saturating_sub(old)
    }

    fn refresh(&mut self, id: usize) {
        if self.replicas[id].life != Life::Gone {
            self.restart(id);
            self.resume_replica(id);
            self.take_base_memory(id);
            self.check_memory(id);
        }
    }

    /// Marks the replicas that a firing covers, to be replaced by those of a new release.
    pub fn begin_deploy(&mut self, worker: Name, firing: usize) {
        *self.releases.entry(worker).or_default() += 1;
        for id in self.serving(worker) {
            let is_covered =
                self.firings[firing].covers(Effect::Deploy, worker, &self.replicas[id]);
            self.replicas[id].is_outdated |= is_covered;
        }
    }

    /// A replica's readiness may have changed, which a deploy waits for.
    pub fn go_on_with_deploy(&mut self, worker: Name) {
        if self.replicas.iter().any(|it| it.worker == worker && it.is_outdated) {
            self.later(Action::RollOut(worker));
        }
    }

    pub fn scale(&mut self, worker: Name) {
        while let Some(next) = self.next_move(worker) {
            self.make_move(worker, next);
        }
    }

    /// A rolling update goes by the rounds of Kubernetes' deployment controller. The last go first.
    fn next_move(&self, worker: Name) -> Option<Move> {
        let (wanted, all) = (self.workers[&worker].wanted, self.serving(worker));
        let (old, new): (Vec<usize>, Vec<usize>) =
            all.iter().rev().partition(|&&it| self.replicas[it].is_outdated);
        let (all, missing) = (all.len() as u64, wanted.saturating_sub(new.len() as u64));
        if let count @ 1.. = self.workers[&worker].old_to_add {
            return Some(Move::Add(count));
        } else if new.len() as u64 > wanted {
            return Some(Move::Stop(new[..new.len() - wanted as usize].into(), Stop::ScaleIn));
        } else if old.is_empty() {
            return (missing > 0).then_some(Move::Add(missing));
        }
        let Some(rollout) = self.spec.workers[&worker].rollout else {
            return Some(Move::Stop(old, Stop::Deploy));
        };
        let (surge, unavailable) =
            (rollout.surge.of(wanted, f64::ceil), rollout.unavailable.of(wanted, f64::floor));
        if missing > 0 && all < wanted + surge {
            return Some(Move::Add(missing.min(wanted + surge - all)));
        }
        let least =
            wanted.saturating_sub(if surge == 0 { unavailable.max(1) } else { unavailable });
        let is_ready = |id: &usize| self.replicas[*id].is_ready;
        let (healthy, unhealthy): (Vec<usize>, Vec<usize>) = old.into_iter().partition(is_ready);
        let ready_new = new.iter().copied().filter(is_ready).count();
        let spare = (healthy.len() + unhealthy.len() + ready_new).saturating_sub(least as usize);
        let beyond_least = (healthy.len() + ready_new).saturating_sub(least as usize);
        let going: Vec<_> = unhealthy
            .into_iter()
            .take(spare)
            .chain(healthy.into_iter().take(beyond_least))
            .collect();
        (!going.is_empty()).then_some(Move::Stop(going, Stop::Deploy))
    }

    fn make_move(&mut self, worker: Name, next: Move) {
        let is_rolling = self.serving(worker).iter().any(|&it| self.replicas[it].is_outdated);
        match next {
            Move::Add(count) => {
                if is_rolling {
                    self.mark("a rolling update adds replicas");
                }
                let added: Vec<_> = (0..count).map(|_| self.scale_out(worker)).collect();
                added.into_iter().for_each(|id| self.refresh(id));
            }
            Move::Stop(replicas, cause) => {
                for &id in &replicas {
                    (self.replicas[id].is_serving, self.replicas[id].is_outdated) = (false, false);
                }
                replicas.into_iter().for_each(|id| self.stop(id, cause));
            }
        }
        // Whether a cut covers them all may have changed.
        if self.has_faults(worker) {
            self.wake_queues_of(worker);
        }
    }

    /// A new replica takes the lowest index that is free.
    fn scale_out(&mut self, worker: Name) -> usize {
        let free = self.replicas.iter().position(|it| it.worker == worker && it.life == Life::Gone);
        let id = free.unwrap_or_else(|| {
            let (index, queue) =
                (self.replicas_of(worker).len() as u64, self.workers[&worker].queues[0].into());
            self.replicas.push(Replica { worker, index, queue, ..Replica::default() });
            self.replicas.len() - 1
        });
        let to_add = self.workers[&worker].old_to_add;
        self.worker(worker).old_to_add = to_add.saturating_sub(1);
        let old = self
            .outdated(worker)
            .first()
            .filter(|_| to_add > 0)
            .map(|&it| self.replicas[it].release);
        let replica = &mut self.replicas[id];
        (replica.life, replica.is_serving, replica.streak) = (Life::Down, true, 0);
        replica.is_outdated = old.is_some();
        replica.release = old.or(self.releases.get(&worker).copied()).unwrap_or(0);
        id
    }
}
