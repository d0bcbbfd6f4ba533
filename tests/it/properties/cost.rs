//! Bills, against a naive reckoning of the same traffic.

use proptest::prelude::*;

use crate::validation::Sample;

/// Each item moves its own size in, and this much out.
const MEGABYTES_OUT: u32 = 300;

/// An item's start in minutes, and its size in megabytes.
type Transfer = (u32, u32);

/// Billed by the hour, with a fee of $1.
#[derive(Clone, Copy, Debug)]
enum Meter {
    /// In megabytes, and dollars a gigabyte.
    Tiered { free: u32, up_to: u32, prices: [u32; 2] },
    /// In megabits a second, at $38 each.
    Percentile { percentile: usize, commit: u32, direction: &'static str },
}

impl Meter {
    fn keys(self) -> String {
        match self {
            Meter::Tiered { free, up_to, prices: [first, then] } => format!(
                "free = '{free}MB'
                tiers = [{{ up_to = '{up_to}MB', price = '${first}/GB' }}, {{ price = '${then}/GB' }}]"
            ),
            Meter::Percentile { percentile, commit, direction } => format!(
                "percentile = {percentile}
                direction = '{direction}'
                commit = '{commit}Mbps'
                price = '$38/Mbps'"
            ),
        }
    }

    /// For one hour, given the megabytes in and out in each five minutes of it.
    fn charge(self, samples: [(u32, u32); 12]) -> f64 {
        match self {
            Meter::Tiered { free, up_to, prices: [first, then] } => {
                let used = samples.iter().map(|it| it.0 + it.1).sum::<u32>().saturating_sub(free);
                f64::from(used.min(up_to) * first + used.saturating_sub(up_to) * then) / 1000.0
            }
            Meter::Percentile { percentile, commit, direction } => {
                let ranked = |way: fn((u32, u32)) -> u32| {
                    let mut amounts = samples.map(way);
                    amounts.sort_unstable();
                    amounts[(percentile * 12).div_ceil(100) - 1]
                };
                let billed = match direction {
                    "larger" => ranked(|it| it.0).max(ranked(|it| it.1)),
                    "sum" => ranked(|it| it.0) + ranked(|it| it.1),
                    _ => ranked(|it| it.0 + it.1),
                };
                (f64::from(billed) * 8.0 / 300.0 - f64::from(commit)).max(0.0) * 38.0
            }
        }
    }
}

fn meters() -> impl Strategy<Value = Meter> {
    let direction = prop::sample::select(&["larger", "sum", "total"][..]);
    prop_oneof![
        (0..500u32, 1..2000u32, [0..20u32, 0..20u32])
            .prop_map(|(free, up_to, prices)| Meter::Tiered { free, up_to, prices }),
        (50..=100usize, 0..5u32, direction).prop_map(|(percentile, commit, direction)| {
            Meter::Percentile { percentile, commit, direction }
        }),
    ]
}

fn naive_cost(meter: Meter, minutes: u32, transfers: &[Transfer]) -> f64 {
    let mut hours = vec![[(0, 0); 12]; minutes.div_ceil(60) as usize];
    for &(start, size) in transfers.iter().filter(|(start, _)| *start < minutes) {
        let sample = &mut hours[start as usize / 60][start as usize % 60 / 5];
        *sample = (sample.0 + size, sample.1 + MEGABYTES_OUT);
    }
    hours.into_iter().map(|samples| 1.0 + meter.charge(samples)).sum()
}

fn cost(meter: Meter, minutes: u32, transfers: &[Transfer]) -> f64 {
    let mut text = format!(
        "duration = '{minutes}min'
        link.wire = {{}}
        worker.w.steps = [
          {{ transfer = 'wire' }},
          {{ transfer = 'wire', direction = 'out', size = '{MEGABYTES_OUT}MB' }},
        ]
        [meter.bill]
        usage = 'link.wire.bytes'
        period = '1h'
        fee = '$1'
        {}\n",
        meter.keys()
    );
    for (index, (start, size)) in transfers.iter().enumerate() {
        text += &format!(
            "[source.s{index}]\nevery = '1d'\nstart = '{start}min'\nsize = '{size}MB'\nsend = 'w'\n"
        );
    }
    Sample::of_text(&text).mean("cost")
}

proptest! {
    #![proptest_config(super::config())]

    #[test]
    fn a_bill_is_as_reckoned_and_more_usage_never_costs_less(
        meter in meters(),
        minutes in prop::sample::select(&[120, 142][..]),
        transfers in prop::collection::vec((0..142u32, 1..900u32), 2..20),
    ) {
        let (all, naive) = (cost(meter, minutes, &transfers), naive_cost(meter, minutes, &transfers));
        prop_assert!((all - naive).abs() < 1e-6, "{all} should be {naive}");
        let fewer = cost(meter, minutes, &transfers[1..]);
        prop_assert!(all >= fewer, "{all} is less than {fewer}");
    }
}
