//! The integration tests, as one binary because linking is slow.

mod kernel;
mod library;
mod limits;
mod presets;
mod properties;
mod reading;
mod study;
mod validation;
