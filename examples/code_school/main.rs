//! Code School's backup job as real code: one version collects the download, the other streams it.
//!
//! ```text
//!                    +-- production.rs   tokio and files
//!   backup.rs: Video +
//!                    +-- simulated.rs    the `uploader` of oom-retry-loop
//! ```
//!
//! `cargo run --example code_school` prices both. With `-- ORIGINAL BACKUP` it copies a real file.

mod backup;
mod production;
mod simulated;

use std::error::Error;
use std::path::PathBuf;

use simulated::{add_buggy, add_fixed, study};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    match &std::env::args_os().skip(1).map(PathBuf::from).collect::<Vec<_>>()[..] {
        [] => print!("{}", study().and_then(add_buggy).and_then(add_fixed)?.run()?),
        [original, copy] => backup::fixed(production::Files::open(original, copy).await?).await?,
        _ => return Err("give no arguments, or ORIGINAL BACKUP".into()),
    }
    Ok(())
}
