//! The integration tests, as one binary because linking is slow.

mod reading;
mod study;
