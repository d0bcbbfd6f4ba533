//! The values that pass between subsystems.

use crate::kernel::Epoch;
use crate::model::backlog::{CallId, Message};
use crate::plan::Part;
use crate::units::*;

ids! {
    ReplicaId,
    /// One line of execution on a replica: a run's own, or one that live code has opened.
    TaskId,
    LeaseId,
    TransferId,
    /// A run or a start-up that live code serves.
    JobId,
}

/// One attempt of a call. It goes out of date when the attempt ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttemptId {
    pub call: CallId,
    pub epoch: Epoch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure {
    pub code: Code,
    /// Whether it forbids a retry.
    pub is_final: bool,
}

impl From<Code> for Failure {
    fn from(code: Code) -> Failure {
        Failure { code, is_final: false }
    }
}

/// How a step, a run or a call ended.
pub type Reply = Result<(), Failure>;

/// An attempt on its way to its target.
#[derive(Clone, Copy, Debug)]
pub struct Envelope {
    pub target: Option<Part>,
    /// The host that its sender is connected to.
    pub via: Option<HostId>,
    pub message: Message,
    /// The queue among whose blocked senders it is the first.
    pub first_at: Option<QueueId>,
}

/// A target's answer to an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offer {
    Accepted,
    /// Accepted, with a reply to come.
    Called,
    /// Accepted and dropped at once, with no timeout to tell the caller.
    Forgotten,
    /// Never made, because a breaker is open.
    Withheld,
    Refused(Code),
    Blocked(Blocker),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocker {
    Queue(QueueId),
    Host(HostId),
}

/// A queue's answer to an acknowledgement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acked {
    Accepted,
    /// Its lease had run out.
    Refused,
}

/// A copy that a queue has given to a replica.
#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    pub message: Message,
    pub queue: QueueId,
    pub lease: Optional<LeaseId>,
    pub ack: Option<Acked>,
    pub is_first_of_batch: bool,
}

impl Delivery {
    #[inline(always)]
    pub fn new(queue: QueueId, message: Message) -> Delivery {
        Delivery { message, queue, lease: Optional::NONE, ack: None, is_first_of_batch: true }
    }
}

/// What a queue must know of the workers that take from it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    pub is_polled: bool,
    pub is_prefetched: bool,
    pub has_live_consumer: bool,
    /// For a mailbox: how its worker is.
    pub is_owner_dead: bool,
    pub is_owner_cut_off: bool,
}

/// Something with a memory limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Account {
    Replica(ReplicaId),
    Host(HostId),
}

/// One pool or bucket of a resource: its only one, or a key's.
pub type Pool = (ResourceId, u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Death {
    OutOfMemory,
    Crashed,
    /// From outside: by a fault, a host, a supervisor or scaling in.
    Killed,
}

/// What of a worker's is left to live code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Live {
    Steps,
    StepsAndStartup,
}
