//! The trait as production has it, on tokio: the schema process is a task with a mailbox.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use serde_json::{Map, Value};
use tokio::sync::{OnceCell, mpsc, oneshot};

use super::ingest::Event;

pub struct Check {
    fields: Vec<String>,
    reply: oneshot::Sender<()>,
}

/// Returns every field that it has seen, once its mailbox closes.
pub async fn schema(mut mailbox: mpsc::UnboundedReceiver<Check>) -> BTreeSet<String> {
    let mut known = BTreeSet::new();
    while let Some(Check { fields, reply }) = mailbox.recv().await {
        known.extend(fields);
        _ = reply.send(());
    }
    known
}

pub struct Line {
    text: String,
    parsed: OnceCell<Map<String, Value>>,
    schema: mpsc::UnboundedSender<Check>,
}

impl Line {
    pub fn new(text: String, schema: mpsc::UnboundedSender<Check>) -> Line {
        Line { text, parsed: OnceCell::new(), schema }
    }

    fn post(&self) -> io::Result<oneshot::Receiver<()>> {
        let fields = self.parsed.get().into_iter().flat_map(Map::keys).cloned().collect();
        let (reply, answer) = oneshot::channel();
        self.schema.send(Check { fields, reply }).map_err(io::Error::other)?;
        Ok(answer)
    }
}

impl Event for Line {
    async fn parse(&self) -> io::Result<()> {
        self.parsed.get_or_try_init(async || serde_json::from_str(&self.text)).await?;
        Ok(())
    }

    async fn call_schema(&self) -> io::Result<()> {
        tokio::time::timeout(Duration::from_secs(5), self.post()?).await?.map_err(io::Error::other)
    }

    async fn cast_schema(&self) -> io::Result<()> {
        self.post().map(drop)
    }
}
