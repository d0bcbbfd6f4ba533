//! Sending and calling: targets, timeouts, retries and breakers.

use std::sync::Arc;

use super::key::{keyed, words};
use super::{Kind, Lift, Part, Sign};
use crate::metric::MomentKind::{BreakerOpened, TimedOut};
use crate::units::*;

impl Code {
    pub const BUILT_IN: [&str; 6] = ["error", "timeout", "rejected", "down", "crash", "open"];
    pub const ERROR: Code = Code(0);
    pub const TIMEOUT: Code = Code(1);
    /// A full queue's answer.
    pub const REJECTED: Code = Code(2);
    /// The target is dead, disabled or cut off.
    pub const DOWN: Code = Code(3);
    /// The callee died during the call.
    pub const CRASH: Code = Code(4);
    /// The caller's own breaker is open.
    pub const OPEN: Code = Code(5);
}

words! {
    Jitter { None "none", Full "full", Equal "equal" }
    /// What has a retry budget and a breaker of its own.
    Scope { Shared "shared", Replica "replica", Key "key" }
}

keyed! {
    /// The waits between tries. `retry`, `redeliver` and `restart` all take these keys.
    Backoff {}
    keys {
        /// The first wait.
        "backoff" first: Dist = Dist::ZERO, Kind::SpanDist, Next("wait");
        /// Each wait is this many times the one before.
        "factor" factor: f64 = 1.0, Kind::Number, Next("wait"), Positive;
        /// The longest wait, before jitter.
        "cap" cap: Span = Span::FOREVER, Kind::Span, Next("wait");
        /// `full` draws from zero to the wait; `equal` from half of it.
        "jitter" jitter: Jitter = Jitter::None, Jitter::KIND, Next("wait");
        /// Each wait in turn, in place of `backoff` and `factor`. The last one repeats.
        "delays" delays: Option<Arc<[Dist]>> = None, Kind::SpanDists, Next("wait");
    }
}

keyed! {
    /// How a source, step or webhook hands an item on. Its keys are written on its owner.
    Route {
        owner: Part = Part::Source(SourceId(0)),
        /// Whether it is a `call`, which waits for the outcome. A call never goes to a topic or a
        /// webhook's subscribers: for those it ends, like a `send`, once they accept.
        waits: bool = false,
    }
    keys {
        /// Hands the item to this, and goes on once it is accepted. A list is taken in turn. | Hands
        /// the item to this, and waits for the outcome. A list is taken in turn.
        "send" | "call" targets: Arc<[Part]> = Arc::new([]), Kind::Names(&["queue", "topic", "webhook"]),
            Next("attempt");
        /// The host that the sender is connected to. It waits while that host blocks publishers, and
        /// while that host or the target is down. With none, it is blocked by the target's own host.
        "via" via: Option<HostId> = None, Kind::Name(&["host"]), Next("offer to the target");
        /// How long each attempt may wait. The callee's work goes on regardless.
        "timeout" timeout: Span = Span::FOREVER, Kind::Span, Next("attempt")
            => Lift::limit("unlimited", Sign::Moments(&[TimedOut]));
        /// Attempts in all, the first included.
        "retry.attempts" attempts: u64 = 1, Kind::Limit, Next("failed attempt"), Positive
            => Lift::amplifier("1", Sign::Retries);
        /// The error codes to retry; by default every error and timeout.
        "retry.on" retry_on: Option<Arc<[Code]>> = None, Kind::Codes, Next("failed attempt");
        /// A retry spends one token, and each first attempt earns this share of one.
        "retry.budget.ratio" budget_ratio: Option<Share> = None, Kind::Share, Next("attempt");
        /// The most tokens that the budget holds. It starts full.
        "retry.budget.tokens" budget_tokens: u64 = 10, Kind::Count,
            AtOnce("the tokens that are spent stay spent"), Positive;
        /// No retry is made while failed attempts so far exceed this share of first attempts.
        "retry.max_errors" max_errors: Option<Share> = None, Kind::Share, Next("failed attempt");
        /// The share of failed attempts at which the breaker opens. While open, attempts fail at
        /// once with the code `open`.
        "breaker.errors" breaker_errors: Option<Share> = None, Kind::Share,
            Next("attempt"), Positive
            => Lift::limit("none", Sign::Moments(&[BreakerOpened])).resetting(&["breaker.window", "breaker.min_calls", "breaker.open"]);
        /// The span over which that share is taken.
        "breaker.window" breaker_window: Span = Span::seconds(10), Kind::Span,
            Next("attempt"), Positive;
        /// The fewest attempts in the window that can open it.
        "breaker.min_calls" breaker_min_calls: u64 = 10, Kind::Count, Next("attempt"), Positive;
        /// How long it stays open before it lets one trial attempt through.
        "breaker.open" breaker_open: Span = Span::seconds(30), Kind::Span,
            Next("attempt"), Positive;
        /// Whether the budget and breaker are `shared`, or kept for each `replica` or `key`.
        "scope" scope: Scope = Scope::Shared, Scope::KIND, Fixed;
    }
    group retry: Backoff = Backoff::default();
}
