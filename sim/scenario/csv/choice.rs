//! The columns that a replay uses where the scenario names none.

use super::clock::{self, HOUR};
use super::layout::{TIME_HEADERS, plain};
use super::sheet::Sheet;

/// The columns that make up a row's time.
#[derive(Clone, Debug)]
pub struct TimeColumns {
    pub main: usize,
    /// Where the date stands apart from the time of day.
    pub date: Option<usize>,
    /// Whole hours and minutes to add to a date, each with its nanoseconds.
    pub parts: Vec<(usize, i128)>,
}

impl TimeColumns {
    pub fn choose(sheet: &Sheet, named: Option<usize>) -> Result<TimeColumns, String> {
        let time = named.map_or_else(|| likely_time(sheet), Ok)?;
        let part = |column: usize| {
            let unit = match plain(sheet.title(column)).trim_end_matches(" utc") {
                "hour" | "hr" | "hour of day" => HOUR,
                "minute" => HOUR / 60,
                _ => return None,
            };
            sheet.first(column).parse::<u8>().is_ok().then_some((column, unit))
        };
        let parts: Vec<_> = (0..sheet.width()).filter_map(part).collect();
        Ok(match only_date(sheet).filter(|&date| !sheet.first(date).contains(':')) {
            Some(date) if date == time || part(time).is_some() => {
                TimeColumns { main: date, date: None, parts }
            }
            _ => TimeColumns { main: time, date: date_beside(sheet, time), parts: Vec::new() },
        })
    }

    pub fn all(&self) -> impl Iterator<Item = usize> {
        self.date.into_iter().chain([self.main]).chain(self.parts.iter().map(|part| part.0))
    }
}

fn only_date(sheet: &Sheet) -> Option<usize> {
    let mut dates = (0..sheet.width()).filter(|&it| clock::has_date(sheet.first(it)));
    dates.next().filter(|_| dates.next().is_none())
}

/// The one column of dates, if `time` has only times of day.
fn date_beside(sheet: &Sheet, time: usize) -> Option<usize> {
    let cell = sheet.first(time);
    only_date(sheet).filter(|_| clock::is_moment(cell) && !clock::has_date(cell))
}

fn likely_time(sheet: &Sheet) -> Result<usize, String> {
    let figures = sheet.figures();
    let those = |test: &dyn Fn(usize) -> bool| -> Vec<usize> {
        figures.iter().copied().filter(|&it| test(it)).collect()
    };
    let moments = those(&|column| clock::is_moment(sheet.first(column)));
    if let [one, other] = moments[..]
        && let Some(time) =
            [one, other].into_iter().find(|&time| date_beside(sheet, time).is_some())
    {
        return Ok(time);
    }
    let title = |column| plain(sheet.title(column));
    let exact = those(&|column| TIME_HEADERS.contains(&&*title(column)));
    let led_by = |words: &[&str]| {
        those(&|column| title(column).split(' ').next().is_some_and(|it| words.contains(&it)))
    };
    let (leading, unit) = (led_by(&TIME_HEADERS), led_by(&["second", "minute", "hour", "day"]));
    let first = those(&|column| column == figures[0] && figures.len() <= 2);
    match [exact, moments, leading, unit, first]
        .iter()
        .find(|found| !found.is_empty())
        .map(Vec::as_slice)
    {
        Some(&[time]) => Ok(time),
        _ => Err(sheet.flaw(
            None,
            &format!("say which of {} is the time, with `time`", sheet.list(figures.clone())),
        )),
    }
}

pub fn only_series(sheet: &Sheet, taken: &[usize]) -> Result<usize, String> {
    let is_series = |column: &usize| {
        !taken.contains(column)
            && !sheet.is_index(*column)
            && !clock::is_moment(sheet.first(*column))
    };
    let series: Vec<usize> = sheet.figures().into_iter().filter(is_series).collect();
    match series[..] {
        [only] => Ok(only),
        [] => Err(sheet.flaw(
            None,
            "there is no column of values: for one item a row, use `rows = \"events\"`",
        )),
        _ => Err(sheet.flaw(
            None,
            &format!("there are several series: choose one of {} with `value`", sheet.list(series)),
        )),
    }
}
