//! Numbers in cells, where `1,234` may be a thousand times `1.234` or the same.

/// Why a cell cannot be read.
#[derive(Debug, PartialEq)]
pub enum Flaw {
    /// It has two readings, which another cell of the file may decide between.
    Doubt(String),
    Wrong(String),
}

impl From<String> for Flaw {
    fn from(reason: String) -> Flaw {
        Flaw::Wrong(reason)
    }
}

impl Flaw {
    pub fn reason(self) -> String {
        let (Flaw::Doubt(reason) | Flaw::Wrong(reason)) = self;
        reason
    }

    pub fn map(self, with: impl FnOnce(&str) -> String) -> Flaw {
        match self {
            Flaw::Doubt(reason) => Flaw::Doubt(with(&reason)),
            Flaw::Wrong(reason) => Flaw::Wrong(with(&reason)),
        }
    }
}

/// What is known of a file's decimal mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    Known(char),
    /// No cell has shown it. The one that usually goes with the delimiter.
    Usual(char),
}

pub fn is_missing(cell: &str) -> bool {
    ["", "-", "null", "nan", "n/a", "na", "#n/a", "none", "undefined"]
        .iter()
        .any(|it| cell.eq_ignore_ascii_case(it))
}

/// The digits with their separators, and then any unit.
pub fn split_unit(cell: &str) -> (&str, &str) {
    let numeric = |c: char| c.is_ascii_digit() || c.is_whitespace() || ".,'’".contains(c);
    let (digits, unit) = cell.split_at(cell.find(|c| !numeric(c)).unwrap_or(cell.len()));
    (digits.trim_end(), unit)
}

/// The digits with `.` for their decimal mark and no separators, if they can be read with `mark`.
fn with_mark(digits: &str, mark: char) -> Option<String> {
    let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
    let groups: Vec<&str> = whole.split(|c: char| !c.is_ascii_digit()).collect();
    let leads = (1..=3).contains(&groups[0].len()) && !groups[0].starts_with('0');
    let grouped = groups.len() == 1 || (leads && groups[1..].iter().all(|group| group.len() == 3));
    let point = if fraction.is_empty() { "" } else { "." };
    (grouped && fraction.bytes().all(|it| it.is_ascii_digit()))
        .then(|| groups.concat() + point + fraction)
}

/// The decimal mark that a cell proves, if only one reading of it is a number.
pub fn proven_mark(cell: &str) -> Option<char> {
    let (digits, _) = split_unit(cell);
    match digits.contains(['.', ',']).then(|| (with_mark(digits, '.'), with_mark(digits, ',')))? {
        (Some(_), None) => Some('.'),
        (None, Some(_)) => Some(','),
        _ => None,
    }
}

/// Whether a cell is digits around a decimal point, as in most long files, and so is already
/// [`normalised`].
fn is_plain(cell: &str, mark: Mark) -> bool {
    let are_digits = |part: &[u8]| !part.is_empty() && part.iter().all(u8::is_ascii_digit);
    let (bytes, point) = (cell.as_bytes(), cell.bytes().position(|byte| byte == b'.'));
    matches!(mark, Mark::Known('.') | Mark::Usual('.'))
        && point.is_some_and(|at| are_digits(&bytes[..at]) && are_digits(&bytes[at + 1..]))
}

pub fn doubt(cell: &str) -> Flaw {
    let fix = "give `decimal = \"point\"` or `decimal = \"comma\"`";
    Flaw::Doubt(format!("`{cell}` may have a decimal mark or a thousands mark: {fix}"))
}

/// A cell as a scenario would write it. `whole` says that its column has whole numbers.
pub fn normalised(cell: &str, mark: Mark, whole: bool) -> Result<String, Flaw> {
    if is_plain(cell, mark) {
        return Ok(cell.to_owned());
    }
    let (digits, unit) = split_unit(cell.trim_start_matches('+'));
    let mark = match (mark, proven_mark(cell)) {
        (Mark::Known(mark), _) => mark,
        (Mark::Usual(usual), None) if !digits.contains(['.', ',']) => usual,
        (Mark::Usual(usual), Some(proven)) if usual == proven => usual,
        // `1,234` as a count can only be thousands; `1,000` can be either.
        (Mark::Usual('.'), None) if whole || digits.contains('.') => '.',
        (Mark::Usual(_), None) if whole && !digits.ends_with("000") => {
            if digits.contains(',') {
                '.'
            } else {
                ','
            }
        }
        _ => return Err(doubt(cell)),
    };
    match with_mark(digits, mark) {
        _ if cell.starts_with(['-', '−']) => Err(format!("`{cell}` is negative").into()),
        Some(number) if !number.is_empty() => Ok(number + unit),
        _ if !digits.contains(['.', ',']) => Err(format!("`{cell}` is not a number").into()),
        _ => Err(format!("`{cell}` is not a number with `{mark}` as its decimal mark").into()),
    }
}
