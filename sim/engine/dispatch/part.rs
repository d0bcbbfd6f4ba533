//! What is done to any kind of part, by whichever subsystem owns it.

use crate::engine::effect::{Effect, Effects, Imposed};
use crate::engine::{Fate, System};
use crate::metric::{LinkStat, ResourceStat};
use crate::plan::{Field, Firing, Keyed, Part, Value};
use crate::units::*;

impl System<'_> {
    pub(in crate::engine) fn start(&mut self) {
        let plan = std::sync::Arc::clone(&self.cx.plan);
        self.review_callees();
        let first = (plan.routes.ids().map(Part::Route))
            .chain(plan.hosts.ids().map(Part::Host))
            .chain(plan.workers.ids().map(Part::Worker))
            .chain(plan.queues.ids().map(Part::Queue));
        first.for_each(|part| self.reconfigure(part));
        for part in plan.components().chain(plan.triggers.ids().map(Part::Trigger)) {
            if self.cx.is_present(part) {
                self.attach(part);
            }
        }
        plan.sources.ids().for_each(|id| self.reconfigure(Part::Source(id)));
    }

    /// Gives a part what it starts with. It takes its place among the others when it is
    /// reconfigured.
    pub(super) fn attach(&mut self, part: Part) {
        let cx = &mut self.cx;
        cx.attach(part);
        match part {
            Part::Webhook(id) => self.broker[id].attach(cx),
            Part::Table(id) => self.shared[id].attach(cx.now),
            Part::Trigger(id) => self.control.attach(cx, id),
            Part::Source(_)
            | Part::Queue(_)
            | Part::Topic(_)
            | Part::Worker(_)
            | Part::Supervisor(_)
            | Part::Host(_) => {}
            Part::Link(_) | Part::Resource(_) | Part::Meter(_) | Part::Step(_) | Part::Route(_) => {
            }
        }
    }

    /// Gives a key a new value. Its part is yet to be reconfigured.
    pub(super) fn set_key(&mut self, part: Part, field: Field, value: &Value) {
        let keys: &mut dyn Keyed = match part {
            Part::Source(id) => self.clients[id].keys(),
            Part::Route(id) => self.clients[id].keys(),
            Part::Queue(id) => self.broker[id].keys(),
            Part::Topic(id) => self.broker[id].keys(),
            Part::Webhook(id) => self.broker[id].keys(),
            Part::Worker(id) => self.compute[id].keys(),
            Part::Step(id) => self.compute[id].keys(),
            Part::Supervisor(id) => self.shared[id].keys(),
            Part::Host(id) => self.shared[id].keys(),
            Part::Link(id) => self.shared[id].keys(),
            Part::Resource(id) => self.shared[id].keys(),
            Part::Table(id) => self.shared[id].keys(),
            Part::Trigger(id) => self.control[id].keys(),
            Part::Meter(_) => unreachable!("a meter's keys are fixed"),
        };
        keys.set(field, value);
        if let Part::Worker(id) = part {
            self.shared.set_memory_limit(id, self.compute[id].spec().memory);
        }
    }

    /// Brings a part's state in line with its keys and with the faults upon it.
    pub(super) fn reconfigure(&mut self, part: Part) {
        match part {
            _ if !self.cx.is_present(part) => {}
            Part::Source(id) => self.clients[id].reconfigure(&mut self.cx),
            Part::Route(id) => self.clients[id].reconfigure(&self.cx),
            Part::Queue(id) => self.reconfigure_queue(id),
            Part::Webhook(id) => self.broker[id].reconfigure(),
            Part::Worker(id) => self.reconfigure_worker(id),
            Part::Step(id) => self.check_per(id),
            Part::Host(id) => {
                self.shared.reconfigure_host(&mut self.cx, id);
                let spec = self.shared[id].spec();
                self.compute.set_host_cores(&mut self.cx, id, spec.cores.filter(|_| spec.enabled));
            }
            Part::Table(id) => self.shared[id].reconfigure(self.cx.now),
            Part::Link(id) => self.shared.reconfigure_link(&mut self.cx, id),
            Part::Resource(id) => self.reconfigure_resource(id),
            Part::Trigger(id) => self.reconfigure_trigger(id),
            Part::Topic(id) => self.broker[id].reconfigure(&mut self.cx, id),
            Part::Supervisor(_) | Part::Meter(_) => {}
        }
    }

    /// Parts are reconfigured once all have been changed, so a change undone at once has no effect.
    pub(super) fn reconfigure_touched(&mut self) {
        if self.control.touched().next().is_some() {
            self.review_callees().into_iter().for_each(|id| self.control.touch(Part::Worker(id)));
        }
        // One part's change may start a run on another's replica, or end an attempt on its route.
        for part in self.control.touched() {
            match part {
                Part::Worker(id) => self.compute.prepare_worker(&self.cx, id),
                Part::Step(id) => self.compute.reconfigure_program(self.cx.plan.program_of(id)),
                Part::Route(id) => self.clients[id].reconfigure(&self.cx),
                _ => {}
            }
        }
        while let Some(part) = self.control.take_touched() {
            self.reconfigure(part);
        }
    }

    fn check_per(&mut self, id: StepId) {
        if !self.compute[id].spec().per_fits() {
            let path = self.cx.plan.path(Part::Step(id));
            self.control.warn(format!(
                "`per` of {path} did not fit the `work` in force, and was ignored; set both keys"
            ));
        }
    }

    /// The effects that are under way take up the trigger's `factor`, `share` and `code`.
    fn reconfigure_trigger(&mut self, id: TriggerId) {
        let (plan, spec) = (&self.cx.plan, self.control[id].spec().clone());
        for part in plan.queues.ids().map(Part::Queue).chain(plan.workers.ids().map(Part::Worker)) {
            if self.effects(part).is_some_and(|effects| effects.revise(id, &spec) > 0) {
                self.reconfigure(part);
            }
        }
        self.control.reconfigure(&self.cx, id);
    }

    /// Has the subsystems note which parts of this kind change.
    pub(in crate::engine) fn watch(&mut self, kind: Part) {
        self.clients.watch(kind);
        self.broker.watch(kind);
        self.compute.watch(kind);
        self.shared.watch(kind);
        match kind {
            Part::Source(_) => self.cx.ledger.watch_tallies(),
            Part::Trigger(_) => self.control.watch_triggers(),
            _ => {}
        }
    }

    /// The watched parts that may have changed since it was last asked. A source stands for its tallies.
    #[inline(always)]
    pub(in crate::engine) fn take_changed(&mut self, mut each: impl FnMut(Part)) {
        self.clients.take_changed(&mut each);
        self.broker.take_changed(&mut each);
        self.compute.take_changed(&mut each);
        self.shared.take_changed(&mut each);
        while let Some(id) = self.cx.ledger.next_changed() {
            each(Part::Source(id));
        }
        while let Some(id) = self.control.next_changed() {
            each(Part::Trigger(id));
        }
    }

    /// A part, and what is in it.
    pub(super) fn reach(&self, part: Part) -> Vec<Part> {
        [part].into_iter().chain(self.shared.members(part).iter().copied()).collect()
    }

    /// It takes hold once the part is reconfigured.
    pub(super) fn add_effect(&mut self, part: Part, mut imposed: Imposed) {
        // A queue on a frozen host can no more be reached than one that is cut off.
        if imposed.effect == Effect::Frozen && part.queue().is_some() {
            imposed.effect = Effect::Cut;
        }
        if let Some(effects) = self.effects(part) {
            effects.add(imposed);
        }
    }

    pub(super) fn remove_effects(&mut self, part: Part, firing: Firing) {
        for target in self.reach(part) {
            self.effects(target).into_iter().for_each(|it| it.remove(firing));
        }
    }

    fn effects(&mut self, part: Part) -> Option<&mut Effects> {
        match part {
            Part::Source(id) => Some(self.clients[id].effects()),
            Part::Queue(id) => Some(self.broker[id].effects()),
            Part::Worker(id) => Some(self.compute[id].effects()),
            Part::Host(id) => Some(self.shared[id].effects()),
            Part::Link(id) => Some(self.shared[id].effects()),
            _ => None,
        }
    }

    /// Returns how much there was to lose.
    pub(super) fn purge(&mut self, part: Part) -> u64 {
        match part {
            Part::Queue(id) => self.empty_queue(id, Fate::LostPurge),
            Part::Worker(id) => {
                let queues = self.compute[id].spec().queues.clone();
                queues.iter().map(|&it| self.empty_queue(it, Fate::LostPurge)).sum()
            }
            Part::Table(id) => self.shared[id].purge(self.cx.now),
            Part::Webhook(id) => self.broker[id].purge(),
            _ => 0,
        }
    }

    /// All the work that has come to a part.
    pub(in crate::engine) fn activity(&self, now: Time, part: Part) -> u64 {
        match part {
            // One more for the work to come, which a change may keep from ever being offered.
            Part::Source(id) => self.clients[id].offered() + 1,
            Part::Topic(id) => self.broker[id].sends() + 1,
            Part::Route(id) => self.clients[id].attempts(),
            Part::Queue(id) => self.broker.family(id).activity(),
            Part::Webhook(id) => self.broker[id].activity(),
            Part::Worker(id) => {
                let queues = self.compute[id].queues().iter();
                let sent = queues.map(|&it| self.broker.family(it).activity()).sum();
                self.compute[id].activity(now, sent)
            }
            Part::Step(id) => self.compute[id].runs(),
            Part::Host(_) => {
                self.shared.members(part).iter().map(|&it| self.activity(now, it)).sum()
            }
            Part::Supervisor(id) => self.shared[id].child_deaths(),
            Part::Link(id) => self.shared[id].read(now, LinkStat::Transfers),
            Part::Resource(id) => self.shared[id].requests(),
            Part::Table(id) => self.shared[id].activity(),
            Part::Meter(_) | Part::Trigger(_) => 1,
        }
    }

    /// The share of that work which is still there.
    pub(super) fn load(&self, part: Part) -> u64 {
        match part {
            Part::Source(id) => self.clients[id].has_more(self.cx.now).into(),
            Part::Topic(id) => (!self.broker[id].spec().enabled).into(),
            Part::Queue(id) => self.broker.family(id).load(),
            Part::Worker(id) => {
                self.compute[id].queues().iter().map(|&it| self.broker.family(it).load()).sum()
            }
            Part::Host(_) => self.shared.members(part).iter().map(|&it| self.load(it)).sum(),
            Part::Link(id) => self.shared[id].load(),
            Part::Resource(id) => self.shared[id].read(ResourceStat::Waiting),
            Part::Meter(_) | Part::Trigger(_) => 1,
            Part::Step(_)
            | Part::Route(_)
            | Part::Supervisor(_)
            | Part::Table(_)
            | Part::Webhook(_) => 0,
        }
    }
}
