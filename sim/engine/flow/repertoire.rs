//! Finds the step that a live operation stands for, and adds one where the worker has none.
//!
//! An operation that takes a step of the file takes its keys, draws and counters too, so the
//! file's faults and mitigations apply to it.

use std::sync::Arc;

use super::{Operation, Route, Step};
use crate::engine::{Engine, Setup};
use crate::kernel::Map;
use crate::plan::{self, Direction, Keyed, Part, Plan, Program, Verb};
use crate::units::*;

/// A worker, and what it does to a component.
type Act = (WorkerId, Verb, Direction);

/// The steps found so far, by the name of their component.
#[derive(Default)]
pub struct Repertoire(Map<String, Vec<(Act, StepId)>>);

/// The keys of a step that say what a handler's own code decides.
const LEFT_TO_CODE: [&str; 6] = ["enabled", "chance", "on_error", "buffer", "fanout", "ordered"];

impl Engine<'_> {
    /// A warning for each fault, rule or deploy that changed what live code does not look at.
    pub fn unheeded_changes(&self) -> Vec<String> {
        let taken = || self.outside.repertoire.0.values().flatten().map(|&(_, step)| step);
        let fired = self.triggers.entries().filter(|(_, trigger)| trigger.began.count > 0);
        let changes = fired.flat_map(|(id, it)| it.spec.changes.iter().map(move |it| (id, it)));
        let warning = |(trigger, change): (TriggerId, &plan::Change)| {
            let step = taken().find(|&step| Part::Step(step) == change.part)?;
            let key = self.plan.steps[step].clone().keys()[change.field.0].names[0];
            let [trigger, step] =
                [Part::Trigger(trigger), change.part].map(|it| self.plan.path(it));
            let text = format!("{trigger} sets {step}.{key}, which live code decides for itself");
            LEFT_TO_CODE.contains(&key).then_some(text)
        };
        changes.filter_map(warning).collect()
    }

    /// An error completes the sentence "the live code of worker.NAME ...".
    pub(super) fn program_for(
        &mut self,
        worker: WorkerId,
        what: Operation,
    ) -> Result<Program, String> {
        let (act, name) = match what {
            Operation::Step(name) => return named(&self.plan, worker, name),
            Operation::Work(_) | Operation::Hold(_) => ((worker, Verb::Work, Direction::In), ""),
            Operation::On(verb, name) => ((worker, verb, Direction::In), name),
            Operation::Transfer(name, direction, _) => ((worker, Verb::Transfer, direction), name),
        };
        let known = self.outside.repertoire.0.get(name).into_iter().flatten();
        let start = match known.copied().find(|&(known, _)| known == act) {
            Some((_, step)) => step,
            None => self.learn(act, name)?,
        };
        Ok(Program { start, end: StepId(start.0 + 1) })
    }

    #[cold]
    fn learn(&mut self, act: Act, name: &str) -> Result<StepId, String> {
        let (plan, (worker, verb, direction)) = (&self.plan, act);
        let target = (verb != Verb::Work).then(|| component(plan, verb, name)).transpose()?;
        let alike = steps_of(plan, worker).filter(|&id| {
            let step = &plan.steps[id];
            let is_same_way = verb != Verb::Transfer || step.direction == direction;
            step.verb == verb && is_same_way && target.is_some() && target == target_of(plan, step)
        });
        let written = alike.min_by_key(|&id| !plan.steps[id].enabled);
        let step = written.unwrap_or_else(|| self.add_step(act, name, target));
        self.outside.repertoire.0.entry(name.to_owned()).or_default().push((act, step));
        Ok(step)
    }

    /// It is in no program, and has every key at its default.
    fn add_step(&mut self, act: Act, name: &str, target: Option<Part>) -> StepId {
        let (plan, (worker, verb, direction)) = (Arc::make_mut(&mut self.plan), act);
        let (id, name) = (StepId::new(plan.steps.len()), format!("({} {name})", verb.word()));
        let mut step = plan::Step { name, worker, verb, direction, ..Default::default() };
        let is_request = matches!(verb, Verb::Send | Verb::Call);
        match target {
            Some(target) if is_request => {
                step.route = plan.routes.push(plan::Route {
                    owner: Part::Step(id),
                    waits: verb == Verb::Call,
                    targets: Arc::new([target]),
                    ..Default::default()
                });
            }
            Some(Part::Link(link)) => step.link = link,
            Some(Part::Resource(resource)) => step.resource = resource,
            Some(Part::Table(table)) => step.table = table,
            Some(Part::Webhook(webhook)) => step.webhook = webhook,
            _ => {}
        }
        let route = step.route;
        plan.steps.push(step);
        let setup = Setup::new(plan, self.seed);
        self.steps.push(Step::new(&setup, id));
        if is_request {
            self.routes.push(Route::new(&setup, route));
            self.routes[route].sync(false);
        }
        id
    }
}

fn steps_of(plan: &Plan, worker: WorkerId) -> impl Iterator<Item = StepId> {
    plan.workers[worker].steps.steps().chain(plan.workers[worker].startup.steps())
}

/// Two neighbours share a name where a late mitigation replaces one's verb.
fn named(plan: &Plan, worker: WorkerId, name: &str) -> Result<Program, String> {
    let is_named = |id: &StepId| plan.steps[*id].name == name;
    for Program { start, end } in [plan.workers[worker].steps, plan.workers[worker].startup] {
        if let Some(start) = (Program { start, end }).steps().find(is_named) {
            let end = Program { start, end }.steps().find(|id| !is_named(id)).unwrap_or(end);
            return Ok(Program { start, end });
        }
    }
    Err(unknown("step", name, steps_of(plan, worker).map(|id| plan.steps[id].name.as_str())))
}

fn component(plan: &Plan, verb: Verb, name: &str) -> Result<Part, String> {
    let sections: &[&str] = match verb {
        Verb::Send | Verb::Call => &["queue", "topic", "webhook"],
        Verb::Transfer => &["link"],
        Verb::Acquire => &["resource"],
        Verb::Subscribe | Verb::Unsubscribe => &["webhook"],
        _ => &["table"],
    };
    let fits = || plan.components().filter(|&it| sections.contains(&plan.section_and_name(it).0));
    let name_of = |part| plan.section_and_name(part).1;
    let found = fits().find(|&part| name_of(part) == name);
    found.ok_or_else(|| unknown(&sections.join(" or "), name, fits().map(name_of)))
}

fn target_of(plan: &Plan, step: &plan::Step) -> Option<Part> {
    match step.verb {
        Verb::Send | Verb::Call => match *plan.routes[step.route].targets {
            [target] => Some(target),
            _ => None,
        },
        Verb::Transfer => Some(Part::Link(step.link)),
        Verb::Acquire => Some(Part::Resource(step.resource)),
        Verb::Read | Verb::Write | Verb::Delete => Some(Part::Table(step.table)),
        Verb::Subscribe | Verb::Unsubscribe => Some(Part::Webhook(step.webhook)),
        _ => None,
    }
}

fn unknown<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let nearest = known.min_by_key(|known| strsim::damerau_levenshtein(known, name));
    let hint = nearest.map(|nearest| format!("; the nearest is `{nearest}`")).unwrap_or_default();
    format!("asked for the {kind} `{name}`, which the scenario does not have{hint}")
}
