//! A step's `if`.

use indexmap::IndexMap;

use super::value::Values;
use crate::plan::*;
use crate::scenario::Result;
use crate::scenario::resolve::spec::StepSpec;
use crate::scenario::text::node::Node;
use crate::units::*;

const OUTCOMES: [(&str, Outcome); 4] = [
    ("ok", Outcome::Ok),
    ("error", Outcome::Error),
    ("hit", Outcome::Hit),
    ("miss", Outcome::Miss),
];

const FACTS: [(&str, Test); 3] = [
    ("stale", Test::Stale),
    ("batch.first", Test::FirstOfBatch),
    ("redelivered", Test::Redelivered),
];

/// Gives each step of a program its guards, and a flag to each step that a guard asks about.
pub fn read(
    plan: &mut Plan,
    values: &Values,
    program: Program,
    specs: &[StepSpec],
    flags: &mut u8,
) -> Result<()> {
    let mut reader = Reader { plan, values, earlier: IndexMap::new(), beside: Vec::new(), flags };
    let mut group: Vec<(StepId, &StepSpec)> = Vec::new();
    for (id, spec) in program.steps().zip(specs) {
        // Steps that begin together know nothing of one another.
        if !spec.keys.get("parallel").is_some_and(|it| it.flag().unwrap_or(false)) {
            group
                .drain(..)
                .for_each(|(id, it)| reader.earlier.entry(&it.name).or_default().push(id));
        }
        reader.beside = group.iter().map(|(_, it)| it.name.as_str()).collect();
        for node in spec.keys.get("if").map_or(&[][..], Node::items) {
            let text = node.text("a condition such as \"cache.hit\"")?;
            let words: Vec<&str> = text.split_whitespace().collect();
            let case = |words: &[&str]| -> Result<Vec<Guard>> {
                words.split(|word| *word == "and").map(|it| reader.guard(it, node)).collect()
            };
            let mut cases: Vec<_> =
                words.split(|word| *word == "or").map(case).collect::<Result<_>>()?;
            let guards = match cases.len() {
                1 => cases.remove(0),
                _ => vec![Guard { test: Test::Any(cases), negated: false }],
            };
            reader.plan.steps[id].guards.extend(guards);
        }
        group.push((id, spec));
    }
    Ok(())
}

struct Reader<'a> {
    plan: &'a mut Plan,
    values: &'a Values<'a>,
    /// Two steps share a name where a late mitigation replaces one.
    earlier: IndexMap<&'a str, Vec<StepId>>,
    /// The steps before this one in its parallel group.
    beside: Vec<&'a str>,
    flags: &'a mut u8,
}

impl Reader<'_> {
    fn guard(&mut self, words: &[&str], node: &Node) -> Result<Guard> {
        let negations = words.iter().take_while(|word| **word == "not").count();
        Ok(Guard {
            test: self.test(&words[negations..].join(" "), node)?,
            negated: negations % 2 == 1,
        })
    }

    fn test(&mut self, text: &str, node: &Node) -> Result<Test> {
        let (subject, aspect) = text.split_once('.').unwrap_or((text, ""));
        let outcome =
            OUTCOMES.iter().find(|(word, _)| *word == aspect).map(|(_, outcome)| *outcome);
        let comparison = text.strip_prefix("size").map(str::trim_start);
        if let Some((_, test)) = FACTS.iter().find(|(word, _)| *word == text) {
            Ok(test.clone())
        } else if let Some(comparison) = comparison.filter(|it| it.starts_with(['<', '>', '='])) {
            size(comparison, node)
        } else if subject == "from" && !self.earlier.contains_key(subject) {
            let Part::Source(source) =
                self.values.names.find(&["source"], &node.with_text(aspect))?
            else {
                unreachable!("only sources were searched");
            };
            Ok(Test::From(source))
        } else if let Some(outcome) = outcome {
            Ok(Test::Step(self.flag(subject, outcome, node)?, outcome))
        } else if let Some(code) = aspect.strip_prefix("error.") {
            self.code(subject, code, node)
        } else {
            Err(node.error(format!("`{text}` is not a condition that `if` takes")).help(
                "`if` takes STEP.ok, STEP.error, STEP.error.CODE, STEP.hit, STEP.miss, from.SOURCE, size > 1GB, \
                 stale, redelivered and batch.first, each with or without `not`",
            ))
        }
    }

    fn steps(&self, name: &str, node: &Node) -> Result<Vec<StepId>> {
        match self.earlier.get(name) {
            Some(steps) => Ok(steps.clone()),
            None if self.beside.contains(&name) => Err(node
                .error(format!("`{name}` begins together with this step, so it has no outcome yet"))
                .help("remove `parallel` from this step")),
            None => Err(node
                .error(format!("there is no earlier step `{name}`"))
                .suggest(name, self.earlier.keys())),
        }
    }

    fn take_flag(&mut self, node: &Node) -> Result<u8> {
        if *self.flags == MAX_FLAGS {
            return Err(node.error(format!(
                "`if` conditions may refer to at most {MAX_FLAGS} of a worker's steps"
            )));
        }
        *self.flags += 1;
        Ok(*self.flags - 1)
    }

    fn code(&mut self, name: &str, code: &str, node: &Node) -> Result<Test> {
        let (steps, known) = (self.steps(name, node)?, self.values.codes);
        let codes = known.matching(&node.with_text(code))?;
        if codes.is_empty() {
            let error = node.error(format!("nothing in the scenario answers `{code}`"));
            return Err(error.suggest(code, &known.names));
        }
        if let Some((_, flag)) =
            self.plan.steps[steps[0]].code_flags.iter().find(|it| it.0 == codes)
        {
            return Ok(Test::Code(*flag));
        }
        let flag = self.take_flag(node)?;
        steps.iter().for_each(|&id| self.plan.steps[id].code_flags.push((codes.clone(), flag)));
        Ok(Test::Code(flag))
    }

    fn flag(&mut self, name: &str, outcome: Outcome, node: &Node) -> Result<u8> {
        let steps = self.steps(name, node)?;
        let looks_up = |&id: &StepId| self.plan.steps[id].verb.looks_up();
        if matches!(outcome, Outcome::Hit | Outcome::Miss) && !steps.iter().any(looks_up) {
            let error =
                node.error(format!("`{name}` uses no table, so it neither hits nor misses"));
            return Err(error.help(format!("use `{name}.ok` or `{name}.error`")));
        }
        let flag = self.plan.steps[steps[0]].flag.map_or_else(|| self.take_flag(node), Ok)?;
        steps.iter().for_each(|&id| self.plan.steps[id].flag = Some(flag));
        Ok(flag)
    }
}

/// The part of `size >= 1GB` after `size`.
fn size(comparison: &str, node: &Node) -> Result<Test> {
    let amount = comparison.trim_start_matches(['<', '>', '=']);
    let Bytes(bytes) = node.with_text(amount).parse("a size")?;
    let (least, most) = match &comparison[..comparison.len() - amount.len()] {
        ">" => (bytes + 1, u64::MAX),
        ">=" => (bytes, u64::MAX),
        "<" if bytes == 0 => return Err(node.error("no size is less than zero")),
        "<" => (0, bytes - 1),
        "<=" => (0, bytes),
        "==" => (bytes, bytes),
        _ => return Err(node.error("compare a size with <, <=, ==, >= or >")),
    };
    Ok(Test::Size(Bytes(least), Bytes(most)))
}
