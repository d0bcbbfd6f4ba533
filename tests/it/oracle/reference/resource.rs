//! Pools and token buckets.

use super::clock::Event;
use super::request::{Failure, Reply, Sender};
use super::spec::{Acquire, Name, UNLIMITED};
use super::step::Wait;
use super::{Action, Sim, select};

/// So fine that what a bucket regains in a nanosecond is whole.
const TOKEN: u128 = 1_000_000_000_000_000_000;

/// One pool or bucket of a resource.
pub struct Stock {
    pub resource: Name,
    scope: Scope,
    /// A pool's units that are out, and what a bucket has.
    pub held: u64,
    tokens: u128,
    pub line: Vec<(Waiter, u64)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    /// Nothing is taken from it, so it shows what a key or replica finds when it first comes.
    Untouched,
    Of(Option<u64>),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Units {
    pub stock: usize,
    pub amount: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Waiter {
    Task(usize),
    Attempt(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    Granted,
    Waits,
    Refused,
    NeverFits,
}

impl Sim {
    /// A bucket starts full. After that it keeps the tokens that it has, as far as they fit.
    pub fn reconfigure_resource(&mut self, resource: Name) {
        let keys = *self.spec.resources[&resource];
        let before = self.resources.insert(resource, keys);
        if before.is_none() {
            self.stocks.push(Stock {
                resource,
                scope: Scope::Untouched,
                held: 0,
                tokens: 0,
                line: Vec::new(),
            });
        }
        let is_fresh = before.is_none_or(|it| it.capacity.max(keys.capacity) == UNLIMITED);
        for id in select(&self.stocks, |it| it.resource == resource) {
            let (stock, full) = (&mut self.stocks[id], u128::from(keys.capacity) * TOKEN);
            stock.tokens = if is_fresh { full } else { stock.tokens.min(full) };
            self.restart_line(id);
        }
    }

    /// What a bucket regains each nanosecond.
    fn refill(&self, id: usize) -> Option<u128> {
        self.resources[&self.stocks[id].resource].rate.map(|rate| (rate * 1e9) as u128)
    }

    fn capacity(&self, id: usize) -> u64 {
        self.resources[&self.stocks[id].resource].capacity
    }

    pub fn refill_buckets(&mut self, elapsed: u64) {
        for id in 0..self.stocks.len() {
            let tokens =
                self.stocks[id].tokens + self.refill(id).unwrap_or(0) * u128::from(elapsed);
            self.stocks[id].tokens = tokens.min(u128::from(self.capacity(id)) * TOKEN);
        }
    }

    pub fn stock(&mut self, resource: Name, sender: Sender, stage: usize) -> usize {
        let find =
            |scope| self.stocks.iter().position(|it| (it.resource, it.scope) == (resource, scope));
        let scope = Scope::Of(self.scope_of(self.resources[&resource].by, sender, stage));
        let (known, untouched) = (find(scope), find(Scope::Untouched).unwrap());
        known.unwrap_or_else(|| {
            self.stocks.push(Stock { scope, line: Vec::new(), ..self.stocks[untouched] });
            self.stocks.len() - 1
        })
    }

    /// The answer for one who is first in line, if there is one yet.
    fn try_to_take(
        &mut self,
        Units { stock: id, amount }: Units,
        is_first: bool,
    ) -> Option<Answer> {
        let (capacity, is_bucket, resource) =
            (self.capacity(id), self.refill(id).is_some(), self.stocks[id].resource);
        let stock = &mut self.stocks[id];
        match is_bucket {
            // One with no capacity is shut, and may yet open.
            _ if (1..amount).contains(&capacity) => {
                self.mark("an amount can never fit");
                self.count(format!("resource.{resource}.timeouts"));
                return Some(Answer::NeverFits);
            }
            true if is_first && stock.tokens >= u128::from(amount) * TOKEN => {
                stock.tokens -= u128::from(amount) * TOKEN
            }
            false if is_first && amount <= capacity.saturating_sub(stock.held) => {
                stock.held += amount
            }
            _ => return None,
        }
        *self.counts.entry(format!("resource.{resource}.acquired")).or_default() += amount;
        self.note_peak(format!("resource.{resource}.in_use.max"), self.units_in_use(resource));
        Some(Answer::Granted)
    }

    pub fn units_in_use(&self, resource: Name) -> usize {
        self.stocks.iter().filter(|it| it.resource == resource).map(|it| it.held as usize).sum()
    }

    pub fn waiters(&self, resource: Name) -> usize {
        self.stocks.iter().filter(|it| it.resource == resource).map(|it| it.line.len()).sum()
    }

    pub fn acquire(
        &mut self,
        units @ Units { stock: id, amount }: Units,
        waiter: Waiter,
        may_wait: bool,
    ) -> Answer {
        let (resource, is_first) = (self.stocks[id].resource, self.stocks[id].line.is_empty());
        if let Some(answer) = self.try_to_take(units, is_first) {
            return answer;
        } else if !may_wait {
            self.count(format!("resource.{resource}.timeouts"));
            return Answer::Refused;
        }
        self.stocks[id].line.push((waiter, amount));
        self.note_peak(format!("resource.{resource}.waiting.max"), self.waiters(resource));
        if is_first {
            self.await_token(id);
        }
        Answer::Waits
    }

    fn units_for(&mut self, task: usize, keys: &Acquire) -> Units {
        let (stage, count) = (self.stage_of(task), self.item_draw(task).amount(&keys.amount));
        let amount =
            if keys.is_by_size { (count * self.size_for(task)).div_ceil(1000) } else { count };
        Units { stock: self.stock(keys.resource, Sender::Task(task), stage), amount }
    }

    pub fn acquire_for_step(&mut self, task: usize, keys: &Acquire) -> Option<Reply> {
        let units = self.units_for(task, keys);
        let answer = self.acquire(units, Waiter::Task(task), keys.timeout > 0);
        if answer != Answer::Waits {
            return Some(self.take_answer(task, units, answer));
        }
        self.mark("a step waits for units");
        self.tasks[task].wait = Wait::Units;
        self.after(keys.timeout, Event::AcquireTimeout(task));
        None
    }

    fn take_answer(&mut self, task: usize, units: Units, answer: Answer) -> Reply {
        self.cancel(Event::AcquireTimeout(task));
        let step = self.present_step(task);
        let error = |usual| Failure::new(step.acquire().code.unwrap_or(Name::new(usual)));
        match answer {
            Answer::Granted => self.tasks[task].units.push(units),
            Answer::NeverFits => return Err(Failure { is_final: true, ..error("rejected") }),
            Answer::Refused | Answer::Waits => {
                self.mark("a step is refused its units");
                let ahead: u64 = self.stocks[units.stock].line.iter().map(|it| it.1).sum();
                let retry_after = self.time_to_have(units.stock, ahead + units.amount).unwrap_or(0);
                return Err(Failure { retry_after, ..error("timeout") });
            }
        }
        Ok(())
    }

    pub fn time_out_acquire(&mut self, task: usize) {
        let stock = self.leave_line(Waiter::Task(task), true).unwrap();
        let units = Units { stock, ..self.units_for(task, self.present_step(task).acquire()) };
        let reply = self.take_answer(task, units, Answer::Refused);
        self.answer(task, reply);
    }

    /// Returns the stock that it waited for, if any. Whoever is next may want less.
    pub fn leave_line(&mut self, waiter: Waiter, has_timed_out: bool) -> Option<usize> {
        let id = self.stocks.iter().position(|it| it.line.iter().any(|it| it.0 == waiter))?;
        let Stock { resource, line, .. } = &mut self.stocks[id];
        let (resource, first) = (*resource, line[0].1);
        line.retain(|it| it.0 != waiter);
        if line.first().is_some_and(|it| it.1 != first) {
            self.later(Action::Serve(id));
        }
        if has_timed_out {
            self.count(format!("resource.{resource}.timeouts"));
        }
        Some(id)
    }

    /// Gives back what the run last acquired of a resource.
    pub fn release(&mut self, task: usize, resource: Name) {
        let held = &self.tasks[task].units;
        if let Some(last) = held.iter().rposition(|it| self.stocks[it.stock].resource == resource) {
            self.mark("a step releases its units");
            let units = self.tasks[task].units.remove(last);
            self.note_released(self.tasks[task].run, last);
            self.return_units(units);
        }
    }

    /// A token is never given back.
    pub fn return_units(&mut self, units: Units) {
        if self.refill(units.stock).is_none() {
            self.stocks[units.stock].held -= units.amount;
            self.serve(units.stock);
        }
    }

    /// Returns whether anyone had an answer.
    fn serve(&mut self, stock: usize) -> bool {
        let before = self.stocks[stock].line.len();
        while let Some(&(waiter, amount)) = self.stocks[stock].line.first()
            && let Some(answer) = self.try_to_take(Units { stock, amount }, true)
        {
            self.stocks[stock].line.remove(0);
            match waiter {
                Waiter::Task(task) => {
                    let reply = self.take_answer(task, Units { stock, amount }, answer);
                    self.answer(task, reply);
                }
                Waiter::Attempt(attempt) => {
                    self.attempts[attempt].unit = Some(Units { stock, amount });
                    self.later(Action::Connect(attempt));
                }
            }
        }
        self.stocks[stock].line.len() < before
    }

    pub fn restart_line(&mut self, id: usize) {
        self.serve(id);
        self.await_token(id);
    }

    pub fn take_token(&mut self, id: usize) {
        if self.serve(id) {
            self.mark("a waiter gets its tokens");
            self.await_token(id);
        }
    }

    fn await_token(&mut self, id: usize) {
        if let Some(wait) = self.stocks[id].line.first().and_then(|it| self.time_to_have(id, it.1))
        {
            self.after(wait, Event::Token(id));
        }
    }

    /// For a bucket that is not shut.
    fn time_to_have(&self, id: usize, amount: u64) -> Option<u64> {
        let short = (u128::from(amount) * TOKEN).saturating_sub(self.stocks[id].tokens);
        self.refill(id)
            .filter(|_| self.capacity(id) > 0)
            .map(|refill| short.div_ceil(refill) as u64)
    }
}
