//! `cargo bench --bench live`: a live handler beside bare madsim on the M/M/1 of
//! `workloads/mm1.toml`, in jobs per CPU-second, and its peak memory as the jobs grow tenfold.

#[cfg(madsim)]
fn main() {
    comparison::main();
}

#[cfg(not(madsim))]
fn main() {
    eprintln!("this benchmark needs `--cfg madsim`");
}

#[cfg(madsim)]
mod comparison {
    use std::time::Duration;

    use incident_sim::kernel::{Lineage, Purpose, Site};
    use incident_sim::live::{self, Context, Handler, Item};
    use incident_sim::{Scenario, Study};
    use madsim::time::{Instant, sleep};
    use nix::sys::resource::{Usage, UsageWho, getrusage};
    use nix::sys::time::TimeValLike;
    use rand::{Rng, RngExt};

    const JOBS: u64 = 2_000_000;
    const ROUNDS: usize = 5;
    const LOAD: f64 = 0.9;

    pub fn main() {
        // First, because the peak never comes down.
        for jobs in [JOBS / 4, JOBS * 10 / 4] {
            run_live(jobs, Handler::new("server", serve_in_a_new_task));
            let unit = if cfg!(target_os = "macos") { 1.0 } else { 1024.0 };
            let peak = usage().max_rss() as f64 * unit / 1e6;
            println!("{jobs:>8} jobs, a task spawned for each: peak memory {peak:.1} MB");
        }
        let (mut bare, mut live) = (0_f64, 0_f64);
        for _ in 0..ROUNDS {
            bare = bare.max(speed(|| run_bare(JOBS)));
            live = live.max(speed(|| run_live(JOBS, Handler::new("server", serve))));
        }
        println!("bare madsim   {:.2}M jobs/s", bare / 1e6);
        println!("live handler  {:.2}M jobs/s, {:.2} of bare", live / 1e6, live / bare);
    }

    async fn serve(_: Item, cx: Context) -> live::Result {
        cx.work(exponential(&mut cx.rng(), 1.0)).await;
        Ok(())
    }

    async fn serve_in_a_new_task(item: Item, cx: Context) -> live::Result {
        madsim::task::spawn(serve(item, cx)).await?
    }

    /// Returns the mean time in the system.
    fn run_live(jobs: u64, handler: Handler) -> f64 {
        let run = || {
            let scenario = Scenario::from_toml("mm1", include_str!("workloads/mm1.toml"))?;
            let study = Study::new(scenario).set(&format!("source.jobs.count={jobs}"))?;
            study.live("baseline", [handler])?.run()
        };
        let report = run().expect("the workload is valid");
        assert_eq!(report.metric("baseline", "completed"), Some(jobs as f64));
        report.metric("baseline", "latency.mean").expect("some jobs completed")
    }

    /// Two tasks and a channel, with no accounting but the sum of the latencies.
    #[expect(clippy::disallowed_methods, reason = "madsim simulates this clock")]
    fn run_bare(jobs: u64) -> f64 {
        let draw = |name| Site::new(1, name).draw(Purpose::Work, Lineage::default());
        let (mut gaps, mut services) = (draw("gaps"), draw("services"));
        madsim::runtime::Runtime::new().block_on(async move {
            let (queue, mut waiting) = tokio::sync::mpsc::unbounded_channel();
            madsim::task::spawn(async move {
                for _ in 0..jobs {
                    sleep(exponential(&mut gaps, 1.0 / LOAD)).await;
                    queue.send(Instant::now()).expect("the server outlives the source");
                }
            });
            let mut total = Duration::ZERO;
            while let Some(born) = waiting.recv().await {
                sleep(exponential(&mut services, 1.0)).await;
                total += born.elapsed();
            }
            total.as_secs_f64() / jobs as f64
        })
    }

    fn exponential(draw: &mut impl Rng, mean: f64) -> Duration {
        Duration::from_secs_f64(-mean * libm::log(1.0 - draw.random::<f64>()))
    }

    /// Both must agree with theory, or they are not running the same model.
    fn speed(run: impl FnOnce() -> f64) -> f64 {
        let cpu = || (usage().user_time() + usage().system_time()).num_microseconds() as f64 / 1e6;
        let (before, latency) = (cpu(), run());
        assert!((latency * (1.0 - LOAD) - 1.0).abs() < 0.05, "a mean latency of {latency} s");
        JOBS as f64 / (cpu() - before)
    }

    fn usage() -> Usage {
        getrusage(UsageWho::RUSAGE_SELF).expect("a process may read its own usage")
    }
}
