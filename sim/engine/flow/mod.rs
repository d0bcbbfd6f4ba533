//! The path of an item, and the state of each part on it.

mod check;
mod delivery;
mod group;
mod job;
mod lease;
mod memory;
mod operation;
mod poll;
mod queue;
mod repertoire;
mod replica;
mod request;
mod resource;
mod route;
mod routine;
mod run;
mod slot;
mod source;
mod step;
mod table;
mod target;
mod transfer;
mod waiting;
mod webhook;
mod worker;

pub(super) use group::{Host, Supervisor};
pub(super) use job::Outside;
pub use job::{JobId, Live, Loan, Notice, Parcel, Process};
pub(super) use lease::{Lease, LeaseId};
pub(super) use memory::Account;
pub use operation::{Chunk, Operation, OperationId, Terms, Yield};
pub(super) use queue::Queue;
pub use replica::ReplicaId;
pub(super) use replica::{Death, Replica};
pub(super) use request::{Request, Sender, Status};
pub(super) use resource::Resource;
pub(super) use route::Route;
pub(super) use slot::{Duty, Outcomes, Slot, SlotId, Wait};
pub(super) use source::Source;
pub(super) use step::Step;
pub(super) use table::Table;
pub(super) use target::{Blocker, Topic};
pub(super) use transfer::{Link, Transfer, TransferId};
pub(super) use webhook::Webhook;
pub(super) use worker::Worker;

use crate::units::Code;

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

/// How a step, a run or a request ended.
pub type Reply = Result<(), Failure>;
