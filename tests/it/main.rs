//! The integration tests, as one binary because linking is slow.

mod conclusions;
mod engine;
mod folder;
mod import;
mod kernel;
mod layers;
mod library;
mod limits;
mod links;
mod live;
mod oracle;
mod presets;
mod properties;
mod reading;
mod reporting;
mod study;
mod support;
mod validation;
