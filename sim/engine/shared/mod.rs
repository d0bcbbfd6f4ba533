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
use crate::kernel::Watched;
use crate::kernel::{Map, Slab};
use crate::plan::Part;
use crate::units::*;

#[derive(Clone)]
pub struct Shared {
    links: List<LinkId, Link>,
    transfers: Slab<TransferId, Transfer>,
    resources: Watched<ResourceId, Resource>,
    tables: Watched<TableId, Table>,
    hosts: Watched<HostId, Host>,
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

    /// The bytes of memory that its tables and transfers take.
    pub fn weight(&self) -> usize {
        const ROW: usize = 96;
        self.tables.iter().map(|it| it.entries() as usize * ROW).sum::<usize>()
            + 2 * self.transfers.weight()
    }

    /// From now on it notes its parts of this kind that change.
    pub fn watch(&mut self, kind: Part) {
        match kind {
            Part::Resource(_) => self.resources.watch(),
            Part::Table(_) => self.tables.watch(),
            Part::Host(_) => self.hosts.watch(),
            _ => {}
        }
    }

    #[inline(always)]
    pub fn take_changed(&mut self, each: &mut impl FnMut(Part)) {
        while let Some(id) = self.resources.next_changed() {
            each(Part::Resource(id));
        }
        while let Some(id) = self.tables.next_changed() {
            each(Part::Table(id));
        }
        while let Some(id) = self.hosts.next_changed() {
            each(Part::Host(id));
        }
    }
}
