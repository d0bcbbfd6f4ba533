//! `sim trace`

use std::path::PathBuf;

use incident_sim::report::cli::{TraceFormat, plain};
use incident_sim::study::explain::{Subject, Whom, item_name};
use incident_sim::units::{Span, Time};

use crate::exit::{Exit, Result, note};
use crate::flags::StudyFlags;
use crate::output::Output;
use crate::progress::watch;

#[derive(clap::Args)]
#[command(mut_arg("seeds", |arg| arg.hide(true)))]
#[command(mut_arg("mitigation", |arg| arg.help("Trace this mitigation in place of the baseline")))]
pub struct Args {
    /// A file or a built-in name
    scenario: PathBuf,
    /// Follow a source's Nth item, counting from 0; N alone counts over all sources
    #[arg(long, value_name = "SOURCE:N", conflicts_with = "worst", allow_hyphen_values = true)]
    item: Option<String>,
    /// Follow the item with the worst outcome [default, unless a span is given]
    #[arg(long)]
    worst: bool,
    /// Show everything from this time; 0s gives the whole run
    #[arg(long, value_name = "TIME")]
    from: Option<Span>,
    /// Show everything before this time
    #[arg(long, value_name = "TIME", alias = "to")]
    until: Option<Span>,
    #[command(flatten)]
    study: StudyFlags,
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: TraceFormat,
    /// Write to this file, which is replaced only once the trace is complete
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(args: Args) -> Result {
    let study = args.study.load(&args.scenario)?;
    let output = Output::open(args.out.as_deref())?;
    let subject = study.one_run()?;
    let duration = subject.plan().duration;
    let (from, until) = (args.from.unwrap_or(Span::ZERO), args.until.unwrap_or(duration));
    if from >= until.min(duration) {
        return Err(format!("{from} to {until} is empty, or outside a run of {duration}").into());
    }
    let whom = whom(&args, &subject)?;
    let span = Time::ZERO + from..Time::ZERO + until;
    let traced = output.stream(|out| {
        let traced = args.format.write(&subject, whom, span, out)?;
        match args.item.as_ref().filter(|_| traced.events == 0 && traced.stopped.is_none()) {
            Some(item) => {
                Err(format!("no item {item:?} is alive from {from} until {until}").into())
            }
            None => Ok(traced),
        }
    })?;
    let stopped = traced.and_then(|traced| traced.stopped);
    stopped.iter().for_each(|reason| note(&format!("stopped early: {}", plain(reason))));
    Ok(Exit::new(stopped.is_some(), true))
}

fn whom(args: &Args, subject: &Subject) -> Result<Whom> {
    if let Some(item) = &args.item {
        return Ok(subject.whom(item)?);
    }
    let has_span = args.from.is_some() || args.until.is_some();
    if !args.worst && (has_span || args.format == TraceFormat::Otlp) {
        return Ok(Whom::All);
    }
    let item = watch(1, || subject.worst()).ok_or("this run has no item to follow")?;
    note(&format!("following the worst item, {}", item_name(subject.plan(), item)));
    Ok(Whom::Item(item))
}
