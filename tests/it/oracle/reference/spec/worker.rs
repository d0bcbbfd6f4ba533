//! The keys of workers and their steps.

use std::rc::Rc;

use serde::Deserialize;

use super::super::draws::Dist;
use super::{Backoff, Keys, Name, Route, SECOND};

#[derive(Clone, PartialEq)]
pub struct Worker {
    pub consume: Name,
    /// Zero for a disabled worker.
    pub replicas: u64,
    pub concurrency: u64,
    pub prefetch: Option<u64>,
    pub poll: Option<u64>,
    pub polls_when_idle: bool,
    pub batch: Option<u64>,
    pub timeout: u64,
    pub restart: Backoff,
    pub restart_reset: u64,
    pub kills_surplus: bool,
    pub grace: u64,
    pub steps: Vec<Rc<Step>>,
    pub startup: Vec<Rc<Step>>,
}

impl Worker {
    pub fn read(name: Name, mut keys: Keys) -> Worker {
        let mut restart = keys.group("restart");
        let concurrency = keys.amount("concurrency").unwrap_or(1);
        let per_slot = keys.amount("prefetch_per_slot").map(|it| it.saturating_mul(concurrency));
        let replicas = keys.amount("replicas").unwrap_or(1);
        Worker {
            consume: keys.name("consume").unwrap_or(name),
            replicas: if keys.get("enabled").unwrap_or(true) { replicas } else { 0 },
            concurrency,
            prefetch: keys.amount("prefetch").or(per_slot),
            poll: keys.amount("poll"),
            polls_when_idle: keys.name("poll_when") == Some(Name::new("idle")),
            batch: keys.amount("batch"),
            timeout: keys.limit("timeout"),
            restart: Backoff::read(&mut restart, SECOND),
            restart_reset: restart.amount("reset").unwrap_or(600 * SECOND),
            kills_surplus: keys.name("scale_in") == Some(Name::new("kill")),
            grace: keys.limit("grace"),
            steps: Step::list(keys.groups("steps")),
            startup: Step::list(keys.groups("startup")),
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct Step {
    pub name: Name,
    pub enabled: bool,
    pub chance: f64,
    pub guards: Vec<String>,
    pub ordered: bool,
    pub on_error: OnError,
    pub verb: Verb,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnError {
    Fail,
    Continue,
    Crash,
}

#[derive(Clone, PartialEq)]
pub enum Verb {
    Work(Dist),
    Request { route: Rc<Route>, fanout: u64, size: Option<Dist>, keys: Option<u64> },
    Subscribe(Name),
    Unsubscribe(Name),
    Fail { code: Name, is_final: bool },
    Done,
    Crash,
}

impl Step {
    /// Whether it is `work` that every run takes, with nothing to check first.
    pub fn is_certain_work(&self) -> bool {
        let is_certain = self.enabled && self.guards.is_empty() && self.chance == 1.0;
        is_certain && !self.ordered && matches!(self.verb, Verb::Work(_))
    }

    fn list(steps: Vec<Keys>) -> Vec<Rc<Step>> {
        steps.into_iter().map(Step::read).map(Rc::new).collect()
    }

    pub fn read(mut keys: Keys) -> Step {
        let verb = if let Some(time) = keys.dist("work") {
            Verb::Work(time)
        } else if let Some(webhook) = keys.name("subscribe") {
            Verb::Subscribe(webhook)
        } else if let Some(webhook) = keys.name("unsubscribe") {
            Verb::Unsubscribe(webhook)
        } else if let Some(code) = keys.name("fail") {
            Verb::Fail { code, is_final: keys.get("final").unwrap_or(false) }
        } else if keys.get("done") == Some(true) {
            Verb::Done
        } else if keys.get("crash") == Some(true) {
            Verb::Crash
        } else {
            Verb::Request {
                route: Route::read(&mut keys),
                fanout: keys.amount("fanout").unwrap_or(1),
                size: keys.dist("size"),
                keys: keys.amount("keys"),
            }
        };
        Step {
            name: keys.name("name").expect("a step's name"),
            enabled: keys.get("enabled").unwrap_or(true),
            chance: keys.get("chance").unwrap_or(1.0),
            guards: keys.texts("if"),
            ordered: keys.get("ordered").unwrap_or(false),
            on_error: keys.get("on_error").unwrap_or(OnError::Fail),
            verb,
        }
    }
}
