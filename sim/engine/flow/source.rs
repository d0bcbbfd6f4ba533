//! When items are born.

use crate::engine::clock::Event;
use crate::engine::control::{Effect, Effects};
use crate::engine::limit::Hopper;
use crate::engine::{Engine, Happening, Item, Setup};
use crate::kernel::{Lane, Lineage, Phase, Purpose, Site, Timer};
use crate::model::keys::Keys;
use crate::model::pace::{Pace, Shape};
use crate::plan::{self, Arrival, Arrivals, Part};
use crate::units::*;

pub struct Source {
    pub spec: plan::Source,
    pub effects: Effects,
    site: Site,
    /// Items offered so far.
    pub ordinal: u64,
    /// Whether it is within its hours, enabled and not paused.
    is_on: bool,
    pace: Pace,
    shape: Shape,
    keys: Keys,
    replay: Option<(Arrivals, Option<Arrival>)>,
    /// Clients of a closed population that are waiting or thinking.
    clients: u64,
    thinking: Lane<(), Event>,
    timer: Timer<Event>,
    shape_timer: Timer<Event>,
}

impl Source {
    pub fn new(setup: &Setup, id: SourceId) -> Source {
        let (spec, part) = (setup.plan.sources[id].clone(), Part::Source(id));
        let site = setup.site(part);
        Source {
            effects: Effects::default(),
            site,
            ordinal: 0,
            is_on: false,
            pace: Pace::new(&spec, site),
            shape: Shape::new(&spec, site),
            keys: Keys::default(),
            replay: spec.replay.as_ref().map(|replay| (replay.arrivals(), None)),
            clients: 0,
            thinking: setup.lane(part, Phase::Arrival, Event::Thought(id)),
            timer: setup.timer(part, Phase::Arrival, Event::Arrival(id)),
            shape_timer: setup.timer(part, Phase::Expiry, Event::Shape(id)),
            spec,
        }
    }

    /// Whether it has items left to offer, now or later.
    pub fn has_more(&self, now: Time) -> bool {
        self.ordinal < self.spec.count && now < Time::ZERO + self.spec.stop
    }

    fn wanted_clients(&self) -> u64 {
        self.spec.clients.filter(|_| self.is_on).unwrap_or(0)
    }
}

impl Engine<'_> {
    pub(in crate::engine) fn start_source(&mut self, id: SourceId) {
        self.sync_source(id);
        self.read_ahead(id);
    }

    pub(in crate::engine) fn sync_source(&mut self, id: SourceId) {
        let (now, source) = (self.now, &mut self.sources[id]);
        let has_more = source.has_more(now);
        let (factor, next_change) = source.shape.at(now, &source.spec, source.site);
        source.is_on =
            factor > 0.0 && has_more && source.spec.enabled && !source.effects.has(Effect::Paused);
        let is_live = has_more && source.spec.enabled;
        self.calendar.set(&mut source.shape_timer, if is_live { next_change } else { Time::NEVER });
        if source.replay.is_none() {
            let factor = if source.is_on { factor } else { 0.0 };
            let next = source.pace.retune(now, &source.spec, source.site, factor);
            self.calendar.set(&mut source.timer, next);
        }
        let joining = source.wanted_clients().saturating_sub(source.clients);
        if joining > self.options.limits.max_live {
            return self.stop_for_live();
        }
        source.clients += joining;
        (0..joining).for_each(|_| source.thinking.push(&mut self.calendar, now, ()));
    }

    #[inline(always)]
    pub(in crate::engine) fn on_arrival(&mut self, id: SourceId) {
        let source = &mut self.sources[id];
        if source.replay.is_some() {
            return self.on_replayed(id);
        }
        let next = source.pace.advance(self.now, &source.spec, source.site);
        self.calendar.set(&mut source.timer, next);
        if source.spec.batch == 1 && source.ordinal + 1 < source.spec.count {
            self.offer_item(id, None, None);
        } else {
            self.offer_batch(id);
        }
    }

    #[inline(never)]
    fn offer_batch(&mut self, id: SourceId) {
        for _ in 0..self.sources[id].spec.batch {
            if self.stopped.is_some() || !self.sources[id].has_more(self.now) {
                break;
            }
            self.offer_one(id, None, None);
        }
        if !self.sources[id].has_more(self.now) {
            self.sync_source(id);
        }
    }

    /// Offers an item and lets it go as far as it can, as if it had an event of its own.
    #[inline(never)]
    fn offer_one(&mut self, id: SourceId, size: Option<Bytes>, key: Option<u32>) {
        self.offer_item(id, size, key);
        self.settle();
    }

    #[inline(always)]
    fn offer_item(&mut self, id: SourceId, size: Option<Bytes>, key: Option<u32>) {
        let source = &mut self.sources[id];
        let (spec, ordinal) = (&source.spec, source.ordinal);
        source.ordinal += 1;
        let draw = source.site.draw(Purpose::Size, Lineage::nth(ordinal));
        let size = size.unwrap_or_else(|| draw.bytes(&spec.size));
        let key = key.unwrap_or_else(|| source.keys.next(self.now, spec, source.site, ordinal));
        let (item, route) = (Item { source: id, ordinal: ordinal as u32 }, spec.route);
        let stage = self.ledger.birth(self.now, item, size, key);
        self.trace(stage, Part::Source(id), Happening::Born { size, key });
        // Ordinals wrap after four billion items; the salt keeps their draws apart.
        self.request_for_source(id, route, stage, ((ordinal >> 32) as u32) << 24);
        self.check_live();
    }

    #[inline(never)]
    fn on_replayed(&mut self, id: SourceId) {
        let source = &mut self.sources[id];
        let arrival = source.replay.as_mut().and_then(|(_, next)| next.take());
        if let Some(arrival) = arrival.filter(|_| source.is_on && source.has_more(self.now)) {
            self.offer_one(id, arrival.size, arrival.key);
        }
        self.read_ahead(id);
    }

    fn read_ahead(&mut self, id: SourceId) {
        let source = &mut self.sources[id];
        let Some((arrivals, next)) = &mut source.replay else { return };
        match arrivals.next() {
            Some(Ok(arrival)) => {
                *next = Some(arrival);
                let at = Time::ZERO + source.spec.start + arrival.after;
                self.calendar.set(&mut source.timer, at.max(self.now));
            }
            Some(Err(reason)) => self.stop(reason),
            None => {}
        }
    }

    /// A client of a closed population has its outcome, and thinks about the next item.
    #[inline(always)]
    pub(super) fn client_answered(&mut self, id: SourceId, ordinal: u32) {
        let source = &mut self.sources[id];
        if source.clients > 0 {
            let draw = source.site.draw(Purpose::Delay, Lineage::nth(ordinal.into()));
            source.thinking.push(&mut self.calendar, self.now + draw.span(&source.spec.think), ());
        }
    }

    pub(in crate::engine) fn on_thought(&mut self, id: SourceId) {
        let source = &mut self.sources[id];
        if source.thinking.fire(&mut self.calendar, self.now, |_| true).is_none() {
        } else if source.clients > source.wanted_clients() || !source.has_more(self.now) {
            source.clients -= 1;
        } else {
            // A large population all sets out at one instant; only coming back can be a loop.
            if source.ordinal >= source.clients {
                self.hop(Hopper::Part(Part::Source(id)), Part::Source(id));
            }
            self.offer_one(id, None, None);
        }
    }
}
