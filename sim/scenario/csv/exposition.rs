//! The buckets in Prometheus' text format: `http_seconds_bucket{code="200",le="0.1"} 42`.

use winnow::ascii::{space0, space1};
use winnow::combinator::{alt, delimited, opt, preceded, repeat, separated, separated_pair};
use winnow::token::{any, none_of, take_till, take_while};
use winnow::{Parser, Result};

use super::histogram::{Bucket, bound};
use crate::units::OrderBy;

type Labels = Vec<(String, String)>;

/// Whether any line is a bucket in this format.
pub fn is_exposition(text: &str) -> bool {
    let is_bucket = |line: &str| name.parse_peek(line.trim_start()).is_ok_and(opens_bucket);
    text.lines().any(|line| line.starts_with("# TYPE ") || is_bucket(line))
}

fn opens_bucket((rest, name): (&str, &str)) -> bool {
    name.ends_with("_bucket") && rest.trim_start().starts_with('{')
}

/// Every bucket, whatever its metric. An error comes with its line.
pub fn buckets(text: &str) -> Result<Vec<Bucket>, (u64, String)> {
    let mut buckets = Vec::new();
    for (text, line) in text.lines().map(str::trim).zip(1..) {
        if !name.parse_peek(text).is_ok_and(opens_bucket) {
            continue;
        }
        let unreadable = || (line, "expected a bucket such as NAME_bucket{le=\"0.1\"} 42".into());
        let (_, (metric, mut labels, count)) = sample.parse_peek(text).map_err(|_| unreadable())?;
        // A gauge may have a name that ends like a bucket's.
        let Some(position) = labels.iter().position(|(label, _)| label == "le") else { continue };
        let (_, le) = labels.remove(position);
        labels.order_by(Ord::cmp);
        let number = |text: &str| text.parse().ok().filter(|it: &f64| (0.0..1e30).contains(it));
        let wrong = |text: &str| (line, format!("`{text}` is not a number from zero up"));
        buckets.push(Bucket {
            metric: metric.strip_suffix("_bucket").unwrap_or(metric).to_owned(),
            labels,
            bound: bound(&le, |le| number(le).ok_or_else(|| wrong(le)))?,
            count: number(count).ok_or_else(|| wrong(count))?,
            line,
        });
    }
    Ok(buckets)
}

/// A timestamp or an exemplar may follow.
fn sample<'a>(input: &mut &'a str) -> Result<(&'a str, Labels, &'a str)> {
    let label = separated_pair(name.map(String::from), (space0, '=', space0), quoted);
    let labels = separated(0.., delimited(space0, label, space0), ',');
    let labels = delimited((space0, '{'), labels, (opt(','), space0, '}'));
    (name, labels, preceded(space1, take_till(1.., char::is_whitespace))).parse_next(input)
}

fn name<'a>(input: &mut &'a str) -> Result<&'a str> {
    take_while(1.., |c: char| c.is_alphanumeric() || "_:.".contains(c)).parse_next(input)
}

fn quoted(input: &mut &str) -> Result<String> {
    let escaped = preceded('\\', any).map(|c| if c == 'n' { '\n' } else { c });
    delimited('"', repeat(0.., alt((escaped, none_of('"')))), '"').parse_next(input)
}
