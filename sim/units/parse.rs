//! Quantities as people write them: `1h30m`, `1.5 GB`, `700/min`, `$0.09/GB`.
//!
//! A spelling with two readings is refused, with the choices.

use std::str::FromStr;

use super::{Bandwidth, Bytes, Dimension, Money, Rate, Share, Span};

/// The longest span that can be written, which leaves room to add several without overflow.
const LONGEST: Span = Span::seconds(100 * 365 * 86_400);
const LARGEST: Bytes = Bytes(1_000_000_000_000_000_000);
const BANDWIDTH: Dimension = Dimension { seconds: -1, ..Dimension::BYTES };

/// A number of seconds, bytes, dollars or things.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Amount {
    pub value: f64,
    pub dimension: Dimension,
    /// A duration in nanoseconds, kept apart because `value` cannot hold a long one exactly.
    pub nanos: f64,
}

/// An amount, perhaps per another: `$5` per `1M`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantity {
    pub amount: Amount,
    pub per: Option<Amount>,
}

impl Amount {
    fn new(value: f64, dimension: Dimension) -> Amount {
        Amount { value, dimension, nanos: value * 1e9 }
    }

    fn of_nanos(nanos: f64) -> Amount {
        Amount { value: nanos / 1e9, dimension: Dimension::TIME, nanos }
    }

    fn scaled(self, factor: f64) -> Amount {
        match self.dimension {
            Dimension::TIME => Amount::of_nanos(self.nanos * factor),
            dimension => Amount::new(self.value * factor, dimension),
        }
    }

    fn times(self, other: Amount) -> Amount {
        match (self.dimension, other.dimension) {
            (Dimension::COUNT, _) => other.scaled(self.value),
            (_, Dimension::COUNT) => self.scaled(other.value),
            (left, right) => Amount::new(self.value * other.value, left * right),
        }
    }
}

impl Quantity {
    /// In seconds, bytes and dollars.
    pub fn value(self) -> f64 {
        self.amount.value / self.per.map_or(1.0, |per| per.value)
    }

    pub fn dimension(self) -> Dimension {
        self.amount.dimension / self.per.map_or(Dimension::COUNT, |per| per.dimension)
    }

    /// Reads a quantity that must be of one dimension. A bare zero fits any.
    pub fn of(text: &str, wanted: Dimension) -> Result<Quantity, String> {
        let quantity: Quantity = text.parse()?;
        let found = quantity.dimension();
        let text = text.trim();
        let bare = found == Dimension::COUNT;
        let plain_number = bare && text.ends_with(|c: char| c.is_ascii_digit());
        if found == wanted || (plain_number && quantity.value() == 0.0) {
            return Ok(quantity);
        }
        let stem = text.strip_suffix(['k', 'K', 'M', 'G']).filter(|_| bare);
        Err(match (wanted, stem) {
            (Dimension::TIME, _) if plain_number => {
                format!("`{text}` has no unit: write \"{text}ms\", \"{text}s\" or \"{text}min\"")
            }
            (Dimension::BYTES, _) if plain_number => {
                format!("`{text}` has no unit: write \"{text}B\", \"{text}KB\" or \"{text}MB\"")
            }
            (Dimension::RATE, _) if plain_number => {
                format!("`{text}` has no unit: write \"{text}/s\", \"{text}/min\" or \"{text}/h\"")
            }
            (Dimension::TIME, Some(stem)) if text.ends_with('M') => {
                format!("`{text}` is ambiguous: write \"{stem}min\" or \"{stem}months\"")
            }
            (Dimension::BYTES, Some(_)) => {
                format!("`{text}` is ambiguous: write \"{text}B\" or \"{text}iB\"")
            }
            _ => format!("expected {}, but `{text}` is {}", wanted.example(), found.noun()),
        })
    }
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Quantity, String> {
        let text = text.trim();
        let spaced = without_separators(text)?.replace(" per ", "/");
        let mut sides = spaced.split('/');
        let amount = amount(sides.next().unwrap_or_default(), text, false)?;
        let mut per: Option<Amount> = None;
        for side in sides {
            let divisor = self::amount(side, text, true)?;
            per = Some(per.map_or(divisor, |per| per.times(divisor)));
        }
        let quantity = Quantity { amount, per };
        let finite = quantity.value().is_finite() && per.is_none_or(|per| per.value.is_finite());
        if finite { Ok(quantity) } else { Err(format!("`{text}` is not a finite number")) }
    }
}

/// Drops the commas that can only mark thousands, and refuses the rest.
fn without_separators(text: &str) -> Result<String, String> {
    let plain = text.replace(',', "");
    let groups: Vec<&str> = text.split(',').skip(1).collect();
    let digits = |group: &str| group.bytes().take_while(u8::is_ascii_digit).count();
    let decimal_point = groups.last().is_some_and(|last| last[digits(last)..].starts_with('.'));
    let thousands = groups.iter().all(|group| digits(group) == 3);
    let priced = text.starts_with('$')
        && text.split('/').all(|side| {
            let side = side.trim_start();
            !side[grouped_length(side)..].contains(',')
        });
    if groups.is_empty() || priced || (thousands && (groups.len() > 1 || decimal_point)) {
        return Ok(plain);
    }
    let (whole, rest) = text.split_once(',').unwrap_or_default();
    let (fraction, unit) = rest.split_at(digits(rest));
    let decimal = format!("{whole}.{}", fraction.trim_end_matches('0'));
    Err(format!(
        "`{text}` is ambiguous: write \"{}{unit}\" or \"{plain}\"",
        decimal.trim_end_matches('.')
    ))
}

/// The length of the `13,000` or `$13,000` at the start of `text`; zero if it has no such commas.
pub(crate) fn grouped_length(text: &str) -> usize {
    let digits = |from: usize| text[from..].bytes().take_while(u8::is_ascii_digit).count();
    let start = usize::from(text.starts_with('$'));
    let lead = start + digits(start);
    if !(1..=3).contains(&(lead - start)) || text[start..].starts_with('0') {
        return 0;
    }
    let mut end = lead;
    while text[end..].starts_with(',') && digits(end + 1) == 3 {
        end += 4;
    }
    if end == lead { 0 } else { end }
}

/// One side of a `/`. A divisor may leave its number out.
fn amount(side: &str, whole: &str, divisor: bool) -> Result<Amount, String> {
    let side = side.trim();
    let (priced, side) = side.strip_prefix('$').map_or((false, side), |rest| (true, rest));
    if side.starts_with(['-', '−']) {
        return Err(format!("`{whole}` is negative"));
    }
    if side.starts_with('+') {
        return Err(format!(
            "`{whole}` may be a value or an increase: leave out the `+`, or in a fault or rule add \
             to a metric, as in \"= worker.api.replicas + 1\""
        ));
    }
    let (number, mut rest) = match number(side) {
        Some(found) => found,
        None if divisor && !side.is_empty() => (1.0, side),
        None if side.starts_with(['€', '£', '¥']) => {
            return Err(format!("`{whole}` must be written in `$`"));
        }
        None => return Err(format!("`{whole}` does not start with a number")),
    };
    let mut total = Amount::new(number, if priced { Dimension::MONEY } else { Dimension::COUNT });
    while !rest.is_empty() {
        let name;
        (name, rest) = word(rest);
        if name.is_empty() {
            return Err(format!("cannot read `{whole}`"));
        }
        total = match name {
            "%" => Amount::new(total.value / 100.0, total.dimension),
            _ => total.times(unit(name, whole)?),
        };
        // As in `1h30m`.
        while let (Dimension::TIME, Some((number, after))) = (total.dimension, self::number(rest)) {
            let name;
            (name, rest) = word(after);
            let nanos = time_unit(&name.to_lowercase())
                .ok_or_else(|| format!("each part of `{whole}` needs a unit of time"))?;
            total = Amount::of_nanos(total.nanos + number * nanos);
        }
    }
    Ok(total)
}

/// The number at the start of `text`, and what follows it.
fn number(text: &str) -> Option<(f64, &str)> {
    let text = text.trim_start();
    let digits = |text: &str| text.bytes().take_while(|b| b"0123456789._".contains(b)).count();
    let mut end = digits(text);
    if let Some(exponent) = text[end..].strip_prefix(['e', 'E']) {
        let unsigned = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
        if digits(unsigned) > 0 {
            end = text.len() - unsigned.len() + digits(unsigned);
        }
    }
    Some((text[..end].replace('_', "").parse().ok()?, &text[end..]))
}

/// The next unit's name, and what follows it.
fn word(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || "-*·".contains(c));
    text.split_at(text.find(|c: char| !c.is_alphabetic() && c != '%').unwrap_or(text.len()))
}

fn unit(name: &str, whole: &str) -> Result<Amount, String> {
    let lower = name.to_lowercase();
    let singular = lower.strip_suffix('s').unwrap_or(&lower);
    let count = |value| Ok(Amount::new(value, Dimension::COUNT));
    match (name, singular) {
        ("k" | "K", _) | (_, "thousand") => return count(1e3),
        ("M", _) | (_, "million") => return count(1e6),
        ("G", _) | (_, "billion") => return count(1e9),
        (_, "req" | "request" | "item" | "job" | "event" | "msg" | "message" | "call")
        | (_, "run" | "replica" | "instance" | "invocation") => return count(1.0),
        (_, "rp" | "qp" | "tp") => return Ok(Amount::new(1.0, Dimension::RATE)),
        (_, "usd" | "dollar") => return Ok(Amount::new(1.0, Dimension::MONEY)),
        _ => {}
    }
    match time_unit(&lower) {
        Some(nanos) => Ok(Amount::of_nanos(nanos)),
        None => size_unit(name, whole),
    }
}

fn time_unit(lower: &str) -> Option<f64> {
    const DAY: f64 = 86_400e9;
    let singular = lower.strip_suffix('s').filter(|stem| stem.chars().count() > 1);
    Some(match singular.unwrap_or(lower) {
        "ns" | "nanosecond" => 1.0,
        "us" | "µs" | "μs" | "usec" | "microsecond" => 1e3,
        "ms" | "msec" | "milli" | "millisecond" => 1e6,
        "s" | "sec" | "second" => 1e9,
        "m" | "min" | "minute" => 60e9,
        "h" | "hr" | "hour" => 3600e9,
        "d" | "day" => DAY,
        "w" | "wk" | "week" => 7.0 * DAY,
        "mo" | "month" => 30.0 * DAY,
        "y" | "yr" | "year" => 365.0 * DAY,
        _ => return None,
    })
}

fn size_unit(name: &str, whole: &str) -> Result<Amount, String> {
    const PREFIXES: [&str; 5] = ["kilo", "mega", "giga", "tera", "peta"];
    let unknown = || format!("unknown unit `{name}` in `{whole}`");
    if !name.is_ascii() {
        return Err(unknown());
    }
    let lower = name.to_ascii_lowercase();
    let (mut scale, mut prefix) = (1.0, 0);
    if let Some(power) = PREFIXES.iter().position(|prefix| lower.starts_with(&prefix[..1])) {
        let spelled_out = lower.starts_with(PREFIXES[power]);
        let binary = !spelled_out && lower[1..].starts_with('i');
        scale = libm::pow(if binary { 1024.0 } else { 1000.0 }, power as f64 + 1.0);
        prefix = if spelled_out { 4 } else { 1 + usize::from(binary) };
    }
    let (prefix, base) = name.split_at(prefix);
    let ambiguous = |bytes: &str, bits: &str| {
        let prefix = prefix.to_ascii_uppercase().replace('I', "i");
        Err(format!(
            "`{name}` in `{whole}` is ambiguous: write `{prefix}{bytes}` for bytes or \
             `{prefix}{bits}` for bits"
        ))
    };
    let size = |bytes: f64| Ok(Amount::new(scale * bytes, Dimension::BYTES));
    let speed = |bytes: f64| Ok(Amount::new(scale * bytes, BANDWIDTH));
    let per_second = whole.contains(&format!("{name}/")) && !whole.starts_with('$');
    match (base, base.to_ascii_lowercase().as_str()) {
        ("b", _) if per_second => ambiguous("B/s", "bps"),
        ("b", _) if name != lower => ambiguous("B", "bit"),
        ("BPS", _) => ambiguous("B/s", "bps"),
        ("Bps", _) => speed(1.0),
        (_, "bps") => speed(0.125),
        (_, "b" | "byte" | "bytes") => size(1.0),
        (_, "bit" | "bits") => size(0.125),
        // As Kubernetes writes them: `512Mi`.
        ("", _) if prefix.len() == 2 => size(1.0),
        _ => Err(unknown()),
    }
}

#[doc(hidden)]
impl Dimension {
    /// What a message calls it.
    pub fn noun(self) -> String {
        self.describe().map_or_else(|| self.powers(), |(noun, _)| noun.to_owned())
    }

    /// The noun, with an example of how one is written.
    pub fn example(self) -> String {
        let example = |(noun, example)| format!("{noun} such as {example}");
        self.describe().map_or_else(|| self.powers(), example)
    }

    fn describe(self) -> Option<(&'static str, &'static str)> {
        Some(match self {
            Dimension::COUNT => ("a plain number", "3"),
            Dimension::TIME => ("a duration", "\"250ms\""),
            Dimension::RATE => ("a rate", "\"700/min\""),
            Dimension::BYTES => ("a size", "\"1.5GB\""),
            Dimension::MONEY => ("an amount of money", "\"$5\""),
            BANDWIDTH => ("a bandwidth", "\"400Mbps\""),
            _ => return None,
        })
    }

    fn powers(self) -> String {
        let powers = [("dollars", self.dollars), ("bytes", self.bytes), ("seconds", self.seconds)];
        let factors = powers.iter().filter(|(_, power)| *power != 0).map(|(name, power)| {
            if *power == 1 { (*name).to_owned() } else { format!("{name}^{power}") }
        });
        format!("in {}", factors.collect::<Vec<_>>().join(" x "))
    }
}

/// Rounds to a whole number of `unit`s, refusing what would vanish or overflow.
fn whole(text: &str, value: f64, unit: &str, most: (u64, &str)) -> Result<u64, String> {
    match value.round() {
        0.0 if value > 0.0 => Err(format!("`{text}` is less than one {unit}")),
        rounded if rounded > most.0 as f64 => Err(format!("`{text}` is more than {}", most.1)),
        rounded => Ok(rounded as u64),
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Span, String> {
        let quantity = Quantity::of(text, Dimension::TIME)?;
        let nanos = quantity.per.map_or(quantity.amount.nanos, |_| quantity.value() * 1e9);
        whole(text, nanos, "nanosecond", (LONGEST.0, "100 years")).map(Span)
    }
}

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Bytes, String> {
        let bytes = Quantity::of(text, Dimension::BYTES)?.value();
        whole(text, bytes, "byte", (LARGEST.0, "1000PB")).map(Bytes)
    }
}

impl FromStr for Bandwidth {
    type Err = String;

    fn from_str(text: &str) -> Result<Bandwidth, String> {
        let bits = Quantity::of(text, BANDWIDTH)?.value() * 8.0;
        whole(text, bits, "bit a second", (LARGEST.0, "1000Pbps")).map(Bandwidth)
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Rate, String> {
        Ok(Rate(Quantity::of(text, Dimension::RATE)?.value()))
    }
}

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Share, String> {
        match Quantity::of(text, Dimension::COUNT)?.value() {
            share if share <= 1.0 => Ok(Share(share)),
            _ if text.contains('%') => Err(format!("`{text}` is more than 100%")),
            _ => Err(format!("`{text}` is more than 1: write a percentage as \"{text}%\"")),
        }
    }
}

impl FromStr for Money {
    type Err = String;

    /// A bare number is in dollars.
    fn from_str(text: &str) -> Result<Money, String> {
        let bare = |error| Quantity::of(text, Dimension::COUNT).map_err(|_| error);
        match Quantity::of(text, Dimension::MONEY).or_else(bare)?.value() {
            dollars if dollars > 1e15 => Err(format!("`{text}` is more than $1e15")),
            dollars => Ok(Money::from_dollars(dollars)),
        }
    }
}
