//! Everything that can be chosen: the values of some paths, or which mitigations to apply.

use crate::scenario::Scenario;
use crate::study::axis::{Axis, Setting};
use crate::study::error::refuse;
use crate::study::free::Bounds;
use crate::study::{Result, Study};
use crate::units::OrderBy;

/// A range of fractions is tried in steps of about this ratio, and any range at no more levels.
const STEP: f64 = 1.01;
const MAX_LEVELS: usize = 1000;

/// A level for each dial.
pub type Point = Vec<usize>;

/// One thing to choose.
#[derive(Clone, Debug)]
pub struct Dial {
    /// A path, or the name of a mitigation.
    pub name: String,
    /// As `--set` takes them.
    pub texts: Vec<String>,
    /// The same in ascending order, if they are all numbers.
    pub numbers: Option<Vec<f64>>,
    /// The level that the scenario has now.
    pub present: Option<usize>,
    /// That, or the nearest to it.
    pub start: usize,
}

impl Dial {
    /// Reads `PATH=LOW..HIGH` or `PATH=A,B,C`.
    pub fn parse(study: &Study, text: &str) -> Result<Dial> {
        let axis = Axis::parse(&study.scenario, text)?;
        let list = text.split_once('=').map_or("", |(_, list)| list);
        if list.contains("..") && !list.contains([',', '{', '[']) {
            let bounds = study.bounds(text)?;
            return Ok(Dial::of_numbers(axis.path, levels(&bounds)?, bounds.present));
        }
        let (scenario, variant) = (&study.scenario, study.subject()?);
        let set = |value: &String| scenario.set(&format!("{}={value}", axis.path));
        if let Some(numbers) = &axis.numbers {
            // A number may clash with another key, which may be free too.
            axis.values.iter().map(set).reduce(|a, b| a.or_else(|it| b.or(Err(it)))).transpose()?;
            let both = axis.values.iter().cloned().zip(numbers.iter().copied());
            let settings = both.map(|(text, number)| Setting { text, number }).collect();
            let present = scenario.leaf(variant, &axis.path)?.value;
            return Ok(Dial::of_numbers(axis.path, settings, present));
        }
        let plan = |it: &Scenario| Ok(format!("{:?}", it.variant(variant)?.plan));
        let plans: Result<Vec<_>> = axis.values.iter().map(|value| plan(&set(value)?)).collect();
        let now = plan(scenario)?;
        let present = plans?.iter().position(|plan| *plan == now);
        let start = present.unwrap_or(0);
        Ok(Dial { name: axis.path, texts: axis.values, numbers: None, present, start })
    }

    /// A mitigation is off, and then on.
    pub fn switch(name: &str) -> Dial {
        let setting = |on: bool| Setting { text: on.to_string(), number: f64::from(on) };
        Dial::of_numbers(name.to_owned(), vec![setting(false), setting(true)], Some(0.0))
    }

    fn of_numbers(name: String, mut settings: Vec<Setting>, now: Option<f64>) -> Dial {
        settings.order_by(|a, b| a.number.total_cmp(&b.number));
        settings.dedup_by_key(|setting| setting.number);
        let (texts, numbers): (Vec<_>, Vec<_>) =
            settings.into_iter().map(|it| (it.text, it.number)).unzip();
        let below = numbers.partition_point(|&it| now.is_none_or(|now| it < now));
        let start = below.min(numbers.len() - 1);
        let present = Some(start).filter(|&at| Some(numbers[at]) == now);
        Dial { name, texts, numbers: Some(numbers), present, start }
    }

    pub fn len(&self) -> usize {
        self.texts.len()
    }

    /// Where a level lies from 0 to 1: evenly, and by ratios. Words have no order.
    pub fn position(&self, level: usize) -> Option<[f64; 2]> {
        let numbers = self.numbers.as_ref()?;
        let (low, high) = (numbers[0], numbers[numbers.len() - 1]);
        let shift = if low > 0.0 { 0.0 } else { high / 20.0 };
        let ratio = |number: f64| libm::log((number + shift) / (low + shift));
        let number = numbers[level];
        Some(match high > low {
            true => [(number - low) / (high - low), ratio(number) / ratio(high)],
            false => [0.0; 2],
        })
    }
}

/// Every whole number, or round values that are a small step apart.
fn levels(bounds: &Bounds) -> Result<Vec<Setting>> {
    let Bounds { range, is_whole, present } = bounds;
    let (leaf, low, high) = (range.leaf(), range.low.number, range.high.number);
    let mut numbers = Vec::from_iter(present.filter(|it| (low..high).contains(it)));
    if *is_whole && high - low < MAX_LEVELS as f64 {
        numbers.extend((1..(high - low) as u64).map(|step| low + step as f64));
    } else {
        let first = if low > 0.0 { low } else { high / 1000.0 };
        let steps =
            (libm::log(high / first) / libm::log(STEP)).clamp(20.0, MAX_LEVELS as f64).ceil();
        let at = |step: f64| first * libm::pow(high / first, step / steps);
        let round = |step: f64| crate::units::format::roundest(at(step - 0.5), at(step + 0.5));
        numbers.extend((1..steps as u32).map(|step| round(step.into())));
    }
    let inner = numbers.into_iter().map(|number| Setting::near(leaf, number));
    [Ok(range.low.clone()), Ok(range.high.clone())].into_iter().chain(inner).collect()
}

/// How many points there are.
pub fn size(dials: &[Dial]) -> f64 {
    dials.iter().map(|dial| dial.len() as f64).product()
}

/// The first dial turns fastest, so among equals the earlier mitigation comes first.
pub fn every_point(dials: &[Dial]) -> Vec<Point> {
    dials.iter().rev().fold(vec![Vec::new()], |points, dial| {
        let longer = |point: Point| (0..dial.len()).map(move |it| [&[it], &point[..]].concat());
        points.into_iter().flat_map(longer).collect()
    })
}

/// A point with another level for one dial.
pub fn with(point: &Point, dial: usize, level: usize) -> Point {
    let mut point = point.clone();
    point[dial] = level;
    point
}

/// The points that are one level away on one dial. Any word is next to any other.
pub fn neighbours(dials: &[Dial], point: &Point) -> Vec<Point> {
    let mut all = Vec::new();
    for (at, dial) in dials.iter().enumerate() {
        let is_next = |level: &usize| match dial.numbers {
            Some(_) => level.abs_diff(point[at]) == 1,
            None => *level != point[at],
        };
        all.extend((0..dial.len()).filter(is_next).map(|level| with(point, at, level)));
    }
    all
}

/// A switch for each mitigation that does something of its own, or for each that the study chose.
pub fn switches(study: &Study) -> Result<Vec<Dial>> {
    let is_choice = |name: &&String| match study.only.is_empty() {
        true => !study.scenario.only_combines(name),
        false => study.only.contains(name),
    };
    let ranked = study.scenario.variants()[1..].iter().filter(|it| !it.what_if);
    let dials: Vec<_> =
        ranked.map(|it| &it.name).filter(is_choice).map(|it| Dial::switch(it)).collect();
    if dials.is_empty() {
        let name = study.scenario.name();
        refuse!(
            "{name} has no mitigation to choose, so give --vary, as in worker.api.replicas=1..20"
        );
    }
    Ok(dials)
}
