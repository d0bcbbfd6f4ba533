//! The values of one path, as `--vary` writes them.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::Result;
use super::error::refuse;
use super::json::whole_numbers;
use crate::plan::Kind;
use crate::scenario::{Leaf, Scenario};
use crate::units::Dimension;
use crate::units::format::roundest;

/// One path of a sweep.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Axis {
    /// The key that is varied.
    pub path: String,
    /// As `--set` takes them.
    pub values: Vec<String>,
    /// The same in seconds, bytes and dollars, if they are all finite numbers.
    #[serde(serialize_with = "whole_numbers")]
    pub numbers: Option<Vec<f64>>,
    /// What the values measure.
    pub dimension: Dimension,
}

/// `PATH=LOW..HIGH`.
#[derive(Clone, Debug)]
pub struct Range {
    leaf: Leaf,
    pub low: Setting,
    pub high: Setting,
}

/// A value that a key can take.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    /// As `--set` takes it.
    pub text: String,
    pub number: f64,
}

impl Axis {
    /// How many values a range gives.
    const STEPS: usize = 11;

    /// Reads `PATH=A,B,C` or `PATH=LOW..HIGH`.
    pub(super) fn parse(scenario: &Scenario, text: &str) -> Result<Axis> {
        let Some((path, list)) = text.split_once('=').map(|(a, b)| (a.trim(), b)) else {
            refuse!("--vary {text}: write PATH=A,B,C or PATH=LOW..HIGH");
        };
        let mut values = split_list(list);
        if values.len() == 1 && list.contains("..") && !list.contains(['{', '[']) {
            let settings = Range::parse(scenario, text)?.spread(Axis::STEPS)?;
            values = settings.into_iter().map(|setting| setting.text).collect();
        }
        check_list(text, &values)?;
        let leaf = find_leaf(scenario, path).ok();
        let number = |value: &String| leaf.as_ref()?.parse(value).ok().filter(|it| it.is_finite());
        Ok(Axis {
            path: path.to_owned(),
            numbers: values.iter().map(number).collect(),
            dimension: leaf.as_ref().map_or(Dimension::COUNT, Leaf::dimension),
            values,
        })
    }
}

/// Commas inside a distribution, a list or a string do not split.
fn split_list(list: &str) -> Vec<String> {
    let (mut depth, mut quoted) = (0, false);
    let splits = |c: char| {
        match c {
            '"' | '\'' => quoted = !quoted,
            '{' | '[' => depth += 1,
            '}' | ']' => depth -= 1,
            _ => {}
        }
        c == ',' && depth == 0 && !quoted
    };
    list.split_terminator(splits).map(|value| value.trim().to_owned()).collect()
}

fn check_list(text: &str, values: &[String]) -> Result<()> {
    let mut seen = IndexSet::new();
    if values.is_empty() || values.iter().any(String::is_empty) {
        refuse!("--vary {text}: a value is missing");
    }
    for value in values {
        if matches!(value.as_bytes(), [b'0', b'0'..=b'9', b'0'..=b'9', ..]) {
            refuse!("--vary {text}: commas separate the values, so write 1000 and not 1,000");
        }
        if !seen.insert(value) {
            refuse!("--vary {text}: {value} is given twice");
        }
    }
    Ok(())
}

/// The key in the first variant that has it, since a mitigation may have added its component.
fn find_leaf(scenario: &Scenario, path: &str) -> Result<Leaf> {
    let leaves = scenario.variants().iter().map(|variant| scenario.leaf(&variant.name, path));
    Ok(leaves
        .reduce(|first, next| first.or_else(|error| next.or(Err(error))))
        .expect("a baseline")?)
}

impl Setting {
    /// The value nearest to `number` that the key can take.
    pub fn near(leaf: &Leaf, number: f64) -> Result<Setting> {
        let assignment = leaf.assignment(number);
        let text = assignment.split_once('=').map_or("", |(_, value)| value);
        Ok(Setting { number: leaf.parse(text)?, text: text.to_owned() })
    }
}

impl Range {
    pub fn parse(scenario: &Scenario, text: &str) -> Result<Range> {
        let parts =
            text.split_once('=').and_then(|(path, ends)| Some((path, ends.split_once("..")?)));
        let Some((path, (first, second))) = parts else {
            refuse!("--vary {text}: write PATH=LOW..HIGH");
        };
        let leaf = find_leaf(scenario, path.trim())?;
        let end = |text: &str| -> Result<Setting> {
            Ok(Setting { number: leaf.parse(text.trim())?, text: text.trim().to_owned() })
        };
        let (mut low, mut high) = (end(first)?, end(second.trim_start_matches('='))?);
        if low.number > high.number {
            std::mem::swap(&mut low, &mut high);
        }
        if low.number == high.number || !high.number.is_finite() {
            refuse!("--vary {text}: the two ends must be finite, and differ");
        }
        Ok(Range { leaf, low, high })
    }

    pub fn leaf(&self) -> &Leaf {
        &self.leaf
    }

    /// Up to `count` values from end to end: evenly spaced, or in equal ratios over a wide range.
    pub fn spread(&self, count: usize) -> Result<Vec<Setting>> {
        let (low, high) = (self.low.number, self.high.number);
        let at = |step: f64| {
            let share = step / (count - 1) as f64;
            match low > 0.0 && high > 20.0 * low {
                true => low * libm::pow(high / low, share),
                false => low + (high - low) * share,
            }
        };
        let mut settings = vec![self.low.clone()];
        for step in (1..count - 1).map(|step| step as f64) {
            let setting = self.round_value(at(step - 0.1), at(step + 0.1))?;
            if settings[settings.len() - 1].number < setting.number && setting.number < high {
                settings.push(setting);
            }
        }
        settings.push(self.high.clone());
        Ok(settings)
    }

    /// A value near the middle, if the key can take one between these.
    pub fn between(&self, low: f64, high: f64) -> Result<Option<Setting>> {
        let middle = self.round_value(low + 0.4 * (high - low), low + 0.6 * (high - low))?;
        Ok((low < middle.number && middle.number < high).then_some(middle))
    }

    /// The value in this interval with the fewest digits, which is the easiest to read.
    fn round_value(&self, from: f64, to: f64) -> Result<Setting> {
        let unit = match self.leaf.dimension() {
            Dimension::TIME if from >= 3600.0 => 3600.0,
            Dimension::TIME if from >= 600.0 => 60.0,
            _ if self.leaf.kind == Kind::Bandwidth => 0.125,
            _ => 1.0,
        };
        Setting::near(&self.leaf, roundest(from / unit, to / unit) * unit)
    }
}
