//! Recorded data, as spreadsheets and monitoring tools export it.

mod clock;
mod columns;
mod number;
mod recording;
mod samples;
mod sheet;
mod spread;

pub use clock::DateOrder;
pub use columns::{Options, RowKind};
pub use recording::Recording;
pub use samples::samples;
