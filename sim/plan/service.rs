//! The keys of a worker that is run as a service: its operations, balancer, CPU, probes, rollout
//! and autoscaler.

use super::key::{keyed, words};
use super::{Kind, Lift, Program, Sign};
use crate::metric::MomentKind::*;
use crate::units::*;

/// One of a worker's further lists of steps, which a sender chooses by its name.
#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    pub worker: WorkerId,
    pub name: OperationName,
    pub steps: Program,
}

words! {
    Policy {
        Shared "shared", RoundRobin "round-robin", Random "random", LeastBusy "least-busy",
        TwoChoices "two-choices", Key "key",
    }
    ProbeKind { Startup "startup_probe", Liveness "liveness", Readiness "readiness" }
}

keyed! {
    Balance {}
    keys {
        /// How the load balancer picks a replica. With any policy but `shared`, each replica has its
        /// own queue.
        "policy" policy: Policy = Policy::Shared, Policy::KIND,
            AtOnce("waiting calls move to the queues now in use");
        /// How long the balancer takes to notice that a replica has gone or is ready.
        "lag" lag: Span = Span::ZERO, Kind::Span, Next("replica that goes or comes")
            => Lift::limit("0s", Sign::Moments(&[Misrouted]));
        /// Outlier detection: ejects a replica after this many errors in a row.
        "eject.errors" eject_errors: Option<u64> = None, Kind::Count, Next("error"), Positive
            => Lift::limit("none", Sign::Moments(&[Ejected])).resetting(&["balance.eject.for", "balance.eject.most"]);
        /// How long an ejected replica stays out.
        "eject.for" eject_for: Span = Span::seconds(30), Kind::Span, Next("ejection"), Positive;
        /// The largest share of the replicas that may be out at once.
        "eject.most" eject_most: Share = Share::ALL, Kind::Share, Next("ejection");
    }
}

keyed! {
    Cpu {}
    keys {
        /// The cores of one replica, which its `cpu` steps share equally. An event loop or a global
        /// interpreter lock is 1.
        "cores" cores: Option<f64> = None, Kind::Cores, AtOnce("it applies to running steps"), Positive
            => Lift::limit("none", Sign::Moments(&[CpuShared]));
        /// The CPU limit. At `"500m"`, a replica may use 50 ms in every 100 ms, and is then throttled
        /// until the next period.
        "limit" limit: Option<f64> = None, Kind::Cores,
            AtOnce("what the period has used counts towards it"), Positive
            => Lift::limit("none", Sign::Moments(&[Throttled]));
        /// The CPU request, against which utilisation is measured. The default is the limit, or else
        /// the cores.
        "request" request: Option<f64> = None, Kind::Cores, AtOnce("it applies from then on"), Positive;
    }
}

impl Cpu {
    /// The cores that count as full use.
    pub fn reference(&self) -> Option<f64> {
        self.request.or(self.limit).or(self.cores)
    }
}

keyed! {
    /// `liveness`, `readiness` and `startup_probe` all take these keys.
    HealthCheck {}
    keys {
        /// Giving any of the probe's keys switches it on.
        "enabled" enabled: bool = false, Kind::Flag, AtOnce("probing begins, or ends as if it had passed")
            => Lift::limit("false", Sign::Moments(&[RestartedByProbe, Unready]));
        /// The time between probes, counted from the replica's start.
        "every" every: Span = Span::seconds(10), Kind::Span, Next("probe"), Positive;
        /// How long a probe may wait for its answer.
        "timeout" timeout: Span = Span::SECOND, Kind::Span, Next("probe"), Positive;
        /// How many probes in a row must fail.
        "failures" failures: u64 = 3, Kind::Count, Next("probe that fails"), Positive;
        /// The initial delay: no probe runs until this long after the replica starts.
        "delay" delay: Span = Span::ZERO, Kind::Span, Next("probe");
        /// The operation that the probe calls. With none, the probe needs a free slot but takes no
        /// time.
        "operation" operation: Option<OperationName> = None, Kind::Operation, Next("probe");
    }
}

/// So many, or a share of all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Portion {
    Count(u64),
    Share(Share),
}

impl Portion {
    pub fn of(self, all: u64, round: fn(f64) -> f64) -> u64 {
        match self {
            Portion::Count(count) => count,
            // To a millionth first, so that 10% of 30 is not a hair above 3.
            Portion::Share(Share(share)) => round((share * all as f64 * 1e6).round() / 1e6) as u64,
        }
    }
}

keyed! {
    RollingUpdate {}
    keys {
        /// Giving any `rollout` key switches it on. Without it, a deploy stops every replica at once.
        "enabled" enabled: bool = false, Kind::Flag, AtOnce("it applies to a deploy in progress");
        /// Kubernetes' `maxSurge`: extra replicas allowed during a deploy. A share is rounded up: 25%
        /// of 10 is 3.
        "surge" surge: Portion = Portion::Share(Share(0.25)), Kind::Portion,
            AtOnce("it applies to a deploy in progress");
        /// Kubernetes' `maxUnavailable`: how many replicas may be missing. A share is rounded down:
        /// 25% of 10 is 2.
        "unavailable" unavailable: Portion = Portion::Share(Share(0.25)), Kind::Portion,
            AtOnce("it applies to a deploy in progress");
    }
}

impl RollingUpdate {
    /// The surge and the unavailable among this many replicas. They are never both zero.
    pub fn bounds(&self, replicas: u64) -> (u64, u64) {
        match (self.surge.of(replicas, f64::ceil), self.unavailable.of(replicas, f64::floor)) {
            (0, 0) => (0, 1),
            (surge, unavailable) => (surge, unavailable.min(replicas)),
        }
    }
}

/// What an autoscaler watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Cpu,
    Slots,
    Expression(SignalId),
}

keyed! {
    Autoscale {}
    keys {
        /// Giving any `autoscale` key switches it on.
        "enabled" enabled: bool = false, Kind::Flag, AtOnce("once off, `replicas` holds again");
        /// What to scale on: CPU utilisation, slot utilisation, or an expression such as a queue's
        /// depth.
        "on" on: Signal = Signal::Cpu, Kind::Signal, Next("check");
        /// The utilisation to aim for, or the expression's value for each replica.
        "target" target: f64 = 0.8, Kind::Quantity, Next("check"), Positive;
        /// The fewest replicas.
        "min" min: u64 = 1, Kind::Count, AtOnce("replicas start");
        /// The most replicas. Required.
        "max" max: u64 = UNLIMITED, Kind::Limit, AtOnce("replicas scale in"), Positive
            => Lift::limit("unlimited", Sign::Moments(&[AtMaxReplicas]));
        /// The time between the autoscaler's checks.
        "every" every: Span = Span::seconds(15), Kind::Span,
            AtOnce("the next check is at a multiple of it"), Positive;
        /// The autoscaler does nothing while the metric is within this share of the target.
        "tolerance" tolerance: Share = Share(0.1), Kind::Share, Next("check");
        /// The scale-down stabilisation window: it keeps the highest count that it wanted within this
        /// long.
        "down_window" down_window: Span = Span::seconds(300), Kind::Span, Next("check");
    }
}
