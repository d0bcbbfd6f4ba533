//! A scenario's keys and their defaults, as `docs/scenarios.md` lists them.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Deserialize;
use toml::Table;

use super::draws::Dist;
use super::keys::{Keys, Name, UNLIMITED};

const SECOND: u64 = 1_000_000_000;

pub type Section<T> = BTreeMap<Name, Rc<T>>;

/// The values in force at one time.
pub struct Spec {
    pub duration: u64,
    pub seed: u64,
    pub sources: Section<Source>,
    pub queues: Section<Queue>,
    pub topics: Section<Topic>,
    pub workers: Section<Worker>,
    pub webhooks: Section<Webhook>,
    pub faults: Section<Fault>,
}

impl Spec {
    pub fn read(file: Table) -> Spec {
        let mut keys = Keys(file);
        let mut spec = Spec {
            duration: keys.amount("duration").expect("a duration"),
            seed: keys.amount("seed").unwrap_or(1),
            sources: section(keys.group("source"), Source::read),
            queues: section(keys.group("queue"), Queue::read),
            topics: section(keys.group("topic"), Topic::read),
            workers: section(keys.group("worker"), Worker::read),
            webhooks: section(keys.group("webhook"), Webhook::read),
            faults: section(keys.group("fault"), Fault::read),
        };
        for (&name, _) in spec.workers.iter().filter(|(name, it)| it.consume == **name) {
            spec.queues.entry(name).or_insert_with(|| Rc::new(Queue::mailbox(name)));
        }
        spec
    }
}

fn section<T>(mut keys: Keys, read: fn(Name, Keys) -> T) -> Section<T> {
    let names: Vec<String> = keys.0.keys().cloned().collect();
    let read = |name: &String| (Name::new(name), Rc::new(read(Name::new(name), keys.group(name))));
    names.iter().map(read).collect()
}

pub struct Source {
    pub enabled: bool,
    pub rate: Option<f64>,
    pub every: Option<Dist>,
    pub clients: u64,
    pub think: Dist,
    pub batch: u64,
    pub count: u64,
    pub start: u64,
    pub stop: u64,
    pub size: Dist,
    pub keys: u64,
    pub first_key: u64,
    pub priority: u64,
    pub route: Rc<Route>,
}

impl Source {
    fn read(_: Name, mut keys: Keys) -> Source {
        let mut key_range = keys.group("keys");
        Source {
            enabled: keys.get("enabled").unwrap_or(true),
            rate: keys.rate("rate"),
            every: keys.dist("every"),
            clients: keys.amount("clients").unwrap_or(0),
            think: keys.dist("think").unwrap_or(Dist::Fixed(0)),
            batch: keys.amount("batch").unwrap_or(1),
            count: keys.limit("count"),
            start: keys.amount("start").unwrap_or(0),
            stop: keys.limit("stop"),
            size: keys.dist("size").unwrap_or(Dist::Fixed(0)),
            keys: key_range.amount("count").unwrap_or(1),
            first_key: key_range.amount("from").unwrap_or(0),
            priority: keys.amount("priority").unwrap_or(0),
            route: Route::read(&mut keys),
        }
    }
}

pub struct Route {
    pub is_call: bool,
    pub targets: Vec<Name>,
    pub timeout: u64,
    pub attempts: u64,
    pub retry_on: Vec<Name>,
    pub backoff: Backoff,
}

impl Route {
    fn read(keys: &mut Keys) -> Rc<Route> {
        let is_call = keys.0.contains_key("call");
        let mut retry = keys.group("retry");
        Rc::new(Route {
            is_call,
            targets: keys.names(if is_call { "call" } else { "send" }),
            timeout: keys.limit("timeout"),
            attempts: retry.amount("attempts").unwrap_or(1),
            retry_on: retry.names("on"),
            backoff: Backoff::read(&mut retry, 0),
        })
    }
}

pub struct Backoff {
    pub first: Dist,
    pub factor: f64,
    pub cap: u64,
    pub jitter: Option<Jitter>,
    pub delays: Vec<Dist>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Jitter {
    Full,
    Equal,
}

impl Backoff {
    fn read(keys: &mut Keys, default: u64) -> Backoff {
        Backoff {
            first: keys.dist("backoff").unwrap_or(Dist::Fixed(default)),
            factor: keys.get("factor").unwrap_or(1.0),
            cap: keys.limit("cap"),
            jitter: keys.get("jitter"),
            delays: keys.dists("delays"),
        }
    }
}

pub struct Queue {
    pub is_mailbox: bool,
    pub enabled: bool,
    pub capacity: u64,
    pub max_bytes: u64,
    pub overflow: Overflow,
    pub code: Name,
    pub order: Order,
    pub ttl: u64,
    pub min_remaining: Option<u64>,
    pub acks_before: bool,
    pub lease: u64,
    pub renew: u64,
    pub refuses_late_ack: bool,
    pub max_deliveries: u64,
    pub count_crashes: bool,
    pub max_crashes: u64,
    pub on_crash: Option<OnCrash>,
    pub redeliver_on_lease: bool,
    pub redeliver: Backoff,
    pub dead_letter: Option<Name>,
    pub redrive: bool,
    pub partitions: Option<u64>,
    pub durable: bool,
    pub optional: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Overflow {
    Reject,
    DropOldest,
    Block,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    Fifo,
    Lifo,
    Priority,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnCrash {
    Requeue,
    WaitLease,
    SameReplica,
    Lose,
}

impl Queue {
    fn read(_: Name, mut keys: Keys) -> Queue {
        let mut redeliver = keys.group("redeliver");
        Queue {
            is_mailbox: false,
            enabled: keys.get("enabled").unwrap_or(true),
            capacity: keys.limit("capacity"),
            max_bytes: keys.limit("max_bytes"),
            overflow: keys.get("overflow").unwrap_or(Overflow::Reject),
            code: keys.name("code").unwrap_or(Name::new("rejected")),
            order: keys.get("order").unwrap_or(Order::Fifo),
            ttl: keys.limit("ttl"),
            min_remaining: keys.amount("min_remaining"),
            acks_before: keys.name("ack") == Some(Name::new("before")),
            lease: keys.limit("lease"),
            renew: keys.limit("renew"),
            refuses_late_ack: keys.name("late_ack") == Some(Name::new("refuse")),
            max_deliveries: keys.limit("max_deliveries"),
            count_crashes: keys.get("count_crashes").unwrap_or(true),
            max_crashes: keys.limit("max_crashes"),
            on_crash: keys.get("on_crash"),
            redeliver_on_lease: redeliver.get("lease").unwrap_or(false),
            redeliver: Backoff::read(&mut redeliver, 0),
            dead_letter: keys.name("dead_letter"),
            redrive: keys.get("redrive").unwrap_or(false),
            partitions: keys.amount("partitions"),
            durable: keys.get("durable").unwrap_or(true),
            optional: keys.get("optional").unwrap_or(false),
        }
    }

    fn mailbox(name: Name) -> Queue {
        let plain = Queue::read(name, Keys(Table::new()));
        Queue { is_mailbox: true, acks_before: true, durable: false, ..plain }
    }
}

pub struct Topic {
    pub enabled: bool,
    pub queues: Vec<Name>,
    pub atomic: bool,
}

impl Topic {
    fn read(_: Name, mut keys: Keys) -> Topic {
        Topic {
            enabled: keys.get("enabled").unwrap_or(true),
            queues: keys.names("queues"),
            atomic: keys.get("atomic").unwrap_or(false),
        }
    }
}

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
}

impl Worker {
    fn read(name: Name, mut keys: Keys) -> Worker {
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
            steps: keys.groups("steps").into_iter().map(Step::read).map(Rc::new).collect(),
        }
    }
}

pub struct Step {
    pub name: Name,
    pub enabled: bool,
    pub chance: f64,
    pub guards: Vec<String>,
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
    fn read(mut keys: Keys) -> Step {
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
            on_error: keys.get("on_error").unwrap_or(OnError::Fail),
            verb,
        }
    }
}

pub struct Webhook {
    pub enabled: bool,
    pub dedupe: bool,
    pub spread: u64,
    pub expiry: u64,
    pub subscribed_keys: u64,
    pub subscribed_each: u64,
    pub route: Rc<Route>,
}

impl Webhook {
    fn read(_: Name, mut keys: Keys) -> Webhook {
        let mut subscribed = keys.group("subscribed");
        Webhook {
            enabled: keys.get("enabled").unwrap_or(true),
            dedupe: keys.get("dedupe").unwrap_or(false),
            spread: keys.amount("spread").unwrap_or(0),
            expiry: keys.limit("expiry"),
            subscribed_keys: subscribed.amount("count").unwrap_or(0),
            subscribed_each: subscribed.amount("each").unwrap_or(1),
            route: Route::read(&mut keys),
        }
    }
}

pub struct Fault {
    pub at: Option<Dist>,
    pub every: Option<Dist>,
    pub count: u64,
    pub delay: Dist,
    pub lasts: Option<Dist>,
    /// Each effect with a path that it acts on.
    pub effects: Vec<(Effect, Part)>,
    pub replicas: u64,
    pub factor: f64,
    pub share: f64,
    pub code: Name,
    pub set: Table,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Kill,
    Purge,
    Pause,
    Freeze,
    Cut,
    Slow,
    Error,
    Duplicate,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Source(Name),
    Queue(Name),
    Worker(Name),
    Webhook(Name),
}

impl Fault {
    fn read(_: Name, mut keys: Keys) -> Fault {
        let verbs = [
            ("kill", Effect::Kill),
            ("purge", Effect::Purge),
            ("pause", Effect::Pause),
            ("freeze", Effect::Freeze),
            ("cut", Effect::Cut),
            ("slow", Effect::Slow),
            ("error", Effect::Error),
            ("duplicate", Effect::Duplicate),
        ];
        let mut effects = Vec::new();
        for (verb, effect) in verbs {
            effects.extend(keys.texts(verb).iter().map(|path| (effect, Part::read(path))));
        }
        Fault {
            at: keys.dist("at"),
            every: keys.dist("every"),
            count: keys.limit("count"),
            delay: keys.dist("delay").unwrap_or(Dist::Fixed(0)),
            lasts: keys.dist("for"),
            effects,
            replicas: keys.amount("replicas").unwrap_or(UNLIMITED),
            factor: keys.get("factor").unwrap_or(10.0),
            share: keys.get("share").unwrap_or(1.0),
            code: keys.name("code").unwrap_or(Name::new("error")),
            set: keys.take("set").map(super::keys::table).unwrap_or_default(),
        }
    }
}

impl Part {
    fn read(path: &str) -> Part {
        let (section, name) = path.split_once('.').expect("a section and a name");
        Part::new(section, name)
    }

    pub fn new(section: &str, name: &str) -> Part {
        match section {
            "source" => Part::Source(Name::new(name)),
            "queue" => Part::Queue(Name::new(name)),
            "worker" => Part::Worker(Name::new(name)),
            "webhook" => Part::Webhook(Name::new(name)),
            _ => panic!("the reference lacks faults on a {section}"),
        }
    }
}
