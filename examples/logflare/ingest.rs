//! The application's logic, which knows nothing of the simulator or of tokio.

use std::io;

/// One log event, and the process that keeps its table's schema up to date.
pub trait Event {
    async fn parse(&self) -> io::Result<()>;
    /// Waits up to five seconds for the schema to be checked.
    async fn call_schema(&self) -> io::Result<()>;
    /// Leaves the check in the schema process's mailbox.
    async fn cast_schema(&self) -> io::Result<()>;
}

/// Like a `GenServer.call`, which exits when it times out.
pub async fn with_call(event: impl Event) -> io::Result<()> {
    event.parse().await?;
    if let Err(error) = event.call_schema().await {
        panic!("no answer from the schema process: {error}");
    }
    Ok(())
}

pub async fn with_cast(event: impl Event) -> io::Result<()> {
    event.parse().await?;
    event.cast_schema().await
}
