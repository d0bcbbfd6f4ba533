//! Variants in which real code takes the place of some workers.

use std::env::{self, VarError};
use std::sync::Arc;

use super::error::refuse;
use super::run_set::VariantRunner;
use super::setup::RunFn;
use super::{Result, Study};
use crate::live::{Handler, RUNNER};
use crate::scenario::{self, Scenario, Variant};

/// The environment variable that makes every study with live code run that one seed.
pub const REPLAY_SEED: &str = "SIM_SEED";

#[derive(Clone)]
pub struct LiveVariant {
    pub name: String,
    /// With none, the baseline's system and the expectations keyed `all`.
    like: Option<String>,
    workers: Vec<String>,
    run: RunFn,
}

impl Study {
    /// Runs the variant `name` with each handler in the place of its worker's steps. If the file
    /// has no such variant, this adds one to the baseline's system, beside the file's own.
    ///
    /// With `SIM_SEED` set in the environment, the study runs that seed alone.
    pub fn live(self, name: &str, handlers: impl IntoIterator<Item = Handler>) -> Result<Study> {
        let like = self.scenario.variant(name).is_ok().then_some(name);
        self.add_live(name, like, handlers.into_iter().collect())
    }

    /// Like [`live`](Self::live), with the system and the expectations of the variant `like`.
    pub fn live_like(
        self,
        name: &str,
        like: &str,
        handlers: impl IntoIterator<Item = Handler>,
    ) -> Result<Study> {
        self.add_live(name, Some(like), handlers.into_iter().collect())
    }

    fn add_live(mut self, name: &str, like: Option<&str>, handlers: Vec<Handler>) -> Result<Study> {
        let run = RUNNER.map_err(scenario::Error::new)?;
        if self.live_variants.iter().any(|live| live.name == name) {
            refuse!("`{name}` is live already; give all of a variant's handlers in one list");
        }
        let live = LiveVariant {
            name: name.to_owned(),
            like: like.map(str::to_owned),
            workers: handlers.iter().map(|handler| handler.worker.clone()).collect(),
            run: Arc::new(move |plan, seed, options| run(plan, seed, options, &handlers)),
        };
        live.runner(&self.scenario)?;
        self.live_variants.push(live);
        self.replayed = replayed_seed()?;
        Ok(match self.replayed {
            Some(seed) => self.seed(seed).seeds(1),
            None => self,
        })
    }
}

impl LiveVariant {
    pub fn runner(&self, scenario: &Scenario) -> Result<VariantRunner> {
        let name = self.name.clone();
        let mut variant = match &self.like {
            Some(like) => Variant { name, ..scenario.variant(like)?.clone() },
            None => scenario.unchanged(name),
        };
        self.check_workers(&variant)?;
        if variant.about.is_empty() || self.like.as_ref() != Some(&self.name) {
            let beside = self
                .like
                .iter()
                .filter(|&like| *like != self.name)
                .map(|like| format!(", in the system of {like}"));
            variant.about =
                format!("Live code as {}{}", self.workers.join(" and "), String::from_iter(beside));
        }
        Ok(VariantRunner { variant, live: Some(self.run.clone()) })
    }

    fn check_workers(&self, Variant { name, plan, .. }: &Variant) -> Result<()> {
        if self.workers.is_empty() {
            refuse!("the live variant `{name}` needs a handler");
        }
        let known = || plan.workers.iter().map(|worker| worker.name.as_str());
        for (position, worker) in self.workers.iter().enumerate() {
            if !known().any(|known| known == worker) {
                let error = scenario::Error::new(format!("`{name}` has no worker `{worker}`"));
                return Err(error.suggest(worker, known()).into());
            }
            if self.workers[..position].contains(worker) {
                refuse!("`{name}` has two handlers for the worker `{worker}`");
            }
        }
        Ok(())
    }
}

fn replayed_seed() -> Result<Option<u64>> {
    match env::var(REPLAY_SEED).map(|text| text.trim().parse()) {
        Ok(Ok(seed)) => Ok(Some(seed)),
        Err(VarError::NotPresent) => Ok(None),
        _ => refuse!("{REPLAY_SEED} must be a whole number, such as 7"),
    }
}
