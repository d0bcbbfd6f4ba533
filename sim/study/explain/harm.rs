//! What went wrong, from a variant's figures alone, so that it reads the same from a saved result.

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
pub fn harm(outcome: &Outcome) -> Vec<String> {
    let figures = Figures(outcome);
    let fates = [
        figures.fate("lost", "lost", &figures.causes_of_loss()),
        figures.fate("failed", "failed", ""),
        figures.fate("dead_lettered", "dead-lettered", ""),
        figures.left_waiting(),
        figures.total("deadlocked", |n| format!("{} deadlocked.", counted(n, "slot"))),
        figures.total("duplicates", |n| format!("Finished work was done again {}.", times(n))),
        figures.total("out_of_order", |n| format!("{} came out of order.", items(n))),
        figures.deaths(),
        figures.blocked_hosts(),
        figures.backlogs(),
    ];
    fates.into_iter().flatten().collect()
}

/// Whether a queue's greatest depth is an incident, and not the ordinary swing of a busy queue. The
/// peak of a stable M/M/1 is about ln(jobs) times its mean.
pub(super) fn is_backlog(peak: f64, mean: f64, sends: f64) -> bool {
    let lasting = peak >= 0.05 * sends && mean >= 0.05 * peak;
    peak >= 20.0 && (lasting || peak >= 30.0 * (mean + 1.0) || peak >= 10_000.0)
}

struct Figures<'a>(&'a Outcome);

impl Figures<'_> {
    fn get(&self, name: &str) -> f64 {
        self.0.metric(name).unwrap_or(0.0)
    }

    fn total(&self, name: &str, say: impl Fn(f64) -> String) -> Option<String> {
        Some(self.get(name)).filter(|&value| value > 0.0).map(say)
    }

    /// The components of a section for which a metric is above zero, the highest first.
    fn each(&self, section: &str, stat: &str) -> Vec<(&str, f64)> {
        let found = self.0.metrics.iter().filter_map(|(name, value)| {
            let (component, rest) =
                name.strip_prefix(section)?.strip_prefix('.')?.split_once('.')?;
            let path = &name[..section.len() + 1 + component.len()];
            Some((path, value.filter(|&value| rest == stat && value > 0.0)?))
        });
        let mut found: Vec<_> = found.collect();
        found.sort_by(|a, b| b.1.total_cmp(&a.1));
        found
    }

    fn fate(&self, metric: &str, word: &str, how: &str) -> Option<String> {
        let offered = self.get("offered");
        let of_source = |(path, value): (&str, f64)| {
            format!("{} of {path}", share(value / self.get(&format!("{path}.offered"))))
        };
        self.total(metric, |value| {
            let whose = match self.each("source", "offered").len() {
                ..=1 => format!(" ({})", share(value / offered)),
                _ => format!(" ({})", list(self.each("source", metric).into_iter().map(of_source))),
            };
            format!("{} of {} {word}{how}{whose}.", count(value), items(offered))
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

    /// Work that is merely in progress when the run ends is not harm.
    fn left_waiting(&self) -> Option<String> {
        let (pending, oldest) = (self.get("pending"), self.get("pending.oldest"));
        let overdue = oldest > (2.0 * self.get("latency.max")).max(0.1 * self.get("time"));
        let many = pending >= 20.0 && pending >= 0.05 * self.get("offered");
        let queued = !self.each("queue", "depth").is_empty();
        (pending > 0.0 && (overdue || (many && queued))).then(|| {
            let (pending, oldest) = (items(pending), format::duration(oldest));
            format!("{pending} still unfinished at the end, the oldest after {oldest}.")
        })
    }

    fn deaths(&self) -> Option<String> {
        let deaths = self.each("worker", "kills").into_iter().map(|(path, kills)| {
            let at_limit = self.get(&format!("{path}.kills.memory")) == kills;
            format!(
                "{path} {} {}",
                if at_limit { "ran out of memory" } else { "died" },
                times(kills)
            )
        });
        sentence(deaths.collect())
    }

    fn blocked_hosts(&self) -> Option<String> {
        let hosts = self.each("host", "blocked_time").into_iter();
        let say =
            |(path, time)| format!("{path} blocked its publishers for {}", format::duration(time));
        sentence(hosts.map(say).collect())
    }

    fn backlogs(&self) -> Option<String> {
        let of = |path: &str, stat: &str| self.get(&format!("{path}.{stat}"));
        let queues = self.each("queue", "depth.max").into_iter();
        let deep =
            queues.filter(|&(it, peak)| is_backlog(peak, of(it, "depth.mean"), of(it, "sends")));
        sentence(deep.map(|(path, peak)| format!("{path} backed up to {}", items(peak))).collect())
    }
}

fn sentence(clauses: Vec<String>) -> Option<String> {
    (!clauses.is_empty()).then(|| list(clauses) + ".")
}
