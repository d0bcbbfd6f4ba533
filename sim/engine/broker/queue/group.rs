//! A consumer group: its members, their sessions and commits, and the rebalances that share the
//! partitions among them.
//!
//! A member's deliveries have leases with no deadlines of their own. They all run out when it leaves.

use std::collections::{BTreeSet, VecDeque};

use super::Queue;
use crate::engine::TraceEvent;
use crate::engine::context::Context;
use crate::engine::event::Event;
use crate::engine::protocol::{LeaseId, ReplicaId};
use crate::kernel::{Epoch, Lookup, Map, Phase, Timer};
use crate::model::assignor::{self, MemberId, Owners};
use crate::model::backlog::Message;
use crate::plan::{Commit, Part, Protocol};
use crate::units::*;

#[derive(Clone)]
pub(super) struct Group {
    protocol: Protocol,
    /// In the order in which they joined, dead ones included.
    members: Map<MemberId, Member>,
    living: Lookup<ReplicaId, MemberId>,
    next_id: MemberId,
    owners: Owners,
    /// What a rebalance that is under way is to make of them.
    targets: Option<Owners>,
    /// Its members or partitions have changed at this instant.
    has_changed: bool,
    has_formed: bool,
    /// While it waits for more members: until when, and whether any has come.
    gathering: Option<(Time, bool)>,
    /// Those of one instant go in the order in which their members joined.
    alarms: BTreeSet<(Time, MemberId)>,
    alarm_timer: Timer<Event>,
    rebalance_timer: Timer<Event>,
}

#[derive(Clone)]
struct Member {
    replica: ReplicaId,
    is_dead: bool,
    joined: Time,
    /// When its heartbeats stopped.
    silent: Time,
    /// Those of its deliveries, oldest first. Some may have ended.
    leases: VecDeque<(LeaseId, Epoch)>,
    /// Copies that it has finished since its last commit. Each holds its stage.
    uncommitted: Vec<Message>,
    next_commit: Time,
    /// Whether a rebalance waits for it to end its batch.
    must_yield: bool,
    alarm: Time,
}

/// How a replica seems to a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// It polls, which is when a replica joins.
    Polling,
    /// It sends heartbeats, and no more.
    Heard,
    Silent,
    Dead,
}

/// What a member that has left had in hand. The newest come first, which is the cheapest order in
/// which to put them back.
#[derive(Debug, Default)]
#[must_use]
pub struct Departure {
    /// Deliveries whose leases have run out, to be given back.
    pub lapsed: Vec<Message>,
    /// Copies that were finished and not committed, to wait again.
    pub replayed: Vec<Message>,
}

impl Group {
    /// Whether it is to wait for more before it rebalances.
    fn awaits_members(&mut self, cx: &mut Context, delay: Span) -> bool {
        if self.gathering == Some((cx.now, true)) {
            self.gathering = Some((cx.now + delay, false));
        }
        self.gathering.take_if(|(until, _)| *until <= cx.now);
        self.gathering
            .inspect(|&(until, _)| cx.calendar.set(&mut self.rebalance_timer, until))
            .is_some()
    }

    fn note_change(&mut self, cx: &mut Context) {
        self.has_changed = true;
        cx.calendar.set(&mut self.rebalance_timer, cx.now);
    }
}

impl Queue {
    #[inline(always)]
    pub fn is_grouped(&self) -> bool {
        self.group.is_some()
    }

    /// Whether its keys ask for a group.
    pub fn wants_group(&self) -> bool {
        self.spec.group_size().is_some() && !self.is_member()
    }

    /// Starts a group, or has the one that it has take up its keys.
    pub(super) fn reconfigure_group(&mut self, cx: &mut Context) {
        let wanted = self.spec.group.protocol.zip(self.spec.group_size());
        let Some((protocol, partitions)) = wanted.filter(|_| self.wants_group()) else { return };
        let timer = |phase, event| Timer::new(phase, self.rank, event);
        let group = self.group.get_or_insert_with(|| {
            Box::new(Group {
                protocol,
                members: Map::default(),
                living: Lookup::default(),
                next_id: MemberId(0),
                owners: Vec::new(),
                targets: None,
                has_changed: false,
                has_formed: false,
                gathering: None,
                alarms: BTreeSet::new(),
                alarm_timer: timer(Phase::Expiry, Event::Member(self.id)),
                rebalance_timer: timer(Phase::Poll, Event::Rebalance(self.id)),
            })
        });
        if (group.protocol, group.owners.len()) != (protocol, partitions as usize) {
            group.protocol = protocol;
            group.owners.resize(partitions as usize, None);
            group.note_change(cx);
        }
        // What it accepted at this instant keeps the partition that it had.
        let from = if cx.now == Time::ZERO { cx.now } else { cx.now + Span(1) };
        self.spreads_from = self.spreads_from.min(from);
        if self.group_terms != (self.spec.lease, self.spec.renew, self.spec.group.max_poll) {
            self.group_terms = (self.spec.lease, self.spec.renew, self.spec.group.max_poll);
            self.member_ids().into_iter().for_each(|id| self.arm_alarm(cx, id));
        }
    }

    /// Every member commits, if it can, and leaves.
    pub fn dissolve_group(&mut self, cx: &mut Context) -> Vec<Departure> {
        let departures = self.member_ids().into_iter().map(|id| self.remove_member(cx, id, true));
        let departures = departures.collect();
        self.group = None;
        departures
    }

    fn member_ids(&self) -> Vec<MemberId> {
        self.group.iter().flat_map(|it| it.members.keys().copied()).collect()
    }

    fn member_id(&self, replica: ReplicaId) -> Option<MemberId> {
        self.group.as_ref()?.living.get(&replica).copied()
    }

    fn group(&mut self) -> &mut Group {
        self.group.as_mut().expect("only a group has members")
    }

    fn member(&mut self, id: MemberId) -> &mut Member {
        &mut self.group().members[&id]
    }

    pub(super) fn owners(&self) -> &[Option<MemberId>] {
        self.group.as_ref().map_or(&[], |group| &group.owners)
    }

    /// The member that a replica is, if it may take copies just now.
    pub(super) fn taker(&self, replica: ReplicaId) -> Option<MemberId> {
        let (group, id) = (self.group.as_ref()?, self.member_id(replica)?);
        let is_paused = group.has_changed
            || group.targets.is_some()
                && (group.protocol == Protocol::Eager || group.members[&id].must_yield);
        (!is_paused).then_some(id)
    }

    /// The memory that a member takes for what it has fetched ahead. The backlog is taken to be spread
    /// evenly over the members.
    pub fn fetched_ahead(&self) -> Bytes {
        let Some(group) = &self.group else { return Bytes::ZERO };
        let (keys, partitions) = (&self.spec.group, group.owners.len() as u64);
        let readers = partitions.min(group.members.len() as u64).max(1);
        let most = keys.buffer.0.min(keys.fetch.0.saturating_mul(partitions.div_ceil(readers)));
        Bytes((self.bytes / u128::from(readers)).min(most.into()) as u64)
    }

    /// It gives copies out again, which any member may have been waiting for.
    pub(super) fn wake_members(&mut self) {
        self.backlog.wake(self.group.iter().flat_map(|it| it.members.keys().copied()));
    }

    /// A replica for which a copy may have become free.
    pub fn next_woken(&mut self) -> Option<ReplicaId> {
        let members = &self.group.as_ref()?.members;
        std::iter::from_fn(|| self.backlog.pop_woken())
            .find_map(|it| Some(members.get(&it)?.replica))
    }

    pub fn note_presence(&mut self, cx: &mut Context, replica: ReplicaId, presence: Presence) {
        let Some(id) = self.member_id(replica) else {
            if presence == Presence::Polling {
                self.join_group(cx, replica);
            }
            return;
        };
        let member = self.member(id);
        let is_heard = matches!(presence, Presence::Polling | Presence::Heard);
        member.silent = if is_heard { Time::NEVER } else { member.silent.min(cx.now) };
        member.is_dead = presence == Presence::Dead;
        if member.must_yield {
            cx.calendar.set(&mut self.group().rebalance_timer, cx.now);
        }
        match presence {
            Presence::Dead => _ = self.group().living.remove(&replica),
            Presence::Polling => self.commit_if_due(cx, id),
            Presence::Heard | Presence::Silent => {}
        }
        self.arm_alarm(cx, id);
    }

    fn join_group(&mut self, cx: &mut Context, replica: ReplicaId) {
        let (now, Commit(interval), delay) =
            (cx.now, self.spec.group.commit, self.spec.group.delay);
        let group = self.group();
        group.gathering = match group.gathering {
            Some((until, _)) => Some((until, true)),
            // Those that the run begins with joined before it.
            None => (group.members.is_empty() && now > Time::ZERO).then_some((now + delay, false)),
        };
        let id = group.next_id;
        group.next_id.0 += 1;
        let member = Member {
            replica,
            is_dead: false,
            joined: now,
            silent: Time::NEVER,
            leases: VecDeque::new(),
            uncommitted: Vec::new(),
            next_commit: now + interval,
            must_yield: false,
            alarm: Time::NEVER,
        };
        group.members.insert(id, member);
        group.living.insert(replica, id);
        group.note_change(cx);
    }

    /// A replica commits, and leaves at once.
    pub fn leave_group(&mut self, cx: &mut Context, replica: ReplicaId) -> Departure {
        self.member_id(replica)
            .map_or_else(Departure::default, |id| self.remove_member(cx, id, true))
    }

    fn remove_member(&mut self, cx: &mut Context, id: MemberId, commits: bool) -> Departure {
        if commits && self.member(id).silent == Time::NEVER {
            self.commit(cx, id);
        }
        let group = self.group();
        let member = group.members.shift_remove(&id).expect("it is a member");
        group.alarms.remove(&(member.alarm, id));
        if !member.is_dead {
            group.living.remove(&member.replica);
        }
        group.note_change(cx);
        let leases = member.leases.into_iter().rev();
        let lapsed = leases.filter_map(|lease| self.revoke(cx, lease)).collect();
        let replayed: Vec<_> = member.uncommitted.into_iter().rev().collect();
        replayed.iter().for_each(|_| self.counts.replayed.note(cx.now));
        Departure { lapsed, replayed }
    }

    /// A replica that is no member gets an ordinary lease.
    #[inline(never)]
    pub(super) fn lend_to_member(
        &mut self,
        cx: &mut Context,
        to: ReplicaId,
        message: Message,
    ) -> LeaseId {
        let member = self.member_id(to);
        let lease = self.grant_lease(cx, to, message, member.is_some());
        member.inspect(|&id| self.note_lease(cx, id, (lease, self.leases[lease].deadline.epoch)));
        lease
    }

    fn note_lease(&mut self, cx: &mut Context, id: MemberId, lease: (LeaseId, Epoch)) {
        let (Commit(interval), member) = (self.spec.group.commit, self.member(id));
        member.leases.push_back(lease);
        if member.leases.len() == 1 {
            // It went on committing while it had nothing to commit.
            if member.next_commit <= cx.now
                && member.uncommitted.is_empty()
                && interval != Span::ZERO
            {
                let missed = (cx.now - member.next_commit).0 / interval.0 + 1;
                member.next_commit = member.next_commit + Span(missed.saturating_mul(interval.0));
            }
            self.arm_alarm(cx, id);
        }
    }

    /// Keeps a copy that a member has finished, until that commits.
    pub fn await_commit(&mut self, cx: &mut Context, replica: ReplicaId, message: Message) {
        let commits_later = self.spec.group.commit != Commit::EACH_BATCH
            && !message.is_call()
            && !self.has_forgotten(cx, &message);
        if let Some(id) = self.member_id(replica).filter(|_| commits_later) {
            cx.ledger.hold(message.stage);
            self.member(id).uncommitted.push(Message { counted: 0, ..message });
        }
    }

    pub(super) fn forget_uncommitted(&mut self, cx: &mut Context) {
        for member in self.group.iter_mut().flat_map(|it| it.members.values_mut()) {
            member.uncommitted.drain(..).for_each(|message| cx.release(message.stage));
        }
    }

    pub fn uncommitted(&self) -> impl Iterator<Item = &Message> {
        self.group.iter().flat_map(|it| it.members.values()).flat_map(|it| &it.uncommitted)
    }

    fn commit_if_due(&mut self, cx: &mut Context, id: MemberId) {
        let member = self.member(id);
        if member.next_commit <= cx.now && !member.uncommitted.is_empty() {
            self.commit(cx, id);
        }
    }

    fn commit(&mut self, cx: &mut Context, id: MemberId) {
        let (Commit(interval), member) = (self.spec.group.commit, self.member(id));
        member.next_commit = cx.now + interval;
        member.uncommitted.drain(..).for_each(|message| cx.release(message.stage));
    }

    /// When it took the oldest delivery that it still has.
    fn busy_since(&mut self, id: MemberId) -> Option<Time> {
        let (leases, group) = (&self.leases, self.group.as_mut()?);
        let own = &mut group.members[&id].leases;
        while own.pop_front_if(|&mut (lease, epoch)| !leases[lease].is_running(epoch)).is_some() {}
        own.front().map(|&(lease, _)| leases[lease].granted)
    }

    /// When its session ends, when it is evicted for its batch, and when it commits while idle.
    fn deadlines(&mut self, id: MemberId) -> [Time; 3] {
        let (session, heartbeat) = (self.spec.lease, self.spec.renew.unwrap_or(Span(1)));
        let (max_poll, busy_since) = (self.spec.group.max_poll, self.busy_since(id));
        let member @ &mut Member { joined, silent, is_dead, next_commit, .. } = self.member(id);
        let is_heard = silent == Time::NEVER;
        let may_commit = is_heard && busy_since.is_none() && !member.uncommitted.is_empty();
        let session_end = match session {
            _ if is_heard => Time::NEVER,
            Span::FOREVER if is_dead => silent,
            _ => joined + Span((silent - joined).0 / heartbeat.0 * heartbeat.0) + session,
        };
        let eviction =
            busy_since.filter(|_| !is_dead).map_or(Time::NEVER, |it| it + max_poll + Span(1));
        [session_end, eviction, if may_commit { next_commit } else { Time::NEVER }]
    }

    /// An alarm that is set too early sets the next.
    fn arm_alarm(&mut self, cx: &mut Context, id: MemberId) {
        let due = self.deadlines(id).into_iter().fold(Time::NEVER, Time::min).max(cx.now);
        let member = self.member(id);
        if due < member.alarm {
            let (former, group) = (std::mem::replace(&mut member.alarm, due), self.group());
            group.alarms.remove(&(former, id));
            group.alarms.insert((due, id));
            cx.calendar.set_by(&mut group.alarm_timer, due);
        }
    }

    pub fn on_member_alarm(&mut self, cx: &mut Context) -> Option<Departure> {
        let Group { alarms, alarm_timer, .. } = &mut **self.group.as_mut()?;
        let due = alarms.first().copied().filter(|it| it.0 <= cx.now && alarms.remove(it));
        cx.calendar.set(alarm_timer, alarms.first().map_or(Time::NEVER, |it| it.0));
        let (_, id) = due?;
        self.member(id).alarm = Time::NEVER;
        let [has_timed_out, is_too_slow, commits] = self.deadlines(id).map(|it| it <= cx.now);
        if has_timed_out || is_too_slow {
            let counts = &mut self.counts;
            if has_timed_out { &mut counts.leases_expired } else { &mut counts.evictions }
                .note(cx.now);
            cx.trace_part(Part::Queue(self.id), TraceEvent::Evicted { has_timed_out });
            return Some(self.remove_member(cx, id, false));
        }
        if commits {
            self.commit(cx, id);
        }
        self.arm_alarm(cx, id);
        None
    }

    /// Takes a rebalance as far as the members' batches allow. All the changes of one instant make
    /// one rebalance.
    pub fn on_rebalance(&mut self, cx: &mut Context) {
        if self.group.as_mut().is_some_and(|it| it.awaits_members(cx, self.spec.group.delay)) {
            return;
        }
        if self.group.as_mut().is_some_and(|it| std::mem::take(&mut it.has_changed)) {
            self.begin_rebalance(cx);
        }
        let Some(targets) = self.group.as_mut().and_then(|it| it.targets.take()) else { return };
        for id in self.member_ids() {
            let member = self.member(id);
            if member.must_yield && member.silent == Time::NEVER && self.busy_since(id).is_none() {
                self.member(id).must_yield = false;
                self.commit(cx, id);
            }
        }
        let group = self.group.as_mut().expect("it has targets");
        let is_over = group.members.values().all(|it| !it.must_yield);
        for (partition, (owner, &target)) in group.owners.iter_mut().zip(&targets).enumerate() {
            let is_kept =
                owner.and_then(|it| group.members.get(&it)).is_some_and(|it| it.must_yield);
            if is_over || group.protocol == Protocol::Cooperative && !is_kept {
                *owner = target;
                self.backlog.assign(partition as u32, target);
            }
        }
        group.targets = (!is_over).then_some(targets);
        if is_over {
            cx.trace_part(Part::Queue(self.id), TraceEvent::Rebalanced);
        }
    }

    fn begin_rebalance(&mut self, cx: &mut Context) {
        let (members, group) = (self.member_ids(), self.group.as_mut().expect("it has changed"));
        if group.has_formed && group.targets.is_none() && !members.is_empty() {
            self.counts.rebalances.note(cx.now);
            let members = members.len() as u32;
            cx.trace_part(Part::Queue(self.id), TraceEvent::Rebalancing { members });
        }
        group.has_formed |= !members.is_empty();
        let is_eager = group.protocol == Protocol::Eager;
        let targets = match is_eager {
            true => assignor::range(group.owners.len(), &members),
            false => assignor::sticky(&group.owners, &members),
        };
        group.members.values_mut().for_each(|member| member.must_yield = is_eager);
        let moving = group.owners.iter().zip(&targets).filter(|(owner, target)| owner != target);
        for owner in moving.filter_map(|(owner, _)| *owner) {
            group.members.entry(owner).and_modify(|member| member.must_yield = true);
        }
        group.targets = Some(targets);
    }
}
