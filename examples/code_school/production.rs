//! The trait as production has it, on tokio. Files stand for the origin and the provider.

use std::io;
use std::path::{Path, PathBuf};

use tokio::fs::{self, File};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::backup::Video;

pub struct Files {
    original: File,
    scratch: File,
    scratch_path: PathBuf,
    backup: PathBuf,
}

impl Files {
    pub async fn open(original: &Path, backup: &Path) -> io::Result<Files> {
        let scratch_path = backup.with_added_extension("part");
        let original = File::open(original).await?;
        let scratch = File::create(&scratch_path).await?;
        Ok(Files { original, scratch, scratch_path, backup: backup.to_owned() })
    }
}

impl Video for Files {
    type Chunk = Vec<u8>;

    async fn read(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut chunk = Vec::with_capacity(1 << 20);
        Ok((self.original.read_buf(&mut chunk).await? > 0).then_some(chunk))
    }

    async fn spool(&mut self, chunk: &Vec<u8>) -> io::Result<()> {
        self.scratch.write_all(chunk).await
    }

    async fn upload(&mut self) -> io::Result<()> {
        self.scratch.flush().await?;
        fs::rename(&self.scratch_path, &self.backup).await
    }
}
