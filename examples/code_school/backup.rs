//! The application's logic, which knows nothing of the simulator or of tokio.

use std::io;

/// One video on its way to a backup provider.
pub trait Video {
    type Chunk;

    /// The next bytes of the original, or `None` at its end.
    async fn read(&mut self) -> io::Result<Option<Self::Chunk>>;
    /// Appends to a scratch file.
    async fn spool(&mut self, chunk: &Self::Chunk) -> io::Result<()>;
    /// Sends the scratch file to the provider.
    async fn upload(&mut self) -> io::Result<()>;
}

/// Passes every test with a small file.
pub async fn buggy(mut video: impl Video) -> io::Result<()> {
    let mut body = Vec::new();
    while let Some(chunk) = video.read().await? {
        body.push(chunk);
    }
    for chunk in &body {
        video.spool(chunk).await?;
    }
    video.upload().await
}

pub async fn fixed(mut video: impl Video) -> io::Result<()> {
    while let Some(chunk) = video.read().await? {
        video.spool(&chunk).await?;
    }
    video.upload().await
}
