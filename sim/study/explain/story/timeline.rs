//! The turning points of a run, in order.

use indexmap::IndexMap;
use serde::Serialize;

use crate::metric::{ItemStat, Metric, Moment, MomentKind, QueueStat};
use crate::study::explain::Cause;
use crate::study::explain::evidence::{Evidence, Measured};
use crate::study::explain::faults::deed;
use crate::study::explain::pressure::{backed_up, holds_items};
use crate::study::explain::words::{happened, items, list, times};
use crate::units::{OrderBy, QueueId, Time};

/// The most that fit on a screen with the rest of the story.
const MOST: usize = 10;

#[derive(Clone, Debug, Serialize)]
pub struct TurningPoint {
    /// In seconds.
    pub at: f64,
    pub text: String,
}

/// A queue in which no item waits is left out, unless it is among the `causes`.
pub fn timeline(e: &Evidence, causes: &[Cause]) -> Vec<TurningPoint> {
    let matters =
        |id| holds_items(e.plan, id) || causes.iter().any(|it| it.component == e.path(id));
    let deep =
        Evidence::top(e.plan.queues.ids().filter(|&id| backed_up(e, id) && matters(id)), |id| {
            e.get(id, QueueStat::DepthMax)
        });
    let (mut points, mishaps) = (triggers(e), mishaps(e, causes));
    points.truncate(MOST - mishaps.len());
    points.extend(mishaps);
    points.extend(deep.into_iter().take(2).flat_map(|id| backlog(e, id).unwrap_or_default()));
    points.extend(last_harm(e));
    // The points above stand in order of importance.
    points.truncate(MOST);
    points.order_by_key(|(at, _)| *at);
    points.into_iter().map(|(at, text)| TurningPoint { at: at.as_seconds(), text }).collect()
}

fn recurrence(moment: &Moment) -> String {
    match moment.count {
        _ if moment.first.to_string() == moment.last.to_string() => String::new(),
        count => format!(" ({}, until {})", times(count as f64), moment.last),
    }
}

fn triggers(e: &Evidence) -> Vec<(Time, String)> {
    let began = e.plan.triggers.ids().filter_map(|id| Some((id, e.moment(id, MomentKind::Began)?)));
    let mut began: Vec<_> = began.collect();
    began.order_by_key(|(_, moment)| moment.first);
    let points = began.into_iter().take(MOST / 2).flat_map(|(id, moment)| {
        let ended = e.moment(id, MomentKind::Ended).filter(|_| moment.count == 1);
        let ended = ended.map(|ended| (ended.last, format!("{} ended", e.path(id))));
        [(moment.first, deed(e, id) + &recurrence(moment))].into_iter().chain(ended)
    });
    points.collect()
}

/// Things of one kind that began at one instant are told together. The gravest are kept first, and
/// a supervisor is told after what made it give up.
fn mishaps(e: &Evidence, causes: &[Cause]) -> Vec<(Time, String)> {
    use MomentKind::*;
    let mut together: IndexMap<(Time, &str), Vec<&Moment>> = IndexMap::new();
    for moment in &e.outcome.timeline {
        let is_told = match moment.kind {
            // Whatever did the killing is told instead.
            Began | Ended | Killed => false,
            // A healthy service does these all the time.
            Hedged | CpuShared | Throttled | Recycled | PollersBusy => {
                causes.iter().any(|it| it.component == moment.component)
            }
            _ => true,
        };
        if is_told {
            together.entry((moment.first, happened(moment))).or_default().push(moment);
        }
    }
    let tell = |((at, words), moments): ((Time, &str), Vec<&Moment>)| {
        let names = list(moments.iter().map(|moment| &moment.component));
        (at, format!("{names} {words}{}", recurrence(moments[0])))
    };
    together.sort_by_key(|_, moments| match moments[0].kind {
        OutOfMemory | GaveUp | Blocked | RestartedByProbe | AtMaxReplicas | Evicted => 0,
        ScaledOut | ScaledIn => 2,
        _ => 1,
    });
    let mut told: Vec<_> = together.into_iter().take(MOST / 2).collect();
    told.order_by_key(|(_, moments)| moments[0].kind == GaveUp);
    told.into_iter().map(tell).collect()
}

fn backlog(e: &Evidence, id: QueueId) -> Option<Vec<(Time, String)>> {
    let series = e.series(id.metric(QueueStat::DepthMax))?;
    let (peak, name) = (e.get(id, QueueStat::DepthMax), e.path(id));
    let time = |window: usize| Time(series.step.0 * window as u64).min(e.end());
    let top = series.values.iter().position(|&depth| depth >= Some(peak))?;
    let clear = series.values[top..].iter().position(|&depth| depth <= Some(0.02 * peak));
    let mut points = Vec::new();
    if e.moment(id, MomentKind::Full).is_none() {
        let (at, how) = match e.get(id, QueueStat::Depth) {
            left if left >= 0.98 * peak => (e.end(), "had reached"),
            _ => (time(top), "peaked at"),
        };
        points.push((at, format!("{name} {how} {}", items(peak))));
    }
    let emptied = e.get(id, QueueStat::Lost) >= 0.9 * peak;
    let cleared = clear.filter(|_| !emptied).map(|after| time(top + after));
    points.extend(cleared.map(|at| (at, format!("{name} had caught up"))));
    Some(points)
}

fn last_harm(e: &Evidence) -> Option<(Time, String)> {
    let last = |stat| {
        let series = e.series(Metric::Items(None, stat))?;
        let window = series.values.iter().rposition(|&count| count > Some(0.0))?;
        Some(Time(series.step.0 * (window as u64 + 1)))
    };
    let at = [ItemStat::Failed, ItemStat::Lost].into_iter().filter_map(last).max()?;
    let calm = e.end().min(e.plan.measured.end) - at;
    let recovered = calm > (e.plan.measured.end - e.plan.measured.start).scaled(0.05);
    recovered.then(|| (at, "nothing failed or was lost after this".to_owned()))
}
