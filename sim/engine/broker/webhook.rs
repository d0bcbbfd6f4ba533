//! A webhook provider: one event becomes a call for each live subscription.

use crate::engine::TraceEvent;
use crate::engine::context::Context;
use crate::engine::event::Event;
use crate::engine::setup::Setup;
use crate::kernel::{Lane, Phase, Purpose, Site};
use crate::metric::{MomentKind, WebhookStat};
use crate::model::backlog::Message;
use crate::model::gauge::{Occurrences, Peak};
use crate::model::ledger::{Fate, Need, StageId};
use crate::model::quota::Quota;
use crate::model::retry::ErrorRate;
use crate::model::subscriptions::{Serial, Subscription, Subscriptions};
use crate::plan::{self, Keyed, Part};
use crate::units::*;

#[derive(Clone)]
pub struct Webhook {
    id: WebhookId,
    spec: plan::Webhook,
    site: Site,
    subscriptions: Subscriptions,
    fanouts: Lane<Fanout, Event>,
    /// Subscriptions that will expire, by key; with none, those that it started with.
    expiries: Lane<Option<(u32, Serial)>, Event>,
    recent: ErrorRate,
    /// When the attempts in `recent` began.
    attempting_since: Time,
    off_until: Time,
    is_delaying: bool,
    recent_events: ErrorRate,
    /// Deliveries that have used up their attempts since it was last disabled.
    given_up: u64,
    quota: Quota,
    counts: Counts,
}

#[derive(Clone, Default)]
struct Counts {
    events: u64,
    deliveries: u64,
    redundant: u64,
    failed: u64,
    subscribes: u64,
    unsubscribes: u64,
    disabled: Occurrences,
    rate_limited: Occurrences,
    subscriptions: Peak,
}

/// An event whose deliveries are leaving. It holds the event's stage.
#[derive(Clone, Copy, Debug)]
struct Fanout {
    stage: StageId,
    salt: u32,
    began: Time,
    spread: Span,
    sent: u32,
    total: u32,
    /// The subscriptions that are yet to be served.
    next: Serial,
    last: Serial,
}

/// One delivery of an event. It comes with a hold on the stage.
#[derive(Clone, Copy, Debug)]
pub struct WebhookCall {
    pub route: RouteId,
    pub stage: StageId,
    pub salt: u32,
    pub subscription: Subscription,
}

impl Webhook {
    pub(super) fn new(setup: &Setup, id: WebhookId) -> Webhook {
        let part = Part::Webhook(id);
        Webhook {
            id,
            spec: setup.plan.webhooks[id].clone(),
            site: setup.site(part),
            subscriptions: Subscriptions::default(),
            fanouts: setup.lane(part, Phase::Arrival, Event::Fanout(id)),
            expiries: setup.lane(part, Phase::Expiry, Event::SubscriptionExpiry(id)),
            recent: ErrorRate::default(),
            attempting_since: Time::NEVER,
            off_until: Time::ZERO,
            is_delaying: false,
            recent_events: ErrorRate::default(),
            given_up: 0,
            quota: Quota::default(),
            counts: Counts::default(),
        }
    }

    pub fn keys(&mut self) -> &mut dyn Keyed {
        &mut self.spec
    }

    /// Makes the subscriptions that it starts with.
    pub fn attach(&mut self, cx: &mut Context) {
        self.subscriptions = Subscriptions::new(&self.spec);
        self.counts.subscriptions.note(self.subscriptions.total());
        self.expiries.push(&mut cx.calendar, cx.now + self.spec.expiry, None);
    }

    /// Switching a provider off by hand takes the place of its own disabling.
    pub fn reconfigure(&mut self) {
        if !self.spec.enabled {
            self.off_until = Time::ZERO;
        }
    }

    pub fn is_on(&self, now: Time) -> bool {
        self.spec.enabled && now >= self.off_until
    }

    /// An event is lost unless one of its deliveries is handled.
    pub fn accept(&mut self, cx: &mut Context, Message { stage, salt, since, .. }: Message) {
        let now = cx.now;
        cx.ledger.note_unsent(now, stage, Need::Required, Fate::LostWebhook);
        cx.trace(stage, Part::Webhook(self.id), TraceEvent::Accepted { need: Need::Required });
        self.counts.events += 1;
        if self.spec.disable_min_events > 0 {
            self.recent_events.record(now, self.spec.disable_window, false);
        }
        if self.spec.throttle.count != UNLIMITED {
            if !self.quota.has_room(now, &self.spec.throttle) {
                return self.counts.rate_limited.note(now);
            }
            self.quota.spend(now, &self.spec.throttle);
        }
        let cohorts = self.subscriptions.of(cx.ledger[stage].key);
        if let Some(last) = cohorts.newest().filter(|_| self.is_on(now)) {
            let (next, total) = if self.spec.dedupe { (last, 1) } else { (0, cohorts.count()) };
            let spread = self.spec.spread;
            let since = if self.is_delaying { since + self.spec.delay } else { since };
            let fanout = Fanout { stage, salt, began: since, spread, sent: 0, total, next, last };
            self.fanouts.push(&mut cx.calendar, since, fanout);
            cx.ledger.hold(stage);
        }
    }

    /// The delivery that is due.
    #[inline]
    pub fn on_fanout(&mut self, cx: &mut Context) -> Option<WebhookCall> {
        let mut fanout = self.fanouts.fire(&mut cx.calendar, cx.now, |_| true)?;
        let stage = fanout.stage;
        let cohorts = self.subscriptions.of(cx.ledger[stage].key);
        let serial =
            cohorts.next(fanout.next).filter(|&it| it <= fanout.last && self.is_on(cx.now));
        let Some(serial) = serial else {
            cx.release(stage);
            return None;
        };
        let subscription = Subscription::new(serial, cohorts.newest() != Some(serial));
        self.counts.deliveries += 1;
        self.counts.redundant += u64::from(fanout.sent > 0);
        (fanout.sent, fanout.next) = (fanout.sent + 1, serial + 1);
        // The last delivery takes over the fan-out's hold on the stage.
        if serial < fanout.last {
            let share =
                u128::from(fanout.spread.0) * u128::from(fanout.sent) / u128::from(fanout.total);
            self.fanouts.push(&mut cx.calendar, fanout.began + Span(share as u64), fanout);
            cx.ledger.hold(stage);
        }
        let lineage = cx.lineage(stage).copy(fanout.salt, serial);
        let salt = self.site.draw(Purpose::Branch, lineage).bits() as u32;
        Some(WebhookCall { route: self.spec.route, stage, salt, subscription })
    }

    #[inline]
    pub fn note_attempt(&mut self, now: Time, error: Option<Code>) {
        let Some(threshold) = self.spec.disable_errors.filter(|_| now >= self.off_until) else {
            return;
        };
        let counts = |code| self.spec.disable_on.as_ref().is_none_or(|codes| codes.contains(&code));
        self.recent.record(now, self.spec.disable_window, error.is_some_and(counts));
        self.attempting_since = self.attempting_since.min(now);
        let is_long_enough = now - self.attempting_since >= self.spec.disable_window;
        let reaches = |share| self.recent.reaches(share, self.spec.disable_min_calls);
        self.is_delaying = is_long_enough && self.spec.delay_errors.is_some_and(reaches);
        if is_long_enough
            && self.recent.reaches(threshold, self.spec.disable_min_calls)
            && self.recent_events.count(now, self.spec.disable_window)
                >= self.spec.disable_min_events
        {
            self.disable(now);
        }
    }

    pub fn note_given_up(&mut self, now: Time) {
        self.counts.failed += 1;
        self.given_up += u64::from(self.is_on(now) && self.spec.disable_failed.is_some());
        if self.spec.disable_failed.is_some_and(|most| self.given_up >= most) {
            self.disable(now);
        }
    }

    fn disable(&mut self, now: Time) {
        (self.off_until, self.given_up) = (now + self.spec.disable_for, 0);
        (self.recent, self.attempting_since) = (ErrorRate::default(), Time::NEVER);
        self.is_delaying = false;
        self.counts.disabled.note(now);
    }

    pub fn subscribe(&mut self, cx: &mut Context, key: u32) {
        let serial = self.subscriptions.add(key);
        self.counts.subscribes += 1;
        self.counts.subscriptions.note(self.subscriptions.total());
        if self.spec.expiry != Span::FOREVER {
            self.expiries.push(&mut cx.calendar, cx.now + self.spec.expiry, Some((key, serial)));
        }
    }

    /// Ends this subscription, or with none the key's oldest.
    pub fn unsubscribe(&mut self, key: u32, subscription: Subscription) {
        if let Some(serial) = subscription.serial().or_else(|| self.subscriptions.of(key).next(0)) {
            self.counts.unsubscribes += u64::from(self.subscriptions.remove(key, serial));
        }
    }

    pub fn on_expiry(&mut self, cx: &mut Context) {
        match self.expiries.fire(&mut cx.calendar, cx.now, |_| true) {
            Some(Some((key, serial))) => _ = self.subscriptions.remove(key, serial),
            Some(None) => self.subscriptions.remove_first(),
            None => {}
        }
    }

    /// Ends every subscription, and returns how many.
    pub fn purge(&mut self) -> u64 {
        let before = self.subscriptions.total();
        self.subscriptions.clear();
        before
    }

    pub fn held_stages(&self) -> impl Iterator<Item = StageId> {
        self.fanouts.iter().map(|fanout| fanout.stage)
    }

    pub fn activity(&self) -> u64 {
        self.counts.events + self.counts.subscribes
    }

    /// Its route counts the `attempts`.
    pub fn read(&self, stat: WebhookStat, attempts: u64) -> u64 {
        match stat {
            WebhookStat::Events => self.counts.events,
            WebhookStat::Deliveries => self.counts.deliveries,
            WebhookStat::Redundant => self.counts.redundant,
            WebhookStat::Attempts => attempts,
            WebhookStat::Failed => self.counts.failed,
            WebhookStat::Subscribes => self.counts.subscribes,
            WebhookStat::Unsubscribes => self.counts.unsubscribes,
            WebhookStat::Subscriptions => self.subscriptions.total(),
            WebhookStat::SubscriptionsMax => self.counts.subscriptions.overall(),
            WebhookStat::Disabled => self.counts.disabled.count,
        }
    }

    pub fn peak(&self) -> (&Peak, u64) {
        (&self.counts.subscriptions, self.subscriptions.total())
    }

    pub fn moments(&self) -> Vec<(MomentKind, Occurrences)> {
        vec![
            (MomentKind::Disabled, self.counts.disabled),
            (MomentKind::RateLimited, self.counts.rate_limited),
        ]
    }
}
