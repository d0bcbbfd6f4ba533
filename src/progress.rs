//! A progress bar on a terminal, and Ctrl-C.

use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock, Once};
use std::time::Duration;

use incident_sim::engine::Progress;
use indicatif::{ProgressBar, ProgressStyle};

use crate::{exit, output};

static PROGRESS: LazyLock<Arc<Progress>> = LazyLock::new(Arc::default);
/// indicatif hides it unless stderr is a terminal.
static BAR: LazyLock<ProgressBar> = LazyLock::new(|| {
    let style = ProgressStyle::with_template("{bar:40} {percent:>3}%  {eta} left");
    ProgressBar::new(0).with_style(style.expect("the template is valid"))
});

/// What every study reports to.
pub fn shared() -> Arc<Progress> {
    PROGRESS.clone()
}

/// Does work that takes about this many runs. Work that ends quickly shows nothing.
pub fn watch<T>(runs: u64, work: impl FnOnce() -> T) -> T {
    static HANDLER: Once = Once::new();
    // With no handler, Ctrl-C still ends the process; it only leaves the bar behind.
    HANDLER.call_once(|| drop(ctrlc::set_handler(interrupt)));
    PROGRESS.done.store(0, Ordering::Relaxed);
    BAR.reset_eta();

    let (working, finished) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut shown = false;
            while finished.recv_timeout(Duration::from_millis(250))
                == Err(RecvTimeoutError::Timeout)
            {
                let done = PROGRESS.done.load(Ordering::Relaxed);
                BAR.update(|state| {
                    state.set_len(runs.saturating_mul(Progress::PER_RUN).max(done));
                    state.set_pos(done);
                });
                shown = true;
            }
            if shown {
                BAR.finish_and_clear();
            }
        });
        let _working = working;
        work()
    })
}

fn interrupt() {
    let _no_half_written_file = output::WRITING.lock();
    BAR.finish_and_clear();
    exit::note("interrupted");
    std::process::exit(exit::INTERRUPTED);
}
