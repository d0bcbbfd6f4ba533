//! What watches a run and acts on it: faults, rules, meters and probes.

use std::sync::Arc;

use super::key::{keyed, words};
use super::{Field, Kind, Parameters, Part, Portion, Value};
pub use crate::metric::Window;
use crate::metric::{Expr, Metric};
use crate::units::*;

pub type Formula = Expr<Metric>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Fault,
    Rule,
    /// A mitigation with `at`.
    Deploy,
}

impl Origin {
    pub fn section(self) -> &'static str {
        match self {
            Origin::Fault => "fault",
            Origin::Rule => "rule",
            Origin::Deploy => "mitigation",
        }
    }
}

/// One assignment made mid-run, to a key that [`changes`](super::Key::changes).
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub part: Part,
    pub field: Field,
    pub to: Setting,
    /// For a distribution that is written by its parameters.
    pub parameters: Option<Parameters>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    Value(Value),
    /// Worked out on each firing, for a numeric key. A null result changes nothing.
    Formula(Formula),
}

keyed! {
    /// A fault, a rule or a deployment. With none of `at`, `every` and `when`, it begins at zero.
    Trigger {
        name: String = String::new(),
        origin: Origin = Origin::Fault,
        /// All must hold. With `every` they are checked at each tick; otherwise at every instant
        /// from `at` on.
        when: Vec<Formula> = Vec::new(),
        changes: Vec<Change> = Vec::new(),
        /// The parts that a deployment attaches. Until then they are absent, and refuse all work.
        adds: Vec<Part> = Vec::new(),
    }
    keys {
        /// A disabled fault or rule does not fire.
        "enabled" enabled: bool = true, Kind::Flag, Next("firing");
        /// When it fires, or first fires if it has `every`. A distribution gives a random time.
        "at" at: Option<Dist> = None, Kind::SpanDist, Fixed;
        /// Repeats it at this interval. With no `at`, it first fires after one interval.
        "every" every: Option<Dist> = None, Kind::SpanDist,
            AtOnce("the current wait is rescaled"), Positive;
        /// The most times that it fires.
        "count" count: u64 = UNLIMITED, Kind::Limit, AtOnce("the times so far count towards it");
        /// How long `when` must stay true before it triggers.
        "window" window: Span = Span::ZERO, Kind::Span, Next("time that `when` becomes true");
        /// The wait between triggering and acting, such as an operator's response time.
        "delay" delay: Dist = Dist::ZERO, Kind::SpanDist, Next("time that it triggers");
        /// How long its effects last. By default they are permanent, except that whatever is killed
        /// restarts.
        "for" lasts: Option<Dist> = None, Kind::SpanDist, Next("firing");
        /// Ramps the numbers in `set` linearly over this long.
        "over" over: Span = Span::ZERO, Kind::Span, Next("firing");
        /// Kills these, with their work in progress. They stay down until `for` has passed and
        /// their own restart time has.
        "kill" kill: Arc<[Part]> = Arc::new([]), Kind::Paths(&["worker", "queue", "host", "supervisor"]),
            Next("firing");
        /// Replaces these workers' replicas. Add `slow` or `error` for a bad release: they affect
        /// only the new replicas.
        "deploy" deploy: Arc<[Part]> = Arc::new([]), Kind::Paths(&["worker"]), Next("firing");
        /// Stops these from taking or giving out new work. Work in progress finishes.
        "pause" pause: Arc<[Part]> = Arc::new([]), Kind::Paths(&["worker", "queue", "host", "source"]),
            Next("firing");
        /// Hangs these: work in progress stops too. Leases and timeouts keep running.
        "freeze" freeze: Arc<[Part]> = Arc::new([]), Kind::Paths(&["worker", "host"]),
            Next("firing");
        /// Deletes their waiting messages, entries or subscriptions. Naming a worker purges its
        /// queue.
        "purge" purge: Arc<[Part]> = Arc::new([]), Kind::Paths(&["queue", "worker", "table", "webhook"]),
            Next("firing");
        /// A network partition. A queue keeps its messages, but accepts and delivers none. A worker
        /// takes nothing, and its mailbox rejects. A link's transfers stall.
        "cut" cut: Arc<[Part]> = Arc::new([]), Kind::Paths(&["queue", "worker", "host", "link"]),
            Next("firing");
        /// Makes their new `work` and `cpu` steps take `factor` times as long.
        "slow" slow: Arc<[Part]> = Arc::new([]), Kind::Paths(&["worker", "host"]),
            Next("firing");
        /// How many times slower.
        "factor" factor: f64 = 10.0, Kind::Number,
            AtOnce("it applies to a fault in progress"), Positive;
        /// Makes `share` of their new runs fail with `code`. A failing run takes the time of its
        /// first `work` or `cpu` step, and does nothing else.
        "error" error: Arc<[Part]> = Arc::new([]), Kind::Paths(&["worker", "host"]),
            Next("firing");
        /// The error code for `error`.
        "code" code: Code = Code::ERROR, Kind::Code, AtOnce("it applies to a fault in progress");
        /// How long a run takes when `error` fails it. Use it for a replica that fails fast.
        "takes" takes: Option<Dist> = None, Kind::SpanDist, AtOnce("it applies to a fault in progress");
        /// Makes these queues store `share` of their new messages twice.
        "duplicate" duplicate: Arc<[Part]> = Arc::new([]), Kind::Paths(&["queue"]),
            Next("firing");
        /// The share for `error` and `duplicate`.
        "share" share: Share = Share::ALL, Kind::Share, AtOnce("it applies to a fault in progress");
        /// Affects only this many replicas of each worker. A share is rounded, to at least one:
        /// `"33%"` of 4 is 1.
        "replicas" replicas: Portion = Portion::Count(UNLIMITED), Kind::Portion, Next("firing"), Positive;
        /// Which replicas those are.
        "pick" pick: Pick = Pick::First, Pick::KIND, Next("firing");
        /// Spares these, for example from `kill = "worker.*"`.
        "except" except: Arc<[Part]> = Arc::new([]),
            Kind::Paths(&["worker", "queue", "host", "supervisor", "source", "link", "table", "webhook"]), Fixed;
    }
    then apply_exceptions;
}

impl Trigger {
    /// Each list of what it acts on, by its key.
    pub fn actions(&self) -> [(&'static str, &[Part]); 9] {
        [
            ("kill", &self.kill),
            ("deploy", &self.deploy),
            ("pause", &self.pause),
            ("freeze", &self.freeze),
            ("purge", &self.purge),
            ("cut", &self.cut),
            ("slow", &self.slow),
            ("error", &self.error),
            ("duplicate", &self.duplicate),
        ]
    }

    fn apply_exceptions(&mut self) {
        let Trigger {
            kill, deploy, pause, freeze, purge, cut, slow, error, duplicate, except, ..
        } = self;
        for parts in [kill, deploy, pause, freeze, purge, cut, slow, error, duplicate] {
            if except.iter().any(|part| parts.contains(part)) {
                *parts = parts.iter().copied().filter(|part| !except.contains(part)).collect();
            }
        }
    }
}

words! {
    Pick { First "first", Random "random" }
    /// How a percentile meter combines a link's two directions: the larger of their percentiles,
    /// the sum of their percentiles, or the percentile of their total.
    Directions { Larger "larger", Sum "sum", Total "total" }
}

/// The price of the usage from `from` up to the next tier.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tier {
    /// In base units, counted from the end of the free allowance.
    pub from: f64,
    pub price: Money,
    /// The base units that `price` buys: 1e9 for `"$0.09/GB"`, 125,000 for `"$38/Mbps"`.
    pub per: f64,
}

keyed! {
    /// A percentile meter prices usage per second; any other prices its total in each period.
    Meter {
        name: String = String::new(),
        /// One formula, or one for each direction of a link. The user's own metrics are spelled out.
        usage: Vec<Formula> = Vec::new(),
        /// In ascending order, the first from zero.
        tiers: Vec<Tier> = Vec::new(),
        /// The usage in each period that is not charged for (`commit` or `free`), in base units.
        free: f64 = 0.0,
        /// When a late mitigation adds it. It charges nothing until then.
        deployed: Option<Time> = None,
    }
    keys {
        /// A disabled meter charges nothing.
        "enabled" enabled: bool = true, Kind::Flag, Fixed;
        /// Bills this percentile of the 5-minute averages, instead of the total.
        "percentile" percentile: Option<f64> = None, Kind::Number, Fixed, Positive;
        /// How a percentile meter combines a link's two directions.
        "direction" directions: Directions = Directions::Larger, Directions::KIND, Fixed;
        /// A fixed charge for each billing period that starts.
        "fee" fee: Money = Money(0), Kind::Money, Fixed;
        /// The billing period.
        "period" period: Span = Span::seconds(30 * 86_400), Kind::Span, Fixed, Positive;
    }
}

/// A metric over part of the run.
#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    /// Its name in the catalog, such as `failed[9m..]`.
    pub name: String,
    /// Never itself a probe or one of the user's own.
    pub metric: Metric,
    pub window: Window,
}

/// A metric from the `[metric]` table.
#[derive(Clone, Debug, PartialEq)]
pub struct Custom {
    pub name: String,
    pub formula: Formula,
    pub dimension: Dimension,
}
