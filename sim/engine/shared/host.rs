//! A host: its memory limit, its alarm, and the senders that it blocks.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Shared;
use super::group::Group;
use crate::engine::context::Context;
use crate::engine::effect::{Effect, Effects};
use crate::engine::event::{Action, Event};
use crate::engine::protocol::{Account, AttemptId, Blocker};
use crate::engine::setup::Setup;
use crate::metric::{HostStat, MomentKind};
use crate::model::gauge::{Gauge, Occurrences, Peak};
use crate::model::memory::{Limit, Memory};
use crate::model::pipe::{self, Volume};
use crate::plan::{self, AtLimit, Keyed, Part};
use crate::units::*;

#[derive(Clone)]
pub struct Host {
    pub(super) spec: plan::Host,
    effects: Effects,
    pub(super) group: Group,
    pub(super) memory: Memory,
    pub(super) memory_peak: Peak,
    /// These two are as it was last reconfigured.
    base_memory: Bytes,
    kills_at: Bytes,
    /// The replicas that it has killed for their memory.
    pub(super) evictions: Occurrences,
    /// While it is full: the hosts that it blocks.
    alarm: Option<Arc<[Part]>>,
    /// How many alarms block it.
    alarms: u64,
    blocked_time: Gauge,
    blocks: Occurrences,
    unblocks: Occurrences,
    /// Senders that wait for it, in order. Some may have given up.
    blocked: VecDeque<AttemptId>,
}

impl Host {
    pub(super) fn new(setup: &Setup, id: HostId, residents: &[Part]) -> Host {
        Host {
            spec: setup.plan.hosts[id].clone(),
            effects: Effects::default(),
            group: Group::new(setup, Part::Host(id), residents, Event::HostUp(id)),
            memory: Memory::default(),
            memory_peak: Peak::default(),
            base_memory: Bytes::ZERO,
            kills_at: Bytes::UNLIMITED,
            evictions: Occurrences::default(),
            alarm: None,
            alarms: 0,
            blocked_time: Gauge::default(),
            blocks: Occurrences::default(),
            unblocks: Occurrences::default(),
            blocked: VecDeque::new(),
        }
    }

    pub fn spec(&self) -> &plan::Host {
        &self.spec
    }

    /// Calls off any other kill that was scheduled.
    pub fn note_eviction(&mut self, now: Time) {
        self.evictions.note(now);
    }

    pub fn keys(&mut self) -> &mut dyn Keyed {
        &mut self.spec
    }

    pub fn effects(&mut self) -> &mut Effects {
        &mut self.effects
    }

    #[inline(always)]
    pub(super) fn limit(&self) -> Limit {
        let bytes = if self.spec.enabled { self.spec.memory } else { Bytes::UNLIMITED };
        Limit { bytes, blocks: self.spec.at_limit == AtLimit::Block }
    }

    fn alarm_targets(&self, own: HostId) -> Arc<[Part]> {
        self.spec.blocks.clone().unwrap_or_else(|| Arc::new([Part::Host(own)]))
    }

    /// Whether an alarm stops those who publish to its queues.
    #[inline(always)]
    pub fn is_blocked(&self) -> bool {
        self.alarms > 0
    }

    pub fn stalls_connections(&self) -> bool {
        let stalls = [Effect::Down, Effect::Cut, Effect::Frozen];
        self.is_blocked() || stalls.into_iter().any(|effect| self.effects.has(effect))
    }

    pub fn is_restarting(&self) -> bool {
        self.group.is_restarting()
    }

    pub fn block(&mut self, sender: AttemptId) {
        self.blocked.push_back(sender);
    }

    pub fn take_blocked(&mut self) -> Option<AttemptId> {
        self.blocked.pop_front()
    }

    /// The first sender is blocked still.
    pub fn block_again(&mut self, sender: AttemptId) {
        self.blocked.push_front(sender);
    }

    pub fn kills(&self) -> u64 {
        self.group.deaths()
    }

    pub fn moments(&self) -> Vec<(MomentKind, Occurrences)> {
        use MomentKind::*;
        let mut deaths = self.group.deaths;
        deaths[0].add(self.evictions);
        let deaths = [OutOfMemory, Crashed, Killed].into_iter().zip(deaths);
        deaths.chain([(Blocked, self.blocks), (Unblocked, self.unblocks)]).collect()
    }
}

impl Shared {
    pub fn reconfigure_host(&mut self, cx: &mut Context, id: HostId) {
        let host = &mut self.hosts[id];
        let (base, limit) = (host.spec.base_memory, host.limit());
        let before = std::mem::replace(&mut host.base_memory, base);
        // What survived a kill may be over the limit still; only a new limit kills again.
        let kills_at = if limit.blocks { Bytes::UNLIMITED } else { limit.bytes };
        let is_tighter = std::mem::replace(&mut host.kills_at, kills_at) > kills_at;
        if !limit.blocks || host.alarm != Some(host.alarm_targets(id)) {
            self.set_alarm(cx, id, false);
        }
        self.change_account(cx, Account::Host(id), false, |it| it.exchange(before, base));
        self.review(cx, Account::Host(id), is_tighter || base > before);
        cx.defer(Action::Unblock(Blocker::Host(id)));
    }

    pub(super) fn set_alarm(&mut self, cx: &mut Context, id: HostId, is_on: bool) {
        let host = &mut self.hosts[id];
        if host.alarm.is_some() == is_on {
            return;
        }
        let targets = host.alarm.take().unwrap_or_else(|| host.alarm_targets(id));
        for target in targets.iter() {
            let Part::Host(target) = *target else { continue };
            let host = &mut self.hosts[target];
            host.alarms = if is_on { host.alarms + 1 } else { host.alarms - 1 };
            if host.alarms == u64::from(is_on) {
                host.blocked_time.set(cx.now, host.alarms);
                if is_on { &mut host.blocks } else { &mut host.unblocks }.note(cx.now);
                cx.defer(Action::Unblock(Blocker::Host(target)));
            }
        }
        self.hosts[id].alarm = is_on.then_some(targets);
    }

    /// Whether a host that kills only its largest replica is back within its limit, and need not.
    pub fn has_room_again(&self, id: HostId) -> bool {
        let host = &self.hosts[id];
        host.spec.at_limit == AtLimit::KillLargest
            && host.memory.steady_below(host.limit().bytes + Bytes(1)).is_some()
    }

    pub fn read_host(&self, now: Time, id: HostId, stat: HostStat) -> f64 {
        let (host, (peak, memory)) = (&self.hosts[id], self.host_memory(now, id));
        match stat {
            HostStat::Kills => host.kills() as f64,
            HostStat::Memory => memory as f64,
            HostStat::MemoryMax => peak.overall().max(memory) as f64,
            HostStat::BlockedTime => host.blocked_time.area(now),
        }
    }

    /// Its peak, and its present level.
    pub fn host_memory(&self, now: Time, id: HostId) -> (&Peak, u64) {
        (&self.hosts[id].memory_peak, self.memory_level(now, Account::Host(id)).0)
    }

    /// Its replicas and queues have this much in `use`.
    pub fn check_host(&self, cx: &Context, id: HostId, in_use: Volume) {
        let (host, path) = (&self.hosts[id], cx.plan.path(Part::Host(id)));
        let used = self.used(cx.now, Account::Host(id));
        assert_eq!(used, in_use + pipe::volume(host.base_memory), "memory of {path}");
        let is_full = host.limit().blocks && host.limit().is_reached(used);
        assert_eq!(host.alarm.is_some(), is_full, "the alarm of {path}");
    }
}
