//! What a worker does with each item.

use std::sync::LazyLock;

use super::key::{keyed, words};
use super::{Field, Keyed, Kind, Lift, Sign};
use crate::units::*;

words! {
    Verb {
        Work "work", Send "send", Call "call", Transfer "transfer", Hold "hold",
        Acquire "acquire", Release "release", Read "read", Write "write", Delete "delete",
        Subscribe "subscribe", Unsubscribe "unsubscribe", Done "done", Fail "fail", Crash "crash",
    }
    OnError { Fail "fail", Continue "continue", Crash "crash" }
    Direction { In "in", Out "out" }
}

impl Verb {
    /// Whether it hands the item on, and so has a route.
    pub fn is_routed(self) -> bool {
        self.sections().contains(&"queue")
    }

    /// Whether it looks the item's key up in a table, and so hits or misses.
    pub fn looks_up(self) -> bool {
        self.sections().contains(&"table")
    }

    pub fn ends_the_run(self) -> bool {
        match self {
            Verb::Done | Verb::Fail | Verb::Crash => true,
            Verb::Work | Verb::Send | Verb::Call | Verb::Transfer | Verb::Hold => false,
            Verb::Acquire | Verb::Release | Verb::Read | Verb::Write | Verb::Delete => false,
            Verb::Subscribe | Verb::Unsubscribe => false,
        }
    }

    /// The sections whose components it acts on.
    pub fn sections(self) -> &'static [&'static str] {
        match self {
            Verb::Send | Verb::Call => &["queue", "topic", "webhook"],
            Verb::Transfer => &["link"],
            Verb::Acquire | Verb::Release => &["resource"],
            Verb::Read | Verb::Write | Verb::Delete => &["table"],
            Verb::Subscribe | Verb::Unsubscribe => &["webhook"],
            Verb::Work | Verb::Hold | Verb::Done | Verb::Fail | Verb::Crash => &[],
        }
    }
}

/// Consecutive steps of a plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Program {
    pub start: StepId,
    pub end: StepId,
}

impl Program {
    pub fn of(step: StepId) -> Program {
        Program { start: step, end: StepId(step.0 + 1) }
    }

    pub fn contains(self, step: StepId) -> bool {
        (self.start..self.end).contains(&step)
    }

    pub fn steps(self) -> impl Iterator<Item = StepId> {
        (self.start.0..self.end.0).map(StepId)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    pub time: Dist,
    /// The size that takes that long, as in `"70ms/MB"`.
    pub each: Option<Bytes>,
}

/// What the time of a `work` step is multiplied by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Per {
    Size,
    /// The bytes that the table holds for the item's key.
    Table(TableId),
    /// The runs in progress on the replica, this one included.
    Concurrency,
}

/// One condition of a step's `if`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    pub test: Test,
    pub negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    /// The step with this [`Step::flag`] ran and ended so. A hit and a miss are also `Ok`.
    Step(u8, Outcome),
    From(SourceId),
    /// The item's size is in this range, both ends included.
    Size(Bytes, Bytes),
    /// `stale`: a webhook delivered it under a subscription that is not its key's newest.
    Stale,
    /// `batch.first`: it is the first item of its poll.
    FirstOfBatch,
    /// `redelivered`: this is not the copy's first delivery.
    Redelivered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    Error,
    Hit,
    Miss,
}

/// How many of a worker's steps other steps' guards may refer to.
pub const MAX_FLAGS: u8 = 32;

keyed! {
    /// Only the keys that belong to its verb mean anything.
    Step {
        /// As written, or else its position in the base file, from 1. Random draws are keyed by it.
        /// Two steps share a name where a late mitigation replaces one's verb or guards.
        name: String = String::new(),
        worker: WorkerId = WorkerId(0),
        verb: Verb = Verb::Work,
        /// For `send` and `call`.
        route: RouteId = RouteId(0),
        /// All must hold.
        guards: Vec<Guard> = Vec::new(),
        /// Where its outcome is kept, if a guard refers to it; below [`MAX_FLAGS`].
        flag: Option<u8> = None,
        /// Whether it is both switched on and rolled out.
        enabled: bool = true,
    }
    keys {
        /// A disabled step is skipped.
        "enabled" switched_on: bool = true, Kind::Flag, Next("run that comes to the step");
        /// The share of runs that take the step.
        "chance" chance: Share = Share::ALL, Kind::Share, Next("run that comes to the step");
        /// Whether an error fails the run, is passed over, or crashes the replica.
        "on_error" on_error: OnError = OnError::Fail, OnError::KIND, Next("error");
        /// Counts items that come here after a younger item of their key as `out_of_order`.
        "ordered" ordered: bool = false, Kind::Flag, Next("run that comes to the step");
        /// Keeps the slot busy for this long.
        "work" work: Work = Work { time: Dist::ZERO, each: None }, Kind::Work,
            Next("run that comes to the step");
        /// What `work` grows with. A time per size grows with the item's size by default.
        "per" per: Option<Per> = None, Kind::Per, Next("run that comes to the step");
        /// Sends or calls this many times in turn, each a stage of its own.
        "fanout" fanout: u64 = 1, Kind::Count,
            AtOnce("a step under way makes that many in all"), Positive;
        /// The size to hand on, move or store, in place of the item's own.
        "size" size: Option<Dist> = None, Kind::BytesDist, Next("request, transfer or write");
        /// Hands the item on under a new key, drawn from this many.
        "keys" keys: Option<u64> = None, Kind::Count, Next("request"), Positive;
        /// Moves the item's size over this link.
        "transfer" link: LinkId = LinkId(0), Kind::Name(&["link"]),
            Next("run that comes to the step");
        /// The direction of the transfer.
        "direction" direction: Direction = Direction::In, Direction::KIND,
            Next("run that comes to the step");
        /// How much of the transfer stays in memory until the item's last step.
        "buffer" buffer: Bytes = Bytes::ZERO, Kind::Buffer, Next("run that comes to the step");
        /// Takes this much memory until the item's last step.
        "hold" hold: Dist = Dist::ZERO, Kind::BytesDist, Next("run that comes to the step");
        /// Takes one unit of this resource, and waits if there is none. | Gives back one unit of
        /// this resource.
        "acquire" | "release" resource: ResourceId = ResourceId(0), Kind::Name(&["resource"]),
            Next("run that comes to the step");
        /// How long `acquire` waits.
        "timeout" patience: Span = Span::FOREVER, Kind::Span, Next("run that comes to the step")
            => Lift::limit("unlimited", Sign::Metrics(&["errors"]));
        /// Looks up the item's entry in this table, as a hit or a miss. | Stores the item's entry in
        /// this table; a hit if it had one. | Removes the item's entry from this table.
        "read" | "write" | "delete" table: TableId = TableId(0), Kind::Name(&["table"]),
            Next("run that comes to the step");
        /// Makes `write` add the item's size to the entry, where it would replace it.
        "append" append: bool = false, Kind::Flag, Next("run that comes to the step");
        /// Adds a subscription for the item's key. | Ends the subscription that delivered the item
        /// (with none, the key's oldest).
        "subscribe" | "unsubscribe" webhook: WebhookId = WebhookId(0), Kind::Name(&["webhook"]),
            Next("run that comes to the step");
        /// Ends the run well. `false` skips the step. | Kills the replica. `false` skips the step.
        "done" | "crash" armed: bool = true, Kind::Flag, Next("run that comes to the step");
        /// Ends the run with this error code.
        "fail" code: Code = Code::ERROR, Kind::Code, Next("run that comes to the step");
        /// Forbids a retry or redelivery after `fail`.
        "final" is_final: bool = false, Kind::Flag, Next("run that comes to the step");
    }
    group rollout: Rollout = Rollout::default();
    then derive_enabled;
}

impl Step {
    pub fn per_field() -> Field {
        static FIELD: LazyLock<Option<usize>> =
            LazyLock::new(|| Step::default().keys().iter().position(|key| key.kind == Kind::Per));
        Field(FIELD.expect("a step has `per`"))
    }

    /// Whether `work` can grow with `per`: a size needs a time per size, and a count a plain time.
    pub fn per_fits(&self) -> bool {
        self.per.is_none_or(|per| (per == Per::Concurrency) == self.work.each.is_none())
    }

    /// What the time of `work` is multiplied by.
    pub fn scale(&self) -> Option<Per> {
        self.per.filter(|_| self.per_fits()).or(self.work.each.map(|_| Per::Size))
    }

    /// Whether it runs only if a table had the item's entry.
    pub fn follows_hit(&self) -> bool {
        self.guards.iter().any(|guard| match guard.test {
            Test::Step(_, Outcome::Hit) => !guard.negated,
            Test::Step(_, Outcome::Miss) => guard.negated,
            _ => false,
        })
    }

    fn derive_enabled(&mut self) {
        self.enabled = self.switched_on && self.rollout.enabled;
    }
}

keyed! {
    /// A late mitigation's switch on a step, apart from the one that faults and rules turn.
    Rollout {}
    keys {
        /// Off before the step is added, and once it is removed or replaced.
        "enabled" enabled: bool = true, Kind::Flag, Next("run that comes to the step");
    }
}
