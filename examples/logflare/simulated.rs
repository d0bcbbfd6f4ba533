//! The trait as the scenario has it, and the study that compares the two versions.

use std::io;

use incident_sim::Study;
use incident_sim::live::{self, Context, Handler, Item};

use super::ingest::{self, Event};

struct Simulated(Context);

impl Event for Simulated {
    async fn parse(&self) -> io::Result<()> {
        self.0.step("parse").await?;
        Ok(())
    }

    /// The timeout is that of the scenario's own call to `schema`.
    async fn call_schema(&self) -> io::Result<()> {
        Ok(self.0.call("schema").await?)
    }

    async fn cast_schema(&self) -> io::Result<()> {
        Ok(self.0.send("schema").await?)
    }
}

async fn call(_: Item, cx: Context) -> live::Result {
    Ok(ingest::with_call(Simulated(cx)).await?)
}

async fn cast(_: Item, cx: Context) -> live::Result {
    Ok(ingest::with_cast(Simulated(cx)).await?)
}

/// Each version must meet the expectations of its modelled twin.
pub fn study() -> incident_sim::Result<Study> {
    Study::load("blocking-schema-call")?
        .only(["async"])?
        .live_like("call", "baseline", [Handler::new("processor", call)])?
        .live_like("cast", "async", [Handler::new("processor", cast)])
}
