//! The three workloads, from scenario to report, through the library.

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use incident_sim::Study;

fn workloads(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("jobs");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for name in ["mm1", "calls", "storm"] {
        let path = format!("{}/benches/workloads/{name}.toml", env!("CARGO_MANIFEST_DIR"));
        let run = || Study::load(&path).and_then(|study| study.run()).expect("a workload runs");
        let jobs = run().metric("baseline", "offered").expect("a workload offers jobs");
        group.throughput(Throughput::Elements(jobs as u64));
        group.bench_function(name, |bencher| bencher.iter(run));
    }
    group.finish();
}

criterion_group!(benches, workloads);
criterion_main!(benches);
