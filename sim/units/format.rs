//! Numbers as people read them: counts exactly, money to the cent, the rest to three figures.
//!
//! The functions take seconds, bytes and dollars. Each unit type's `Display` calls the right one.

use std::fmt;

use super::{Bandwidth, Bytes, Dimension, Money, Rate, Share, Span, Time};

/// Units in ascending order, each with its size in base units.
pub type Units = [(&'static str, f64)];

const DURATIONS: &Units = &[
    ("ns", 1e-9),
    ("us", 1e-6),
    ("ms", 1e-3),
    ("s", 1.0),
    ("min", 60.0),
    ("h", 3600.0),
    ("d", 86_400.0),
];
const SIZES: &Units =
    &[("B", 1.0), ("kB", 1e3), ("MB", 1e6), ("GB", 1e9), ("TB", 1e12), ("PB", 1e15)];
const BANDWIDTHS: &Units =
    &[("bps", 0.125), ("kbps", 125.0), ("Mbps", 125e3), ("Gbps", 125e6), ("Tbps", 125e9)];
const RATES: &Units =
    &[("/d", 1.0 / 86_400.0), ("/h", 1.0 / 3600.0), ("/min", 1.0 / 60.0), ("/s", 1.0)];

/// A value of any dimension.
pub fn quantity(value: f64, dimension: Dimension) -> String {
    match (dimension.seconds, dimension.bytes, dimension.dollars) {
        (0, 0, 0) => count(value),
        (1, 0, 0) => duration(value),
        (-1, 0, 0) => rate(value),
        (0, 1, 0) => bytes(value),
        (-1, 1, 0) => bandwidth(value),
        (0, 0, 1) => money(value),
        (-1, 0, 1) => format!("{}/h", money(value * 3600.0)),
        (0, -1, 1) => format!("{}/GB", money(value * 1e9)),
        (seconds, bytes, dollars) => {
            let powers = [("$", dollars), ("B", bytes), ("s", seconds)];
            let units = powers.iter().filter(|(_, power)| *power != 0);
            units.fold(figures(value), |text, (unit, power)| match power {
                1 => format!("{text} {unit}"),
                _ => format!("{text} {unit}^{power}"),
            })
        }
    }
}

/// The units that a value of this dimension is scaled to, if it is.
pub fn units(dimension: Dimension) -> &'static Units {
    match (dimension.seconds, dimension.bytes, dimension.dollars) {
        (1, 0, 0) => DURATIONS,
        (-1, 0, 0) => RATES,
        (0, 1, 0) => SIZES,
        (-1, 1, 0) => BANDWIDTHS,
        _ => &[],
    }
}

/// `1,234,567`. A mean or a ratio keeps three figures, or all of its whole part. One just short of
/// 1, such as a rate of success, keeps two figures of what it lacks.
pub fn count(value: f64) -> String {
    match value {
        _ if value.abs() >= 100.0 => grouped(&format!("{value:.0}")),
        0.99..0.999_999_999 => to_figures(value, 2 + (-libm::log10(1.0 - value)) as usize),
        _ => figures(value),
    }
}

/// A value and its target, with as many figures as it takes to tell them apart, and a few more than
/// the target needs. With `as_share` they are percentages.
pub fn against(values: [f64; 2], dimension: Dimension, as_share: bool) -> [String; 2] {
    let plain = values.map(|it| if as_share { share(it) } else { quantity(it, dimension) });
    let (unit, size) = match units(dimension) {
        _ if as_share => ("%", 0.01),
        [] => ("", 1.0),
        units => unit_for(values[1], units),
    };
    let show = |digits| values.map(|it| to_figures(it / size, digits));
    let is_exact = |digits| show(digits)[1] == show(12)[1];
    let is_apart = |digits| show(digits)[0] != show(digits)[1] || show(12)[0] == show(12)[1];
    let is_close = (values[0] - values[1]).abs() < 0.01 * values[1].abs();
    if !is_close || (unit.is_empty() && plain[0] != plain[1] && values[1].abs() >= 100.0) {
        return plain;
    }
    let least = (3..6).find(|&digits| is_exact(digits)).unwrap_or(3) + 1;
    let digits = (least..12).find(|&digits| is_apart(digits)).unwrap_or(12);
    match dimension {
        _ if show(12)[0] == show(12)[1] && !as_share => plain,
        Dimension::MONEY if plain[0] != plain[1] => plain,
        Dimension::MONEY => show(digits).map(|it| format!("${it}")),
        _ => show(digits).map(|it| it + unit),
    }
}

/// `1 item`, `2 items`.
pub fn counted(value: f64, noun: &str) -> String {
    let number = count(value);
    let plural = if number == "1" { "" } else { "s" };
    format!("{number} {noun}{plural}")
}

/// `0.0123`, `1.5`, `12,300`: three significant figures, with no trailing zeros.
pub fn figures(value: f64) -> String {
    to_figures(value, 3)
}

fn to_figures(value: f64, digits: usize) -> String {
    match rounded(value, digits) {
        0.0 => "0".to_owned(),
        value if (1e-6..1e15).contains(&value.abs()) => grouped(&value.to_string()),
        value => format!("{value:e}"),
    }
}

/// `250ms`, `41.2s`, `1.5h`, `30d`.
pub fn duration(seconds: f64) -> String {
    scaled(seconds, DURATIONS, "s")
}

/// `1.07GB`, in powers of ten.
pub fn bytes(bytes: f64) -> String {
    scaled(bytes, SIZES, "B")
}

/// `400Mbps`.
pub fn bandwidth(bytes_per_second: f64) -> String {
    scaled(bytes_per_second, BANDWIDTHS, "bps")
}

/// `11.7/s`, `2/h`.
pub fn rate(per_second: f64) -> String {
    scaled(per_second, RATES, "/s")
}

/// A value in the unit that suits the one `beside` it, so that the two compare at a glance.
pub fn beside(value: f64, beside: f64, dimension: Dimension) -> String {
    match units(dimension) {
        units if units.is_empty() || beside == 0.0 => quantity(value, dimension),
        units => {
            let (unit, size) = unit_for(beside, units);
            figures(value / size) + unit
        }
    }
}

/// `$13,300.00`. An amount under half a cent keeps three figures, so that it never reads as free.
pub fn money(dollars: f64) -> String {
    let sign = if dollars < 0.0 { "-" } else { "" };
    let amount = dollars.abs();
    if amount > 0.0 && amount < 0.005 {
        format!("{sign}${}", figures(amount))
    } else {
        format!("{sign}${}", grouped(&format!("{amount:.2}")))
    }
}

/// `12.3%`. Only the whole reads as `100%`.
pub fn share(fraction: f64) -> String {
    match figures(fraction * 100.0) {
        percent if percent == "100" && fraction < 1.0 - 1e-12 => ">99.9%".to_owned(),
        percent => percent + "%",
    }
}

/// `12.3s`, `4m12s`, `1h30m`, `7d40m`: an instant to its two largest units, as a scenario writes it.
pub fn instant(seconds: f64) -> String {
    let whole = seconds as u64;
    let parts = [
        (whole / 86_400, "d"),
        (whole / 3600 % 24, "h"),
        (whole / 60 % 60, "m"),
        (whole % 60, "s"),
    ];
    match parts.iter().position(|&(number, _)| number > 0) {
        Some(largest @ 0..3) => (parts[largest..].iter().take(3))
            .filter(|&&(number, _)| number > 0)
            .take(2)
            .map(|(number, unit)| format!("{number}{unit}"))
            .collect(),
        _ => duration(seconds),
    }
}

fn scaled(value: f64, units: &Units, unit_of_zero: &str) -> String {
    let (unit, size) = if value == 0.0 { (unit_of_zero, 1.0) } else { unit_for(value, units) };
    figures(value / size) + unit
}

/// The largest of which there is at least one.
fn unit_for(value: f64, units: &Units) -> (&'static str, f64) {
    *units.iter().rfind(|(_, size)| rounded(value.abs() / size, 3) >= 1.0).unwrap_or(&units[0])
}

/// Through decimal text, which is exact and the same on every platform.
fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.0$e}", digits - 1).parse().unwrap_or(value)
}

fn grouped(number: &str) -> String {
    let start = usize::from(number.starts_with('-'));
    let end = number.find('.').unwrap_or(number.len());
    let mut text = number.to_owned();
    (start + 1..end).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
    text
}

macro_rules! display {
    ($($type:ident $(unless $limit:ident $word:literal)?: |$it:ident| $text:expr;)*) => {$(
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                let $it = *self;
                $(if $it == $type::$limit {
                    return f.pad($word);
                })?
                f.pad(&$text)
            }
        }
    )*};
}

display! {
    Span unless FOREVER "unlimited": |span| duration(span.as_seconds());
    Time unless NEVER "never": |time| instant(time.as_seconds());
    Bytes unless UNLIMITED "unlimited": |size| bytes(size.0 as f64);
    Bandwidth unless UNLIMITED "unlimited": |bits| bandwidth(bits.0 as f64 / 8.0);
    Rate: |events| rate(events.0);
    Share: |part| share(part.0);
    Money: |amount| money(amount.as_dollars());
}

/// The number with the fewest digits near the middle of this interval.
pub(crate) fn roundest(low: f64, high: f64) -> f64 {
    let middle = low.midpoint(high);
    let mut rounded = (0..17).filter_map(|digits| format!("{middle:.digits$e}").parse().ok());
    rounded.find(|it| (low..=high).contains(it)).unwrap_or(middle)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(show: fn(f64) -> String, cases: &[(f64, &str)]) {
        cases.iter().for_each(|&(value, text)| assert_eq!(show(value), text, "for {value}"));
    }

    #[test]
    fn counts_are_exact_and_means_keep_three_figures() {
        check(count, &[(0.0, "0"), (-0.0, "0"), (999.0, "999"), (1_234_567.0, "1,234,567")]);
        check(count, &[(-123_456.0, "-123,456"), (1234.6, "1,235"), (0.66666, "0.667")]);
        check(figures, &[(12_345.0, "12,300"), (1.5, "1.5"), (2.5e-9, "2.5e-9")]);
    }

    #[test]
    fn rounding_up_moves_to_the_next_unit() {
        check(duration, &[(0.0, "0s"), (0.25, "250ms"), (0.9999, "1s"), (59.99, "1min")]);
        check(
            duration,
            &[(41.23, "41.2s"), (5400.0, "1.5h"), (-2e-6, "-2us"), (2_592_000.0, "30d")],
        );
        check(bytes, &[(999_999.0, "1MB"), (1_073_741_824.0, "1.07GB"), (0.5, "0.5B")]);
        assert_eq!(beside(0.5, 1.0, Dimension::RATE), "0.5/s");
        check(bandwidth, &[(50e6, "400Mbps")]);
        check(rate, &[(2.0 / 3600.0, "2/h"), (700.0 / 60.0, "11.7/s"), (2340.0, "2,340/s")]);
    }

    #[test]
    fn a_part_never_reads_as_nothing_or_as_everything() {
        check(money, &[(0.0, "$0.00"), (0.0004, "$0.0004"), (-13_300.5, "-$13,300.50")]);
        check(share, &[(1.0, "100%"), (0.99999, ">99.9%"), (0.000_012, "0.0012%")]);
    }

    #[test]
    fn a_figure_can_be_told_from_its_target() {
        check(
            count,
            &[(0.9988, "0.9988"), (0.9995, "0.9995"), (0.999_991_23, "0.9999912"), (1.0, "1")],
        );
        let shares = |value| against([value, 99.9 / 100.0], Dimension::COUNT, true);
        assert_eq!(shares(0.9988), ["99.88%", "99.9%"]);
        assert_eq!(shares(0.998_999_7), ["99.89997%", "99.9%"]);
        assert_eq!(shares(0.999), ["99.9%", "99.9%"]);
        assert_eq!(against([0.800_04, 0.8], Dimension::TIME, false), ["800.04ms", "800ms"]);
        assert_eq!(against([4.2, 0.8], Dimension::TIME, false), ["4.2s", "800ms"]);
        assert_eq!(against([50.004, 50.0], Dimension::MONEY, false), ["$50.004", "$50"]);
        assert_eq!(against([1200.0, 1199.9], Dimension::COUNT, false), ["1,200", "1,199.9"]);
    }

    #[test]
    fn instants_keep_their_two_largest_units() {
        check(instant, &[(0.0, "0s"), (12.34, "12.3s"), (252.9, "4m12s"), (5430.0, "1h30m")]);
        check(instant, &[(604_801.0, "7d"), (607_200.0, "7d40m"), (90_061.0, "1d1h")]);
        assert_eq!(format!("{:>6}|{}", Time::NEVER, Span::FOREVER), " never|unlimited");
    }

    #[test]
    fn other_dimensions_name_their_units() {
        assert_eq!(quantity(9e-11, Dimension::MONEY / Dimension::BYTES), "$0.09/GB");
        assert_eq!(quantity(1500.0, Dimension::BYTES * Dimension::TIME), "1,500 B s");
    }
}
