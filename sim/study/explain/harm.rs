//! What went wrong, from a variant's figures alone, so that it reads the same from a saved result.

use super::words::{items, list, times};
use crate::study::Outcome;
use crate::units::format::{self, count, counted, share};

/// Below this share of the largest of its kind, a thing is beside the point.
pub(super) const SLIGHT: f64 = 0.02;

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
        figures.unfinished(),
        figures.total("deadlocked", |n| format!("{} deadlocked.", counted(n, "slot"))),
        figures.total("duplicates", |n| format!("Finished work was done again {}.", times(n))),
        figures.total("out_of_order", |n| format!("{} came out of order.", items(n))),
        figures.deaths(),
        figures.blocked_hosts(),
        figures.backlogs(),
    ];
    fates.into_iter().flatten().collect()
}

/// What a mitigation leaves as it was, or newly puts at risk, that its verdict does not weigh.
pub fn caveats(baseline: &Outcome, outcome: &Outcome) -> Vec<String> {
    let (before, after) = (Figures(baseline), Figures(outcome));
    let judged =
        |metric: &str| outcome.improved.iter().chain(&outcome.worsened).any(|it| it == metric);
    let unmoved = ["lost", "failed"].into_iter().filter(|&it| after.get(it) > 0.0 && !judged(it));
    let mut remaining: Vec<String> =
        unmoved.map(|it| format!("{} {it}", count(after.get(it)))).collect();
    // Kills that a fault deals out are not a mitigation's to prevent.
    let sum =
        |of: &Figures, section, stat| of.each(section, stat).iter().map(|it| it.1).sum::<f64>();
    let [had, has] = [&before, &after].map(|it| sum(it, "worker", "kills"));
    let dealt = sum(&after, "fault", "hits");
    remaining.extend((had >= 20.0 && has - dealt >= 0.2 * had).then(|| counted(has, "kill")));

    let still = (!remaining.is_empty()).then(|| format!("still {}", list(remaining)));
    let disorder = after.total("out_of_order", |n| format!("{} out of order", count(n)));
    let is_new = |&(path, peak): &(&str, f64)| {
        peak > 10.0 * before.get(&format!("{path}.depth.max")).max(100.0)
    };
    let backlog = after.deep_queues().into_iter().find(is_new);
    let backlog = backlog.map(|(path, peak)| format!("{path} now backs up to {}", count(peak)));
    [still, disorder, backlog].into_iter().flatten().collect()
}

/// Whether items were stuck at the end. Work that is merely in progress is not harm.
pub fn left_waiting(outcome: &Outcome) -> bool {
    let figures = Figures(outcome);
    let get = |metric| figures.get(metric);
    let overdue = get("pending.oldest") > (2.0 * get("latency.max")).max(0.1 * get("time"));
    let many = get("pending") >= 20.0 && get("pending") >= 0.05 * get("offered");
    overdue || (many && !figures.each("queue", "depth").is_empty())
}

/// Whether a queue's greatest depth is an incident, and not the ordinary swing of a busy queue. By
/// chance alone, a queue at full load peaks near the square root of twice its sends, and a stable
/// one at about ln(sends) times its mean.
pub(super) fn is_backlog(peak: f64, mean: f64, sends: f64) -> bool {
    peak >= 20.0 && (peak >= 3.0 * sends.sqrt() || peak >= 30.0 * (mean + 1.0))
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
            let were = match (word, value) {
                ("failed", _) => "",
                (_, 1.0) => "was ",
                _ => "were ",
            };
            format!("{} of {} {were}{word}{how}{whose}.", count(value), items(offered))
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

    fn unfinished(&self) -> Option<String> {
        let (pending, oldest) =
            (items(self.get("pending")), format::duration(self.get("pending.oldest")));
        left_waiting(self.0)
            .then(|| format!("{pending} still unfinished at the end, the oldest after {oldest}."))
    }

    fn deaths(&self) -> Option<String> {
        let how = |&(path, kills): &(&str, f64)| {
            let at_limit = self.get(&format!("{path}.kills.memory")) == kills;
            format!("{} {}", if at_limit { "ran out of memory" } else { "died" }, times(kills))
        };
        let workers = self.each("worker", "kills");
        let dead = if workers.is_empty() { self.each("host", "kills") } else { workers };
        let alike = dead.chunk_by(|a, b| how(a) == how(b));
        let say = |alike: &[(&str, f64)]| {
            let each = if alike.len() > 1 { " each" } else { "" };
            format!("{} {}{each}", list(alike.iter().map(|it| it.0)), how(&alike[0]))
        };
        sentence(alike.map(say).collect())
    }

    fn blocked_hosts(&self) -> Option<String> {
        let hosts = self.each("host", "blocked_time").into_iter();
        let say =
            |(path, time)| format!("{path} blocked its publishers for {}", format::duration(time));
        sentence(hosts.map(say).collect())
    }

    /// With their peaks. Those that are slight beside the deepest are left out.
    fn deep_queues(&self) -> Vec<(&str, f64)> {
        let of = |path: &str, stat: &str| self.get(&format!("{path}.{stat}"));
        let mut queues = self.each("queue", "depth.max");
        queues.retain(|&(path, peak)| is_backlog(peak, of(path, "depth.mean"), of(path, "sends")));
        let deepest = queues.first().map_or(0.0, |queue| queue.1);
        queues.retain(|&(_, peak)| peak >= SLIGHT * deepest);
        queues
    }

    fn backlogs(&self) -> Option<String> {
        let say = |(index, (path, peak))| match index {
            0 => format!("{path} backed up to {}", items(peak)),
            _ => format!("{path} to {}", count(peak)),
        };
        sentence(self.deep_queues().into_iter().enumerate().map(say).collect())
    }
}

fn sentence(clauses: Vec<String>) -> Option<String> {
    (!clauses.is_empty()).then(|| list(clauses) + ".")
}
