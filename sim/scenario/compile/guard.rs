//! A step's `if`.

use indexmap::IndexMap;

use super::names::Names;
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
    names: &Names,
    program: Program,
    specs: &[StepSpec],
    flags: &mut u8,
) -> Result<()> {
    let mut reader = Reader { plan, names, earlier: IndexMap::new(), flags };
    for (id, spec) in program.steps().zip(specs) {
        for node in spec.keys.get("if").map_or(&[][..], Node::items) {
            let text = node.text("a guard such as \"cache.hit\"")?;
            let words: Vec<&str> = text.split_whitespace().collect();
            for guard in words.split(|word| *word == "and") {
                let guard = reader.guard(guard, node)?;
                reader.plan.steps[id].guards.push(guard);
            }
        }
        reader.earlier.entry(&spec.name).or_default().push(id);
    }
    Ok(())
}

struct Reader<'a> {
    plan: &'a mut Plan,
    names: &'a Names<'a>,
    /// Two steps share a name where a late mitigation replaces one.
    earlier: IndexMap<&'a str, Vec<StepId>>,
    flags: &'a mut u8,
}

impl Reader<'_> {
    fn guard(&mut self, words: &[&str], node: &Node) -> Result<Guard> {
        if words.contains(&"or") {
            return Err(node.error("a guard cannot have `or`").help("write a step for each case"));
        }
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
            Ok(*test)
        } else if let Some(comparison) = comparison.filter(|it| it.starts_with(['<', '>', '='])) {
            size(comparison, node)
        } else if subject == "from" && !self.earlier.contains_key(subject) {
            let Part::Source(source) = self.names.find(&["source"], &node.with_text(aspect))?
            else {
                unreachable!("only sources were searched");
            };
            Ok(Test::From(source))
        } else if let Some(outcome) = outcome {
            Ok(Test::Step(self.flag(subject, outcome, node)?, outcome))
        } else {
            Err(node.error(format!("`{text}` is not a guard")).help(
                "the guards are STEP.ok, STEP.error, STEP.hit, STEP.miss, from.SOURCE, size > 1GB, \
                 stale, redelivered and batch.first, each with or without `not`",
            ))
        }
    }

    fn flag(&mut self, name: &str, outcome: Outcome, node: &Node) -> Result<u8> {
        let Some(steps) = self.earlier.get(name) else {
            let error = node.error(format!("there is no earlier step `{name}`"));
            return Err(error.suggest(name, self.earlier.keys()));
        };
        let looks_up = |&id: &StepId| self.plan.steps[id].verb.looks_up();
        if matches!(outcome, Outcome::Hit | Outcome::Miss) && !steps.iter().any(looks_up) {
            let error =
                node.error(format!("`{name}` uses no table, so it neither hits nor misses"));
            return Err(error.help(format!("use `{name}.ok` or `{name}.error`")));
        }
        let flag = self.plan.steps[steps[0]].flag.unwrap_or(*self.flags);
        if flag == MAX_FLAGS {
            return Err(
                node.error(format!("guards may ask about at most {MAX_FLAGS} of a worker's steps"))
            );
        }
        *self.flags = (*self.flags).max(flag + 1);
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
