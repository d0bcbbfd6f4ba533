//! Whoever hands items on: sources, and the calls that they, steps and webhooks make.

mod attempt;
mod call;
mod route;
mod source;
#[cfg(test)]
mod tests;

pub use attempt::Status;
pub use call::{Call, Retry, Sender};
pub use route::Route;
pub use source::{NewItem, Source};

use super::index_by;
use super::setup::Setup;
use crate::kernel::Slab;
use crate::model::backlog::CallId;
use crate::units::*;

pub struct Clients {
    sources: List<SourceId, Source>,
    routes: List<RouteId, Route>,
    calls: Slab<CallId, Call>,
}

index_by!(Clients: SourceId => sources: Source, RouteId => routes: Route, CallId => calls: Call);

impl Clients {
    pub fn new(setup: &Setup) -> Clients {
        Clients {
            sources: setup.plan.sources.ids().map(|id| Source::new(setup, id)).collect(),
            routes: setup.plan.routes.ids().map(|id| Route::new(setup, id)).collect(),
            calls: Slab::default(),
        }
    }

    /// Takes in a route that has just been added to the plan.
    pub fn add_route(&mut self, setup: &Setup, id: RouteId) {
        self.routes.push(Route::new(setup, id));
    }

    pub fn open_calls(&self) -> impl Iterator<Item = (CallId, &Call)> {
        self.calls.records().entries().filter(|(_, call)| call.is_open)
    }
}
