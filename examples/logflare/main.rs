//! Logflare's event processor as real code: one version calls the schema process, the other casts.
//!
//! ```text
//!                    +-- production.rs   a tokio task and its mailbox
//!   ingest.rs: Event +
//!                    +-- simulated.rs    the `processor` of blocking-schema-call
//! ```
//!
//! `cargo run --example logflare` compares them; each panic that it prints is a simulated crash.
//! With `-- call '{"level": "info"}'`, or `cast`, it ingests a real event and prints its schema.

mod ingest;
mod production;
mod simulated;

use std::error::Error;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let (mailbox, checks) = tokio::sync::mpsc::unbounded_channel();
    let schema = tokio::spawn(production::schema(checks));
    let event = |text: &String| production::Line::new(text.clone(), mailbox.clone());
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => {
            print!("{}", simulated::study()?.run()?);
            return Ok(());
        }
        [how, text] if how == "call" => ingest::with_call(event(text)).await?,
        [how, text] if how == "cast" => ingest::with_cast(event(text)).await?,
        _ => return Err("give no arguments, or call|cast JSON".into()),
    }
    drop(mailbox);
    println!("{:?}", schema.await?);
    Ok(())
}
