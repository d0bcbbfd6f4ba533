//! Every key that each kind of table takes: those of the plan's key table, and those that only
//! the reader sees.

use std::sync::{LazyLock, OnceLock};

use indexmap::IndexMap;

use crate::plan::*;
use crate::scenario::limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Section {
    Source,
    Queue,
    Topic,
    Worker,
    Supervisor,
    Host,
    Link,
    Resource,
    Table,
    Webhook,
    Meter,
    Fault,
    Rule,
}

impl Section {
    pub const ALL: [Section; 13] = {
        use Section::*;
        [
            Source, Queue, Topic, Worker, Supervisor, Host, Link, Resource, Table, Webhook, Meter,
            Fault, Rule,
        ]
    };
    pub const NAMES: [&str; Section::ALL.len()] = [
        "source",
        "queue",
        "topic",
        "worker",
        "supervisor",
        "host",
        "link",
        "resource",
        "table",
        "webhook",
        "meter",
        "fault",
        "rule",
    ];

    pub fn name(self) -> &'static str {
        Section::NAMES[self as usize]
    }

    pub fn named(name: &str) -> Option<Section> {
        Section::ALL.into_iter().find(|section| section.name() == name)
    }

    pub fn vocabulary(self) -> &'static Vocabulary {
        static ALL: LazyLock<[Vocabulary; Section::ALL.len()]> =
            LazyLock::new(|| Section::ALL.map(component));
        &ALL[self as usize]
    }
}

/// The keys of one kind of table, by their dotted paths.
#[derive(Debug)]
pub struct Vocabulary {
    /// What a message calls the table, such as "a queue".
    pub noun: String,
    pub entries: IndexMap<String, Entry>,
}

#[derive(Debug)]
pub struct Entry {
    pub path: String,
    pub about: &'static str,
    pub form: Form,
    /// `None` for a key that shapes the plan and is not kept in it.
    pub slot: Option<Slot>,
}

/// How a value is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Value(Kind),
    Text,
    /// One text or a list.
    Texts,
    /// A quantity whose unit depends on other keys.
    Amount,
    /// The least and the most of a duration.
    Range,
    Steps,
    /// Named tables that each have steps.
    Operations,
    Tiers,
    /// Components and their keys.
    Overlay,
}

/// Where a key's value goes in the plan.
#[derive(Debug)]
pub struct Slot {
    pub key: Key,
    pub field: Field,
    /// Whether it belongs to the part's route.
    pub routed: bool,
    pub default: Value,
    /// The largest finite value, in base units.
    pub most: f64,
}

impl Entry {
    /// Whether a fault, a rule or a late mitigation may change it.
    pub fn can_change(&self) -> bool {
        self.slot.as_ref().is_some_and(|slot| slot.key.changes())
    }

    /// Whether this is `group`, or a key within it.
    pub fn is_under(&self, group: &str) -> bool {
        self.path.strip_prefix(group).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

type Extra = (&'static str, Form, &'static str);

impl Vocabulary {
    fn new(noun: impl Into<String>) -> Vocabulary {
        Vocabulary { noun: noun.into(), entries: IndexMap::new() }
    }

    fn with(mut self, extras: &[Extra]) -> Vocabulary {
        for &(path, form, about) in extras {
            self.entries.insert(path.into(), Entry { path: path.into(), about, form, slot: None });
        }
        self
    }

    fn with_keys(
        mut self,
        mut part: impl Keyed,
        routed: bool,
        keep: impl Fn(&str) -> bool,
    ) -> Self {
        for (position, key) in part.keys().into_iter().enumerate() {
            for (name, about) in key.names.iter().zip(key.about.split(" | ").cycle()) {
                let path = [key.group, name].join(if key.group.is_empty() { "" } else { "." });
                if keep(&path) {
                    let (field, most) = (Field(position), limits::most(&path, key.kind));
                    let slot = Some(Slot { key, field, routed, default: part.get(field), most });
                    let entry = Entry { path, about, form: Form::Value(key.kind), slot };
                    self.entries.insert(entry.path.clone(), entry);
                }
            }
        }
        self
    }

    fn with_all(self, part: impl Keyed) -> Vocabulary {
        self.with_keys(part, false, |_| true)
    }

    pub fn get(&self, path: &str) -> Option<&Entry> {
        self.entries.get(path)
    }

    pub fn under(&self, group: &str) -> impl Iterator<Item = &Entry> {
        self.entries.values().filter(move |entry| entry.is_under(group))
    }

    /// The key that a plain value written on a group stands for, as in `keys = 200`.
    pub fn shorthand(&self, group: &str) -> Option<&Entry> {
        let key = match group {
            "keys" | "subscribed" | "backlog" | "batch" | "throttle" => "count",
            "group" => "protocol",
            "pollers" => "start",
            "restart" | "redeliver" => "backoff",
            "retry.budget" => "ratio",
            "replay" => "file",
            "hedge" => "after",
            "balance" => "policy",
            "balance.eject" => "errors",
            "liveness" | "readiness" | "startup_probe" | "rollout" | "autoscale" => "enabled",
            _ => return None,
        };
        self.get(&format!("{group}.{key}"))
    }

    /// The keys of a step with this verb.
    pub fn step(verb: Verb) -> &'static Vocabulary {
        static ALL: [OnceLock<Vocabulary>; Verb::ALL.len()] =
            [const { OnceLock::new() }; Verb::ALL.len()];
        ALL[verb as usize].get_or_init(|| step(verb))
    }
}

/// The keys that a step takes whatever its verb, and keeps when its verb is replaced.
pub const GUARDS: [&str; 6] = ["enabled", "chance", "if", "ordered", "parallel", "once"];

fn step(verb: Verb) -> Vocabulary {
    let own: &[&str] = match verb {
        Verb::Work | Verb::Cpu => &["per"],
        Verb::Send => &["fanout", "at_once", "size", "keys"],
        Verb::Call => &["fanout", "at_once", "quorum", "size", "keys"],
        Verb::Transfer => &["direction", "buffer", "size"],
        Verb::Acquire => &["amount", "code", "timeout"],
        Verb::Write => &["append", "size"],
        Verb::Fail => &["final", "retry_after"],
        Verb::Hold | Verb::Leak | Verb::Release | Verb::Read | Verb::Delete => &[],
        Verb::Subscribe | Verb::Unsubscribe | Verb::Done | Verb::Crash => &[],
    };
    let routed = verb.is_routed();
    let word = verb.word();
    let on_step = |key: &str| key == "on_error" || own.contains(&key) || GUARDS.contains(&key);
    Vocabulary::new(format!("a step with `{word}`"))
        .with_keys(Step::default(), false, |key| key == word)
        .with_keys(Route::default(), true, |key| {
            routed && (key == word || verb_named(key).is_none())
        })
        .with_keys(Step::default(), false, on_step)
        .with(STEP)
}

/// The one key of a step that only a late mitigation sets.
pub fn rollout() -> &'static Entry {
    static ALL: LazyLock<Vocabulary> =
        LazyLock::new(|| Vocabulary::new("a step").with_all(Step::default()));
    &ALL.entries["rollout.enabled"]
}

pub fn verb_named(word: &str) -> Option<Verb> {
    Verb::ALL.iter().copied().find(|verb| verb.word() == word)
}

fn component(section: Section) -> Vocabulary {
    let new = Vocabulary::new(format!("a {}", section.name()));
    let vocabulary = match section {
        Section::Source => {
            new.with_all(Source::default()).with(REPLAY).with_keys(Route::default(), true, |_| true)
        }
        Section::Queue => new.with_all(Queue::default()).with(BACKLOG),
        Section::Topic => new.with_all(Topic::default()),
        Section::Worker => new.with_all(Worker::default()).with(WORKER),
        Section::Supervisor => new.with_all(Supervisor::default()),
        Section::Host => new.with_all(Host::default()),
        Section::Link => new.with_all(Link::default()),
        Section::Resource => new.with_all(Resource::default()),
        Section::Table => new.with_all(Table::default()),
        Section::Webhook => {
            new.with_all(Webhook::default())
                .with_keys(Route::default(), true, |key| !["send", "delay"].contains(&key))
        }
        Section::Meter => new.with(METER).with_all(Meter::default()),
        Section::Fault | Section::Rule => new.with_all(Trigger::default()).with(TRIGGER),
    };
    vocabulary.with(ANY_COMPONENT)
}

pub static TOP_LEVEL: LazyLock<Vocabulary> =
    LazyLock::new(|| Vocabulary::new("the top level").with(TOP));
pub static MITIGATION: LazyLock<Vocabulary> =
    LazyLock::new(|| Vocabulary::new("a mitigation").with(MITIGATION_KEYS));
pub static GOAL: LazyLock<Vocabulary> = LazyLock::new(|| Vocabulary::new("`goal`").with(GOAL_KEYS));
pub static SEARCH: LazyLock<Vocabulary> =
    LazyLock::new(|| Vocabulary::new("`search`").with(SEARCH_KEYS));

const SPAN: Form = Form::Value(Kind::Span);
const COUNT: Form = Form::Value(Kind::Count);

#[rustfmt::skip]
mod extras {
    use super::{COUNT, Extra, Form, Kind, SPAN};

    pub const TOP: &[Extra] = &[
        ("title", Form::Text, "The report's heading. The default is the scenario's name."),
        ("about", Form::Text, "A description for the report."),
        ("duration", SPAN, "How much time to simulate. Required."),
        ("seed", COUNT, "The random seed, unless `--seed` gives one. The default is 1."),
        ("format", COUNT, "The version of this format, which is 1."),
        ("measure_from", SPAN, "Leaves items created before this time out of the outcomes and latencies. Use it to skip a warm-up."),
        ("measure_until", SPAN, "Leaves items created from this time on out of the outcomes and latencies."),
        ("set", Form::Texts, "A list of `PATH=VALUE`, applied as `--set` would be."),
        ("manifests", Form::Texts, "Files or folders of Kubernetes YAML, relative to the scenario. A Deployment or StatefulSet gives its keys to the worker of the same name."),
    ];

    pub const ANY_COMPONENT: &[Extra] = &[
        ("like", Form::Text, "Inherits the keys of another component of the same kind."),
        ("preset", Form::Texts, "Starts from a real system's defaults. In a list, later presets override earlier ones."),
        ("about", Form::Text, "A note for whoever reads the file."),
    ];

    pub const REPLAY: &[Extra] = &[
        ("replay.file", Form::Text, "A CSV file of recorded traffic, relative to the scenario."),
        ("replay.rows", Form::Value(Kind::Word(&["events", "counts", "rates", "counter"])), "What a row is: one item, the items in a bucket, the rate in a bucket, or a running total. Required with `replay`."),
        ("replay.time", Form::Text, "The column of times. Needed only if `sim` cannot tell."),
        ("replay.value", Form::Text, "The column of counts, rates or totals. Needed only if `sim` cannot tell."),
        ("replay.size", Form::Text, "The column of sizes."),
        ("replay.key", Form::Text, "The column of keys, which may be any text."),
        ("replay.unit", Form::Texts, "The unit of plain numbers whose header has none: for times (`ms`), values (`/min`) or sizes (`KB`). The defaults are `s`, `/s` and `B`."),
        ("replay.dates", Form::Value(Kind::Word(&["day-first", "month-first"])), "How to read a date such as 01/02/2024."),
        ("replay.decimal", Form::Value(Kind::Word(&["point", "comma"])), "The decimal mark. Needed only if the file is ambiguous."),
        ("replay.bucket", SPAN, "The time that one row covers. The default is the usual gap between rows."),
    ];

    pub const BACKLOG: &[Extra] = &[
        ("backlog.count", COUNT, "Messages already waiting at time zero. Their source is named after the queue, or `NAME-backlog` if that name is taken."),
        ("backlog.size", Form::Value(Kind::BytesDist), "The size of each of those items."),
        ("backlog.keys", COUNT, "How many keys they are spread over."),
    ];

    pub const WORKER: &[Extra] = &[
        ("steps", Form::Steps, "What the worker does with each item, in order."),
        ("startup", Form::Steps, "Steps that each replica runs whenever it starts, before it takes items. An error kills it."),
        ("operation", Form::Operations, "Named endpoints, each with its own `operation.NAME.steps`. They share the replicas and the queue. `call = \"WORKER/NAME\"` picks one."),
        ("manifest", Form::Text, "The Deployment or StatefulSet in `manifests` that describes it, as `NAME` or `NAMESPACE/NAME`. The default is the worker's name."),
    ];

    pub const STEP: &[Extra] = &[
        ("if", Form::Texts, "Conditions that must all be true for the step to run."),
        ("name", Form::Text, "The step's name in paths, conditions and metrics. The default is its position, from 1."),
        ("before", Form::Text, "For an added step: the step that it goes before."),
        ("after", Form::Text, "For an added step: the step that it goes after."),
    ];

    pub const METER: &[Extra] = &[
        ("usage", Form::Text, "What to bill: a metric that adds up over time, such as `link.uplink.bytes`, or an expression of such metrics."),
        ("price", Form::Amount, "The price of usage, such as `\"$0.09/GB\"`, `\"$5/1M\"` or `\"$38/Mbps\"`."),
        ("tiers", Form::Tiers, "Tiered prices instead of `price`: a list of `{ up_to, price }`, counted after the free allowance. The last tier has no `up_to`."),
        ("commit", Form::Amount, "The committed usage that `fee` covers in each period. Only usage above it is charged."),
        ("free", Form::Amount, "A free allowance in each period, in place of `commit`."),
    ];

    pub const TRIGGER: &[Extra] = &[
        ("when", Form::Texts, "Fires when all these conditions are true. With `every`, they are checked only at that interval."),
        ("set", Form::Overlay, "Keys to change. A number may be `\"= EXPRESSION\"`, evaluated each time that it fires."),
    ];

    pub const MITIGATION_KEYS: &[Extra] = &[
        ("about", Form::Text, "A description for the report."),
        ("with", Form::Texts, "Other mitigations to apply first."),
        ("add", Form::Overlay, "New components, and new steps for existing workers."),
        ("set", Form::Overlay, "New values for the keys of existing components and steps."),
        ("at", SPAN, "Rolls the mitigation out at this time, with everything in its `with`. By default it is there from the start."),
        ("what_if", Form::Value(Kind::Flag), "Marks a what-if, such as double traffic. It is reported but not ranked."),
    ];

    pub const GOAL_KEYS: &[Extra] = &[
        ("require", Form::Texts, "Conditions that a variant must meet, such as an SLO."),
        ("minimize", Form::Text, "An expression. Among the variants that meet the goal, the one with the lowest is best."),
        ("maximize", Form::Text, "In place of `minimize`: the highest is best."),
    ];

    pub const SEARCH_KEYS: &[Extra] = &[
        ("faults", Form::Texts, "The kinds of fault to try, such as `kill` and `pause`. The default is all."),
        ("targets", Form::Texts, "Paths such as `worker.api`; by default every component."),
        ("at", Form::Range, "The earliest and latest start of a fault; by default the first half of the run."),
        ("for", Form::Range, "The shortest and longest fault; by default up to a tenth of the run."),
        ("count", COUNT, "The most faults in one run; by default 3."),
    ];
}
pub use extras::ANY_COMPONENT;
use extras::*;
