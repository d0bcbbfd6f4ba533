//! The [`Limits`] of a run, and its [`Progress`].

// Each of `client`, `broker`, `compute`, `shared`, `control` and `live` owns its state and knows
// none of the others. It is lent the `Context`, and answers with a small value. `dispatch` carries
// those answers from one to another, and `observe` reads them all.

mod broker;
mod checkpoints;
mod client;
mod clock;
mod compute;
mod context;
mod control;
mod dispatch;
mod effect;
mod event;
#[cfg(test)]
mod fixture;
mod limit;
mod live;
mod observe;
#[warn(missing_docs)]
mod options;
mod outside;
mod protocol;
mod result;
mod setup;
mod shared;
mod system;
mod trace;

use std::sync::Arc;

#[doc(hidden)]
pub use checkpoints::Checkpoints;

#[doc(hidden)]
pub use live::{
    Chunk, JobItem, Loan, Notice, Operation, OperationHandle, OperationOptions, OperationOutput,
    Process,
};
use observe::{Lookout, Observer};
pub use options::{Limits, Progress};
#[doc(hidden)]
pub use options::{Options, Track};
#[doc(hidden)]
pub use protocol::{Failure, JobId, Live, ReplicaId, Reply};
#[doc(hidden)]
pub use result::Run;
#[doc(hidden)]
pub use system::System;
#[doc(hidden)]
pub use trace::{Caller, Trace, TraceEvent, Tracer};

#[doc(hidden)]
pub use crate::model::ledger::{Fate, Item, Need, StageId};
use crate::plan::Plan;
use crate::units::{Time, WorkerId};

/// Runs one plan to its end.
#[doc(hidden)]
pub fn run(plan: &Arc<Plan>, seed: u64, options: &Options) -> Run {
    Engine::new(plan, seed, options, None).finish()
}

/// One run in progress. Whoever owns it decides when time passes.
#[derive(Clone)]
#[doc(hidden)]
pub struct Engine<'a> {
    system: System<'a>,
    observer: Observer,
    lookout: Lookout,
    options: Options,
    /// What it has added to the options' progress.
    progress: u64,
}

impl<'a> Engine<'a> {
    /// A tracer is told of everything that happens, and changes no result.
    pub fn new(
        plan: &Arc<Plan>,
        seed: u64,
        options: &Options,
        tracer: Option<&'a mut Tracer<'a>>,
    ) -> Self {
        Engine::start(System::new(plan, seed, options.limits, tracer, &[]), options)
    }

    /// The runs of these workers wait for live code, which [`System::next_notice`] tells of them.
    pub fn live(plan: &Arc<Plan>, seed: u64, options: &Options, live: &[(WorkerId, Live)]) -> Self {
        Engine::start(System::new(plan, seed, options.limits, None, live), options)
    }

    fn start(mut system: System<'a>, options: &Options) -> Self {
        system.start();
        let observer = Observer::new(&system, options);
        Engine {
            lookout: Lookout::new(&mut system),
            system,
            observer,
            options: options.clone(),
            progress: 0,
        }
    }

    /// For live code to act on.
    pub fn system(&mut self) -> &mut System<'a> {
        &mut self.system
    }

    /// Runs whatever is left, and reads every metric.
    pub fn finish(mut self) -> Run {
        self.run_until(self.system.cx.end());
        self.system.flush_trace();
        self.system.shared.check_link_counts(&mut self.system.cx);
        self.report_progress();
        self.observe(self.now());
        self.system.count_waiting();
        self.observer.finish(&self.system, &self.options)
    }

    /// Runs up to a time, and gives the values of its tracks' windows so far.
    pub fn read_tracks(mut self, until: Time) -> Vec<Vec<Option<f64>>> {
        self.run_until(until);
        self.observe(self.now());
        self.observer.take_tracks()
    }

    /// Looks for leaks and stalls. It is slow, and meant for tests; call it after
    /// [`run_until`](Self::run_until).
    ///
    /// # Panics
    ///
    /// If it finds one.
    pub fn check(&self) {
        if !self.is_over() {
            observe::check(&self.system);
            self.view().check_conditions();
        }
    }

    /// Whether no copy of any item is left.
    pub fn is_drained(&self) -> bool {
        self.system.cx.ledger.copies() == 0
    }
}

/// Lets a subsystem be indexed by the ids of its parts.
macro_rules! index_by {
    ($owner:ty: $($id:ty => $list:ident: $part:ty),*) => {$(
        impl std::ops::Index<$id> for $owner {
            type Output = $part;

            #[inline(always)]
            fn index(&self, id: $id) -> &$part {
                &self.$list[id]
            }
        }

        impl std::ops::IndexMut<$id> for $owner {
            #[inline(always)]
            fn index_mut(&mut self, id: $id) -> &mut $part {
                &mut self.$list[id]
            }
        }
    )*};
}
use index_by;
