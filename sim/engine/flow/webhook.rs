//! A webhook provider: one event becomes a call for each live subscription.

use super::target::Offer;
use super::{Request, Sender, SlotId};
use crate::engine::clock::Event;
use crate::engine::{Engine, Fate, Happening, Need, Setup, StageId};
use crate::kernel::{Lane, Phase, Purpose, Site};
use crate::model::backlog::Message;
use crate::model::gauge::{Occurrences, Peak};
use crate::model::retry::ErrorRate;
use crate::model::subscriptions::{Serial, Subscription, Subscriptions};
use crate::plan::{self, Part};
use crate::units::*;

pub struct Webhook {
    pub spec: plan::Webhook,
    site: Site,
    pub subscriptions: Subscriptions,
    pub peak: Peak,
    fanouts: Lane<Fanout, Event>,
    /// Subscriptions that will expire, by key; with none, those that existed at the start.
    lapses: Lane<Option<(u32, Serial)>, Event>,
    recent: ErrorRate,
    /// When the attempts in `recent` began.
    attempting_since: Time,
    off_until: Time,
    pub events: u64,
    pub deliveries: u64,
    pub redundant: u64,
    pub failed: u64,
    pub subscribes: u64,
    pub unsubscribes: u64,
    pub disabled: Occurrences,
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

impl Webhook {
    pub fn new(setup: &Setup, id: WebhookId) -> Webhook {
        let (spec, part) = (setup.plan.webhooks[id].clone(), Part::Webhook(id));
        Webhook {
            site: setup.site(part),
            subscriptions: Subscriptions::default(),
            peak: Peak::default(),
            fanouts: setup.lane(part, Phase::Arrival, Event::Fanout(id)),
            lapses: setup.lane(part, Phase::Expiry, Event::Lapse(id)),
            recent: ErrorRate::default(),
            attempting_since: Time::NEVER,
            off_until: Time::ZERO,
            events: 0,
            deliveries: 0,
            redundant: 0,
            failed: 0,
            subscribes: 0,
            unsubscribes: 0,
            disabled: Occurrences::default(),
            spec,
        }
    }

    /// Switching a provider off by hand takes the place of its own disabling.
    pub fn sync(&mut self) {
        if !self.spec.enabled {
            self.off_until = Time::ZERO;
        }
    }

    #[inline]
    pub fn note_attempt(&mut self, now: Time, failed: bool) {
        let Some(threshold) = self.spec.disable_errors.filter(|_| now >= self.off_until) else {
            return;
        };
        self.recent.record(now, self.spec.disable_window, failed);
        self.attempting_since = self.attempting_since.min(now);
        let is_long_enough = now - self.attempting_since >= self.spec.disable_window;
        if is_long_enough && self.recent.reaches(threshold, self.spec.disable_min_calls) {
            self.off_until = now + self.spec.disable_for;
            (self.recent, self.attempting_since) = (ErrorRate::default(), Time::NEVER);
            self.disabled.note(now);
        }
    }

    pub fn held_stages(&self) -> impl Iterator<Item = StageId> {
        self.fanouts.iter().map(|fanout| fanout.stage)
    }

    pub fn is_on(&self, now: Time) -> bool {
        self.spec.enabled && now >= self.off_until
    }
}

impl Engine<'_> {
    pub(in crate::engine) fn start_webhook(&mut self, id: WebhookId) {
        let webhook = &mut self.webhooks[id];
        webhook.subscriptions = Subscriptions::new(&webhook.spec);
        webhook.peak.note(webhook.subscriptions.total());
        webhook.lapses.push(&mut self.calendar, self.now + webhook.spec.expiry, None);
    }

    /// Accepts an event. It is lost unless one of its deliveries is handled.
    pub(super) fn announce(&mut self, id: WebhookId, message: Message) -> Offer {
        let (now, stage) = (self.now, message.stage);
        self.ledger.forsake(now, stage, Need::Required, Fate::LostWebhook);
        self.trace(stage, Part::Webhook(id), Happening::Accepted { need: Need::Required });
        let webhook = &mut self.webhooks[id];
        webhook.events += 1;
        let cohorts = webhook.subscriptions.of(self.ledger[stage].key);
        if let Some(last) = cohorts.newest().filter(|_| webhook.is_on(now)) {
            let (next, total) = if webhook.spec.dedupe { (last, 1) } else { (0, cohorts.count()) };
            let (salt, spread) = (message.salt, webhook.spec.spread);
            let fanout = Fanout { stage, salt, began: now, spread, sent: 0, total, next, last };
            webhook.fanouts.push(&mut self.calendar, now, fanout);
            self.ledger.hold(stage);
        }
        Offer::Accepted
    }

    pub(in crate::engine) fn on_fanout(&mut self, id: WebhookId) {
        let (now, webhook) = (self.now, &mut self.webhooks[id]);
        let Some(mut fanout) = webhook.fanouts.fire(&mut self.calendar, now, |_| true) else {
            return;
        };
        let stage = fanout.stage;
        let cohorts = webhook.subscriptions.of(self.ledger[stage].key);
        let serial =
            cohorts.next(fanout.next).filter(|&it| it <= fanout.last && webhook.is_on(now));
        let Some(serial) = serial else { return self.ledger.release(now, stage) };
        let subscription = Subscription::new(serial, cohorts.newest() != Some(serial));
        webhook.deliveries += 1;
        webhook.redundant += u64::from(fanout.sent > 0);
        (fanout.sent, fanout.next) = (fanout.sent + 1, serial + 1);
        // The last delivery takes over the fan-out's hold on the stage.
        if serial < fanout.last {
            let share =
                u128::from(fanout.spread.0) * u128::from(fanout.sent) / u128::from(fanout.total);
            webhook.fanouts.push(&mut self.calendar, fanout.began + Span(share as u64), fanout);
            self.ledger.hold(stage);
        }
        let (site, route) = (webhook.site, webhook.spec.route);
        let salt = site.draw(Purpose::Branch, self.lineage(stage).copy(fanout.salt, serial)).bits();
        let mut request = Request::new(Sender::Webhook(id), route, stage, salt as u32);
        request.subscription = subscription;
        self.make_request(request);
        self.check_live();
    }

    pub(super) fn subscribe(&mut self, slot: SlotId, id: WebhookId) {
        let key = self.ledger[self.slots[slot].delivery.message.stage].key;
        let webhook = &mut self.webhooks[id];
        let serial = webhook.subscriptions.add(key);
        webhook.subscribes += 1;
        webhook.peak.note(webhook.subscriptions.total());
        if webhook.spec.expiry != Span::FOREVER {
            webhook.lapses.push(
                &mut self.calendar,
                self.now + webhook.spec.expiry,
                Some((key, serial)),
            );
        }
    }

    pub(super) fn unsubscribe(&mut self, slot: SlotId, id: WebhookId) {
        let message = self.slots[slot].delivery.message;
        let (key, webhook) = (self.ledger[message.stage].key, &mut self.webhooks[id]);
        let oldest = || webhook.subscriptions.of(key).next(0);
        if let Some(serial) = { message.subscription }.serial().or_else(oldest) {
            webhook.unsubscribes += u64::from(webhook.subscriptions.remove(key, serial));
        }
    }

    pub(in crate::engine) fn on_lapse(&mut self, id: WebhookId) {
        let webhook = &mut self.webhooks[id];
        match webhook.lapses.fire(&mut self.calendar, self.now, |_| true) {
            Some(Some((key, serial))) => _ = webhook.subscriptions.remove(key, serial),
            Some(None) => webhook.subscriptions.remove_first(),
            None => {}
        }
    }
}
