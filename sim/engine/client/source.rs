//! When items are born.

use crate::engine::context::Context;
use crate::engine::effect::{Effect, Effects};
use crate::engine::event::Event;
use crate::engine::limit::{Mover, Stop};
use crate::engine::outside::Outside;
use crate::engine::setup::Setup;
use crate::kernel::{Lane, Lineage, Phase, Purpose, Site, Timer};
use crate::model::keys::Keys;
use crate::model::ledger::{Item, StageId};
use crate::model::pace::{Pace, Shape};
use crate::plan::{self, Arrival, Arrivals, Keyed, Part};
use crate::units::*;

#[derive(Clone)]
// The first fields are those that every item touches, laid out to share cache lines.
#[repr(C, align(64))]
pub struct Source {
    /// Items offered so far.
    ordinal: u64,
    /// Until this ordinal, each arrival is one item, unsalted and unawaited, and another follows it.
    steady_until: u64,
    site: Site,
    timer: Timer<Event>,
    /// The size and key, if all its items have the same.
    constant: Option<(Bytes, u32)>,
    pace: Pace,

    id: SourceId,
    spec: plan::Source,
    effects: Effects,
    /// Whether it is within its hours, enabled and not paused.
    is_on: bool,
    /// Whether a client or a tracer waits to hear that an item was accepted.
    is_awaited: bool,
    shape: Shape,
    keys: Keys,
    replay: Outside<Option<Replaying>>,
    /// Clients of a closed population that are waiting or thinking.
    clients: u64,
    /// Those that are waiting. Items from a `rate` that was set mid-run have no client.
    waiting: u64,
    thinking: Lane<(), Event>,
    shape_timer: Timer<Event>,
}

/// With the arrival that it has read ahead.
type Replaying = (Box<dyn Arrivals>, Option<Arrival>);

#[derive(Clone, Copy, Debug)]
pub struct NewItem {
    pub item: Item,
    pub size: Bytes,
    pub key: u32,
    pub salt: u32,
    pub route: RouteId,
    /// Whether its source must hear of its outcome.
    pub is_awaited: bool,
}

impl Source {
    pub(super) fn new(setup: &Setup, id: SourceId) -> Source {
        let (spec, part) = (setup.plan.sources[id].clone(), Part::Source(id));
        let site = setup.site(part);
        let mut draw = site.draw(Purpose::Replay, Lineage::default());
        let exponential = move || draw.exponential();
        Source {
            id,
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
            replay: Outside(
                spec.replay
                    .as_ref()
                    .map(|it| (it.arrivals(spec.even, Box::new(exponential)), None)),
            ),
            clients: 0,
            waiting: 0,
            thinking: setup.lane(part, Phase::Arrival, Event::ClientReady(id)),
            timer: setup.timer(part, Phase::Arrival, Event::Arrival(id)),
            shape_timer: setup.timer(part, Phase::Expiry, Event::Shape(id)),
            spec,
        }
    }

    pub fn spec(&self) -> &plan::Source {
        &self.spec
    }

    pub fn keys(&mut self) -> &mut dyn Keyed {
        &mut self.spec
    }

    pub fn effects(&mut self) -> &mut Effects {
        &mut self.effects
    }

    pub fn offered(&self) -> u64 {
        self.ordinal
    }

    /// Whether it has items left to offer, now or later.
    pub fn has_more(&self, now: Time) -> bool {
        self.ordinal < self.spec.count && now < Time::ZERO + self.spec.stop
    }

    pub fn reconfigure(&mut self, cx: &mut Context) {
        let (now, spec) = (cx.now, &self.spec);
        let (factor, next_change) = self.shape.at(now, spec, self.site);
        let is_active = self.has_more(now) && spec.enabled && spec.scale > 0.0;
        self.is_on = factor > 0.0 && is_active && !self.effects.has(Effect::Paused);
        cx.calendar.set(&mut self.shape_timer, if is_active { next_change } else { Time::NEVER });
        if self.replay.is_none() {
            let next =
                self.pace.retune(now, spec, self.site, if self.is_on { factor } else { 0.0 });
            cx.calendar.set(&mut self.timer, next);
        }
        let joining = self.wanted_clients().saturating_sub(self.clients);
        if joining > cx.guard.limits.max_live {
            return cx.stop(Stop::MaxLive(Some(Part::Source(self.id))));
        }
        self.clients += joining;
        self.constant = match self.spec {
            plan::Source {
                size: Dist::Fixed(size), keys: 1, key_life: None, first_key, ..
            } => Some((Bytes(size), first_key as u32)),
            _ => None,
        };
        self.choose_path(cx);
        self.read_ahead(cx);
        (0..joining).for_each(|_| self.thinking.push(&mut cx.calendar, now, ()));
    }

    fn choose_path(&mut self, cx: &Context) {
        self.is_awaited = self.clients > 0 || cx.is_traced();
        let is_steady = self.replay.is_none() && self.spec.batch == 1 && !self.is_awaited;
        let last = self.spec.count.saturating_sub(1).min(u32::MAX.into());
        self.steady_until = if is_steady { last } else { 0 };
    }

    /// Answers the timer, if this arrival is one item with nothing special about it.
    #[inline(always)]
    pub fn steady_arrival(&mut self, cx: &mut Context, id: SourceId) -> Option<NewItem> {
        if self.ordinal >= self.steady_until {
            return None;
        }
        self.schedule_arrival(cx);
        Some(NewItem { salt: 0, is_awaited: false, ..self.next_item(cx.now, id) })
    }

    #[inline(always)]
    pub fn schedule_arrival(&mut self, cx: &mut Context) {
        let gap = self.pace.advance(cx.now, &self.spec, self.site);
        cx.calendar.set_after(&mut self.timer, cx.now, gap);
    }

    #[inline(always)]
    pub fn next_item(&mut self, now: Time, id: SourceId) -> NewItem {
        let ordinal = self.ordinal;
        self.ordinal += 1;
        let (size, key) = self.constant.unwrap_or_else(|| self.draw_item(now, ordinal));
        NewItem {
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

    /// The item of the row that is due, unless the source is off.
    pub fn replayed_item(&mut self, now: Time) -> Option<NewItem> {
        let (arrivals, next) = self.replay.as_mut()?;
        let row = next.take().inspect(|_| arrivals.advance());
        let row = row.filter(|_| self.is_on && self.has_more(now))?;
        let drawn = self.next_item(now, self.id);
        Some(NewItem {
            size: row.size.unwrap_or(drawn.size),
            key: row.key.unwrap_or(drawn.key),
            ..drawn
        })
    }

    /// Sets the timer for the next row. A source that is added late has missed those before that.
    pub fn read_ahead(&mut self, cx: &mut Context) {
        let Some((arrivals, next)) = &mut *self.replay else { return };
        let start = Time::ZERO + self.spec.start;
        arrivals.rescale(cx.now.max(start) - start, self.spec.scale);
        *next = loop {
            match arrivals.peek() {
                Some(Ok(arrival)) if start + arrival.after < cx.now => arrivals.advance(),
                Some(Ok(arrival)) => break Some(arrival),
                Some(Err(reason)) => return cx.stop(Stop::Other(reason)),
                None => break None,
            }
        };
        cx.calendar.set(&mut self.timer, next.map_or(Time::NEVER, |it| start + it.after));
    }

    /// An item has its outcome. If it had a client, that now thinks about the next.
    #[inline(always)]
    pub fn on_answer(&mut self, cx: &mut Context, stage: StageId) {
        if self.waiting > 0 {
            self.waiting -= 1;
            let ordinal = cx.ledger[stage].item().ordinal;
            let draw = self.site.draw(Purpose::Delay, Lineage::nth(ordinal.into()));
            self.thinking.push(&mut cx.calendar, cx.now + draw.span(&self.spec.think), ());
        }
    }

    /// The next item of a client that has finished thinking, unless it is no longer wanted.
    pub fn on_client_ready(&mut self, cx: &mut Context) -> Option<NewItem> {
        self.thinking.fire(&mut cx.calendar, cx.now, |_| true)?;
        if self.clients > self.wanted_clients() || !self.has_more(cx.now) {
            self.clients -= 1;
            self.choose_path(cx);
            return None;
        }
        self.waiting += 1;
        // A large population all sets out at one instant; only coming back can be a loop.
        if self.ordinal >= self.clients {
            cx.hop(Mover::Part(Part::Source(self.id)), Part::Source(self.id));
        }
        Some(self.next_item(cx.now, self.id))
    }

    fn wanted_clients(&self) -> u64 {
        self.spec.population().filter(|_| self.is_on).unwrap_or(0)
    }
}
