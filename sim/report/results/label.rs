//! The beginning and end that the results of sweep, bisect and search share.

use super::run::{replay, seeds, warnings};
use crate::report::document::{Block, Document};
use crate::study::Label;

impl Label {
    /// The title and subtitle, then `body`, the warnings and the replay command.
    pub(super) fn document(&self, detail: &str, body: impl FnOnce(&mut Document)) -> Document {
        let mut document = Document::new(&self.title);
        let seeds = seeds(self.seed, self.seeds);
        document.push(Block::Note(format!("{}, {seeds}, {detail}", self.scenario)));
        body(&mut document);
        warnings(&self.warnings, &mut document);
        document.push(replay(&self.replay));
        document
    }
}
