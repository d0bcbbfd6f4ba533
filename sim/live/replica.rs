//! The tasks of one replica: the first starts it up, and spawns the hands that call the handler.

use std::any::Any;
use std::future::{pending, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;

use super::crew::HandId;
use super::handler::{Body, Serve};
use super::world::{Shared, World};
use super::{Context, Error, Result};
use crate::engine::{JobId, Process};

#[derive(Clone)]
pub struct Replica {
    pub world: Shared,
    pub process: Process,
}

enum Ending<T> {
    Returned(Result<T>),
    Panicked(String),
    Cancelled,
}

/// Notices when madsim kills the node, as it does when a task that the handler spawned panics.
struct Witness(Replica);

impl Drop for Witness {
    fn drop(&mut self) {
        self.0.if_alive(|world| {
            world.executor.abandon(self.0.process);
            world.crash(self.0.process, "in a task that it spawned");
        });
    }
}

impl Replica {
    pub async fn live(self, body: Body) {
        let _witness = Witness(self.clone());
        let Some(serve) = self.start_up(body).await else { return pending().await };
        loop {
            let recruit = poll_fn(|cx| {
                self.world.poll(|world| world.crews.get_mut(&self.process)?.recruit(cx.waker()))
            });
            madsim::task::spawn_local(self.clone().serve(recruit.await, Rc::clone(&serve)));
        }
    }

    async fn start_up(&self, body: Body) -> Option<Serve> {
        let start = match body {
            Body::Stateless(handle) => return Some(Rc::new(move |item, cx| handle(item, cx))),
            Body::Started(start) => start,
        };
        let job = self.if_alive(|world| world.crews[&self.process].startup.take())??;
        let cx = Context::new(self.world.clone(), job);
        let (serve, ending) = match self.attend(job, None, async { start(cx).await }).await {
            Ending::Returned(Ok(serve)) => (Some(serve), Ending::Returned(Ok(()))),
            Ending::Returned(Err(error)) => (None, Ending::Returned(Err(Error::other(error)))),
            Ending::Panicked(message) => (None, Ending::Panicked(message)),
            Ending::Cancelled => (None, Ending::Cancelled),
        };
        self.if_alive(|world| self.conclude(world, job, ending));
        serve
    }

    async fn serve(self, hand: HandId, serve: Serve) {
        loop {
            let pick_up = poll_fn(|cx| {
                self.world.poll(|world| {
                    let crew = world.crews.get_mut(&self.process)?;
                    let (job, parcel) = crew.pick_up(hand, cx.waker())?;
                    Some((job, world.item(parcel)))
                })
            });
            let (job, item) = pick_up.await;
            let cx = Context::new(self.world.clone(), job);
            let ending = self.attend(job, Some(hand), async { serve(item, cx).await }).await;
            self.if_alive(|world| {
                if world.crews[&self.process].stand_down(hand) {
                    self.conclude(world, job, ending);
                }
            });
        }
    }

    /// Polls the user's code for as long as its run lasts, and drops it.
    async fn attend<T>(
        &self,
        job: JobId,
        hand: Option<HandId>,
        code: impl Future<Output = Result<T>>,
    ) -> Ending<T> {
        let may_go_on = |world: &mut World| {
            let is_cancelled = hand.is_some_and(|it| world.crews[&self.process].is_cancelled(it));
            !is_cancelled && world.engine.note_turn(job)
        };
        let mut code = pin!(code);
        poll_fn(|cx| match self.if_alive(may_go_on) {
            Some(true) => catch_unwind(AssertUnwindSafe(|| code.as_mut().poll(cx))).map_or_else(
                |panic| Poll::Ready(Ending::Panicked(message(&*panic))),
                |poll| poll.map(Ending::Returned),
            ),
            _ => Poll::Ready(Ending::Cancelled),
        })
        .await
    }

    fn conclude(&self, world: &mut World, job: JobId, ending: Ending<()>) {
        match ending {
            Ending::Returned(result) => world.finish_job(self.process, job, result),
            Ending::Panicked(message) => world.crash(self.process, &message),
            Ending::Cancelled => {}
        }
    }

    /// A task runs on to its next `await` after its node has been killed.
    fn if_alive<T>(&self, act: impl FnOnce(&mut World) -> T) -> Option<T> {
        self.world.turn(|world| world.crews.contains_key(&self.process).then(|| act(world)))?
    }
}

fn message(panic: &dyn Any) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied());
    text.and_then(|text| text.lines().next()).unwrap_or("no message").to_owned()
}
