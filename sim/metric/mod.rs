//! The one vocabulary of metrics, expressions over it, and the result of a run.

mod census;
mod expr;
mod result;
mod stat;
mod syntax;

pub use census::{Census, Times};
pub use expr::{Expr, Operator};
pub use result::{Catalog, Metrics, Moment, MomentKind, Series};
pub use stat::*;
pub use syntax::{MAX_NESTING, MAX_TERMS, Over, Syntax, Window};
