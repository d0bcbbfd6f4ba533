//! The integration tests, as one binary because linking is slow.

mod library;
mod presets;
mod reading;
mod study;
