//! What each operation does, alone and among ordinary async code. Figures are worked out by hand.

use std::sync::Arc;

use incident_sim::live::{Error, Handler};
use madsim::task::spawn;
use madsim::time::{sleep, timeout};
use tokio::sync::{Mutex, mpsc};

use super::support::{ONE_ITEM, SECOND, run, run_handler};

const LINK: &str = "link.net = { bandwidth = '1MB/s', latency = '1s' }\n";
/// It refuses whatever is sent in the first five seconds.
const NEXT: &str = "
    queue.next = {}
    worker.next = { consume = 'next', concurrency = 9, steps = [{ work = '1s' }] }
    fault.down = { at = '0s', for = '5s', cut = 'queue.next' }
";

#[test]
fn a_live_download_pays_latency_once_and_holds_only_what_is_kept() {
    let ran = run(LINK, async |_, cx| {
        let (mut download, mut sizes) = (cx.download("net", 4_000_000), Vec::new());
        while let Some(chunk) = download.chunk().await? {
            sizes.push(chunk.bytes());
        }
        assert_eq!(sizes, [4_000_000, 4_000_000, 2_000_000]);
        cx.sized(3_000_000).upload("net").await
    });
    ran.has(&[("latency.max", 11.0 + 4.0), ("worker.app.memory.max", 4e6)]);
    ran.has(&[
        ("link.net.bytes_in", 1e7),
        ("link.net.bytes_out", 3e6),
        ("link.net.transfers", 2.0),
    ]);
}

#[test]
fn live_code_that_keeps_its_chunks_dies_at_the_limit_not_at_the_end_of_a_chunk() {
    let ran = run(&format!("worker.app.memory = '5MB'\n{LINK}"), async |_, cx| {
        let (mut download, mut body) = (cx.download("net", 4_000_000), Vec::new());
        while let Some(chunk) = download.chunk().await? {
            body.push(chunk);
        }
        Ok(())
    });
    ran.has(&[("worker.app.kills.memory", 3.0), ("link.net.bytes", 15e6), ("dead_lettered", 1.0)]);
}

#[test]
fn the_live_loser_of_a_select_is_given_up_and_billed_for_what_it_moved() {
    let ran = run(LINK, async |_, cx| {
        tokio::select! {
            _ = cx.upload("net") => Err(Error::new("error")),
            () = cx.work(3 * SECOND) => Ok(()),
        }
    });
    ran.has(&[("latency.max", 3.0), ("link.net.bytes", 2e6)]);
}

#[test]
fn live_tasks_share_a_link_a_lock_and_a_pool() {
    let ran = run(&format!("{LINK}resource.pool.capacity = 2"), async |_, cx| {
        let lock = Arc::new(Mutex::new(()));
        let task = |_| {
            let (cx, lock) = (cx.sized(1_000_000), lock.clone());
            spawn(async move {
                let permit = cx.acquire("pool").await?;
                cx.upload("net").await?;
                drop(permit);
                let _turn = lock.lock().await;
                sleep(2 * SECOND).await;
                Ok::<_, Error>(())
            })
        };
        for task in Vec::from_iter((0..4).map(task)) {
            task.await??;
        }
        Ok(())
    });
    // Pairs upload until 3 s and 6 s, and the lock is busy for 8 s from the first.
    ran.has(&[("latency.max", 11.0), ("resource.pool.in_use.max", 2.0)]);
    ran.has(&[("resource.pool.in_use", 0.0), ("resource.pool.waiting.max", 2.0)]);
}

#[test]
fn a_live_timeout_leaves_the_callee_working_for_nothing() {
    let ran = run("worker.db.steps = [{ work = '5s' }]", async |_, cx| {
        timeout(SECOND, cx.call("db")).await?
    });
    ran.has(&[("worker.app.errors.timeout", 3.0), ("worker.db.wasted", 3.0)]);
    ran.has(&[("dead_lettered", 1.0), ("duplicates", 2.0)]);
}

#[test]
fn a_live_send_that_is_refused_and_ignored_loses_the_item() {
    let ran = run(NEXT, async |_, cx| cx.send("next").await.or(Ok(())));
    ran.has(&[("lost.refused", 1.0)]);
    let ran = run(NEXT, async |_, cx| cx.send("next").await);
    ran.has(&[("lost", 0.0), ("dead_lettered", 1.0)]);
}

#[test]
fn a_live_send_that_is_retried_loses_nothing() {
    let ran = run(NEXT, async |_, cx| {
        while cx.send("next").await.is_err() {
            sleep(2 * SECOND).await;
        }
        Ok(())
    });
    ran.has(&[("completed", 1.0), ("latency.max", 7.0), ("duplicates", 0.0)]);
}

#[test]
fn a_live_part_is_not_made_good_by_the_next() {
    let ran = run(NEXT, async |_, cx| {
        _ = cx.part(0).send("next").await;
        sleep(6 * SECOND).await;
        cx.part(1).send("next").await
    });
    ran.has(&[("lost.refused", 1.0), ("worker.next.finished", 1.0)]);
}

#[test]
fn a_live_rerun_repeats_the_messages_of_the_run_before() {
    let ran = run(NEXT, async |item, cx| {
        sleep(6 * SECOND).await;
        for _ in 0..item.deliveries + 1 {
            cx.send("next").await?;
        }
        if item.deliveries == 1 { Err(Error::new("error")) } else { Ok(()) }
    });
    ran.has(&[("worker.next.finished", 5.0), ("duplicates", 2.0), ("completed", 1.0)]);
}

#[test]
fn a_live_task_may_go_on_after_its_item_is_acknowledged() {
    let later = |delay: u32| {
        run(NEXT, move |_, cx| async move {
            spawn(async move {
                cx.work(delay * SECOND).await;
                cx.send("next").await
            });
            Ok(())
        })
    };
    later(6).has(&[
        ("completed", 1.0),
        ("worker.next.finished", 1.0),
        ("worker.app.busy_time", 0.0),
    ]);
    later(2).has(&[("completed", 0.0), ("lost.refused", 1.0)]);
}

#[test]
fn a_live_start_up_may_leave_a_task_that_serves_every_item() {
    let text = "
        duration = '3000s'
        source.user = { every = '1s', count = 2000, send = 'app' }
        worker.app = {}
        worker.db.steps = [{ work = '100ms' }]
    ";
    let start = async |cx: incident_sim::live::Context| {
        let (flusher, mut rows) = mpsc::unbounded_channel();
        spawn(async move {
            while rows.recv().await.is_some() {
                cx.call("db").await.unwrap();
            }
        });
        Ok(flusher)
    };
    let handle = async |to: Arc<mpsc::UnboundedSender<u32>>, item: incident_sim::live::Item, _| {
        to.send(item.number).map_err(Error::other)
    };
    let ran = run_handler(text, Handler::with_startup("app", start, handle));
    ran.has(&[("worker.db.finished", 2000.0), ("worker.db.duplicates", 0.0), ("offered", 2000.0)]);
}

#[test]
fn live_code_uses_tables_and_subscriptions() {
    let more = "table.seen = {}\nwebhook.feed.call = 'hook'\nworker.hook = {}";
    let ran = run(more, async |item, cx| {
        assert_eq!((&*item.source, item.number, item.size), ("user", 0, 10_000_000));
        let seen = [cx.read("seen").await, cx.write("seen").await, cx.write("seen").await];
        assert_eq!(seen, [false, false, true]);
        assert!(cx.delete("seen").await && !cx.read("seen").await);
        for _ in 0..3 {
            cx.subscribe("feed").await;
        }
        cx.unsubscribe("feed").await;
        cx.send("feed").await
    });
    ran.has(&[("worker.app.kills", 0.0), ("webhook.feed.deliveries", 2.0), ("completed", 1.0)]);
}

#[test]
fn a_live_deadlock_is_reported() {
    let text = ONE_ITEM.replace("count = 1", "count = 2")
        + "worker.app.concurrency = 2\nresource.a.capacity = 1\nresource.b.capacity = 1";
    let handler = Handler::new("app", async |item, cx| {
        let [first, second] = if item.number == 0 { ["a", "b"] } else { ["b", "a"] };
        let _first = cx.acquire(first).await?;
        cx.work(2 * SECOND).await;
        cx.acquire(second).await.map(drop)
    });
    run_handler(&text, handler).has(&[("deadlocked", 2.0), ("pending", 2.0)]).warns("deadlock");
}

#[test]
fn a_fault_on_what_live_code_decides_is_pointed_out() {
    let more = "
        worker.app.steps = [{ name = 'save', call = 'db' }]
        worker.db = {}
        rule.skip = { at = '0s', set.worker.app.steps.save.enabled = false }
    ";
    let ran = run(more, async |_, cx| cx.call("db").await);
    ran.has(&[("worker.db.runs", 1.0)]).warns("rule.skip sets worker.app.steps.save.enabled");
}
