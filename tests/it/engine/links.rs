//! Transfers that share a link.

use crate::support::{Case, case};

/// Transfers of 100, 200 and 400 MB that begin together on a link of 100 MB/s.
fn three() -> Case {
    case(
        r#"
        duration = "1m"
        source.a = { every = "1h", size = "100MB", send = "w" }
        source.b = { like = "a", size = "200MB" }
        source.c = { like = "a", size = "400MB" }
        link.l.bandwidth = "800Mbps"
        worker.w = { concurrency = 3, steps = [{ name = "move", transfer = "l", direction = "in" }] }
        "#,
    )
}

fn finish_at([a, b, c]: [f64; 3]) -> String {
    format!(
        "source.a.latency.max == {a}s; source.b.latency.max == {b}s; source.c.latency.max == {c}s"
    )
}

#[test]
fn three_transfers_share_the_link_equally() {
    // 100 MB each at a third of the speed, 100 MB more at half, and the last 200 MB alone.
    three().gives(&finish_at([3.0, 5.0, 7.0])).gives(
        "link.l.bytes_in == 700MB; link.l.bytes_out == 0B; link.l.transfers == 3
         link.l.bytes[..2s] == 200MB",
    );
}

#[test]
fn a_late_transfer_takes_its_share_from_then_on() {
    // At 1 s, a and b have 50 and 150 MB left. a ends at 2.5 s, b at 4.5 s and c at 7 s.
    three().set("source.c.start=1s").gives(&finish_at([2.5, 4.5, 6.0]));
}

#[test]
fn each_direction_has_the_whole_bandwidth() {
    three()
        .and("worker.up = { like = 'w', steps.move.direction = 'out' }")
        .set("source.c.send=up")
        .gives(&finish_at([2.0, 3.0, 4.0]))
        .gives("link.l.bytes_out == 400MB; link.l.bytes == 700MB");
}

#[test]
fn latency_comes_before_the_first_byte() {
    three().set("link.l.latency=500ms").gives(&finish_at([3.5, 5.5, 7.5]));
}

#[test]
fn a_step_can_move_a_size_of_its_own() {
    three().set("worker.w.steps.move.size=50MB").gives(&finish_at([1.5, 1.5, 1.5]));
}

#[test]
fn transfers_under_way_take_a_new_rate() {
    let halved = three().and("fault.f = { at = '3s', set.link.l.bandwidth = '400Mbps' }");
    halved.gives(&finish_at([3.0, 7.0, 11.0]));
}

#[test]
fn a_cut_link_stalls_its_transfers() {
    let cut = three().and("fault.f = { at = '4s', for = '10s', cut = 'link.l' }");
    cut.gives(&finish_at([3.0, 15.0, 17.0]))
        .gives("link.l.bytes[4s..14s] == 0B; fault.f.hits == 2");
}

#[test]
fn a_cancelled_transfer_is_billed_for_what_it_moved() {
    let cancelled = three().set("worker.w.timeout=4s");
    cancelled.gives("completed == 1; failed == 2; link.l.bytes == 400MB");
}

#[test]
fn a_disabled_link_fails_its_transfers() {
    three().set("link.l.enabled=false").gives("worker.w.errors.down == 3; link.l.bytes == 0B");
}
