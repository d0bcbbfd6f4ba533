//! Why a study gave no result.

use std::fmt;

use crate::scenario;

/// What a study gives.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a study gave no result.
#[derive(Clone, thiserror::Error)]
pub enum Error {
    /// Bad input, with its file and line where it has them.
    #[error(transparent)]
    Input(#[from] scenario::Error),
    /// Someone set [`Progress::cancelled`](crate::engine::Progress::cancelled).
    #[error("the study was cancelled")]
    Cancelled,
}

/// As it is displayed, since `?` and `unwrap` in a test print this form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Returns an [`Error::Input`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::scenario::Error::new(format!($($message)*)).into())
    };
}
pub(super) use refuse;
