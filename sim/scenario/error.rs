//! Bad input: what is wrong, where, and what may have been meant.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::BASELINE;
use super::text::node::Place;

/// What reading a scenario gives.
pub type Result<T, E = Error> = std::result::Result<T, E>;

const SUGGESTION: &str = "did you mean";

/// Bad input. It prints with its file, line and a suggestion.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone, Default)]
struct Details {
    message: String,
    place: Option<Place>,
    help: Option<String>,
    note: Option<String>,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Error {
        Error(Box::new(Details { message: message.into(), ..Details::default() }))
    }

    /// What is wrong, with no place.
    pub(crate) fn message(&self) -> String {
        self.0.message.clone()
    }

    pub(super) fn at(mut self, place: &Place) -> Error {
        self.0.place.get_or_insert_with(|| place.clone());
        self
    }

    pub(super) fn help(mut self, help: impl Into<String>) -> Error {
        self.0.help = Some(help.into());
        self
    }

    pub(super) fn note(mut self, note: impl Into<String>) -> Error {
        self.0.note.get_or_insert_with(|| note.into());
        self
    }

    /// Says which mitigation it arose in, since its line may be in the baseline's tables.
    pub(super) fn in_variant(self, variant: &str) -> Error {
        if variant == BASELINE { self } else { self.note(format!("in the mitigation `{variant}`")) }
    }

    pub(super) fn suggests(&self) -> bool {
        self.0.help.as_ref().is_some_and(|help| help.starts_with(SUGGESTION))
    }

    /// Suggests the choice nearest to what was typed, or else lists them if they are few.
    pub(crate) fn suggest(
        self,
        typed: &str,
        choices: impl IntoIterator<Item: AsRef<str>>,
    ) -> Error {
        let choices: Vec<_> = choices.into_iter().collect();
        self.suggest_among(typed, &choices.iter().map(AsRef::as_ref).collect::<Vec<_>>())
    }

    fn suggest_among(self, typed: &str, choices: &[&str]) -> Error {
        match nearest(typed, choices) {
            Some(nearest) => self.help(format!("{SUGGESTION} `{nearest}`?")),
            None if (1..=60).contains(&choices.len()) => {
                self.help(format!("the choices are {}", choices.join(", ")))
            }
            None => self,
        }
    }
}

fn nearest<'a>(typed: &str, choices: &[&'a str]) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let comparable = |choice: &&&str| choice.len().max(typed.len()) <= 200;
    let likeness = |choice: &str| {
        let cut_short =
            typed.len() >= 3 && (choice.starts_with(&typed) || choice.ends_with(&typed));
        let slip = typed.len() >= 2 && strsim::osa_distance(&typed, choice) <= 1;
        let floor = if slip || cut_short { 0.6 } else { 0.0 };
        strsim::normalized_levenshtein(&typed, choice).max(floor)
    };
    let scored = choices.iter().rev().filter(comparable).map(|choice| (likeness(choice), *choice));
    let (score, choice) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score >= 0.6).then_some(choice)
}

/// Messages quote the user's text, which must neither drive the terminal nor flood it.
fn printable(text: &str) -> String {
    let mut chars = text.chars().map(|c| if c.is_control() { '\u{fffd}' } else { c });
    let kept: String = chars.by_ref().take(600).collect();
    if chars.next().is_some() { kept + "..." } else { kept }
}

impl fmt::Display for Error {
    /// With no leading `error: `, which whoever prints it adds.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Details { message, place, help, note } = &*self.0;
        let mut group = Group::with_title(Level::ERROR.primary_title(printable(message)));
        if let Some(place) = place {
            let (line, within) = place.first_line();
            let snippet = Snippet::source(line).line_start(place.line());
            let snippet = snippet.path(printable(&place.file.name));
            group = group.element(snippet.annotation(AnnotationKind::Primary.span(within)));
        }
        for (level, text) in [(Level::NOTE, note), (Level::HELP, help)] {
            group = group.elements(text.as_deref().map(|text| level.message(printable(text))));
        }
        let text = Renderer::plain().render(&[group]);
        let text = text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}");
        f.write_str(text.strip_prefix("error: ").unwrap_or(&text))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// A name that is not among the `known` ones of its kind.
pub(super) fn missing(
    section: &str,
    name: &str,
    at: &Place,
    known: impl Iterator<Item: AsRef<str>>,
) -> Error {
    at.error(format!("there is no {section} `{name}`")).suggest(name, known)
}
#[path = "inspect/revise.rs"]
mod revise;
