//! Turning usage into a bill.

use super::{line, steady};
use crate::support::{Case, case};

/// One download that fills a 100 Mbps link for this many five-minute samples, of 3.75 GB each.
fn busy_for(samples: u32) -> Case {
    case(
        r#"
        duration = "30d"
        source.down = { every = "1000d", send = "w" }
        link.l.bandwidth = "100Mbps"
        worker.w.steps = [{ name = "move", transfer = "l", direction = "in" }]
        meter.m = { usage = "link.l.bytes", percentile = 95, commit = "10Mbps", price = "$10/Mbps" }
        "#,
    )
    .set(&format!("source.down.size={}MB", samples * 3750))
}

#[test]
fn at_the_95th_percentile_432_busy_samples_are_free_and_433_are_billed_in_full() {
    busy_for(432).gives("cost == $0");
    busy_for(433).gives("cost == $900; meter.m.cost == $900; meter.m.projected == $900");
}

#[test]
fn a_sample_is_the_average_of_its_five_minutes() {
    // Off the grid by a minute, the two ends are 80 and 20 Mbps.
    busy_for(432).set("source.down.start=1m").gives("cost == (20 - 10) * $10");
}

#[test]
fn the_rank_is_rounded_up() {
    // Of 288 samples the 274th is billed, so 14 are free.
    let daily = "duration=1d; meter.m.period=1d";
    busy_for(14).set(daily).gives("cost == $0");
    busy_for(15).set(daily).gives("cost == $900");
}

#[test]
fn each_direction_has_its_own_percentile() {
    let both = |samples, start: &str| {
        busy_for(samples)
            .and(&format!("source.up = {{ like = 'down', send = 'u', start = '{start}' }}"))
            .and("worker.u = { like = 'w', steps.move.direction = 'out' }")
    };
    both(300, "10d").gives("cost == $0");
    both(300, "10d").set("meter.m.direction=total").gives("cost == $900");
    both(433, "0s").gives("cost == $900");
    both(433, "10d").set("meter.m.direction=sum").gives("cost == $1900");
}

#[test]
fn bytes_named_in_one_direction_are_billed_in_that_one_alone() {
    // 100 Mbps come in over `l`, and 100 Mbps go out over `k` at the same time.
    let two_links = busy_for(433)
        .and("source.up = { like = 'down', send = 'u' }\nlink.k.like = 'l'")
        .and("worker.u = { like = 'w', steps.move = { transfer = 'k', direction = 'out' } }")
        .set("meter.m.usage=link.l.bytes + link.k.bytes_out");
    two_links.gives("cost == (100 - 10) * $10");
    two_links.set("meter.m.direction=sum").gives("cost == (200 - 10) * $10");
}

#[test]
fn an_unfinished_period_is_padded_as_idle_and_also_projected() {
    busy_for(433)
        .set("duration=1h")
        .gives("cost == $0; meter.m.projected == $900; cost.unpadded == $900");
}

#[test]
fn each_period_has_its_own_bill_and_each_one_begun_its_fee() {
    let fee = busy_for(433).set("meter.m.fee=$50");
    fee.gives("cost == $950");
    fee.set("duration=31d").gives("cost == $1000");
    // Split between two periods, the same traffic is free in both.
    fee.set("duration=60d; source.down.start=29d").gives("cost == $100");
}

#[test]
fn tiers_price_what_is_left_after_the_free_allowance() {
    // Of 15 GB, one is free, ten cost $2 each and four cost $1.
    busy_for(4)
        .and("meter.tiered = { usage = 'link.l.bytes', free = '1GB', tiers = [{ up_to = '10GB', price = '$2/GB' }, { price = '$1/GB' }] }")
        .gives("meter.tiered.cost == $24");
}

fn metered(meter: &str) -> Case {
    line().and(&format!("meter.m = {{ {meter} }}"))
}

#[test]
fn cost_is_the_sum_of_the_meters_and_null_with_none() {
    line().lacks("cost");
    let two = metered("usage = 'worker.w.runs + queue.q.sends', price = '$5/1M'")
        .and("meter.rent = { fee = '$7' }");
    two.gives("meter.m.cost == $0.00005; cost == $7.00005");
    two.set("meter.rent.enabled=false").gives("cost == $0.00005");
}

#[test]
fn the_free_allowance_returns_with_each_period() {
    // Runs start at 0, 10, 20, 30 and 40 s: three in the first period, two in the second.
    let halves = metered("usage = 'worker.w.runs', price = '$1', free = '1', period = '30s'");
    halves.gives("cost == $3; cost[..30s] == $2");
}

#[test]
fn a_summed_meter_is_projected_in_proportion() {
    metered("usage = 'worker.w.runs', price = '$1', period = '1h'")
        .gives("cost == $5; cost.unpadded == $5; meter.m.projected == $300");
}

#[test]
fn replica_hours_follow_the_scaling() {
    for usage in ["worker.w.replica_time", "time * worker.w.replicas"] {
        metered(&format!("usage = '{usage}', price = '$3600/h'"))
            .and("rule.r = { at = '20s', set.worker.w.replicas = 3 }")
            .gives("cost == $20 + 3 * $40");
    }
}

#[test]
fn gigabyte_seconds_are_priced_at_the_memory_of_the_time() {
    metered("usage = 'worker.w.busy_time * worker.w.memory', price = '$1/GB-s'")
        .set("worker.w.memory=1GB")
        .and("rule.r = { at = '20s', set.worker.w.memory = '2GB' }")
        .gives("cost == $20 + 2 * $30");
}

#[test]
fn what_a_fault_does_at_its_own_instant_is_billed() {
    metered("usage = 'lost', price = '$25'")
        .and("fault.f = { at = '5s', purge = 'queue.q' }")
        .gives("cost == 4 * $25");
    metered("usage = 'worker.w.kills', price = '$2'")
        .and("fault.f = { at = '5s', kill = 'worker.w', set.worker.w.replicas = 1 }")
        .gives("cost == $2");
}

#[test]
fn a_level_that_moves_by_itself_cannot_multiply_a_total() {
    // The product at the end is not the integral.
    let error = metered("usage = 'queue.q.bytes * time', price = '$1/GB-s'").read().err();
    assert!(error.is_some_and(|it| it.contains("must accumulate")));
    metered("usage = 'queue.q.depth.mean * time', price = '$1/s'").gives("cost == $90");
}

#[test]
fn a_floor_a_cap_or_a_constant_in_the_usage_applies_to_each_period() {
    let billing = |usage: &str, price: &str| {
        steady().and(&format!("meter.m = {{ usage = '{usage}', price = '{price}' }}"))
    };
    // The worker is busy for 100 s.
    billing("max(worker.w.busy_time, 1h)", "$1/h").gives("cost == $1; meter.m.projected == $72");
    billing("completed + 100", "$1").gives("cost == $1100");
    billing("completed + 100", "$1").set("meter.m.period=250s").gives("cost == $1400");
    billing("min(completed, 100)", "$1").set("meter.m.period=500s").gives("cost == $200");
}

#[test]
fn the_larger_of_two_totals_is_taken_in_each_sample() {
    // 360 samples at 100 Mbps inwards, and later 600 outwards at 50. The 433rd highest is billed.
    busy_for(360)
        .and(
            "source.up = { every = '5m', start = '10d', count = 600, size = '1875MB', send = 'u' }",
        )
        .and("worker.u = { like = 'w', steps.move.direction = 'out' }")
        .set("meter.m.usage=max(link.l.bytes_in, link.l.bytes_out)")
        .gives("cost == (50 - 10) * $10");
}

#[test]
fn the_bill_covers_items_that_are_not_measured() {
    steady()
        .and("meter.m = { usage = 'completed', price = '$1' }")
        .set("measure_from=600s; measure_until=900s")
        .gives("completed == 300; cost == $1000");
}

#[test]
fn windows_of_the_cost_add_up_to_it_with_every_fee() {
    steady()
        .and("meter.m = { usage = 'completed', price = '$1', fee = '$10', period = '500s' }")
        .gives("cost == $1020; cost[0s..] == $1020; cost[..500s] == $510; cost[500s..] == $510");
}
