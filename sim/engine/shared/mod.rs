//! What runs share: links, pools, tables, memory, hosts and supervisors.

mod group;
mod host;
mod link;
mod memory;
mod resource;
mod table;

use group::Supervisor;
pub use host::Host;
use link::Transfer;
pub use link::{Arrived, Link};
use memory::{ReplicaMemory, WorkerMemory};
pub use resource::{Acquire, Resource};
pub use table::{Access, Table};

use super::index_by;
use super::protocol::{ReplicaId, TransferId};
use super::setup::Setup;
use crate::kernel::{Map, Slab};
use crate::plan::Part;
use crate::units::*;

pub struct Shared {
    links: List<LinkId, Link>,
    transfers: Slab<TransferId, Transfer>,
    resources: List<ResourceId, Resource>,
    tables: List<TableId, Table>,
    hosts: List<HostId, Host>,
    workers: List<WorkerId, WorkerMemory>,
    replicas: List<ReplicaId, ReplicaMemory>,
    supervisors: List<SupervisorId, Supervisor>,
    supervisor_of: Map<Part, SupervisorId>,
}

index_by!(
    Shared: LinkId => links: Link, ResourceId => resources: Resource, TableId => tables: Table,
    HostId => hosts: Host, SupervisorId => supervisors: Supervisor
);

impl Shared {
    pub fn new(setup: &Setup) -> Shared {
        let plan = setup.plan;
        let mut residents: List<HostId, Vec<Part>> =
            plan.hosts.iter().map(|_| Vec::new()).collect();
        let workers = plan.workers.entries().map(|(id, it)| (it.host, Part::Worker(id)));
        let queues = plan.queues.entries().map(|(id, it)| (it.host, Part::Queue(id)));
        for (host, part) in workers.chain(queues) {
            host.inspect(|&host| residents[host].push(part));
        }
        let children = |id| plan.supervisors[id].children.iter().map(move |&child| (child, id));
        Shared {
            links: plan.links.ids().map(|id| Link::new(setup, id)).collect(),
            transfers: Slab::default(),
            resources: plan.resources.ids().map(|id| Resource::new(setup, id)).collect(),
            tables: plan.tables.ids().map(|id| Table::new(setup, id)).collect(),
            hosts: plan.hosts.ids().map(|id| Host::new(setup, id, &residents[id])).collect(),
            workers: plan.workers.iter().map(WorkerMemory::new).collect(),
            replicas: List::default(),
            supervisors: plan.supervisors.ids().map(|id| Supervisor::new(setup, id)).collect(),
            supervisor_of: plan.supervisors.ids().flat_map(children).collect(),
        }
    }
}
