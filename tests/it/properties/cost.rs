//! More usage never costs less.

use incident_sim::{Scenario, engine};
use proptest::prelude::*;

/// A transfer's start in minutes, and its size in megabytes.
type Transfer = (u32, u32);

fn meters() -> impl Strategy<Value = String> {
    let tiered = (0..500, 1..2000, 0..20, 0..20).prop_map(|(free, tier, first, second)| {
        format!(
            "free = '{free}MB'
            tiers = [{{ up_to = '{tier}MB', price = '${first}/GB' }}, {{ price = '${second}/GB' }}]"
        )
    });
    let direction = prop::sample::select(&["larger", "sum", "total"][..]);
    let percentile = (50..=100, 0..5, direction).prop_map(|(percentile, commit, direction)| {
        format!(
            "percentile = {percentile}
            direction = '{direction}'
            commit = '{commit}Mbps'
            price = '$38/Mbps'"
        )
    });
    prop_oneof![tiered, percentile]
}

fn cost(meter: &str, transfers: &[Transfer]) -> f64 {
    let mut text = format!(
        "duration = '150min'
        link.wire = {{}}
        worker.w.steps = [{{ transfer = 'wire' }}, {{ transfer = 'wire', direction = 'out', size = '9MB' }}]
        [meter.bill]
        usage = 'link.wire.bytes'
        period = '1h'
        {meter}\n"
    );
    for (index, (start, size)) in transfers.iter().enumerate() {
        text += &format!(
            "[source.s{index}]\nevery = '1d'\nstart = '{start}min'\nsize = '{size}MB'\nsend = 'w'\n"
        );
    }
    let scenario = Scenario::from_toml("cost", &text).expect("the scenario is valid");
    let run = engine::run(&scenario.variants()[0].plan, 1, &Default::default());
    run.metrics.get("cost").expect("it has a meter")
}

proptest! {
    #![proptest_config(super::config())]

    #[test]
    fn more_usage_never_costs_less(
        meter in meters(),
        transfers in prop::collection::vec((0..150u32, 1..900u32), 2..20),
    ) {
        let (all, fewer) = (cost(&meter, &transfers), cost(&meter, &transfers[1..]));
        prop_assert!(all >= fewer, "{all} is less than {fewer}");
    }
}
