//! Results as people and programs read them.
//!
//! Each kind of result is laid out once as a [`Document`], which has a text, a Markdown and an HTML
//! form. Those three escape everything, so no layout has to.

// Documents and their forms.
mod chart;
mod data;
mod diagram;
mod document;
pub mod escape;
mod html;
mod markdown;
mod table;
mod text;

// The layout of each kind of result.
mod assert;
mod bisect;
mod diff;
mod explanation;
mod figures;
mod format;
mod label;
mod run;
mod search;
mod sensitivity;
mod suite;
mod sweep;
mod tested;
mod timelines;
mod topology;
mod trace;

pub use chart::{Chart, Charts, Line, Mark};
pub use data::{Datum, csv, json};
pub use diagram::{Diagram, Edge, Node};
pub use diff::Diff;
pub use document::{Block, Document, Text, Tone};
pub use escape::shell;
pub use figures::figure;
pub use format::{Format, render};
pub use suite::{Case, Suite};
pub use table::{Align, Table};
pub use tested::{Ending, Tested};
pub use text::Screen;
pub use trace::{TraceFormat, Traced};
