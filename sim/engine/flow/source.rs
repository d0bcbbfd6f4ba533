//! When items are born.

use super::{Request, Sender};
use crate::engine::clock::Event;
use crate::engine::control::{Effect, Effects};
use crate::engine::limit::Hopper;
use crate::engine::{Engine, Happening, Item, Setup};
use crate::kernel::{Lane, Lineage, Phase, Purpose, Site, Timer};
use crate::model::backlog::Message;
use crate::model::keys::Keys;
use crate::model::pace::{Pace, Shape};
use crate::plan::{self, Arrival, Arrivals, Part, Spacing};
use crate::units::*;

// The first fields are those that every item touches, laid out to share cache lines.
#[repr(C, align(64))]
pub struct Source {
    /// Items offered so far.
    pub ordinal: u64,
    /// Until this ordinal, each arrival is one item, unsalted and unawaited, and another follows it.
    steady_until: u64,
    site: Site,
    timer: Timer<Event>,
    /// The size and key, if all its items have the same.
    constant: Option<(Bytes, u32)>,
    pace: Pace,

    pub spec: plan::Source,
    pub effects: Effects,
    /// Whether it is within its hours, enabled and not paused.
    is_on: bool,
    /// Whether a client or a tracer waits to hear that an item was accepted.
    is_awaited: bool,
    shape: Shape,
    keys: Keys,
    replay: Option<(Arrivals, Option<Arrival>)>,
    /// Clients of a closed population that are waiting or thinking.
    clients: u64,
    /// Those that are waiting. Items from a `rate` that was set mid-run have no client.
    waiting: u64,
    thinking: Lane<(), Event>,
    shape_timer: Timer<Event>,
}

struct Newborn {
    item: Item,
    size: Bytes,
    key: u32,
    salt: u32,
    route: RouteId,
    is_awaited: bool,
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
            is_awaited: false,
            steady_until: 0,
            constant: None,
            pace: Pace::new(&spec, site),
            shape: Shape::new(&spec, site),
            keys: Keys::default(),
            replay: spec
                .replay
                .as_ref()
                .map(|replay| (replay.arrivals(spacing(&spec, site)), None)),
            clients: 0,
            waiting: 0,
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

    #[inline(always)]
    fn next_item(&mut self, now: Time, id: SourceId) -> Newborn {
        let ordinal = self.ordinal;
        self.ordinal += 1;
        let (size, key) = self.constant.unwrap_or_else(|| self.draw_item(now, ordinal));
        Newborn {
            item: Item { source: id, ordinal: ordinal as u32 },
            size,
            key,
            // Ordinals wrap after four billion items; the salt keeps their draws apart.
            salt: ((ordinal >> 32) as u32) << 24,
            route: self.spec.route,
            is_awaited: self.is_awaited,
        }
    }

    #[inline(never)]
    fn draw_item(&mut self, now: Time, ordinal: u64) -> (Bytes, u32) {
        let size = self.site.draw(Purpose::Size, Lineage::nth(ordinal)).bytes(&self.spec.size);
        (size, self.keys.next(now, &self.spec, self.site, ordinal))
    }

    fn choose_path(&mut self, is_traced: bool) {
        self.is_awaited = self.clients > 0 || is_traced;
        let is_steady = self.replay.is_none() && self.spec.batch == 1 && !self.is_awaited;
        let last = self.spec.count.saturating_sub(1).min(u32::MAX.into());
        self.steady_until = if is_steady { last } else { 0 };
    }

    fn wanted_clients(&self) -> u64 {
        self.spec.clients.filter(|_| self.is_on).unwrap_or(0)
    }
}

fn spacing(spec: &plan::Source, site: Site) -> Spacing {
    if spec.even {
        return Spacing::Even;
    }
    let mut draw = site.draw(Purpose::Replay, Lineage::default());
    Spacing::Random(Box::new(move || draw.exponential()))
}

impl Engine<'_> {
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
        source.choose_path(self.tracer.is_some());
        source.constant = match source.spec {
            plan::Source {
                size: Dist::Fixed(size), keys: 1, key_life: None, first_key, ..
            } => Some((Bytes(size), first_key as u32)),
            _ => None,
        };
        (0..joining).for_each(|_| source.thinking.push(&mut self.calendar, now, ()));
    }

    #[inline(always)]
    pub(in crate::engine) fn on_arrival(&mut self, id: SourceId) {
        let source = &mut self.sources[id];
        if source.ordinal >= source.steady_until {
            return self.offer_batch(id);
        }
        let gap = source.pace.advance(self.now, &source.spec, source.site);
        self.calendar.set_after(&mut source.timer, self.now, gap);
        let newborn = source.next_item(self.now, id);
        self.offer_item(Newborn { salt: 0, is_awaited: false, ..newborn });
    }

    #[inline(never)]
    fn offer_batch(&mut self, id: SourceId) {
        let source = &mut self.sources[id];
        if source.replay.is_some() {
            return self.on_replayed(id);
        }
        let gap = source.pace.advance(self.now, &source.spec, source.site);
        self.calendar.set_after(&mut source.timer, self.now, gap);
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
        let drawn = self.sources[id].next_item(self.now, id);
        let (size, key) = (size.unwrap_or(drawn.size), key.unwrap_or(drawn.key));
        self.offer_item(Newborn { size, key, ..drawn });
        self.settle();
    }

    #[inline(always)]
    fn offer_item(&mut self, newborn: Newborn) {
        let Newborn { item, size, key, salt, route: route_id, is_awaited } = newborn;
        let route = &mut self.routes[route_id];
        // An item that is accepted on the spot needs no request, and no answer.
        if let Some(id) = route.direct_send
            && let queue = &mut self.queues[id]
            && queue.accepts_anything()
            && !queue.spec.optional
            && !is_awaited
        {
            route.attempts += 1;
            let stage = self.ledger.birth(self.now, item, size, key, true);
            let message = Message::new(self.now, stage, salt + 1);
            if let Some(replica) = queue.place(self.now, id, message, size, &mut self.replicas) {
                self.hand_over(id, replica, message);
            }
        } else {
            self.offer_with_checks(item, size, key, salt);
        }
        if self.ledger.may_be_at_peak(item.source) {
            self.note_peak(item.source);
        }
        self.check_live();
    }

    #[inline(never)]
    fn offer_with_checks(&mut self, item: Item, size: Bytes, key: u32, salt: u32) {
        let (id, source) = (item.source, &self.sources[item.source]);
        let route = source.spec.route;
        let direct = self.routes[route].direct_send.filter(|_| !source.is_awaited);
        if let Some(queue) = direct.filter(|&queue| self.simply_takes(queue, size)) {
            self.routes[route].attempts += 1;
            let stage = self.ledger.birth(self.now, item, size, key, true);
            return self.store(queue, Message::new(self.now, stage, salt + 1));
        }
        let stage = self.ledger.birth(self.now, item, size, key, false);
        self.trace(stage, Part::Source(id), Happening::Born { size, key });
        if self.make_request(Request::new(Sender::Source(id), route, stage, salt)) {
            self.answer_source(id, stage, Ok(()));
            self.ledger.release(self.now, stage);
        }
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

    /// A source that is added late has missed the rows before that.
    pub(in crate::engine) fn read_ahead(&mut self, id: SourceId) {
        let source = &mut self.sources[id];
        let Some((arrivals, next)) = &mut source.replay else { return };
        let start = Time::ZERO + source.spec.start;
        match arrivals.find(|it| !it.as_ref().is_ok_and(|it| start + it.after < self.now)) {
            Some(Ok(arrival)) => {
                *next = Some(arrival);
                self.calendar.set(&mut source.timer, start + arrival.after);
            }
            Some(Err(reason)) => self.stop(reason),
            None => {}
        }
    }

    /// A client of a closed population has its outcome, and thinks about the next item.
    #[inline(always)]
    pub(super) fn client_answered(&mut self, id: SourceId, ordinal: u32) {
        let source = &mut self.sources[id];
        if source.waiting > 0 {
            source.waiting -= 1;
            let draw = source.site.draw(Purpose::Delay, Lineage::nth(ordinal.into()));
            source.thinking.push(&mut self.calendar, self.now + draw.span(&source.spec.think), ());
        }
    }

    pub(in crate::engine) fn on_thought(&mut self, id: SourceId) {
        let source = &mut self.sources[id];
        if source.thinking.fire(&mut self.calendar, self.now, |_| true).is_none() {
        } else if source.clients > source.wanted_clients() || !source.has_more(self.now) {
            source.clients -= 1;
            source.choose_path(self.tracer.is_some());
        } else {
            source.waiting += 1;
            // A large population all sets out at one instant; only coming back can be a loop.
            if source.ordinal >= source.clients {
                self.hop(Hopper::Part(Part::Source(id)), Part::Source(id));
            }
            self.offer_one(id, None, None);
        }
    }
}
