//! Consumer groups: sessions, commits, and the rebalances that share out the partitions.

use super::clock::Event;
use super::queue::{Place, QueueId};
use super::spec::{Effect, Name, UNLIMITED};
use super::{Sim, select};

/// The session that has each partition.
type Owners = Vec<Option<usize>>;

#[derive(Default)]
pub struct Group {
    is_eager: bool,
    owners: Owners,
    /// What the rebalance that is under way is to make of them.
    targets: Option<Owners>,
    /// Its members or its keys have changed at this instant.
    has_changed: bool,
    has_formed: bool,
    /// While it waits for more members: until when, and whether any has come.
    gathering: Option<(u64, bool)>,
}

/// One membership of one replica.
#[derive(Default)]
pub struct Session {
    pub queue: Name,
    replica: usize,
    joined: u64,
    /// When its heartbeats stopped.
    silent: Option<u64>,
    is_dead: bool,
    is_over: bool,
    uncommitted: Vec<usize>,
    next_commit: u64,
    /// A rebalance waits for it to end its batch.
    must_yield: bool,
}

impl Sim {
    pub fn is_grouped(&self, queue: QueueId) -> bool {
        queue.member.is_none() && self.groups.contains_key(&queue.name)
    }

    /// In the order that they joined, dead ones included.
    pub fn sessions_in(&self, queue: Name) -> Vec<usize> {
        select(&self.sessions, |it| it.queue == queue && !it.is_over)
    }

    pub fn session_of(&self, queue: QueueId, replica: usize) -> Option<usize> {
        let is_its = |it: &Session| (QueueId::from(it.queue), it.replica) == (queue, replica);
        self.sessions.iter().position(|it| is_its(it) && !it.is_over && !it.is_dead)
    }

    pub fn reconfigure_group(&mut self, queue: QueueId) {
        let spec = self.spec.queues[&queue.name].clone();
        let (Some(keys), Some(partitions)) = (spec.group, spec.partitions) else {
            if self.is_grouped(queue) {
                self.mark("a group is dissolved");
                self.groups.remove(&queue.name);
                self.sessions_in(queue.name).into_iter().for_each(|it| self.end_session(it, true));
            }
            return;
        };
        if queue.member.is_some() {
            return;
        }
        let group = self.groups.entry(queue.name).or_default();
        if (group.is_eager, group.owners.len()) != (keys.is_eager, partitions as usize) {
            group.is_eager = keys.is_eager;
            group.owners.resize(partitions as usize, None);
            self.note_change(queue.name);
        }
        // What it accepted at this instant keeps the partition that it had.
        self.queues
            .entry(queue)
            .or_default()
            .spreads_from
            .get_or_insert(self.now + self.now.min(1));
    }

    fn note_change(&mut self, queue: Name) {
        if let Some(group) = self.groups.get_mut(&queue) {
            group.has_changed = true;
            self.by(self.now, Event::Rebalance(queue));
        }
    }

    /// Whether the partition is the replica's, and no rebalance pauses it.
    pub fn may_read(&self, queue: QueueId, replica: usize, partition: Option<u64>) -> bool {
        let (group, Some(session)) = (&self.groups[&queue.name], self.session_of(queue, replica))
        else {
            return false;
        };
        let is_paused = group.has_changed
            || group.targets.is_some() && (group.is_eager || self.sessions[session].must_yield);
        !is_paused && partition.and_then(|it| *group.owners.get(it as usize)?) == Some(session)
    }

    /// Tells a replica's groups how it is. It joins, and commits, only between its runs.
    pub fn review_sessions(&mut self, replica: usize, is_between_runs: bool) {
        let is_silent = !self.is_alive(replica)
            || self.replicas[replica].is_frozen
            || self.is_replica_under(Effect::Cut, replica);
        let (polls, is_dead, now) =
            (is_between_runs && self.is_working(replica), !self.is_alive(replica), self.now);
        for &queue in &self.keys_of(replica).queues {
            let Some(id) = self.session_of(queue.into(), replica) else {
                if polls && self.is_grouped(queue.into()) {
                    let (is_first, until) = (
                        self.sessions_in(queue).is_empty() && now > 0,
                        now + self.join_delay(queue),
                    );
                    let gathering = &mut self.groups.get_mut(&queue).unwrap().gathering;
                    *gathering =
                        gathering.map(|it| (it.0, true)).or(is_first.then_some((until, false)));
                    let next_commit = now + self.commit_interval(queue);
                    self.sessions.push(Session {
                        queue,
                        replica,
                        joined: now,
                        next_commit,
                        ..Session::default()
                    });
                    self.note_change(queue);
                }
                continue;
            };
            let session = &mut self.sessions[id];
            (session.silent, session.is_dead) =
                (is_silent.then_some(session.silent.unwrap_or(now)), is_dead);
            if polls && session.next_commit <= now && !session.uncommitted.is_empty() {
                self.commit(id);
            }
            if self.sessions[id].must_yield {
                self.by(now, Event::Rebalance(queue));
            }
        }
    }

    pub fn leave_groups(&mut self, replica: usize, queues: &[Name]) {
        for &queue in queues {
            self.session_of(queue.into(), replica).inspect(|&it| self.end_session(it, true));
        }
    }

    /// What it had in hand or had not committed goes back, the newest first.
    fn end_session(&mut self, id: usize, commits: bool) {
        if commits && self.sessions[id].silent.is_none() {
            self.commit(id);
        }
        self.sessions[id].is_over = true;
        self.note_change(self.sessions[id].queue);
        for delivery in self.in_hand(id).into_iter().rev() {
            // That is not held against the record if its holder lives.
            let it = &self.deliveries[delivery];
            self.messages[it.message].interruptions += u64::from(it.is_held());
            self.lapse(delivery);
        }
        for message in std::mem::take(&mut self.sessions[id].uncommitted).into_iter().rev() {
            self.mark("an uncommitted record is read again");
            self.requeue(message);
        }
    }

    fn in_hand(&self, id: usize) -> Vec<usize> {
        select(&self.deliveries, |it| it.session == Some(id) && it.lease.is_some())
    }

    fn join_delay(&self, queue: Name) -> u64 {
        self.spec.queues[&queue].group.map_or(0, |it| it.delay)
    }

    /// What a member keeps in memory of its share of the backlog.
    pub fn fetched_ahead(&self, queue: QueueId) -> u64 {
        let Some(keys) = self.spec.queues[&queue.name].group.filter(|_| self.is_grouped(queue))
        else {
            return 0;
        };
        let readers = self.sessions_in(queue.name).len().min(self.groups[&queue.name].owners.len());
        keys.buffer.min(self.waiting_bytes(queue) / readers.max(1) as u64)
    }

    fn commit_interval(&self, queue: Name) -> u64 {
        self.spec.queues[&queue].group.map_or(0, |it| it.commit)
    }

    /// It went on committing while it had nothing to commit.
    pub fn note_delivery_to(&mut self, id: usize) {
        let (interval, is_idle) =
            (self.commit_interval(self.sessions[id].queue), self.in_hand(id).is_empty());
        let session = &mut self.sessions[id];
        while is_idle
            && session.uncommitted.is_empty()
            && interval > 0
            && session.next_commit <= self.now
        {
            session.next_commit += interval;
        }
    }

    /// Keeps a record that a member has finished, until that commits.
    pub fn await_commit(&mut self, delivery: usize) {
        let (queue, replica) = (self.deliveries[delivery].queue, self.deliveries[delivery].replica);
        if let Some(id) = self.session_of(queue, replica)
            && self.commit_interval(queue.name) > 0
            && !self.deliveries[delivery].is_forgotten
            && !self.is_wiped(queue)
            && self.messages[self.deliveries[delivery].message].caller.is_none()
        {
            let record = self.take_back(delivery);
            let it = &mut self.messages[record];
            (it.place, it.interruptions) = (Place::Uncommitted, it.deliveries - it.crashes);
            self.sessions[id].uncommitted.push(record);
        }
    }

    fn commit(&mut self, id: usize) {
        self.sessions[id].next_commit = self.now + self.commit_interval(self.sessions[id].queue);
        self.forget_uncommitted(id);
    }

    pub fn forget_uncommitted(&mut self, id: usize) {
        for record in std::mem::take(&mut self.sessions[id].uncommitted) {
            self.remove(record);
            self.note_loss(self.stages[self.messages[record].stage].item);
        }
    }

    /// When its session ends, when it is evicted for its batch, and when it commits while idle.
    fn deadlines(&self, id: usize) -> [u64; 3] {
        let session @ &Session { queue, joined, silent, is_dead, next_commit, .. } =
            &self.sessions[id];
        let spec = &self.spec.queues[&queue];
        let busy_since =
            self.in_hand(id).first().and_then(|&it| self.deliveries[it].lease).map(|it| it.granted);
        let end = silent.map(|silent| match (spec.lease, spec.renew) {
            (UNLIMITED, _) if is_dead => silent,
            (lease, UNLIMITED) => silent.saturating_add(lease),
            (lease, heartbeat) => (silent - (silent - joined) % heartbeat).saturating_add(lease),
        });
        let eviction = busy_since
            .zip(spec.group)
            .filter(|_| !is_dead)
            .map(|(since, keys)| keys.max_poll.saturating_add(since + 1));
        let may_commit =
            silent.is_none() && busy_since.is_none() && !session.uncommitted.is_empty();
        [end, eviction, may_commit.then_some(next_commit)].map(|it| it.unwrap_or(UNLIMITED))
    }

    pub fn set_alarms(&mut self) {
        self.heap.retain(|timer| !matches!(timer.0.event, Event::SessionAlarm(_)));
        for id in select(&self.sessions, |it| !it.is_over) {
            self.at(
                self.deadlines(id).into_iter().min().unwrap().max(self.now),
                Event::SessionAlarm(id),
            );
        }
    }

    pub fn sound_alarm(&mut self, id: usize) {
        match self.deadlines(id).map(|it| it <= self.now) {
            [true, ..] => {
                self.mark("a session times out");
                self.count(format!("queue.{}.leases_expired", self.sessions[id].queue));
                self.end_session(id, false);
            }
            [_, true, _] => {
                self.mark("a member is evicted");
                self.end_session(id, false);
            }
            _ => self.commit(id),
        }
    }

    /// Takes a rebalance as far as the members' batches allow.
    pub fn rebalance(&mut self, queue: Name) {
        let (members, Some(mut group)) = (self.sessions_in(queue), self.groups.remove(&queue))
        else {
            return;
        };
        group.gathering = match group.gathering {
            Some((until, true)) if until == self.now => {
                Some((until + self.join_delay(queue), false))
            }
            other => other,
        }
        .filter(|it| it.0 > self.now);
        if let Some((until, _)) = group.gathering {
            self.mark("an empty group waits for more members");
            self.at(until, Event::Rebalance(queue));
            self.groups.insert(queue, group);
            return;
        }
        if std::mem::take(&mut group.has_changed) {
            if group.has_formed && group.targets.is_none() && !members.is_empty() {
                self.mark(if group.is_eager {
                    "an eager rebalance"
                } else {
                    "a cooperative rebalance"
                });
                self.count(format!("queue.{queue}.rebalances"));
            }
            group.has_formed |= !members.is_empty();
            let kept: Owners =
                group.owners.iter().map(|it| it.filter(|_| !group.is_eager)).collect();
            let targets = share_out(&kept, &members);
            for &id in &members {
                let loses_one = group
                    .owners
                    .iter()
                    .zip(&targets)
                    .any(|it| *it.0 == Some(id) && *it.1 != Some(id));
                self.sessions[id].must_yield = group.is_eager || loses_one;
            }
            group.targets = Some(targets);
        }
        for &id in &members {
            if self.sessions[id].must_yield
                && self.sessions[id].silent.is_none()
                && self.in_hand(id).is_empty()
            {
                self.sessions[id].must_yield = false;
                self.commit(id);
            }
        }
        let awaited: Vec<_> =
            members.into_iter().filter(|&it| self.sessions[it].must_yield).collect();
        for (owner, &target) in group.owners.iter_mut().zip(group.targets.iter().flatten()) {
            if awaited.is_empty()
                || !group.is_eager && owner.is_none_or(|it| !awaited.contains(&it))
            {
                *owner = target;
            }
        }
        if awaited.is_empty() {
            group.targets = None;
        } else {
            self.mark("a rebalance waits for a member");
        }
        self.groups.insert(queue, group);
        for worker in self.consumers(queue) {
            self.replicas_of(worker).into_iter().for_each(|id| self.call_puller(id));
        }
    }
}

/// Each member gets as many partitions as any other, or one more, and keeps the first that it has.
/// The extra ones go first to those who have more already, and then to the earliest.
fn share_out(owners: &[Option<usize>], members: &[usize]) -> Owners {
    let mut targets = vec![None; owners.len()];
    let (each, extra) = (owners.len() / members.len().max(1), owners.len() % members.len().max(1));
    let own = |member: usize| select(owners, |it| *it == Some(member));
    let mut favoured = members.to_vec();
    favoured.sort_by_key(|&it| own(it).len() <= each);
    let share =
        |member: usize| each + usize::from(favoured.iter().take(extra).any(|&it| it == member));
    for &member in members {
        own(member).into_iter().take(share(member)).for_each(|it| targets[it] = Some(member));
    }
    for &member in members {
        let missing = share(member).saturating_sub(own(member).len());
        targets
            .iter_mut()
            .filter(|it| it.is_none())
            .take(missing)
            .for_each(|it| *it = Some(member));
    }
    targets
}
