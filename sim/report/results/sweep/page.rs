//! The pictures of a sweep. The reader chooses one metric, one variant and one slice at a time.

use indexmap::IndexMap;

use super::finished;
use crate::report::document::{
    Block, Chart, Charts, Document, Heat, Line, Menu, Table, Text, Tone, View, Views,
};
use crate::scenario::GOAL_MET;
use crate::study::{Axis, Point, SweepReport};
use crate::units::OrderBy;

/// Shades span at least this share of the highest figure, so that noise stays pale.
const LEAST_SPREAD: f64 = 0.25;

/// A line of the curves: its name, its variant, and its point at each value of the axis.
type Curve<'a> = (String, &'a str, Vec<&'a Point>);

impl SweepReport {
    pub(super) fn page(&self, document: &mut Document) {
        let metrics = self.charted();
        document.section("What the sweep shows", self.answer(&metrics));
        // The axis with the most numbers goes across, and the longest of the others down.
        let mut axes: Vec<&Axis> = self.axes.iter().collect();
        axes.order_by_key(|it| (it.numbers.is_none(), std::cmp::Reverse(it.values.len())));
        match axes[..] {
            [] => {}
            [axis] => self.along(axis, &metrics, document),
            [across, down, ref rest @ ..] => {
                let views = self.slices([across, down], rest, &metrics);
                document.section("Across the grid", [Block::Views(views)]);
            }
        }
        let table = |name: &str| (name.to_owned(), vec![Block::Table(self.table(name))]);
        let tables = Block::Views(Views::named("Variant", self.variant_names().map(table)));
        match axes.len() {
            ..=1 => document.section("Figures", [tables]),
            _ => document.push(Block::Fold("The figures at every point".to_owned(), vec![tables])),
        }
    }

    /// Those that have a value somewhere, led by those that the sweep moves in the baseline.
    fn charted(&self) -> Vec<&str> {
        let mut metrics = self.columns();
        metrics.retain(|metric| self.outcomes().any(|it| it.metric(metric).is_some()));
        let spread = |metric: &str| {
            let all = self.points.iter().filter_map(|it| it.variants[0].metric(metric));
            extent(all).is_some_and(|[low, high]| high - low > 0.02 * high.abs())
        };
        metrics.sort_by_cached_key(|it| (!spread(it), !self.chosen && self.follows_traffic(it)));
        metrics
    }

    /// Whether it counts work done, in a sweep that may change how much there is to do. A low
    /// figure is then no sign of trouble.
    fn follows_traffic(&self, metric: &str) -> bool {
        let sets_traffic = |axis: &Axis| {
            axis.path.split('.').any(|word| matches!(word, "source" | "param" | "duration"))
        };
        metric != GOAL_MET
            && is_more_better(metric) == Some(true)
            && self.axes.iter().any(sets_traffic)
    }

    /// With one key, the variants stand side by side.
    fn along(&self, axis: &Axis, metrics: &[&str], document: &mut Document) {
        let curve = |name| (str::to_owned(name), name, self.points.iter().collect());
        let curves: Vec<Curve> = self.variant_names().map(curve).collect();
        let focus = self.most_often_better().filter(|_| curves.len() > 4).map(str::to_owned);
        let charts = self.curves(axis, &curves, metrics).map(|it| Charts { focus, ..it });
        document.section("Curves", charts.map(Block::Charts));

        let map = |&metric: &&str| {
            let (mut table, shades) =
                (table_of(&axis.path, self.variant_names()), self.shades(metric));
            for point in &self.points {
                let cells = self.variant_names().map(|name| shades.cell(point, name));
                table.row([point.set[0].as_str().into()].into_iter().chain(cells));
            }
            (metric.to_owned(), vec![Block::Table(table), shades.key()])
        };
        if curves.len() > 1 || axis.numbers.is_none() {
            document.section(
                "Heat map",
                [Block::Views(Views::named("Metric", metrics.iter().map(map)))],
            );
        }
    }

    fn slices(&self, [across, down]: [&Axis; 2], rest: &[&Axis], metrics: &[&str]) -> Views {
        let menu = |label: &str, options| Menu { label: label.to_owned(), options };
        let mut menus = vec![
            menu("Metric", metrics.iter().map(|&it| it.to_owned()).collect()),
            menu("Variant", self.variant_names().map(str::to_owned).collect()),
        ];
        menus.extend(rest.iter().map(|it| menu(&it.path, it.values.clone())));

        // By the positions on the other axes, and then by row. Points keep the order of each axis.
        let mut slices = IndexMap::<Vec<_>, IndexMap<&str, Vec<&Point>>>::new();
        for point in &self.points {
            let place =
                |axis: &&Axis| axis.values.iter().position(|it| *it == point.set[&axis.path]);
            let rows = slices.entry(rest.iter().map(place).collect()).or_default();
            rows.entry(&point.set[&down.path]).or_default().push(point);
        }

        let shades: Vec<Shades> = metrics.iter().map(|metric| self.shades(metric)).collect();
        let mut views = Vec::new();
        for (slice, rows) in &slices {
            for (nth, variant) in self.variant_names().enumerate() {
                let when = |metric| [&[metric, Some(nth)], &slice[..]].concat();
                for (metric, shades) in shades.iter().enumerate() {
                    let blocks = self.heat_map([across, down], rows, variant, shades);
                    views.push(View { when: when(Some(metric)), blocks });
                }
                let curve = |(value, points): (_, &Vec<_>)| {
                    (format!("{} = {value}", last_word(&down.path)), variant, points.clone())
                };
                let charts =
                    self.curves(across, &rows.iter().map(curve).collect::<Vec<_>>(), metrics);
                views.push(View {
                    when: when(None),
                    blocks: Vec::from_iter(charts.map(Block::Charts)),
                });
            }
        }
        Views { menus, views }
    }

    fn heat_map(
        &self,
        [across, down]: [&Axis; 2],
        rows: &IndexMap<&str, Vec<&Point>>,
        variant: &str,
        shades: &Shades,
    ) -> Vec<Block> {
        let mut table = table_of(last_word(&down.path), across.values.iter().map(String::as_str));
        for (&value, points) in rows {
            let cells = points.iter().map(|point| shades.cell(point, variant));
            table.row([value.into()].into_iter().chain(cells));
        }
        let caption = format!(
            "{} in {variant}, with {} down and {} across",
            shades.metric, down.path, across.path
        );
        vec![Block::Paragraph(Tone::Strong.of(caption)), Block::Table(table), shades.key()]
    }

    /// Each metric against an axis, if that has numbers.
    fn curves(&self, axis: &Axis, curves: &[Curve], metrics: &[&str]) -> Option<Charts> {
        let numbers = axis.numbers.as_ref().filter(|it| it.len() > 1)?;
        let mut order: Vec<usize> = (0..numbers.len()).collect();
        order.order_by(|&a, &b| numbers[a].total_cmp(&numbers[b]));
        let chart = |&metric: &&str| {
            let line = |(name, variant, points): &Curve| Line {
                name: name.clone(),
                values: order.iter().map(|&at| finished(points[at], variant, metric)).collect(),
                ..Line::default()
            };
            Chart {
                title: metric.to_owned(),
                dimension: self.dimension(metric),
                lines: curves.iter().map(line).collect(),
                ..Chart::default()
            }
        };
        let is_zero =
            |it: &Chart| it.lines.iter().flat_map(|it| &it.values).flatten().all(|&it| it == 0.0);
        Some(Charts {
            x_label: axis.path.clone(),
            x_dimension: axis.dimension,
            x: order.iter().map(|&at| numbers[at]).collect(),
            x_names: order.iter().map(|&at| axis.values[at].clone()).collect(),
            charts: metrics.iter().map(chart).filter(|it| !is_zero(it)).collect(),
            ..Charts::default()
        })
    }

    fn shades<'a>(&'a self, metric: &'a str) -> Shades<'a> {
        let figures = self.outcomes().filter(|it| it.stopped.is_none());
        let ends = extent(figures.filter_map(|it| it.metric(metric))).unwrap_or_default();
        let mut objectives = self.outcomes().filter_map(|it| it.goal.as_ref()?.objective.as_ref());
        let objective = objectives.next().filter(|it| it.expression == metric);
        let usual = is_more_better(metric).filter(|_| !self.follows_traffic(metric));
        let is_more_better = objective.map(|it| it.maximize).or(usual);
        Shades { report: self, metric, ends, is_more_better }
    }
}

/// One scale for a metric, over every variant and point.
struct Shades<'a> {
    report: &'a SweepReport,
    metric: &'a str,
    ends: [f64; 2],
    is_more_better: Option<bool>,
}

impl Shades<'_> {
    fn cell(&self, point: &Point, variant: &str) -> Text {
        let Some(figure) = finished(point, variant, self.metric) else {
            let has_stopped = point.variant(variant).is_some_and(|it| it.stopped.is_some());
            return if has_stopped { Tone::Mixed.of("stopped") } else { "-".into() };
        };
        let [low, high] = self.ends;
        let spread = (high - low).max(LEAST_SPREAD * high.abs()).max(f64::MIN_POSITIVE);
        let heat = match self.is_more_better {
            Some(true) => Heat::Harm((high - figure) / spread),
            Some(false) => Heat::Harm((figure - low) / spread),
            None => Heat::Amount((figure - low) / spread),
        };
        Text { heat: Some(heat), ..self.report.figure(self.metric, Some(figure)).into() }
    }

    fn key(&self) -> Block {
        let [low, high] = self.ends.map(|it| self.report.figure(self.metric, Some(it)));
        let meaning = match self.is_more_better {
            _ if low == high => return Block::Note(String::new()),
            Some(true) => "Redder is lower, which is worse",
            Some(false) => "Redder is higher, which is worse",
            None => "Bluer is higher",
        };
        Block::Note(format!("{meaning}. Over the whole sweep it goes from {low} to {high}."))
    }
}

/// `None` where it depends on the system, as it does for `runs` and for the user's own metrics.
fn is_more_better(metric: &str) -> Option<bool> {
    const GOOD: [&str; 3] = ["completed", "throughput", "met"];
    const BAD: [&str; 26] = [
        "cost",
        "projected",
        "failed",
        "lost",
        "dead_lettered",
        "pending",
        "duplicates",
        "out_of_order",
        "latency",
        "response",
        "timeouts",
        "errors",
        "kills",
        "wasted",
        "rejected",
        "dropped",
        "expired",
        "redeliveries",
        "depth",
        "age",
        "deadlocked",
        "blocked_time",
        "throttled_time",
        "redundant",
        "time_to_detect",
        "time_to_recover",
    ];
    // It may be inside `peak(...)` or have a window, and a component's name may be any word.
    let name = metric.rsplit('(').next()?.split(['[', ',', ')']).next()?;
    let words: Vec<&str> = name.trim().split('.').collect();
    let stat = match words[..] {
        ["goal", stat] | [_, _, "steps" | "startup" | "operation", _, stat, ..] => stat,
        [_, _, stat, ..] | [stat, ..] => stat,
        [] => return None,
    };
    (GOOD.contains(&stat) || BAD.contains(&stat)).then(|| GOOD.contains(&stat))
}

pub(super) fn extent(values: impl Iterator<Item = f64>) -> Option<[f64; 2]> {
    values.map(|it| [it, it]).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
}

fn table_of<'a>(first: &'a str, others: impl Iterator<Item = &'a str>) -> Table {
    Table::new(1, [first].into_iter().chain(others))
}

fn last_word(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metric_is_known_by_its_statistic_and_not_by_its_component() {
        for metric in ["throughput", "source.lost.completed", "completed[9m..]", "goal.met"] {
            assert_eq!(is_more_better(metric), Some(true), "{metric}");
        }
        for metric in ["latency.p99", "queue.completed.depth.max", "worker.a.steps.b.errors"] {
            assert_eq!(is_more_better(metric), Some(false), "{metric}");
        }
        for metric in ["worker.cost.runs", "success_rate"] {
            assert_eq!(is_more_better(metric), None, "{metric}");
        }
    }
}
