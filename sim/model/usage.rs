//! A meter's usage over one period or sample, from readings that run from the start.
//!
//! A sum of totals, each times a factor, is the difference between two readings. Anything else, as
//! in `max(busy_time, 1h)`, is worked out from what those sums came to within the span.

use std::cell::Cell;

use crate::metric::{Expr, Operator, Shape};
use crate::plan::Formula;

/// A part of a usage formula that is read whole.
#[derive(Clone, Debug)]
pub struct Term {
    pub formula: Formula,
    /// Otherwise it is a factor or a constant, and counts as it stands.
    accumulates: bool,
    reading: f64,
    /// The increase since the span began, up to `reading`, and what has been glanced at since.
    accrued: f64,
    unread: Cell<f64>,
}

impl Term {
    pub fn accrue(&mut self, reading: f64) {
        self.accrued += reading - self.reading;
        self.rebase(reading);
    }

    /// Takes a reading that moved with no usage, because a setting in its formula changed.
    pub fn rebase(&mut self, reading: f64) {
        (self.reading, self.unread) = (reading, Cell::new(0.0));
    }

    /// Takes a reading in a way that leaves no rounding behind, so that asking changes no bill.
    pub fn glance(&self, reading: f64) {
        self.unread.set(reading - self.reading);
    }

    pub fn is_idle(&self) -> bool {
        !self.accumulates || self.accrued + self.unread.get() == 0.0
    }

    pub fn begin_span(&mut self) {
        self.accrued = 0.0;
    }
}

/// A formula over [`Term`]s, by position.
#[derive(Clone, Debug)]
pub struct Usage(Expr<usize>);

impl Usage {
    /// Adds the formula's terms to `terms`.
    pub fn new(formula: &Formula, terms: &mut Vec<Term>) -> Usage {
        let (accumulates, is_sum) = (accumulates(formula), is_sum(formula));
        Usage(match formula {
            Expr::Binary(operator, sides) if accumulates && !is_sum => {
                let sides = sides.each_ref().map(|side| Usage::new(side, terms).0);
                Expr::Binary(*operator, Box::new(sides))
            }
            _ => {
                let formula = formula.clone();
                terms.push(Term {
                    formula,
                    accumulates,
                    reading: 0.0,
                    accrued: 0.0,
                    unread: Cell::new(0.0),
                });
                Expr::Term(terms.len() - 1)
            }
        })
    }

    /// That of the present span, with each increase as `adjust` makes it.
    pub fn value(&self, terms: &[Term], adjust: impl Fn(f64) -> f64) -> f64 {
        let value = self.0.value(&mut |&position| {
            let Term { accumulates, reading, accrued, .. } = terms[position];
            let unread = terms[position].unread.get();
            Some(if accumulates { adjust(accrued + unread) } else { reading + unread })
        });
        value.unwrap_or_default()
    }
}

fn accumulates(formula: &Formula) -> bool {
    formula.terms().iter().any(|it| it.stat().is_some_and(|stat| stat.shape == Shape::Total))
}

fn is_sum(formula: &Formula) -> bool {
    let Expr::Binary(operator, sides) = formula else { return accumulates(formula) };
    let [left, right] = &**sides;
    let is_scaled = |sum, factor| is_sum(sum) && !accumulates(factor);
    match operator {
        Operator::Add | Operator::Subtract => is_sum(left) && is_sum(right),
        Operator::Multiply => is_scaled(left, right) || is_scaled(right, left),
        Operator::Divide => is_scaled(left, right),
        _ => false,
    }
}
