//! A distribution by the parameters that it was written with, so that one can change alone.

use crate::units::Dist;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Term {
    Median,
    /// A log-normal's upper percentile, by how many standard deviations above the median it lies.
    Tail(f64),
    /// A Pareto's least value.
    Min,
    Shape,
    Max,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parameters {
    /// A change to some of them has the rest from the file, if the file has them.
    pub values: Vec<(Term, f64)>,
    /// Those that the change sets, if it leaves the rest as they are in force.
    pub only: Vec<Term>,
}

impl Parameters {
    /// These on top of others, unless those lack one that is to be set.
    pub fn over(&self, beneath: &Parameters) -> Option<Parameters> {
        let mut values = beneath.values.clone();
        for &term in &self.only {
            values.iter_mut().find(|(other, _)| *other == term)?.1 = self.get(term)?;
        }
        Some(Parameters { values, only: Vec::new() })
    }

    /// `None` if one is missing. An upper value is never taken to be below the lower.
    pub fn dist(&self) -> Option<Dist> {
        if let Some((median, (deviations, upper))) = self.get(Term::Median).zip(self.tail()) {
            let sigma = libm::log(upper.max(median) / median) / deviations;
            return Some(Dist::LogNormal { median, sigma });
        }
        let (min, shape) = (self.get(Term::Min)?, self.get(Term::Shape)?);
        let max = self.get(Term::Max).map_or(u64::MAX, |max| max.max(min) as u64);
        Some(Dist::Pareto { min, shape, max })
    }

    /// Whether a file could give them all together.
    pub fn agree(&self) -> bool {
        let lower = self.get(Term::Median).or(self.get(Term::Min));
        match self.tail().map(|(_, upper)| upper).or(self.get(Term::Max)) {
            Some(upper) => lower <= Some(upper),
            None => self.get(Term::Shape) > Some(1.0),
        }
    }

    fn get(&self, term: Term) -> Option<f64> {
        self.values.iter().find(|(other, _)| *other == term).map(|&(_, value)| value)
    }

    fn tail(&self) -> Option<(f64, f64)> {
        self.values.iter().find_map(|&(term, upper)| match term {
            Term::Tail(deviations) => Some((deviations, upper)),
            _ => None,
        })
    }
}
