//! The simulated system: its subsystems, side by side.

use super::outside::Outside;
use std::sync::Arc;

use super::broker::Broker;
use super::client::Clients;
use super::compute::Compute;
use super::context::Context;
use super::control::Control;
use super::live::LiveBridge;
use super::setup::Setup;
use super::shared::Shared;
use super::{Limits, Live, Tracer};
use crate::plan::Plan;
use crate::units::WorkerId;

/// Its methods are in `dispatch`.
#[derive(Clone)]
pub struct System<'a> {
    pub(super) cx: Context<'a>,
    pub(super) clients: Clients,
    pub(super) broker: Broker,
    pub(super) compute: Compute,
    pub(super) shared: Shared,
    pub(super) control: Control,
    pub(super) live: Outside<LiveBridge>,
}

impl<'a> System<'a> {
    pub(super) fn new(
        plan: &Arc<Plan>,
        seed: u64,
        limits: Limits,
        tracer: Option<&'a mut Tracer<'a>>,
        live: &[(WorkerId, Live)],
    ) -> Self {
        let setup = Setup::new(plan, seed);
        System {
            cx: Context::new(plan, seed, limits, tracer),
            clients: Clients::new(&setup),
            broker: Broker::new(&setup),
            compute: Compute::new(&setup, live),
            shared: Shared::new(&setup),
            control: Control::new(&setup),
            live: Outside::default(),
        }
    }
}
