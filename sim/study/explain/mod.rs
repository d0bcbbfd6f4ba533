//! Why a run went as it did, worked out from its plan and its figures and never from a name.

mod bottleneck;
mod deaths;
mod evidence;
mod faults;
mod finding;
mod harm;
mod loops;
mod pressure;
#[cfg(feature = "cli")]
mod story;
mod wiring;
pub(crate) mod words;

pub use finding::{Finding, Mechanism};
#[cfg(feature = "cli")]
pub use story::{Explanation, Removal, Subject, TurningPoint, Whom, item_name};

pub(crate) use evidence::{Evidence, Measured};
pub(crate) use faults::stays_down;
pub(crate) use finding::cause;
pub(crate) use harm::{caveats, harm, left_waiting};
pub(crate) use pressure::backed_up;
pub(crate) use wiring::wires;
