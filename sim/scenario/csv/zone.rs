//! The time zone that follows a time.

/// Abbreviations with one meaning in practice, and their hours east of UTC.
#[rustfmt::skip]
const ZONES: [(&str, f64); 36] = [
    ("Z", 0.0), ("UT", 0.0), ("UTC", 0.0), ("GMT", 0.0),
    ("HST", -10.0), ("AKST", -9.0), ("AKDT", -8.0), ("PST", -8.0), ("PDT", -7.0), ("MST", -7.0),
    ("MDT", -6.0), ("EST", -5.0), ("EDT", -4.0), ("NST", -3.5), ("NDT", -2.5), ("BRT", -3.0),
    ("WET", 0.0), ("WEST", 1.0), ("CET", 1.0), ("CEST", 2.0), ("MEZ", 1.0), ("MESZ", 2.0),
    ("EET", 2.0), ("EEST", 3.0), ("MSK", 3.0), ("SAST", 2.0),
    ("SGT", 8.0), ("HKT", 8.0), ("JST", 9.0), ("KST", 9.0),
    ("AWST", 8.0), ("ACST", 9.5), ("ACDT", 10.5), ("AEST", 10.0), ("AEDT", 11.0), ("NZST", 12.0),
];
/// Summer times, each an hour ahead of its standard time wherever that is.
const SUMMER: [(&str, &str); 4] =
    [("NZDT", "NZST"), ("CDT", "CST"), ("ADT", "AST"), ("IDT", "IST")];

#[derive(Clone, Copy, Debug, Default)]
pub struct Zone {
    /// East of UTC, or of `region`.
    pub minutes: i128,
    pub region: Region,
}

/// An abbreviation that does not give an offset: `IST` is India's, Ireland's and Israel's. Its
/// times can be compared only with each other.
pub type Region = Option<[u8; 5]>;

impl Zone {
    /// `Z`, `PST`, `+02:00`, `-0800 PST` or `GMT-0800 (Pacific Standard Time)`.
    pub fn read(text: &str) -> Option<Zone> {
        let Some(at) = text.find(['+', '-']) else { return Zone::named(text) };
        let (base, signed) = (text[..at].trim(), &text[at + 1..]);
        let (digits, name) = signed.split_once([' ', '[']).unwrap_or((signed, ""));
        let is_utc =
            base.is_empty() || ["UTC", "GMT"].iter().any(|it| base.eq_ignore_ascii_case(it));
        let digits = digits.replace(':', "");
        let number = i128::from(digits.parse::<u16>().ok()?);
        let minutes = if digits.len() > 2 { number / 100 * 60 + number % 100 } else { number * 60 };
        let minutes = if text[at..].starts_with('-') { -minutes } else { minutes };
        let is_name = !name.starts_with(|c: char| c.is_ascii_digit());
        (is_utc && is_name).then_some(Zone { minutes, region: None })
    }

    fn named(name: &str) -> Option<Zone> {
        if let Some((_, hours)) = ZONES.iter().find(|(it, _)| name.eq_ignore_ascii_case(it)) {
            return Some(Zone { minutes: (hours * 60.0) as i128, region: None });
        }
        if let Some((_, standard)) = SUMMER.iter().find(|(it, _)| name.eq_ignore_ascii_case(it)) {
            return Zone::named(standard).map(|zone| Zone { minutes: zone.minutes + 60, ..zone });
        }
        let is_abbreviation = name.ends_with('T') && name.bytes().all(|it| it.is_ascii_uppercase());
        let mut region = [0; 5];
        region.get_mut(..name.len())?.copy_from_slice(name.as_bytes());
        is_abbreviation.then_some(Zone { minutes: 0, region: Some(region) })
    }
}
