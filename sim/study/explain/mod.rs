//! Why a run went as it did, worked out from its plan and its figures and never from a name.

mod bill;
mod bottleneck;
mod census;
mod deaths;
mod evidence;
mod faults;
mod finding;
mod follow;
mod harm;
mod loops;
mod losses;
mod pressure;
mod story;
mod timeline;
mod wiring;
pub mod words;

pub use census::item_name;
pub use evidence::{Evidence, Measured, baseline_watched, late_start, watched};
pub use finding::{Finding, Mechanism, cause, findings};
pub use follow::{Subject, Whom};
pub use harm::{caveats, harm, left_waiting};
pub use pressure::backed_up;
pub use story::{Explanation, Removal};
pub use timeline::TurningPoint;
pub use wiring::{Wire, wires};
pub use {faults::stays_down, losses::losses, timeline::timeline};
