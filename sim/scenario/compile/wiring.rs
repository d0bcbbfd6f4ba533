//! What must hold of a plan's parts, beyond each key being well formed.

use indexmap::{IndexMap, IndexSet};

use super::{Compiler, Written};
use crate::plan::*;
use crate::scenario::Result;
use crate::scenario::limits::MAX_SUPERVISION;
use crate::units::*;

pub fn check(compiler: &Compiler) -> Result<()> {
    let plan = &compiler.plan;
    for (&part, written) in &compiler.written {
        let needs = |keys: &[&str], what: &str| match keys.iter().any(|key| written.keys.has(key)) {
            true => Ok(()),
            false => Err(written.at.error(format!("{} needs {what}", plan.path(part)))),
        };
        match part {
            Part::Source(_) => {
                let arrivals = ["rate", "every", "clients", "replay.file"];
                needs(&arrivals, "one of `rate`, `every`, `clients` and `replay`")?;
                needs(&["send", "call"], "`send` or `call`, to say where its items go")?;
            }
            Part::Webhook(_) => needs(&["call"], "`call`, to say where it delivers")?,
            Part::Supervisor(_) => needs(&["children"], "`children`")?,
            Part::Topic(id) => distinct(plan, &plan.topics[id].queues, written)?,
            Part::Queue(id) if plan.queues[id].dead_letter == Some(DeadLetter::Queue(id)) => {
                return Err(written
                    .place_of("dead_letter")
                    .error("a queue cannot dead-letter into itself"));
            }
            _ => {}
        }
    }
    supervision(compiler)
}

fn distinct(plan: &Plan, queues: &[Part], written: &Written) -> Result<()> {
    let mut seen = IndexSet::new();
    match queues.iter().find(|queue| !seen.insert(**queue)) {
        Some(queue) => {
            Err(written.place_of("queues").error(format!("{} is listed twice", plan.path(*queue))))
        }
        None => Ok(()),
    }
}

/// Supervisors form trees.
fn supervision(Compiler { plan, written, .. }: &Compiler) -> Result<()> {
    let error = |id: SupervisorId, message| {
        written[&Part::Supervisor(id)].place_of("children").error(message)
    };
    let mut parents = IndexMap::new();
    for (id, supervisor) in plan.supervisors.entries() {
        for &child in supervisor.children.iter() {
            if parents.insert(child, id).is_some() {
                return Err(error(id, format!("{} is supervised twice", plan.path(child))));
            }
        }
    }
    for id in plan.supervisors.ids() {
        let ancestors = std::iter::successors(Some(&id), |it| parents.get(&Part::Supervisor(**it)));
        if ancestors.take(MAX_SUPERVISION + 1).count() > MAX_SUPERVISION {
            let cause = format!("go round in a cycle, or are nested over {MAX_SUPERVISION} deep");
            return Err(error(id, format!("supervisors {cause}")));
        }
    }
    Ok(())
}
