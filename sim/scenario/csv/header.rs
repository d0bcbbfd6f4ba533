//! What a column's header says of the unit of its bare numbers.

use super::cell;
use crate::units::{Dimension, format};

/// Words that a unit may be run on to, as in `sizekb`.
const STEMS: [&str; 7] = ["size", "length", "latency", "duration", "elapsed", "timestamp", "time"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Says {
    Nothing,
    /// In seconds, bytes or items per second.
    Unit(f64),
    /// Something that may or may not be a unit, or several units.
    Unclear,
}

impl Says {
    /// What several clues say together.
    pub fn all(clues: impl IntoIterator<Item = Says>) -> Says {
        clues.into_iter().fold(Says::Nothing, |so_far, clue| match (so_far, clue) {
            (Says::Nothing, it) | (it, Says::Nothing) => it,
            _ if so_far == clue => clue,
            _ => Says::Unclear,
        })
    }

    /// The column's unit, from its header and the scenario's `unit`, which must agree.
    pub fn settle(
        self,
        title: &str,
        given: Option<f64>,
        dimension: Dimension,
    ) -> Result<Option<f64>, String> {
        match (self, given) {
            (Says::Unit(own), Some(given)) if (own / given - 1.0).abs() > 1e-9 => {
                let [own, given] = [own, given].map(|unit| name(unit, dimension));
                Err(format!(
                    "the header `{title}` says `{own}`, but `unit` says `{given}`: leave out \
                     `unit`, or correct the header"
                ))
            }
            (Says::Unit(own), _) => Ok(Some(own)),
            (Says::Unclear, None) => {
                let [one, other] = match dimension {
                    Dimension::TIME => ["ms", "s"],
                    Dimension::BYTES => ["B", "MB"],
                    _ => ["/s", "/min"],
                };
                Err(format!(
                    "the header `{title}` leaves its unit in doubt: give one, such as \
                     `unit = \"{one}\"` or `unit = \"{other}\"`"
                ))
            }
            _ => Ok(given),
        }
    }
}

/// A unit as a scenario would write it.
pub fn name(unit: f64, dimension: Dimension) -> String {
    if dimension == Dimension::RATE {
        return format!("/{}", name(1.0 / unit, Dimension::TIME));
    }
    let is_it = |name: &&str| {
        cell::unit(name).is_ok_and(|it| it.1 == dimension && (it.0 / unit - 1.0).abs() < 1e-9)
    };
    let mut names = "ns us ms s min h d B KB MB GB KiB MiB GiB".split(' ');
    names.find(is_it).map_or_else(|| format::quantity(unit, dimension), str::to_owned)
}

/// A header's words, divided at punctuation and where `camelCase` rises.
pub fn words(title: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for mut rest in title.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()) {
        let rise = |text: &str| {
            let mut pairs = text.chars().zip(text.char_indices().skip(1));
            pairs.find(|(a, (_, b))| !a.is_uppercase() && b.is_uppercase()).map(|(_, (at, _))| at)
        };
        while let Some(at) = rise(rest) {
            words.push(&rest[..at]);
            rest = &rest[at..];
        }
        words.push(rest);
    }
    words
}

/// What stands in each pair of brackets.
pub fn bracketed(title: &str) -> impl Iterator<Item = &str> {
    title.split(['(', '[']).skip(1).filter_map(|it| it.split([')', ']']).next()).map(str::trim)
}

/// How surely a word of a header is its unit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// It has other meanings, but ends the header: `wait_s`, `age in days`.
    Last,
    /// It has no other meaning: `latency_ms_p99`.
    Anywhere,
    /// It is alone in brackets: `bytes (MB)`.
    Bracketed,
}

/// The unit of time or of size in a header. `min` may be said to mean the minimum.
pub fn unit(title: &str, dimension: Dimension, min_is_least: bool) -> Says {
    let read = |word: &str| match read_word(word, dimension) {
        _ if min_is_least && word.eq_ignore_ascii_case("min") => Says::Nothing,
        says => says,
    };
    let mut clues = Vec::new();
    for inside in bracketed(title) {
        let inside = inside.strip_prefix("in ").unwrap_or(inside);
        let is_short = (1..=2).contains(&inside.len()) && inside.chars().all(char::is_alphabetic);
        let rank = if inside.eq_ignore_ascii_case("min") { Rank::Last } else { Rank::Bracketed };
        clues.push(match (read(inside), cell::unit(inside)) {
            // Such as `(K)`, `(Ko)` or `(512 B)`.
            (Says::Nothing, _) if is_short && dimension == Dimension::BYTES => {
                (rank, Says::Unclear)
            }
            (Says::Nothing, Ok((_, Dimension::BYTES))) if dimension == Dimension::BYTES => {
                (rank, Says::Unclear)
            }
            (says, _) => (rank, says),
        });
    }
    let spaced = title.replace('/', " per ");
    let (words, mut at) = (words(&spaced), 0);
    while at < words.len() {
        // `KiB` and `kilo_bytes` are two words each.
        let pair = words.get(at..at + 2).map(<[_]>::concat);
        let pair = pair.filter(|it| run_on(it).is_none() && read(it) != Says::Nothing);
        let is_divisor = at > 0 && ["per", "of", "by"].contains(&&*words[at - 1].to_lowercase());
        at += 1 + usize::from(pair.is_some());
        let word = pair.unwrap_or_else(|| words[at - 1].to_owned());
        let says = match &*word {
            _ if is_divisor => Says::Nothing,
            "k" | "K" | "M" | "G" if dimension == Dimension::BYTES => Says::Unclear,
            word => read(word),
        };
        let is_long = dimension == Dimension::TIME && matches!(says, Says::Unit(60.0..));
        let is_vague =
            word.chars().count() == 1 || ["us", "second"].contains(&&*word.to_lowercase());
        if !is_long && !is_vague {
            clues.push((Rank::Anywhere, says));
        } else if words.get(at).is_none_or(|next| is_statistic(next)) {
            clues.push((Rank::Last, says));
        }
    }
    clues.retain(|(_, says)| *says != Says::Nothing);
    let best = clues.iter().map(|(rank, _)| *rank).max();
    Says::all(clues.into_iter().filter(|(rank, _)| Some(*rank) == best).map(|(_, says)| says))
}

/// As [`unit`], but a column of times may also begin with its unit: `Hour (UTC)`, `minutes in`.
pub fn time_unit(title: &str) -> Says {
    let first = words(title).first().copied().filter(|word| word.len() > 1);
    match (unit(title, Dimension::TIME, false), first) {
        (Says::Nothing, Some(first)) => read_word(first, Dimension::TIME),
        (says, _) => says,
    }
}

fn is_statistic(word: &str) -> bool {
    let word = word.to_lowercase();
    let is_percentile = word.strip_prefix('p').is_some_and(|it| it.parse::<u16>().is_ok());
    is_percentile || ["avg", "mean", "median", "max", "sum", "total", "utc"].contains(&&*word)
}

/// What follows a stem in one word.
fn run_on(word: &str) -> Option<&str> {
    let after = |stem: &&str| {
        word.split_at_checked(stem.len()).filter(|it| it.0.eq_ignore_ascii_case(stem))
    };
    STEMS.iter().find_map(after).map(|(_, rest)| rest)
}

fn read_word(word: &str, dimension: Dimension) -> Says {
    let word = run_on(word).filter(|rest| rest.len() > 1).unwrap_or(word);
    let lower = word.to_lowercase();
    let word = match &*lower {
        "nanos" => "ns",
        "micros" => "us",
        "kibibytes" => "KiB",
        "mebibytes" => "MiB",
        "gibibytes" => "GiB",
        _ => word,
    };
    let read = |word: &str| cell::unit(word).ok().filter(|(_, found)| *found == dimension);
    match read(word) {
        _ if !word.chars().all(char::is_alphabetic) => Says::Nothing,
        Some((unit, _)) => Says::Unit(unit),
        // `Mb` may be bits or bytes.
        None if dimension == Dimension::BYTES && read(&lower).is_some() => Says::Unclear,
        None => Says::Nothing,
    }
}
