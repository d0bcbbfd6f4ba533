//! The differences from the baseline that are large enough to matter.

use super::comparison::{Comparison, Paired, Scope};
use crate::metric::Operator;
use crate::study::items::FATES;

/// What a difference is about, where that bears on how it is weighed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// One way of being unfinished.
    Fate,
    /// All of them together.
    Unfinished,
    Completed,
    /// Under a tenth as many items complete.
    Collapse,
    /// A source that completes about as much as before, or more.
    ThrivingSource,
    Other,
}

#[derive(Clone, Debug)]
pub struct Difference<'a> {
    pub metric: String,
    pub subject: Subject,
    pub is_better: bool,
    /// The baseline's and the variant's.
    pub figures: [f64; 2],
    /// What must differ by more than chance.
    pub basis: &'a Paired,
    /// Whether that is a number of items.
    pub is_count: bool,
}

impl PartialEq for Difference<'_> {
    fn eq(&self, other: &Self) -> bool {
        (&self.metric, self.is_better) == (&other.metric, other.is_better)
            && (self.subject == Subject::Collapse) == (other.subject == Subject::Collapse)
    }
}

impl<'a> Difference<'a> {
    /// A figure that is better the lower it is, if it changes by more than `threshold`.
    fn of(metric: &str, basis: &'a Paired, threshold: f64) -> Option<Difference<'a>> {
        let change = basis.mean_change();
        (Operator::Greater.apply(change.abs(), threshold) == Some(1.0)).then(|| Difference {
            metric: metric.to_owned(),
            subject: Subject::Other,
            is_better: change < 0.0,
            figures: basis.means(),
            basis,
            is_count: false,
        })
    }

    /// The same, with a threshold that is a share of the baseline's figure.
    fn by_share(metric: &str, basis: &'a Paired, share: f64) -> Option<Difference<'a>> {
        Difference::of(metric, basis, share * basis.means()[0].abs())
    }

    fn counting(self, subject: Subject) -> Difference<'a> {
        Difference { subject, is_count: true, ..self }
    }
}

impl Comparison {
    pub fn differences(&self) -> Vec<Difference<'_>> {
        let total = &self.total;
        let threshold = total.unfinished.means()[0] / 100.0;
        let mut all = Vec::from_iter(Difference::by_share("cost", &self.cost, 0.01));
        all.extend(total.completions(threshold.max(total.offered.means()[0] / 1000.0)));
        let fates = FATES.iter().zip(&total.fates);
        let fates = fates.filter_map(|(name, fate)| Difference::of(name, fate, threshold));
        all.extend(fates.map(|it| it.counting(Subject::Fate)));
        all.extend(total.net_unfinished(threshold));
        let repeats = [("duplicates", &self.duplicates), ("out_of_order", &self.out_of_order)];
        let repeats = repeats.into_iter().filter_map(|(it, of)| Difference::by_share(it, of, 0.01));
        all.extend(repeats.map(|it| it.counting(Subject::Other)));
        all.extend(total.tails(0.1));
        all.extend(Difference::by_share("latency.mean", &total.latency_mean, 0.1));
        let [before, after] = total.completed.means();
        let collapse =
            Difference::of("completed", &total.completed, 0.0).filter(|_| after < before / 10.0);
        all.extend(
            collapse.map(|it| Difference { is_better: false, ..it.counting(Subject::Collapse) }),
        );
        for (name, source) in &self.sources {
            let named = |it: Difference<'_>| format!("source.{name}.{}", it.metric);
            all.extend(
                source
                    .of_source()
                    .into_iter()
                    .map(|it| Difference { metric: named(it.clone()), ..it }),
            );
        }
        all
    }
}

impl Scope {
    /// Only a change of load shows here. With the same load, the unfinished items tell it all.
    fn completions(&self, threshold: f64) -> Option<Difference<'_>> {
        let it = Difference::of("completed", &self.sound, threshold)?.counting(Subject::Completed);
        let follows_load = self.offered.mean_change() * self.sound.mean_change() > 0.0
            && self.offered.mean_change().abs() > threshold;
        follows_load.then(|| Difference {
            is_better: !it.is_better,
            figures: self.completed.means(),
            ..it
        })
    }

    /// A gain must also hold with everything that waits at the end, since it is not always plain
    /// which of those items are stuck.
    fn net_unfinished(&self, threshold: f64) -> Option<Difference<'_>> {
        let net = Difference::of("unfinished", &self.unfinished, threshold)?;
        let surely = Difference::of("unfinished", &self.unfinished_or_waiting, threshold);
        let net = if net.is_better { surely.filter(|it| it.is_better)? } else { net };
        Some(net.counting(Subject::Unfinished))
    }

    /// The p99 of latency, and of response time where that is another figure.
    fn tails(&self, share: f64) -> impl Iterator<Item = Difference<'_>> {
        let response = Difference::by_share("response.p99", &self.response_p99, share);
        let response = response.filter(|it| it.figures != self.latency_p99.means());
        Difference::by_share("latency.p99", &self.latency_p99, share).into_iter().chain(response)
    }

    /// A source must change clearly: by a tenth of its unfinished items or of the rest, whichever
    /// are fewer, or by half of its p99.
    fn of_source(&self) -> Vec<Difference<'_>> {
        let ([offered, _], [unfinished, _]) = (self.offered.means(), self.unfinished.means());
        let threshold = (unfinished.min(offered - unfinished) / 10.0).max(offered / 100.0);
        let items = self.net_unfinished(threshold).and_then(|net| {
            let leaning = |fate: &Paired| fate.mean_change() * self.unfinished.mean_change();
            let fates = FATES.iter().zip(&self.fates);
            let (name, fate) = fates.max_by(|a, b| leaning(a.1).total_cmp(&leaning(b.1)))?;
            Some(Difference { metric: (*name).to_owned(), figures: fate.means(), ..net })
        });
        let [before, after] = self.completed.means();
        let subject = if after >= 0.9 * before { Subject::ThrivingSource } else { Subject::Other };
        // The p99 of a handful of items is no gain to set against a loss.
        let tails = self.tails(0.5).filter(|it| !it.is_better || offered >= 100.0);
        let all = items.into_iter().chain(self.completions(offered / 10.0)).chain(tails);
        // A source that only the variant has cannot have got better or worse.
        all.filter(|_| offered > 0.0).map(|it| Difference { subject, ..it }).collect()
    }
}
