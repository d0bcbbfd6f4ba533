//! Where the lost items went.

use crate::metric::{QueueStat, StepStat, WebhookStat, WorkerStat};
use crate::plan::{Ack, DeadLetter, OnError, Verb};
use crate::study::explain::evidence::Evidence;
use crate::study::explain::symptoms::LOSSES;
use crate::study::explain::words::items;
use crate::units::format::count;
use crate::units::{QueueId, UNLIMITED};

/// One sentence for each cause of loss.
pub fn losses(e: &Evidence) -> Vec<String> {
    let sentence = |&(metric, how): &(&str, &str)| {
        let lost = e.outcome.metric(metric).filter(|&lost| lost > 0.0)?;
        Some(match places(e, metric).join("; ") {
            places if places.is_empty() => format!("{} lost {how}.", items(lost)),
            places => format!("{} lost {how}: {places}.", items(lost)),
        })
    };
    LOSSES.iter().filter_map(sentence).collect()
}

fn places(e: &Evidence, cause: &str) -> Vec<String> {
    let plan = e.plan;
    let queues =
        |copies: &dyn Fn(QueueId) -> f64, say: &dyn Fn(QueueId) -> String| -> Vec<String> {
            let required = plan.queues.ids().filter(|&id| !plan.queues[id].optional);
            let place = |id| format!("{} {}", e.path(id), say(id));
            Evidence::top(required, copies).into_iter().map(place).collect()
        };
    let destroyed = |id| {
        e.get(id, QueueStat::Lost) - e.get(id, QueueStat::Dropped) - e.get(id, QueueStat::Expired)
    };
    let volatile = |id: QueueId| !plan.queues[id].durable || plan.queues[id].mailbox_of.is_some();
    match cause {
        "lost.crash" => {
            let held = |id| if volatile(id) { destroyed(id) } else { 0.0 };
            let mut places = queues(&held, &|id| {
                format!("is not durable, and died with {} waiting", count(held(id)))
            });
            let unsafe_runs = plan.workers.entries().filter(|(_, worker)| {
                let mut queues = worker.queues.iter().map(|&id| &plan.queues[id]);
                queues.any(|queue| queue.ack == Ack::Before && !queue.optional)
            });
            let killed = Evidence::top(unsafe_runs.map(|(id, _)| id), |id| {
                let ended = e.get(id, WorkerStat::Finished) + e.get(id, WorkerStat::Errors);
                e.get(id, WorkerStat::Runs) - ended - e.get(id, WorkerStat::Busy)
            });
            let say = |id| {
                format!("{} died while running items that it had already acknowledged", e.path(id))
            };
            places.extend(killed.into_iter().map(say));
            places
        }
        "lost.overflow" => {
            queues(&|id| e.get(id, QueueStat::Dropped), &|id| match plan.queues[id].capacity {
                UNLIMITED => "drops its oldest when full".to_owned(),
                most => format!("drops its oldest beyond {}", count(most as f64)),
            })
        }
        "lost.expiry" => queues(&|id| e.get(id, QueueStat::Expired), &|id| {
            format!("let {} expire", count(e.get(id, QueueStat::Expired)))
        }),
        "lost.purge" => queues(&destroyed, &|_| "was emptied".to_owned()),
        "lost.discarded" => {
            let discards = |id: QueueId| plan.queues[id].dead_letter == Some(DeadLetter::Discard);
            let discarded =
                |id| if discards(id) { e.get(id, QueueStat::DeadLettered) } else { 0.0 };
            queues(&discarded, &|id| {
                format!("discards at {} deliveries", plan.queues[id].max_deliveries)
            })
        }
        "lost.refused" => {
            let careless = plan
                .steps
                .entries()
                .filter(|(_, step)| step.verb == Verb::Send && step.on_error == OnError::Continue);
            let steps = Evidence::top(careless.map(|(id, _)| id), |id| e.get(id, StepStat::Errors));
            steps.into_iter().map(|id| format!("{} ignores the error", e.path(id))).collect()
        }
        _ => {
            let gave_up = |id| e.get(id, WebhookStat::Failed);
            let say = |id| format!("{} gave up on {} deliveries", e.path(id), count(gave_up(id)));
            Evidence::top(plan.webhooks.ids(), gave_up).into_iter().map(say).collect()
        }
    }
}
