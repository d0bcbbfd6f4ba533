//! Every metric: its name, what it measures, and how it behaves over a window of time.

use crate::units::*;

/// One figure of one run, with its names resolved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Metric {
    /// For one source, or for all that are not `background`.
    Items(Option<SourceId>, ItemStat),
    Run(RunStat),
    Queue(QueueId, QueueStat),
    Topic(TopicId, TopicStat),
    Worker(WorkerId, WorkerStat),
    /// Runs that ended with this error code.
    WorkerErrors(WorkerId, Code),
    Operation(OperationId, OperationStat),
    /// Summed over the worker's steps that share this one's name.
    Step(StepId, StepStat),
    Supervisor(SupervisorId, SupervisorStat),
    Host(HostId, HostStat),
    Link(LinkId, LinkStat),
    Resource(ResourceId, ResourceStat),
    Table(TableId, TableStat),
    Webhook(WebhookId, WebhookStat),
    Meter(MeterId, MeterStat),
    Trigger(TriggerId, TriggerStat),
    Probe(ProbeId),
    Custom(CustomId),
}

/// What a metric means over a window of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// It accumulates; a window gives the increase.
    Total,
    /// It holds at an instant; a window gives the value at its end.
    Level,
    /// The highest level; a window gives the highest within it.
    Peak,
    /// One total divided by another; a window divides their increases.
    Mean,
    /// A statistic of latency; a window covers the items completed within it.
    Latency,
}

/// The description of a metric, apart from the component that it belongs to.
#[derive(Clone, Copy, Debug)]
pub struct Stat {
    pub name: &'static str,
    pub dimension: Dimension,
    pub shape: Shape,
    pub about: &'static str,
}

impl Stat {
    /// For a [`Shape::Latency`]: its percentile in thousandths, unless it is the mean.
    pub fn thousandths(self) -> Option<u64> {
        let ranks =
            [("p50", 500), ("p90", 900), ("p95", 950), ("p99", 990), ("p999", 999), ("max", 1000)];
        ranks.into_iter().find(|(rank, _)| self.name.ends_with(rank)).map(|(_, rank)| rank)
    }
}

impl Metric {
    /// `None` for probes and the user's own metrics, which the plan describes.
    pub fn stat(self) -> Option<Stat> {
        Some(match self {
            Metric::Items(_, stat) => stat.describe(),
            Metric::Run(stat) => stat.describe(),
            Metric::Queue(_, stat) => stat.describe(),
            Metric::Topic(_, stat) => stat.describe(),
            Metric::Worker(_, stat) => stat.describe(),
            Metric::WorkerErrors(..) => WorkerStat::Errors.describe(),
            Metric::Operation(_, stat) => stat.describe(),
            Metric::Step(_, stat) => stat.describe(),
            Metric::Supervisor(_, stat) => stat.describe(),
            Metric::Host(_, stat) => stat.describe(),
            Metric::Link(_, stat) => stat.describe(),
            Metric::Resource(_, stat) => stat.describe(),
            Metric::Table(_, stat) => stat.describe(),
            Metric::Webhook(_, stat) => stat.describe(),
            Metric::Meter(_, stat) => stat.describe(),
            Metric::Trigger(_, stat) => stat.describe(),
            Metric::Probe(_) | Metric::Custom(_) => return None,
        })
    }
}

/// Where the time of an item is taken to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// When all its work is done.
    Latency,
    /// When its source has its answer.
    Response,
}

impl ItemStat {
    /// For a [`Shape::Latency`]: what it times, and the percentile in thousandths unless it is the
    /// mean.
    pub fn timing(self) -> Option<(Timing, Option<u64>)> {
        use ItemStat::*;
        use Timing::{Latency, Response};
        Some(match self {
            LatencyMean => (Latency, None),
            LatencyP50 => (Latency, Some(500)),
            LatencyP90 => (Latency, Some(900)),
            LatencyP95 => (Latency, Some(950)),
            LatencyP99 => (Latency, Some(990)),
            LatencyP999 => (Latency, Some(999)),
            LatencyMax => (Latency, Some(1000)),
            ResponseMean => (Response, None),
            ResponseP50 => (Response, Some(500)),
            ResponseP90 => (Response, Some(900)),
            ResponseP95 => (Response, Some(950)),
            ResponseP99 => (Response, Some(990)),
            ResponseP999 => (Response, Some(999)),
            ResponseMax => (Response, Some(1000)),
            _ => return None,
        })
    }
}

macro_rules! stats {
    ($($(#[$doc:meta])* $group:ident {
        $($variant:ident $name:literal $dimension:ident $shape:ident $about:literal,)*
    })*) => {
        /// The names in each group. One owner has all of a group's, or its first few.
        pub const STAT_NAMES: &[&[&str]] = &[$(&[$($name),*]),*];
    $(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $group {
            $(#[doc = $about] $variant,)*
        }

        impl $group {
            pub const ALL: &[$group] = &[$($group::$variant),*];

            pub fn describe(self) -> Stat {
                match self {
                    $($group::$variant => Stat {
                        name: $name,
                        dimension: Dimension::$dimension,
                        shape: Shape::$shape,
                        about: $about,
                    },)*
                }
            }
        }
    )*};
}

stats! {
    /// What became of items. Named alone for the totals, or after `source.NAME.`.
    ItemStat {
        Offered "offered" COUNT Total "Items that the sources created.",
        Completed "completed" COUNT Total "Items whose work is all done.",
        Failed "failed" COUNT Total "Items that ended in an error: the source got one, or a worker hit one that nothing retries.",
        Lost "lost" COUNT Total "Items that were accepted, and then vanished before their work was done.",
        LostCrash "lost.crash" COUNT Total "Lost when a replica, queue or host died.",
        LostOverflow "lost.overflow" COUNT Total "Lost from a full queue.",
        LostExpiry "lost.expiry" COUNT Total "Lost to a TTL, to load shedding, or when an idle queue was deleted.",
        LostPurge "lost.purge" COUNT Total "Lost when a queue was purged.",
        LostRefused "lost.refused" COUNT Total "Lost because a refused `send` was ignored, or a topic had no queue.",
        LostWebhook "lost.webhook" COUNT Total "Webhook events for which no delivery succeeded.",
        LostDiscarded "lost.discarded" COUNT Total "Discarded after their last delivery.",
        DeadLettered "dead_lettered" COUNT Total "Items set aside after their last allowed delivery.",
        Pending "pending" COUNT Level "Items still in the system.",
        PendingMax "pending.max" COUNT Peak "The most items pending at once.",
        PendingOldest "pending.oldest" TIME Level "The age of the oldest pending item; null with none.",
        Duplicates "duplicates" COUNT Total "Times that finished work was done again, not counting `duplicates.spared`.",
        DuplicatesSpared "duplicates.spared" COUNT Total "Repeats that deduplication caught: a table hit led to a `done` step.",
        OutOfOrder "out_of_order" COUNT Total "Items that reached an `ordered` step after a newer item with the same key.",
        Attempts "attempts" COUNT Total "Sends and calls made by sources, retries included, over the whole run.",
        Timeouts "timeouts" COUNT Total "Attempts by sources that timed out, over the whole run.",
        Throughput "throughput" RATE Mean "`completed` per second of measured time.",
        LatencyMean "latency.mean" TIME Latency "Mean time from an item's creation until all its work is done; null if none completed.",
        LatencyP50 "latency.p50" TIME Latency "Median latency.",
        LatencyP90 "latency.p90" TIME Latency "90th percentile of latency.",
        LatencyP95 "latency.p95" TIME Latency "95th percentile of latency.",
        LatencyP99 "latency.p99" TIME Latency "99th percentile of latency.",
        LatencyP999 "latency.p999" TIME Latency "99.9th percentile of latency.",
        LatencyMax "latency.max" TIME Latency "The longest latency.",
        ResponseMean "response.mean" TIME Latency "Mean time that the source waited for its call to succeed or its send to be accepted; null if none did.",
        ResponseP50 "response.p50" TIME Latency "Median response time.",
        ResponseP90 "response.p90" TIME Latency "90th percentile of response time.",
        ResponseP95 "response.p95" TIME Latency "95th percentile of response time.",
        ResponseP99 "response.p99" TIME Latency "99th percentile of response time.",
        ResponseP999 "response.p999" TIME Latency "99.9th percentile of response time.",
        ResponseMax "response.max" TIME Latency "The longest response time.",
    }

    /// Figures of the run as a whole.
    RunStat {
        Cost "cost" MONEY Total "The sum of the meters; null with no meter.",
        CostUnpadded "cost.unpadded" MONEY Level "Like `cost`, but percentile meters use their `projected` bill, so that a short run does not look free.",
        CostProjected "cost.projected" MONEY Level "The bill if this traffic continued to the end of the longest billing period.",
        Deadlocked "deadlocked" COUNT Level "Slots that wait for something that can never come.",
        TimeToDetect "time_to_detect" TIME Level "From the first fault, kill, failure or loss to the next firing of a `when` rule.",
        TimeToRecover "time_to_recover" TIME Level "From the end of the last fault until the backlog is back to normal and nothing more fails; null if that never happens.",
        Elapsed "time" TIME Total "Simulated time so far.",
    }

    QueueStat {
        Sends "sends" COUNT Total "Messages accepted.",
        Rejected "rejected" COUNT Total "Messages rejected, because the queue was full or down.",
        Deliveries "deliveries" COUNT Total "Deliveries to a replica, including prefetched messages.",
        Redeliveries "redeliveries" COUNT Total "Deliveries of a message after its first.",
        Acks "acks" COUNT Total "Acknowledgements accepted.",
        Dropped "dropped" COUNT Total "Messages dropped because the queue was full.",
        Cancelled "cancelled" COUNT Total "Calls dropped before they ran, because their caller had gone.",
        Expired "expired" COUNT Total "Messages removed by the TTL, by load shedding or by idle expiry.",
        Lost "lost" COUNT Total "Messages destroyed while they waited, for any reason.",
        DeadLettered "dead_lettered" COUNT Total "Messages that used up their deliveries.",
        LeasesExpired "leases_expired" COUNT Total "Leases that ran out.",
        EmptyPolls "empty_polls" COUNT Total "Polls that took nothing.",
        Requests "requests" COUNT Total "Sends, receives, acknowledgements and empty polls, as `request` counts them.",
        Rebalances "rebalances" COUNT Total "Rebalances of its consumer group, after it first formed.",
        Delayed "delayed" COUNT Level "Scheduled messages that are not yet due.",
        Depth "depth" COUNT Level "Messages waiting.",
        DepthMax "depth.max" COUNT Peak "The greatest depth.",
        DepthMean "depth.mean" COUNT Mean "Depth averaged over time.",
        InFlight "in_flight" COUNT Level "Messages that are delivered and not finished (even if acknowledged), or are waiting out a backoff.",
        Bytes "bytes" BYTES Level "The total size of the waiting messages.",
        Age "age" TIME Level "How long the oldest waiting message has waited; zero with none.",
    }

    TopicStat {
        Sends "sends" COUNT Total "Publishes, leaving out attempts that were blocked or refused as a whole.",
    }

    WorkerStat {
        Runs "runs" COUNT Total "Runs started. A run is one pass through the steps, for one item or batch.",
        Finished "finished" COUNT Total "Runs that ended with no error.",
        Errors "errors" COUNT Total "Runs that ended in an error; `errors.CODE` counts one code.",
        Duplicates "duplicates" COUNT Total "Runs that repeated finished work, including those that deduplication caught.",
        Wasted "wasted" COUNT Total "Runs whose result was not used: the caller had gone, the item had failed, or the acknowledgement was refused.",
        Kills "kills" COUNT Total "Replica deaths of any cause.",
        MemoryKills "kills.memory" COUNT Total "Replica deaths at a memory limit.",
        Replicas "replicas" COUNT Level "The number of replicas asked for.",
        ReplicasMax "replicas.max" COUNT Peak "The most replicas asked for.",
        ReplicasUp "replicas.up" COUNT Level "Replicas alive and past their start-up.",
        ReplicaTime "replica_time" TIME Total "Replica-hours to bill: time summed over replicas, including restarting and draining ones.",
        Busy "busy" COUNT Level "Runs in progress.",
        BusyTime "busy_time" TIME Total "Time summed over runs.",
        Utilization "utilization" COUNT Mean "The share of slot time in use, on replicas that are up; null with unlimited concurrency.",
        Memory "memory" BYTES Level "The memory limit of one replica; null with none.",
        MemoryMax "memory.max" BYTES Peak "The most memory that one replica used.",
        Cancelled "cancelled" COUNT Total "Runs stopped because their caller had gone.",
        ReplicasReady "replicas.ready" COUNT Level "Replicas that are up, have passed their probes and are not stopping.",
        Stops "stops" COUNT Total "Graceful stops begun, those of scaling in included.",
        StopsDeploy "stops.deploy" COUNT Total "Replicas stopped by a deploy.",
        StopsProbe "stops.probe" COUNT Total "Replicas restarted by a liveness or start-up probe.",
        StopsRecycle "stops.recycle" COUNT Total "Replicas replaced after their `recycle` runs.",
        CpuTime "cpu_time" TIME Total "Time on a core, summed over `cpu` steps.",
        CpuUtilization "cpu.utilization" COUNT Mean "CPU in use as a share of `cpu.request`, on replicas that are up; null with no request, limit or cores.",
        ThrottledTime "throttled_time" TIME Total "Time for which `cpu.limit` halted steps, summed over replicas.",
        ResponseMean "response.mean" TIME Latency "Mean time from arriving in the queue to the end of the run, including failed runs; null with none.",
        ResponseP50 "response.p50" TIME Latency "Median response time.",
        ResponseP90 "response.p90" TIME Latency "90th percentile of response time.",
        ResponseP95 "response.p95" TIME Latency "95th percentile of response time.",
        ResponseP99 "response.p99" TIME Latency "99th percentile of response time.",
        ResponseP999 "response.p999" TIME Latency "99.9th percentile of response time.",
        ResponseMax "response.max" TIME Latency "The longest response time.",
    }

    /// Named after `worker.NAME.operation.OPERATION.`.
    OperationStat {
        Runs "runs" COUNT Total "Runs started. A run is one pass through the steps, for one item or batch.",
        Finished "finished" COUNT Total "Runs that ended with no error.",
        Errors "errors" COUNT Total "Runs that ended in an error.",
        ResponseMean "response.mean" TIME Latency "Mean time from arriving in the queue to the end of the run, including failed runs; null with none.",
        ResponseP50 "response.p50" TIME Latency "Median response time.",
        ResponseP90 "response.p90" TIME Latency "90th percentile of response time.",
        ResponseP95 "response.p95" TIME Latency "95th percentile of response time.",
        ResponseP99 "response.p99" TIME Latency "99th percentile of response time.",
        ResponseP999 "response.p999" TIME Latency "99.9th percentile of response time.",
        ResponseMax "response.max" TIME Latency "The longest response time.",
    }

    /// Named after `worker.NAME.steps.STEP.`.
    StepStat {
        Runs "runs" COUNT Total "Times that the step began.",
        Errors "errors" COUNT Total "Times that it ended in an error.",
        Attempts "attempts" COUNT Total "For `send` and `call`: attempts, retries and hedges included.",
        Hedges "hedges" COUNT Total "For `call`: attempts that were hedges.",
        Timeouts "timeouts" COUNT Total "For `send` and `call`: attempts that timed out.",
    }

    SupervisorStat {
        Restarts "restarts" COUNT Total "Times that everything in it died together.",
    }

    HostStat {
        Kills "kills" COUNT Total "Times that the host died.",
        Memory "memory" BYTES Level "Memory in use.",
        MemoryMax "memory.max" BYTES Peak "The most memory in use.",
        BlockedTime "blocked_time" TIME Total "Time for which publishers connected to it were blocked.",
    }

    LinkStat {
        Bytes "bytes" BYTES Total "Bytes moved in both directions.",
        BytesIn "bytes_in" BYTES Total "Bytes moved in.",
        BytesOut "bytes_out" BYTES Total "Bytes moved out.",
        Transfers "transfers" COUNT Total "Transfers started.",
    }

    ResourceStat {
        Acquired "acquired" COUNT Total "Units or tokens granted.",
        Timeouts "timeouts" COUNT Total "Requests that gave up or were refused.",
        InUse "in_use" COUNT Level "Units held.",
        InUseMax "in_use.max" COUNT Peak "The most units held.",
        Waiting "waiting" COUNT Level "Requests waiting.",
        WaitingMax "waiting.max" COUNT Peak "The most requests waiting.",
    }

    TableStat {
        Reads "reads" COUNT Total "`read` steps run.",
        Writes "writes" COUNT Total "`write` steps run.",
        Deletes "deletes" COUNT Total "`delete` steps run.",
        Hits "hits" COUNT Total "Reads that found their entry.",
        Misses "misses" COUNT Total "Reads that found no entry.",
        Entries "entries" COUNT Level "Entries written and still held.",
        Bytes "bytes" BYTES Level "The size of those entries.",
    }

    WebhookStat {
        Events "events" COUNT Total "Events accepted.",
        Deliveries "deliveries" COUNT Total "Deliveries begun, one per event and live subscription.",
        Redundant "redundant" COUNT Total "Deliveries beyond the first of each event.",
        Attempts "attempts" COUNT Total "Requests made, retries included.",
        Failed "failed" COUNT Total "Deliveries given up.",
        Subscribes "subscribes" COUNT Total "Subscriptions made by steps.",
        Unsubscribes "unsubscribes" COUNT Total "Subscriptions ended by steps.",
        Subscriptions "subscriptions" COUNT Level "Live subscriptions.",
        SubscriptionsMax "subscriptions.max" COUNT Peak "The most live subscriptions.",
        Disabled "disabled" COUNT Total "Times that the provider switched the endpoint off.",
    }

    MeterStat {
        Cost "cost" MONEY Total "The bill so far. The rest of an unfinished period counts as idle.",
        Projected "projected" MONEY Level "The bill if the run's traffic went on to the end of the period.",
    }

    /// Named after `fault.NAME.` or `rule.NAME.`.
    TriggerStat {
        Fired "fired" COUNT Total "Times that it fired.",
        Hits "hits" COUNT Total "How much it affected: replicas killed, messages purged, and work that it slowed, failed or blocked.",
        First "first" TIME Level "When it first fired; null if never.",
    }
}
