//! A Prometheus histogram as a distribution. Values are even within a bucket, as
//! `histogram_quantile` takes them to be.

use std::io::Read;
use std::path::Path;

use indexmap::{IndexMap, IndexSet};

use super::header::Says;
use super::layout::plain;
use super::rows::Rows;
use super::samples::{given_unit, scale};
use super::sheet::Sheet;
use super::{cell, exposition, header};
use crate::scenario::limits;
use crate::scenario::text::file;
use crate::units::format::{counted, quantity, share};
use crate::units::{Dimension, Dist, OrderBy};

/// Which of a file's buckets are meant, and how to read them.
#[derive(Debug)]
pub struct Selection<'a> {
    pub metric: Option<&'a str>,
    pub labels: Vec<(&'a str, &'a str)>,
    pub column: Option<&'a str>,
    pub unit: Option<&'a str>,
    pub cumulative: bool,
    pub dimension: Dimension,
}

/// One line of a file.
pub struct Bucket {
    pub metric: String,
    pub labels: Vec<(String, String)>,
    pub bound: f64,
    pub count: f64,
    pub line: u64,
}

#[derive(Debug)]
pub struct Histogram {
    pub dist: Dist,
    /// What it held, and what is in doubt. Each follows the file's name.
    pub note: String,
    pub warnings: Vec<String>,
}

/// An upper bound, which may be `+Inf`.
pub fn bound<E>(text: &str, finite: impl Fn(&str) -> Result<f64, E>) -> Result<f64, E> {
    let is_infinite = text.parse() == Ok(f64::INFINITY) || text.trim_start_matches('+') == "∞";
    if is_infinite { Ok(f64::INFINITY) } else { finite(text) }
}

impl Histogram {
    pub fn load(path: &Path, selection: &Selection) -> Result<Histogram, String> {
        let flaw = |reason: String| format!("{}: {reason}", path.display());
        let on_line = |(line, reason)| format!("{}, line {line}: {reason}", path.display());
        let (text, dimension) = (read(path)?, selection.dimension);
        let given = given_unit(selection.unit, dimension)?;
        let (buckets, unit) = if exposition::is_exposition(&text) {
            let mut buckets = exposition::buckets(&text).map_err(on_line)?;
            let metric = choose_metric(&buckets, selection.metric).map_err(flaw)?;
            buckets.retain(|bucket| bucket.metric == metric);
            if let Some(last) =
                buckets.last().filter(|_| buckets.iter().all(|it| it.bound.is_finite()))
            {
                let reason = "there is no bucket `+Inf`, so the file may have been cut short";
                return Err(on_line((last.line, reason.to_owned())));
            }
            let says = match dimension {
                Dimension::COUNT => Says::Nothing,
                _ => header::unit(&metric, dimension, true),
            };
            let unit = says.settle(&metric, given, dimension).map_err(flaw)?;
            buckets.iter_mut().for_each(|bucket| bucket.bound *= unit.unwrap_or(1.0));
            (buckets, unit)
        } else {
            from_csv(&Sheet::open(path)?, selection, given)?
        };
        let series = series(buckets, &selection.labels).map_err(flaw)?;
        let counts = add_up(&series, selection.cumulative).map_err(on_line)?;
        let mut histogram = Histogram::new(&counts, series.len(), dimension).map_err(flaw)?;
        if unit.is_none() && dimension == Dimension::TIME {
            let doubt = "names no unit, so its bounds are taken as seconds; `unit` says for sure.";
            histogram.warnings.push(doubt.to_owned());
        }
        Ok(histogram)
    }

    /// `counts` are rising bounds, each with the count at or below it.
    fn new(counts: &[(f64, f64)], series: usize, dimension: Dimension) -> Result<Self, String> {
        let total = counts.last().map(|it| it.1).filter(|total| *total > 0.0);
        let total = total.ok_or("every bucket is empty")?;
        let finite = counts.iter().rfind(|(bound, _)| bound.is_finite());
        let &(top, within) = finite.filter(|it| it.1 > 0.0).ok_or("every value is in `+Inf`")?;
        if top * scale(dimension) > 1e18 {
            return Err("its highest bound is too large: check `unit`".into());
        }
        let (mut choices, mut below) = (Vec::new(), (None, 0.0));
        for &(bound, count) in counts {
            let high = (bound.min(top) * scale(dimension)).round() as u64;
            let low = below.0.map_or(0, |bound: u64| (bound + 1).min(high));
            if count > below.1 {
                choices.push((count / total, Dist::Uniform { low, high }));
            }
            below = (Some(high), count);
        }
        let dist = Dist::Weighted(choices.into());
        let [top, mean] = [top, dist.mean() / scale(dimension)].map(|it| quantity(it, dimension));
        let buckets = counted(counts.len() as f64, "bucket");
        let summed = if series > 1 { format!(", summed over {series} series") } else { "".into() };
        let beyond = (within < total).then(|| {
            let share = share(1.0 - within / total);
            format!("has {share} of its values above its highest bound; they are taken as {top}.")
        });
        let note = format!("{buckets} up to {top}{summed}, with a mean of {mean}.");
        Ok(Histogram { dist, note, warnings: beyond.into_iter().collect() })
    }
}

fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    file::open(path)
        .and_then(|file| file.take(limits::MAX_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {}: {}", path.display(), error.kind()))?;
    if bytes.len() as u64 > limits::MAX_FILE {
        return Err(format!("{} is larger than 10 MB: keep only the histogram", path.display()));
    }
    Ok(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n"))
}

fn choose_metric(buckets: &[Bucket], wanted: Option<&str>) -> Result<String, String> {
    let names: IndexSet<&str> = buckets.iter().map(|bucket| &*bucket.metric).collect();
    let list = || names.iter().take(10).copied().collect::<Vec<_>>().join(", ");
    match wanted.map(|name| name.strip_suffix("_bucket").unwrap_or(name)) {
        _ if names.is_empty() => Err("there is no histogram, such as NAME_bucket{le=\"0.1\"} 42; \
                                      write a summary's quantiles as { p50 = ..., p99 = ... }"
            .into()),
        Some(name) if names.contains(name) => Ok(name.to_owned()),
        Some(name) => Err(format!("there is no histogram `{name}`, only {}", list())),
        None if names.len() == 1 => Ok(names[0].to_owned()),
        None => Err(format!("choose one of {} with `metric`", list())),
    }
}

/// A row for each bucket, and the unit that the file or the scenario gives. Columns other than the
/// bound and the count are labels.
fn from_csv(
    sheet: &Sheet,
    selection: &Selection,
    given: Option<f64>,
) -> Result<(Vec<Bucket>, Option<f64>), String> {
    let titled = |words: &[&str], column: usize| {
        plain(sheet.title(column)).split(' ').any(|word| words.contains(&word))
    };
    let find = |words: &[&str]| (0..sheet.width()).find(|&column| titled(words, column));
    let mut figures = sheet.figures();
    figures.retain(|&column| !sheet.is_index(column));
    let le = find(&["le"]).or(find(&["upper", "bound"])).or((sheet.width() == 2).then_some(0));
    let le =
        le.ok_or_else(|| sheet.flaw(None, "expected a row for each bucket, with a column `le`"))?;
    figures.retain(|&column| column != le);
    if figures.len() > 1 && figures.iter().any(|&it| titled(&["count", "value"], it)) {
        figures.retain(|&it| titled(&["count", "value"], it));
    }
    let count = match (selection.column, &figures[..]) {
        (Some(name), _) => sheet.column(name)?,
        (None, &[only]) => only,
        _ => return Err(sheet.flaw(None, "name the column of counts with `column`")),
    };
    let dimension = selection.dimension;
    let unit =
        if dimension == Dimension::COUNT { None } else { sheet.unit(le, given, dimension)? };
    let (mark, mut rows) = (sheet.mark(&[le, count]), Rows::of(sheet, None)?);
    let (mut buckets, mut has_bare_bound) = (Vec::new(), false);
    while rows.advance()? {
        let amount = |text: &str, unit, whole| match cell::amount(text, mark, unit, whole) {
            Ok(amount) => amount.ok_or_else(|| rows.flaw("a bucket needs a bound and a count")),
            Err(flaw) => Err(rows.flaw(&flaw.reason())),
        };
        let is_label = |&column: &usize| column != le && column != count && !sheet.is_index(column);
        let label = |column| (sheet.title(column).to_owned(), rows.cell(column).into_owned());
        has_bare_bound |= rows.cell(le).ends_with(|c: char| c.is_ascii_digit());
        buckets.push(Bucket {
            metric: String::new(),
            labels: (0..sheet.width()).filter(is_label).map(label).collect(),
            bound: bound(&rows.cell(le), |it| amount(it, (unit.or(Some(1.0)), dimension), false))?,
            count: amount(&rows.cell(count), (Some(1.0), Dimension::COUNT), true)?,
            line: rows.line(),
        });
    }
    Ok((buckets, unit.or((!has_bare_bound).then_some(1.0))))
}

/// The series that have these labels, each in the order of its bounds.
fn series(mut buckets: Vec<Bucket>, wanted: &[(&str, &str)]) -> Result<Vec<Vec<Bucket>>, String> {
    for &(name, value) in wanted {
        let labels = buckets.iter().flat_map(|bucket| &bucket.labels);
        let values: IndexSet<&str> = labels.filter(|it| it.0 == name).map(|it| &*it.1).collect();
        if values.is_empty() {
            return Err(format!("there is no label `{name}`"));
        } else if !values.contains(value) {
            let values = values.iter().take(10).copied().collect::<Vec<_>>().join(", ");
            return Err(format!("no series has `{value}` as its `{name}`, only {values}"));
        }
        buckets.retain(|bucket| bucket.labels.iter().any(|it| it.0 == name && it.1 == value));
    }
    buckets.order_by(|a, b| a.labels.cmp(&b.labels).then(a.bound.total_cmp(&b.bound)));
    let mut series = IndexMap::<_, Vec<Bucket>>::new();
    buckets.into_iter().for_each(|it| series.entry(it.labels.clone()).or_default().push(it));
    Ok(series.into_values().collect())
}

/// Each bound, with the count at or below it in all the series. An error comes with its line.
fn add_up(series: &[Vec<Bucket>], cumulative: bool) -> Result<Vec<(f64, f64)>, (u64, String)> {
    let mut sums: Vec<_> = series.first().into_iter().flatten().map(|it| (it.bound, 0.0)).collect();
    for buckets in series {
        for (lower, upper) in buckets.iter().zip(&buckets[1..]) {
            if lower.bound == upper.bound {
                let reason = format!("line {} has the same bucket: keep one scrape", lower.line);
                return Err((upper.line, reason));
            }
            if cumulative && upper.count < lower.count {
                let reason = "this count is below that of a lower bound; if each bucket counts only \
                              its own values, give `cumulative = false`";
                return Err((upper.line, reason.into()));
            }
        }
        if !buckets.iter().map(|it| it.bound).eq(sums.iter().map(|it| it.0)) {
            let reason = "this series has other bounds than the rest: choose with `labels`, or \
                          keep only the columns of bounds and counts";
            return Err((buckets[0].line, reason.into()));
        }
        let mut so_far = 0.0;
        for (bucket, (_, sum)) in buckets.iter().zip(&mut sums) {
            so_far = bucket.count + if cumulative { 0.0 } else { so_far };
            *sum += so_far;
        }
    }
    Ok(sums)
}
