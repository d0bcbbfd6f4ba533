//! The trait as the scenario has it, and the study that compares the two versions.

use std::io;
use std::time::Duration;

use incident_sim::Study;
use incident_sim::live::{self, Context, Download, Handler, Item, Memory};

use super::backup::{self, Video};

/// Large, since a run's time goes by the chunk and this one moves 30 TB.
const CHUNK: u64 = 32 << 20;
const WEEK: Duration = Duration::from_hours(7 * 24);

struct Simulated {
    download: Download,
    cx: Context,
}

impl Simulated {
    fn new(cx: Context) -> Simulated {
        Simulated { download: cx.download("uplink", CHUNK), cx }
    }
}

impl Video for Simulated {
    type Chunk = Memory;

    async fn read(&mut self) -> io::Result<Option<Memory>> {
        Ok(self.download.chunk().await?)
    }

    async fn spool(&mut self, _: &Memory) -> io::Result<()> {
        Ok(())
    }

    async fn upload(&mut self) -> io::Result<()> {
        Ok(self.cx.upload("uplink").await?)
    }
}

async fn fixed(_: Item, cx: Context) -> live::Result {
    Ok(backup::fixed(Simulated::new(cx)).await?)
}

/// As it happened: the bug, until its fix was deployed a week later.
async fn buggy(item: Item, cx: Context) -> live::Result {
    if cx.now() < WEEK {
        Ok(backup::buggy(Simulated::new(cx)).await?)
    } else {
        fixed(item, cx).await
    }
}

/// Each version must meet the expectations of its modelled twin.
pub fn add_buggy(study: Study) -> incident_sim::Result<Study> {
    study.live_like("buggy", "baseline", [Handler::new("uploader", buggy)])
}

pub fn add_fixed(study: Study) -> incident_sim::Result<Study> {
    study.live_like("fixed", "stream", [Handler::new("uploader", fixed)])
}

pub fn study() -> incident_sim::Result<Study> {
    Study::load("oom-retry-loop")?.only(["stream"])
}
