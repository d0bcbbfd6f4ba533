//! Whoever hands items on: sources, and the calls that they, steps and webhooks make.

mod attempt;
mod balancer;
mod call;
mod extras;
mod hedge;
mod route;
mod source;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

pub use attempt::Status;
pub use balancer::{Balancer, Seat};
pub use call::{Call, Retry, Sender};
pub use extras::{Abandoned, Holds};
use extras::{Extras, ExtrasId};
pub use hedge::Standing;
pub use route::Route;
pub use source::{NewItem, Source};

use super::index_by;
use super::setup::Setup;
use crate::kernel::Watched;
use crate::kernel::{Site, Slab};
use crate::model::backlog::CallId;
use crate::plan::Part;
use crate::units::*;

type ExtrasSlab = Slab<ExtrasId, Extras>;

#[derive(Clone)]
pub struct Clients {
    sources: List<SourceId, Source>,
    routes: Watched<RouteId, Route>,
    calls: Slab<CallId, Call>,
    extras: ExtrasSlab,
    abandoned: VecDeque<Abandoned>,
    /// For each queue that has had one.
    balancers: List<QueueId, Option<Box<Balancer>>>,
}

index_by!(Clients: SourceId => sources: Source, RouteId => routes: Route, CallId => calls: Call);

impl Clients {
    pub fn new(setup: &Setup) -> Clients {
        Clients {
            sources: setup.plan.sources.ids().map(|id| Source::new(setup, id)).collect(),
            routes: setup.plan.routes.ids().map(|id| Route::new(setup, id)).collect(),
            calls: Slab::default(),
            extras: Slab::default(),
            abandoned: VecDeque::new(),
            balancers: setup.plan.queues.iter().map(|_| None).collect(),
        }
    }

    /// From now on it notes its parts of this kind that change.
    pub fn watch(&mut self, kind: Part) {
        if let Part::Route(_) = kind {
            self.routes.watch();
        }
    }

    #[inline(always)]
    pub fn take_changed(&mut self, each: &mut impl FnMut(Part)) {
        while let Some(id) = self.routes.next_changed() {
            each(Part::Route(id));
        }
    }

    /// Takes in a route that has just been added to the plan.
    pub fn add_route(&mut self, setup: &Setup, id: RouteId) {
        self.routes.push(Route::new(setup, id));
    }

    pub fn add_balancer(&mut self, front: QueueId, (site, rank): (Site, u32)) -> &mut Balancer {
        self.balancers[front].get_or_insert_with(|| Box::new(Balancer::new(front, site, rank)))
    }

    pub fn balancer(&self, front: QueueId) -> Option<&Balancer> {
        self.balancers[front].as_deref()
    }

    /// The queue must have had one.
    pub fn balancer_mut(&mut self, front: QueueId) -> &mut Balancer {
        self.balancers[front].as_mut().expect("the queue has a balancer")
    }

    /// The bytes of memory that its calls take.
    pub fn weight(&self) -> usize {
        self.calls.weight() + self.extras.weight()
    }

    pub fn open_calls(&self) -> impl Iterator<Item = (CallId, &Call)> {
        self.calls.records().entries().filter(|(_, call)| call.is_open)
    }
}
