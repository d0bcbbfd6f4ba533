//! What a report says, apart from the format that it is written in. The text, Markdown and HTML
//! forms escape everything, so no layout has to.

mod chart;
mod diagram;
mod html;
mod markdown;
mod table;
mod text;

pub use chart::{Chart, Charts, Line, Mark, highest};
pub use diagram::{Diagram, Edge, Node};
pub use table::{Align, Table};
pub use text::Screen;

/// Every string in it is plain text. See [`text`](Self::text), [`markdown`](Self::markdown) and
/// [`html`](Self::html).
#[derive(Clone, Debug, Default)]
pub struct Document {
    pub title: String,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug)]
pub enum Block {
    Heading(String),
    Paragraph(Text),
    /// A paragraph that may be skipped.
    Note(String),
    List(Vec<Text>),
    /// Names, each with a line or two about it.
    Terms(Vec<(Text, String)>),
    Table(Table),
    /// A label and a shell command, which is never wrapped.
    Command(String, String),
    /// Detail under a summary, folded where the format allows.
    Fold(String, Vec<Block>),
    /// Sparklines, except in HTML.
    Charts(Charts),
    /// Shown in HTML only, one at a time.
    Diagrams(Vec<Diagram>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text {
    pub words: String,
    pub tone: Tone,
    /// From 0 to 1: how strongly HTML shades a table's cell.
    pub heat: Option<f64>,
}

/// Colour only repeats what the words say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Strong,
    Faint,
    Good,
    Mixed,
    Bad,
}

impl Tone {
    pub fn of(self, words: impl Into<String>) -> Text {
        Text { words: words.into(), tone: self, heat: None }
    }
}

impl From<String> for Text {
    fn from(words: String) -> Text {
        Tone::Plain.of(words)
    }
}

impl From<&str> for Text {
    fn from(words: &str) -> Text {
        Tone::Plain.of(words)
    }
}

impl Block {
    fn is_empty(&self) -> bool {
        match self {
            Block::Heading(words) | Block::Note(words) => words.trim().is_empty(),
            Block::Paragraph(text) => text.words.trim().is_empty(),
            Block::List(items) => items.is_empty(),
            Block::Terms(terms) => terms.is_empty(),
            Block::Table(table) => table.rows.is_empty(),
            Block::Command(_, command) => command.is_empty(),
            Block::Fold(_, blocks) => blocks.iter().all(Block::is_empty),
            Block::Charts(charts) => charts.charts.is_empty(),
            Block::Diagrams(diagrams) => diagrams.is_empty(),
        }
    }
}

impl Document {
    pub fn new(title: impl Into<String>) -> Document {
        Document { title: title.into(), blocks: Vec::new() }
    }

    /// Leaves out a block with nothing in it.
    pub fn push(&mut self, block: Block) {
        if !block.is_empty() {
            self.blocks.push(block);
        }
    }

    /// Leaves out the heading too, if there is nothing to put under it.
    pub fn section(&mut self, heading: &str, blocks: impl IntoIterator<Item = Block>) {
        let mut blocks = blocks.into_iter().filter(|block| !block.is_empty()).peekable();
        if blocks.peek().is_some() {
            self.blocks.push(Block::Heading(heading.to_owned()));
            self.blocks.extend(blocks);
        }
    }
}
