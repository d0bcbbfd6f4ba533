//! What went wrong, as sentences, from a variant's figures alone.

use super::evidence::Evidence;
use super::harm::{Harm, State};
use super::words::{items, list, times};
use crate::study::Outcome;
use crate::units::format::{self, count, counted, share};

/// The causes of loss, each with the words that follow "lost".
pub(super) const LOSSES: [(&str, &str); 7] = [
    ("lost.crash", "in a crash"),
    ("lost.overflow", "from a full queue"),
    ("lost.expiry", "by expiry"),
    ("lost.purge", "in a purge"),
    ("lost.refused", "when a send was refused"),
    ("lost.webhook", "when no delivery of a webhook got through"),
    ("lost.discarded", "after the last delivery allowed"),
];

/// One sentence for each kind of harm, the gravest first. Empty for a healthy run.
pub fn symptoms(state: &State) -> Vec<String> {
    let mut sentences = vec![
        state.fate("lost", "lost", &state.causes_of_loss()),
        state.fate("failed", "failed", ""),
        state.fate("dead_lettered", "dead-lettered", ""),
        state.stuck(),
    ];
    sentences.extend(state.background_fates().map(Some));
    sentences.extend([
        state.total("deadlocked", |n| format!("{} deadlocked.", counted(n, "slot"))),
        state.total("duplicates", |n| format!("Finished work was done again {}.", times(n))),
        state.total("out_of_order", |n| format!("{} came out of order.", items(n))),
        state.dead(),
        state.restarted(),
        state.blocked_hosts(),
        state.backlog(),
        state.backlogs_of_queues(),
    ]);
    sentences.into_iter().flatten().collect()
}

/// What a mitigation leaves as it was, or newly puts at risk, that its verdict does not show.
pub fn caveats(before: &State, after: &State, leading: Option<&Harm>) -> Vec<String> {
    let outcome = after.outcome;
    let is_shown = |metric: &str| {
        outcome
            .improved
            .iter()
            .chain(&outcome.worsened)
            .any(|it| it.rsplit('.').next() == Some(metric))
    };
    let fates = [("lost", "lost"), ("failed", "failed"), ("dead_lettered", "dead-lettered")];
    let unmoved = fates.into_iter().filter(|&(it, _)| after.get(it) > 0.0 && !is_shown(it));
    let mut remaining: Vec<String> =
        unmoved.map(|(it, word)| format!("{} {word}", count(after.get(it)))).collect();
    let stuck = after.all.stuck();
    remaining.extend(
        (stuck > 0.0 && !is_shown("pending")).then(|| format!("{} unfinished", count(stuck))),
    );
    let is_new = |&(path, peak): &(&str, f64)| {
        peak > 10.0 * before.get(&format!("{path}.depth.max")).max(100.0)
    };
    let new_queue = after.deep_queues().into_iter().find(is_new);
    let backlog = || {
        let size = after.size_of_backlog();
        new_queue.is_none_or(|it| it.1 != size).then(|| format!("a backlog of {}", count(size)))
    };
    let persists = |harm: &&Harm| harm.overall(after) > 0.1 * harm.overall(before);
    remaining.extend(leading.filter(persists).and_then(|harm| {
        match (harm, count(harm.overall(after))) {
            (Harm::Backlog(_), _) => backlog(),
            (Harm::Depth(_), most) => Some(format!("a backlog of {most}")),
            (Harm::Duplicates, all) if !is_shown("duplicates") => Some(format!("{all} duplicates")),
            (Harm::OutOfOrder, all) if !is_shown("out_of_order") => {
                Some(format!("{all} out of order"))
            }
            _ => None,
        }
    }));
    let has_backlog =
        before.all.backlog > 0.0 && after.all.backlog > (before.all.backlog / 2.0).max(2.0 * stuck);
    let is_told = matches!(leading, Some(Harm::Backlog(_)));
    remaining.extend(backlog().filter(|_| has_backlog && !is_told));
    // Kills that a fault deals out are not a mitigation's to prevent.
    let sum = |of: &State, section, stat| of.each(section, stat).iter().map(|it| it.1).sum::<f64>();
    let [had, has] = [before, after].map(|it| sum(it, "worker", "kills"));
    let dealt = sum(after, "fault", "hits");
    remaining.extend((had >= 20.0 && has - dealt >= 0.2 * had).then(|| counted(has, "kill")));

    let still = (!remaining.is_empty()).then(|| format!("still {}", list(remaining)));
    let now = new_queue.map(|(path, peak)| format!("{path} now backs up to {}", count(peak)));
    [still, now].into_iter().flatten().collect()
}

/// Whether the totals leave a source out. A saved result does not say, but its figures show it.
fn is_background(outcome: &Outcome, path: &str) -> bool {
    let get = |metric: &str| outcome.metric(metric).unwrap_or(0.0);
    match &outcome.plan {
        Some(plan) => plan
            .sources
            .iter()
            .any(|it| it.background && Some(&*it.name) == path.strip_prefix("source.")),
        None => ["failed", "lost", "dead_lettered"]
            .iter()
            .any(|it| get(&format!("{path}.{it}")) > get(it)),
    }
}

impl State<'_> {
    fn total(&self, name: &str, say: impl Fn(f64) -> String) -> Option<String> {
        Some(self.get(name)).filter(|&value| value > 0.0).map(say)
    }

    fn fate(&self, metric: &str, word: &str, how: &str) -> Option<String> {
        let offered = self.get("offered");
        let of_source = |(path, value): (&str, f64)| {
            format!("{} of {path}", share(value / self.sources[path].offered))
        };
        self.total(metric, |value| {
            let sources = self.each("source", metric).into_iter();
            let whose = match self.each("source", "offered").len() {
                ..=1 => share(value / offered),
                _ => list(sources.filter(|it| !is_background(self.outcome, it.0)).map(of_source)),
            };
            format!(
                "{} of {} {}{how} ({whose}).",
                count(value),
                items(offered),
                passive(word, value)
            )
        })
    }

    fn background_fates(&self) -> impl Iterator<Item = String> {
        let harmed = self.sources.iter().filter(|(_, it)| it.all_unfinished() > it.stuck());
        harmed.filter(|(path, _)| is_background(self.outcome, path)).map(|(path, source)| {
            let fates = ["failed", "lost", "dead-lettered"].into_iter().zip(source.unfinished);
            let fates = fates
                .filter(|it| it.1 > 0.0)
                .map(|(word, it)| format!("{} {}", count(it), passive(word, it)));
            format!(
                "Of the {} of {path}, which the totals leave out, {}.",
                items(source.offered),
                list(fates)
            )
        })
    }

    fn causes_of_loss(&self) -> String {
        let causes = LOSSES.iter().filter(|(metric, _)| self.get(metric) > 0.0);
        match causes.collect::<Vec<_>>()[..] {
            [(_, how)] => format!(" {how}"),
            ref causes => {
                let each = causes.iter().map(|(it, how)| format!("{} {how}", count(self.get(it))));
                format!(": {}", list(each))
            }
        }
    }

    /// The highest value of a metric among the sources that have some harm, and their names if
    /// there are others.
    fn among(
        &self,
        harm: impl Fn(&crate::study::Items) -> f64,
        stat: &str,
    ) -> Option<(f64, String)> {
        let harmed: Vec<&str> =
            self.sources.iter().filter(|it| harm(it.1) > 0.0).map(|it| *it.0).collect();
        let highest =
            harmed.iter().map(|path| self.get(&format!("{path}.{stat}"))).reduce(f64::max)?;
        let is_all = harmed.len() == self.sources.len();
        Some((highest, if is_all { String::new() } else { format!(" of {}", list(harmed)) }))
    }

    fn stuck(&self) -> Option<String> {
        let (oldest, whose) = self.among(|it| it.stuck(), "pending.oldest")?;
        let stuck = self.sources.iter().filter(|it| it.1.stuck() > 0.0);
        let pending = items(stuck.map(|(path, _)| self.get(&format!("{path}.pending"))).sum());
        let oldest = format::duration(oldest);
        Some(format!("{pending}{whose} still unfinished at the end, the oldest after {oldest}."))
    }

    /// The most items pending among the sources that had a backlog, their names if there are others,
    /// and whether that figure is the total's.
    fn most_pending(&self) -> Option<(f64, String, bool)> {
        let (peak, whose) = self.among(|it| it.backlog, "pending.max")?;
        let is_total = whose.is_empty() && self.get("pending.max") >= peak;
        Some((if is_total { self.get("pending.max") } else { peak }, whose, is_total))
    }

    /// Whether so many items are about all of a backlog in which `pending` were pending.
    fn accounts_for(&self, items: f64, pending: f64) -> bool {
        items >= 0.9 * self.all.backlog.min(pending)
    }

    fn most_queued(&self) -> f64 {
        self.backed_up_queues().first().map_or(0.0, |it| it.1)
    }

    /// The figure that "What went wrong" gives. `all.backlog` comes from samples, and falls short of it.
    fn size_of_backlog(&self) -> f64 {
        let (queued, pending) = (self.most_queued(), self.most_pending().map_or(0.0, |it| it.0));
        if self.accounts_for(queued, pending) { queued } else { pending }
    }

    /// Unless it lay in one queue, or its items were never done, which other sentences tell of.
    fn backlog(&self) -> Option<String> {
        let (peak, whose, is_total) = self.most_pending()?;
        let [p99, longest] =
            ["latency.p99", "latency.max"].map(|stat| self.among(|it| it.backlog, stat));
        let ((p99, _), (longest, _)) = p99.zip(longest)?;
        let p99 = if is_total { self.get("latency.p99") } else { p99 };
        let (took, time) = if p99 > longest / 2.0 {
            ("The p99 latency was", p99)
        } else {
            ("The slowest took", longest)
        };
        let is_one_seed = self.outcome.intervals.is_empty();
        let at = Evidence::of(self.outcome)
            .filter(|_| is_total && is_one_seed)
            .and_then(|e| e.time_of_peak());
        let when = at.map(|at| format!(", at about {at}")).unwrap_or_default();
        let is_told = self.accounts_for(self.all.all_unfinished().max(self.most_queued()), peak);
        (!is_told).then(|| {
            let (peak, time) = (items(peak), format::duration(time));
            let took = if longest > 0.0 { format!(" {took} {time}.") } else { String::new() };
            format!("A backlog of {peak}{whose} was pending{when}.{took}")
        })
    }

    fn dead(&self) -> Option<String> {
        let how = |&(path, kills): &(&str, f64)| {
            let at_limit = self.get(&format!("{path}.kills.memory")) == kills;
            format!("{} {}", if at_limit { "ran out of memory" } else { "died" }, times(kills))
        };
        let dead = self.harmful_deaths();
        let alike = dead.chunk_by(|a, b| how(a) == how(b));
        let say = |alike: &[(&str, f64)]| {
            let each = if alike.len() > 1 { " each" } else { "" };
            format!("{} {}{each}", list(alike.iter().map(|it| it.0)), how(&alike[0]))
        };
        sentence(alike.map(say).collect())
    }

    fn restarted(&self) -> Option<String> {
        let say = |(path, count)| format!("{path} was restarted by a probe {}", times(count));
        sentence(self.each("worker", "stops.probe").into_iter().map(say).collect())
    }

    fn blocked_hosts(&self) -> Option<String> {
        let hosts = self.each("host", "blocked_time").into_iter();
        let say =
            |(path, time)| format!("{path} blocked its publishers for {}", format::duration(time));
        sentence(hosts.map(say).collect())
    }

    fn backlogs_of_queues(&self) -> Option<String> {
        let is_unread = |path: &str| self.get(&format!("{path}.deliveries")) == 0.0;
        let say = |(index, (path, peak))| match index {
            0 if is_unread(path) => {
                format!("{path}, from which nothing was taken, backed up to {}", items(peak))
            }
            0 => format!("{path} backed up to {}", items(peak)),
            _ => format!("{path} to {}", count(peak)),
        };
        sentence(self.backed_up_queues().into_iter().enumerate().map(say).collect())
    }
}

fn passive(word: &str, count: f64) -> String {
    match (word, count) {
        ("failed", _) => word.to_owned(),
        (_, 1.0) => format!("was {word}"),
        _ => format!("were {word}"),
    }
}

fn sentence(clauses: Vec<String>) -> Option<String> {
    (!clauses.is_empty()).then(|| list(clauses) + ".")
}
