//! What a scenario says must hold once its variants have run.

use crate::metric::Expr;
use crate::units::Dimension;

/// One condition of `[expect]`.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Expectation {
    /// As written.
    pub text: String,
    /// Always a comparison of two sides.
    pub expr: Expr<Term>,
    /// What the two sides measure.
    pub dimension: Dimension,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Term {
    /// A metric on the seed that is being judged.
    Metric(Reading),
    /// `mean(...)`: worked out on each seed, then averaged.
    Mean(Expr<Reading>),
}

/// One metric of one variant.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Reading {
    /// `None` for the variant that is being judged.
    pub variant: Option<String>,
    /// A name in that variant's catalog.
    pub metric: String,
}

impl Expectation {
    /// Whether it has a `mean(...)`, and so cannot be judged on one seed.
    pub fn has_mean(&self) -> bool {
        self.expr.terms().iter().any(|term| matches!(term, Term::Mean(_)))
    }

    /// Every metric that it reads, inside `mean(...)` or not.
    pub fn readings(&self) -> Vec<&Reading> {
        let terms = self.expr.terms().into_iter();
        terms
            .flat_map(|term| match term {
                Term::Metric(reading) => vec![reading],
                Term::Mean(inner) => inner.terms(),
            })
            .collect()
    }
}
