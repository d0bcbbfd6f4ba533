//! The components of a generated scenario, and how they are wired.

use toml::{Table, Value};

use super::{Change, Generator, grammar, nested};

impl Generator {
    pub fn system(&mut self) {
        let (duration, seed) = (8 + self.below(12), self.below(1000) as i64);
        self.put("duration", format!("{duration}s"));
        self.put("seed", seed);
        let webhook = (self.uses("webhooks") && self.odds(60)).then(|| self.name("hook"));
        self.webhooks.extend(webhook.clone());
        for _ in 0..1 + self.below(3) {
            self.service();
            if self.uses("topics") && self.odds(40) {
                self.topic();
            }
        }
        webhook.into_iter().for_each(|name| self.webhook(name));
        (0..1 + self.below(2)).for_each(|_| self.source());
    }

    pub fn webhook(&mut self, name: String) {
        let path = format!("webhook.{name}");
        let mut table = nested("call", self.some(&self.queues.clone(), 15));
        self.fill(&path, &mut table, grammar::WEBHOOK);
        self.fill(&path, &mut table, grammar::ROUTE);
        self.put(&path, table);
        self.targets.push(name);
    }

    /// A worker with a mailbox, or a queue with its consumers.
    pub fn service(&mut self) {
        let name = if self.odds(25) { self.worker(None) } else { self.queue() };
        self.queues.push(name.clone());
        self.targets.push(name);
    }

    fn queue(&mut self) -> String {
        let name = self.name("q");
        let (path, mut table) = (format!("queue.{name}"), Table::new());
        self.fill(&path, &mut table, grammar::QUEUE);
        // A mitigation starts from an empty file, and cannot add a backlog.
        if !self.file.is_empty() {
            self.fill(&path, &mut table, grammar::BACKLOG);
        }
        if table.contains_key("max_deliveries") && self.odds(75) {
            let choices =
                [&self.queues[..], &self.declared, &self.declared, &["discard".into()]].concat();
            table.insert("dead_letter".into(), self.pick(&choices).into());
            self.changeable.push((format!("{path}.dead_letter"), Change::Names(choices, 0)));
        }
        self.put(&path, table);
        for _ in 0..self.pick(&[1, 1, 1, 1, 1, 1, 2, 2, 2, 0]) {
            let worker = self.worker(Some(&name));
            self.consumers.push(format!("worker.{worker}"));
        }
        self.declared.push(name.clone());
        name
    }

    fn topic(&mut self) {
        let name = self.name("t");
        let mut table = nested("queues", self.some(&self.queues.clone(), 100));
        self.fill(&format!("topic.{name}"), &mut table, grammar::TOPIC);
        self.changeable
            .push((format!("topic.{name}.queues"), Change::Names(self.queues.clone(), 70)));
        self.put(&format!("topic.{name}"), table);
        self.targets.push(name);
    }

    pub fn source(&mut self) {
        let name = self.name("s");
        let path = format!("source.{name}");
        let mut table = self.route(&path);
        self.entrance = format!("{path}.{}", table.keys().next().unwrap());
        let pace = match self.below(10) {
            0..2 => grammar::CLIENTS,
            2..6 if !self.is_round => grammar::RATE,
            _ => grammar::EVERY,
        };
        for keys in [pace, grammar::SOURCE, grammar::ROUTE] {
            self.fill(&path, &mut table, keys);
        }
        self.sources.push(name);
        self.put(&path, table);
    }

    /// Most often to the latest target, so that every hop gets traffic.
    fn route(&mut self, path: &str) -> Table {
        let verb = if self.uses("calls") && self.odds(65) { "call" } else { "send" };
        let latest = self.targets.last().unwrap().clone();
        let targets =
            if self.odds(55) { latest.into() } else { self.some(&self.targets.clone(), 40) };
        self.changeable.push((format!("{path}.{verb}"), Change::Names(self.targets.clone(), 40)));
        nested(verb, targets)
    }

    pub fn worker(&mut self, queue: Option<&str>) -> String {
        let name = self.name("w");
        let path = format!("worker.{name}");
        let mut table = queue.map_or_else(Table::new, |queue| nested("consume", queue.into()));
        self.fill(&path, &mut table, grammar::WORKER);
        let mut guards =
            ["redelivered", "not redelivered", "size > 1KB"].map(String::from).to_vec();
        guards.extend(table.contains_key("poll").then(|| "batch.first".to_owned()));
        guards.extend(self.webhooks.first().map(|_| "stale".to_owned()));
        let count = 1 + self.below(4);
        let work = self.below(count.min(2));
        let steps: Vec<_> =
            (0..count).map(|nth| self.step(&path, nth, nth == work, &mut guards)).collect();
        table.insert("steps".into(), steps.into());
        if self.uses("start-ups") && self.odds(30) {
            let steps = [("boot", grammar::WORK), ("check", grammar::FAIL)];
            let steps = steps.into_iter().take(1 + self.below(2)).map(|(name, keys)| {
                let mut step = nested("name", name.into());
                self.fill(&format!("{path}.startup.{name}"), &mut step, keys);
                step
            });
            table.insert("startup".into(), steps.collect::<Vec<_>>().into());
        }
        self.put(&path, table);
        self.workers.push(name.clone());
        name
    }

    fn step(&mut self, worker: &str, nth: usize, is_work: bool, guards: &mut Vec<String>) -> Table {
        let (name, mut table) = (format!("s{nth}"), Table::new());
        let path = format!("{worker}.steps.{name}");
        let keys: &[_] = match self.below(10) {
            _ if is_work => &[grammar::WORK],
            0..5 if !self.targets.is_empty() => {
                table = self.route(&path);
                &[grammar::REQUEST, grammar::ROUTE, grammar::STEP]
            }
            0..7 if self.uses("errors") => &[grammar::FAIL],
            7 if self.uses("crashes") => &[grammar::CRASH],
            8 | 9 if !self.webhooks.is_empty() => {
                table = nested(
                    self.pick(&["subscribe", "unsubscribe"]),
                    self.webhooks[0].clone().into(),
                );
                &[grammar::STEP]
            }
            8 => &[grammar::DONE],
            _ => &[grammar::WORK, grammar::STEP],
        };
        for keys in keys {
            self.fill(&path, &mut table, keys);
        }
        if !is_work && self.uses("guards") && self.odds(35) {
            table.insert("if".into(), self.pick(guards).into());
        }
        if table.get("on_error").and_then(Value::as_str) == Some("continue") {
            guards.extend([format!("{name}.ok"), format!("{name}.error")]);
        }
        table.insert("name".into(), name.into());
        table
    }
}
