//! Presets over one another, and under a scenario's own keys.

use super::*;

#[test]
fn a_worker_has_its_queues_preset_under_its_own() {
    let both = job("sidekiq", "kubernetes", DIES);
    holds(&both, &["source.s.batch=11"], &["lost[..2500ms] == 10", "lost[13s..13500ms] == 1"]);
    let shown = Scenario::from_toml("test", &both).unwrap().show("baseline").unwrap();
    assert!(
        shown.lines().any(|it| it.starts_with("concurrency = 5") && it.ends_with("preset sidekiq"))
    );

    let five = ["source.s.batch=20", "duration=1s"];
    holds(&job("sidekiq", "none", SLOW), &five, &["worker.w.runs == 1"]);
    holds(&job("none", "sidekiq", DIES), &["duration=1m"], &["lost == 0"]);
    let copy = format!("{SLOW}\n[queue.copy]\nlike = 'jobs'\n[worker.copy]\n{SLOW}");
    holds(
        &job("sidekiq", "", &copy),
        &[five[0], five[1], "source.s.send=copy"],
        &["worker.copy.runs == 5"],
    );
}

#[test]
fn each_preset_of_a_list_lies_over_those_before() {
    let lost = ["lost[..2500ms] == 10", "lost[13s..13500ms] == 1"];
    let both = "preset = ['sidekiq', 'kubernetes']";
    holds(&job("", "", &format!("{both}\n{DIES}")), &["source.s.batch=11"], &lost);
    let on_queue = ["source.s.batch=11", "queue.jobs.preset=[sidekiq, kubernetes]"];
    holds(&job("", "", DIES), &on_queue, &lost);
    let slots = |presets| shown(&service(presets, ""), "baseline", "concurrency").unwrap();
    assert_eq!(slots("['nodejs', 'gunicorn']"), "1");
    assert_eq!(slots("['gunicorn', 'nodejs']"), "unlimited");
    for list in ["['sqs', 'lambda']", "['lambda', 'sqs']"] {
        let lease = shown(&job("", "", &format!("preset = {list}")), "baseline", "lease");
        assert_eq!(lease, shown(&job("sqs", "lambda", ""), "baseline", "lease"));
    }
    assert!(
        refusal(&job("", "", "preset = ['sqs', 'sidekiq']")).contains("both describe the queue")
    );
    assert!(refusal(&job("", "", "preset = ['sqs', 'stripe']")).contains("nothing for a worker"));
}

#[test]
fn two_presets_for_one_queue_are_joined_or_refused() {
    for rabbitmq in ["rabbitmq", "rabbitmq-quorum"] {
        holds(
            &job(rabbitmq, "celery", KILLED),
            &["source.s.batch=5"],
            &["lost == 1", "completed[..5m] == 4"],
        );
        holds(&job(rabbitmq, "celery-retry", FAILS), &[], &["worker.w.runs == 4"]);
        holds(&job(rabbitmq, "celery-acks-late", DIES), &[], &["lost == 1"]);
        holds(&job(rabbitmq, "celery-acks-late", KILLED), &[], &["latency.max < 63s"]);
    }
    holds(&job("rabbitmq-quorum", "rabbitmq", DIES), &[], &["worker.w.runs == 21"]);
    holds(&job("sqs-fifo", "sqs", SLOW), &[], &["completed == 1"]);
    holds(&job("Sidekiq", "sidekiq", DIES), &[], &["lost == 1"]);
    assert!(refusal(&job("sqs", "sidekiq", "")).contains("which cannot run on"));
    let rivals = job("", "sidekiq", "[worker.other]\nconsume = 'jobs'\npreset = 'oban'");
    assert!(refusal(&rivals).contains("has consumers with the presets"));
    assert!(refusal(&job("", "", "[meter.m]\npreset = 'lambda'")).contains("lambda-compute"));
}

#[test]
fn a_scenarios_own_keys_go_over_any_runner_or_broker() {
    let alone = presets().unwrap().into_iter().filter(|it| it.sections.contains(&"queue"));
    let pairs = [
        ("sqs", "lambda"),
        ("sqs-fifo", "lambda"),
        ("rabbitmq", "celery"),
        ("rabbitmq", "broadway"),
    ];
    for (queue, worker) in alone.map(|it| (it.name, "")).chain(pairs) {
        for own in [
            &["queue.jobs.lease=10s", "queue.jobs.renew=2s"][..],
            &["queue.jobs.lease=unlimited"],
            &["queue.jobs.lease=none"],
            &["queue.jobs.partitions=unlimited"],
            &["queue.jobs.partitions=none"],
            &["queue.jobs.ack=before"],
            &["worker.w.timeout=1m", "worker.w.prefetch=3", "worker.w.grace=5s"],
            &["worker.w.prefetch_per_slot=2"],
            &["worker.w.poll=1s", "worker.w.batch=2"],
        ] {
            let set = [own, &["source.s.batch=3", "duration=1m"]].concat();
            holds(&job(queue, worker, "steps = [{ work = '100ms' }]"), &set, &["completed == 3"]);
        }
    }
}

#[test]
fn a_late_mitigation_may_move_to_another_runner_or_broker() {
    for other in ["celery-acks-late", "rabbitmq", "rabbitmq-quorum", "sqs", "bullmq"] {
        let late = format!("{SLOW}\n[mitigation.m]\nat = '1s'\nset.queue.jobs.preset = '{other}'");
        holds(&job("celery", "", &late), &["duration=1h"], &["completed == 1"]);
    }
}

#[test]
fn an_own_poll_or_unlimited_partitions_displace_a_presets_batch_and_group() {
    let runs = |queue, worker, own: &[&str], runs: u32| {
        let set = [own, &["source.s.batch=10", "source.s.start=500ms", "duration=1m"]].concat();
        let text = job(queue, worker, "steps = [{ work = '1ms' }]");
        holds(
            &text,
            &set,
            &[&format!("worker.w.runs <= {runs}"), &format!("worker.w.runs >= {runs} - 1")],
        );
    };
    runs("kafka", "", &[], 2);
    runs("kafka", "", &["worker.w.poll=1s"], 10);
    runs("kafka", "", &["queue.jobs.partitions=unlimited"], 10);
    runs("sqs", "lambda", &["worker.w.poll=1s", "worker.w.batch=5"], 10);
}

#[test]
fn sim_check_lists_what_the_presets_in_use_assume_and_leave_out() {
    let ran =
        crate::folder::Folder::with(&[&job("rabbitmq", "kubernetes", SLOW)]).sim("check s.toml");
    let (assumed, left_out) = ran.out.split_once("Not modelled").unwrap();
    assert!(assumed.contains("rabbitmq: Manual") && assumed.contains("kubernetes: A pod"));
    assert!(left_out.contains("rabbitmq: ") && !ran.out.contains("sidekiq"));
}

#[test]
fn retries_that_an_early_ack_rules_out_are_warned_of() {
    let scenario = Scenario::from_toml("test", &job("celery", "", FAILS)).unwrap();
    assert_eq!(scenario.warnings(), [""; 0]);
    let hopeful = scenario.set("queue.jobs.max_deliveries=4").unwrap();
    assert!(hopeful.warnings()[0].contains("retries no error"));
}
