//! For how long two plans have the same run.

use super::{Part, Plan, Trigger};
use crate::units::{Dist, Span, Time, TriggerId};

impl Plan {
    /// The first time at which a run of `other` may differ from one of this. That is zero, unless they
    /// differ only in faults or rules that begin later.
    pub fn parts_from(&self, other: &Plan) -> Time {
        macro_rules! are_equal {
            ($($field:ident),*) => {{
                let Plan { $($field,)* triggers: _, catalog: _ } = self;
                $(*$field == other.$field)&&*
            }};
        }
        let is_same_system = self.triggers.len() == other.triggers.len()
            && are_equal!(
                duration,
                measured,
                sources,
                queues,
                topics,
                workers,
                supervisors,
                hosts,
                links,
                resources,
                tables,
                webhooks,
                meters,
                steps,
                operations,
                operation_names,
                signals,
                routes,
                probes,
                custom,
                codes
            );
        if !is_same_system {
            return Time::ZERO;
        }
        let parting = |id: TriggerId| {
            let (one, other) = (&self.triggers[id], &other.triggers[id]);
            let is_alike = (&one.name, one.origin, &one.when, &one.changes, &one.adds)
                == (&other.name, other.origin, &other.when, &other.changes, &other.adds);
            match is_alike && !self.is_acted_on(Part::Trigger(id)) {
                true => one.first_time().min(other.first_time()),
                false => Time::ZERO,
            }
        };
        self.triggers_unlike(other).map(parting).min().unwrap_or(Time::NEVER)
    }

    /// Of two plans with as many triggers.
    pub fn triggers_unlike(&self, other: &Plan) -> impl Iterator<Item = TriggerId> {
        self.triggers.ids().filter(|&id| self.triggers[id] != other.triggers[id])
    }

    fn is_acted_on(&self, part: Part) -> bool {
        let acts =
            |it: &Trigger| it.adds.contains(&part) || it.changes.iter().any(|it| it.part == part);
        self.triggers.iter().any(acts)
    }
}

impl Trigger {
    /// Before this it does nothing, on any seed.
    fn first_time(&self) -> Time {
        match self.at.as_ref().or(self.every.as_ref()) {
            Some(&(Dist::Fixed(first) | Dist::Uniform { low: first, .. })) => {
                Time::ZERO + Span(first)
            }
            _ => Time::ZERO,
        }
    }
}
