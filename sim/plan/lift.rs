//! How a key is taken out of the picture, to test whether it caused a harm.

use serde::{Deserialize, Serialize};

use crate::metric::MomentKind;

/// The part that a cause plays, in the order in which a report tells them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// A step or queue that is built wrongly.
    Defect,
    /// What set the harm off.
    Trigger,
    /// What gave way.
    Limit,
    /// What made more work out of it.
    Amplifier,
}

#[derive(Clone, Copy, Debug)]
pub struct Lift {
    pub role: Role,
    /// The value that lifts the key, as `--set` takes it.
    pub to: &'static str,
    /// Keys of the same part that must then go back to their defaults.
    pub resets: &'static [&'static str],
    pub sign: Sign,
}

/// What shows that a run met the key. One that it never met is not worth a rerun.
#[derive(Clone, Copy, Debug)]
pub enum Sign {
    /// One of these happened to its part.
    Moments(&'static [MomentKind]),
    /// One of these metrics of its part is above zero.
    Metrics(&'static [&'static str]),
    /// Items waited in the queue that its part is, or takes from.
    Waiting,
    /// Its route made more than one attempt at something.
    Retries,
}

impl Lift {
    pub const fn limit(to: &'static str, sign: Sign) -> Lift {
        Lift { role: Role::Limit, to, resets: &[], sign }
    }

    pub const fn amplifier(to: &'static str, sign: Sign) -> Lift {
        Lift { role: Role::Amplifier, ..Lift::limit(to, sign) }
    }

    pub const fn resetting(self, resets: &'static [&'static str]) -> Lift {
        Lift { resets, ..self }
    }
}
