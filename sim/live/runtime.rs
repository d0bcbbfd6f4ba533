//! One run on madsim: its thread, its clock, and a node for each replica.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Waker};
use std::time::{Duration, Instant};

use madsim::runtime::{Handle, Runtime};
use madsim::task::NodeId;
use madsim::time::{Sleep, TimeHandle};

use super::Handler;
use super::handler::Body;
use super::replica::Replica;
use super::world::{Executor, Shared};
use crate::engine::Run;
use crate::engine::{Engine, Live, Options, Process, ReplicaId};
use crate::kernel::Map;
use crate::plan::Plan;
use crate::units::{Time, WorkerId};

/// madsim's records of finished tasks are cleared after at least this many alarms.
const SWEEP: usize = 4096;

/// Each run has a new thread, since that is the only way to seed the order of a `HashMap`.
pub fn run(plan: &Arc<Plan>, seed: u64, options: &Options, handlers: &[Handler]) -> Run {
    let simulate = || {
        let runtime = Runtime::with_seed_and_config(seed, madsim::Config::default());
        runtime.block_on(drive(plan, seed, options, handlers))
    };
    let result = std::thread::scope(|scope| scope.spawn(simulate).join());
    result.unwrap_or_else(|_| panic!("a live run failed as shown above, on seed {seed}"))
}

async fn drive(plan: &Arc<Plan>, seed: u64, options: &Options, handlers: &[Handler]) -> Run {
    let handler_of = |name: &str| handlers.iter().find(|handler| handler.worker == name);
    let handlers: Map<_, _> = (plan.workers.entries())
        .filter_map(|(id, worker)| Some((id, handler_of(&worker.name)?.clone())))
        .collect();
    let live = |(&id, handler): (&WorkerId, &Handler)| match handler.body {
        Body::Stateless(_) => (id, Live::Steps),
        Body::Started(_) => (id, Live::StepsAndStartup),
    };
    let engine = Engine::live(plan, seed, options, &handlers.iter().map(live).collect::<Vec<_>>());

    let (world, clock) = (Shared::default(), TimeHandle::current());
    let executor = Madsim {
        handle: Handle::current(),
        origin: clock.now_instant() - clock.elapsed(),
        alarm: clock.sleep(Duration::ZERO),
        clock: clock.clone(),
        driver: poll_fn(|cx| cx.waker().clone().into()).await,
        world: world.clone(),
        handlers,
        nodes: Map::default(),
        until_sweep: SWEEP,
    };
    world.open(engine, plan, Box::new(executor));
    let run = poll_fn(|_| world.drive()).await.finish();
    // The tasks of the killed nodes are dropped meanwhile.
    clock.sleep(Duration::ZERO).await;
    run
}

struct Madsim {
    handle: Handle,
    clock: TimeHandle,
    origin: Instant,
    alarm: Sleep,
    driver: Waker,
    world: Shared,
    handlers: Map<WorkerId, Handler>,
    nodes: Map<ReplicaId, NodeId>,
    until_sweep: usize,
}

impl Executor for Madsim {
    fn now(&self) -> Time {
        Time(self.clock.elapsed().as_nanos() as u64)
    }

    fn set_alarm(&mut self, time: Time) {
        // A new sleep lasts at least 1 ms, but one that is reset has no such floor.
        let mut sleep = Pin::new(&mut self.alarm);
        sleep.as_mut().reset(self.origin + Duration::from_nanos(time.0));
        if sleep.poll(&mut task::Context::from_waker(&self.driver)).is_ready() {
            self.driver.wake_by_ref();
        }
        self.until_sweep -= 1;
        if self.until_sweep == 0 {
            // Counting the tasks is what frees the records of those that have finished.
            self.until_sweep = SWEEP + self.nodes.len() + self.handle.metrics().num_tasks();
        }
    }

    fn start(&mut self, process: Process) {
        let Handler { worker, body } = self.handlers[&process.worker].clone();
        let create = || self.handle.create_node().name(worker).restart_on_panic().build().id();
        let id = *self.nodes.entry(process.replica).or_insert_with(create);
        self.handle.restart(id);
        let node = self.handle.get_node(id).expect("a node is never removed");
        let replica = Replica { world: self.world.clone(), process };
        // Only from within a node can a future that is not `Send` be spawned on it.
        node.spawn(async { drop(madsim::task::spawn_local(replica.live(body))) });
    }

    fn freeze(&mut self, process: Process, is_frozen: bool) {
        match self.nodes.get(&process.replica) {
            Some(id) if is_frozen => self.handle.pause(id),
            Some(id) => self.handle.resume(id),
            None => {}
        }
    }

    fn kill(&mut self, process: Process) {
        // Or madsim would drop its paused tasks on the spot, and they would wait for the world.
        self.freeze(process, false);
        self.nodes.get(&process.replica).inspect(|&id| self.handle.kill(id));
    }

    fn abandon(&mut self, process: Process) {
        self.nodes.swap_remove(&process.replica);
    }
}
