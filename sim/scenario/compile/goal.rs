//! `[goal]`: what the scenario's owner wants of the system.

use serde::{Deserialize, Serialize};

use super::expectation::{Conditions, Expectation, Reading};
use super::formula::{Typed, parse, typed};
use crate::metric::{Expr, Syntax};
use crate::scenario::Result;
use crate::scenario::resolve::document::{Document, optional, table_of};
use crate::scenario::resolve::keys::flatten;
use crate::scenario::resolve::vocabulary::GOAL;
use crate::scenario::text::node::Node;
use crate::units::Dimension;

/// The metric that is 1 on a run that meets the goal, and otherwise 0.
pub const GOAL_MET: &str = "goal.met";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    pub require: Vec<Expectation>,
    pub objective: Option<Objective>,
}

/// What tells the best of the variants that meet the goal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Objective {
    /// As written.
    pub text: String,
    pub maximize: bool,
    pub expr: Expr<Reading>,
    pub dimension: Dimension,
}

impl Conditions<'_> {
    /// The goal as each variant is judged by it.
    pub fn goals(&mut self, document: &Document) -> Result<Vec<Option<Goal>>> {
        let keys = flatten(&GOAL, table_of(&document.root, "goal")?)?;
        let table = document.root.get("goal").filter(|_| !keys.is_empty());
        let goal = |variant| table.map(|table| self.goal(variant, table)).transpose();
        document.variants().map(goal).collect()
    }

    fn goal(&mut self, variant: &str, table: &Node) -> Result<Goal> {
        let given = |key| optional(table, key, |node| Ok(node.clone()));
        let mut require = Vec::new();
        for node in given("require")?.iter().flat_map(Node::items) {
            let condition = self.read(variant, node)?;
            if condition.has_mean() {
                return Err(node.error("a goal is judged on each seed, so it cannot use `mean`"));
            } else if condition.readings().iter().any(|it| it.metric == GOAL_MET) {
                return Err(node.error(format!("a goal cannot depend on `{GOAL_MET}`")));
            }
            require.push(condition);
        }
        let objective = match (given("minimize")?, given("maximize")?) {
            (Some(_), Some(node)) => {
                return Err(node.key.error("a goal takes `minimize` or `maximize`, not both"));
            }
            (Some(node), None) => Some(self.objective(variant, &node, false)?),
            (None, Some(node)) => Some(self.objective(variant, &node, true)?),
            (None, None) => None,
        };
        self.share_catalog(variant);
        Ok(Goal { require, objective })
    }

    fn objective(&mut self, variant: &str, node: &Node, maximize: bool) -> Result<Objective> {
        let syntax = parse(node)?;
        if matches!(syntax, Syntax::Binary(operator, _) if operator.compares()) {
            return Err(node.error("this is a condition, which belongs in `require`"));
        }
        let found = typed(&syntax, None, &mut |term, over| self.reading(variant, term, over));
        let Typed { expr, dimension } = found.map_err(|error| error.at(&node.at))?;
        Ok(Objective {
            text: node.text("an expression")?.trim().to_owned(),
            maximize,
            expr,
            dimension,
        })
    }
}
