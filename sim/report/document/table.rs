//! Tables, and how they are fitted to a screen.

use unicode_width::UnicodeWidthStr;

use super::{Text, Tone};
use crate::report::{Screen, escape};

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub columns: Vec<(String, Align)>,
    /// Each as long as `columns`. The first cell names the row.
    pub rows: Vec<Vec<Text>>,
    /// The columns that text leaves out, in this order, if the rest then fit on one line.
    pub spare: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

const GAP: usize = 2;

impl Table {
    /// The first `labels` columns hold words, and the rest figures.
    pub fn new(labels: usize, headers: impl IntoIterator<Item: Into<String>>) -> Table {
        let align = |index| if index < labels { Align::Left } else { Align::Right };
        let columns = headers.into_iter().enumerate();
        Table {
            columns: columns.map(|(index, header)| (header.into(), align(index))).collect(),
            ..Table::default()
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item: Into<Text>>) {
        self.rows.push(cells.into_iter().map(Into::into).collect());
    }

    /// Columns that do not fit go on below, beside the first column again.
    pub(super) fn lines(&self, screen: Screen, room: usize) -> Vec<String> {
        let widths = self.widths(room);
        let headers: Vec<Text> =
            self.columns.iter().map(|(name, _)| Tone::Faint.of(name)).collect();
        let kept = |dropped: usize| -> Vec<usize> {
            (0..widths.len()).filter(|column| !self.spare[..dropped].contains(column)).collect()
        };
        let fit = |columns: &Vec<usize>| fits(columns.iter().map(|&column| widths[column]), room);
        if let Some(columns) = (0..=self.spare.len()).map(kept).find(fit) {
            return self.part(&headers, &columns, &widths, screen);
        }
        let mut parts = vec![vec![0]];
        for (column, width) in widths.iter().enumerate().skip(1) {
            let part = parts.last_mut().expect("there is a first part");
            let used: usize = part.iter().map(|&column| widths[column] + GAP).sum();
            if used + width <= room || part.len() == 1 {
                part.push(column);
            } else {
                parts.push(vec![0, column]);
            }
        }
        let parts = parts.iter().map(|columns| self.part(&headers, columns, &widths, screen));
        parts.collect::<Vec<_>>().join(&String::new())
    }

    /// Headers wrap only if that is needed, and cells only if one column would not fit.
    fn widths(&self, room: usize) -> Vec<usize> {
        let measure = |header_width: fn(&str) -> usize| -> Vec<usize> {
            let columns = self.columns.iter().enumerate();
            let widths = columns.map(|(column, (header, _))| {
                let cells = self.rows.iter().map(|row| escape::plain(&row[column].words).width());
                cells.fold(header_width(&escape::plain(header)), usize::max).max(1)
            });
            widths.collect()
        };
        let whole = measure(UnicodeWidthStr::width);
        if fits(whole.iter().copied(), room) {
            return whole;
        }
        let mut widths = measure(|header| {
            let halves = header.match_indices(' ').map(|(at, _)| header.split_at(at));
            halves
                .map(|(top, rest)| top.width().max(rest.width() - 1))
                .fold(header.width(), usize::min)
        });
        widths[0] = widths[0].min(room / 2).max(1);
        let widest = room.saturating_sub(widths[0] + GAP).max(1);
        widths[1..].iter_mut().for_each(|width| *width = widest.min(*width));
        widths
    }

    fn part(
        &self,
        headers: &[Text],
        columns: &[usize],
        widths: &[usize],
        screen: Screen,
    ) -> Vec<String> {
        let mut lines = Vec::new();
        for (index, row) in
            [headers].into_iter().chain(self.rows.iter().map(Vec::as_slice)).enumerate()
        {
            let wrap = |&column: &usize| screen.wrap(&row[column].words, widths[column]);
            let cells: Vec<Vec<String>> = columns.iter().map(wrap).collect();
            let height = cells.iter().map(Vec::len).max().unwrap_or(0);
            for level in 0..height {
                let pieces = columns.iter().zip(&cells).map(|(&column, cell)| {
                    let above = if index == 0 { height - cell.len() } else { 0 };
                    let piece = level.checked_sub(above).and_then(|level| cell.get(level));
                    let piece = piece.map_or("", String::as_str);
                    let padding = " ".repeat(widths[column].saturating_sub(piece.width()));
                    let painted = screen.paint(row[column].tone, piece);
                    match self.columns[column].1 {
                        Align::Left => painted + &padding,
                        Align::Right => padding + &painted,
                    }
                });
                lines.push(pieces.collect::<Vec<_>>().join(&" ".repeat(GAP)));
            }
        }
        lines
    }
}

fn fits(widths: impl Iterator<Item = usize>, room: usize) -> bool {
    widths.map(|width| width + GAP).sum::<usize>() <= room + GAP
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table() -> Table {
        let mut table = Table::new(1, ["name", "dead lettered", "cost"]);
        table.row(["缓存", "12", "$1,000.00"]);
        table
    }

    #[test]
    fn headers_wrap_before_a_table_splits() {
        let lines = table().lines(Screen::PLAIN, 25);
        assert_eq!(lines[0].trim_end(), "          dead");
        assert_eq!(lines[1..], ["name  lettered       cost", "缓存        12  $1,000.00"]);
    }

    #[test]
    fn a_spare_column_goes_before_a_table_splits() {
        let lines = Table { spare: vec![1], ..table() }.lines(Screen::PLAIN, 24);
        assert_eq!(lines, ["name       cost", "缓存  $1,000.00"]);
    }

    #[test]
    fn a_split_table_repeats_its_first_column() {
        let lines = table().lines(Screen::PLAIN, 24);
        assert_eq!(lines[2..], ["缓存        12", "", "name       cost", "缓存  $1,000.00"]);
    }
}
