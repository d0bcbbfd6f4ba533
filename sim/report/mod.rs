//! Results as people and programs read them.
//!
//! [`render`] writes reports. The results of a sweep, a bisection and a search have a `render` of
//! their own.
//!
//! ```
//! use incident_sim::Study;
//! use incident_sim::report::{Format, Screen, render};
//!
//! let study = Study::load("oom-retry-loop")?.only(["stream"])?;
//! let report = Format::Markdown.prepare(study).run()?;
//! assert!(render(&[report], Format::Markdown, Screen::PLAIN).contains("### What works"));
//! # Ok::<(), incident_sim::Error>(())
//! ```

// The forms: a document for people, and data for programs.
mod data;
mod document;
mod escape;

// Each kind of result in those forms.
mod assert;
#[doc(hidden)]
#[cfg(feature = "cli")]
pub mod cli;
mod format;
mod results;

pub use document::Screen;
pub use format::{Format, render};
