//! A trace, written as it happens: as text, as JSON lines, for Perfetto or as spans.

mod event;
mod otlp;
mod perfetto;
mod text;

use std::io::{self, Write};
use std::ops::{ControlFlow, Range};

use crate::engine::Trace;
use crate::plan::Plan;
use crate::report::data::json_line;
use crate::study::explain::{Subject, Whom};
use crate::units::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum TraceFormat {
    /// A line for each event, with repeated deliveries summarised
    #[default]
    Text,
    /// A JSON object on each line
    #[cfg_attr(feature = "cli", value(alias = "json"))]
    Jsonl,
    /// Trace Event JSON, for ui.perfetto.dev
    Perfetto,
    /// OpenTelemetry spans as JSON lines, of the whole run unless an item or a span is given
    Otlp,
}

/// How a trace ended.
#[derive(Clone, Debug)]
pub struct Traced {
    pub events: u64,
    /// The limit that cut the run short.
    pub stopped: Option<String>,
}

type Out<'a> = dyn Write + Send + 'a;

trait Writer: Send {
    fn event(&mut self, trace: &Trace, out: &mut Out) -> io::Result<()>;

    fn finish(&mut self, _end: Time, _out: &mut Out) -> io::Result<()> {
        Ok(())
    }
}

struct JsonLines<'a>(&'a Plan);

impl Writer for JsonLines<'_> {
    fn event(&mut self, trace: &Trace, out: &mut Out) -> io::Result<()> {
        writeln!(out, "{}", json_line(&event::Event::new(self.0, trace)))
    }
}

impl TraceFormat {
    /// The run ends as soon as `out` fails.
    pub fn write(
        self,
        subject: &Subject,
        whom: Whom,
        span: Range<Time>,
        out: &mut Out,
    ) -> io::Result<Traced> {
        let plan = subject.plan();
        let mut writer: Box<dyn Writer> = match self {
            TraceFormat::Text => Box::new(text::Lines::new(plan, whom != Whom::All)),
            TraceFormat::Jsonl => Box::new(JsonLines(plan)),
            TraceFormat::Perfetto => Box::new(perfetto::Tracks::new(plan)),
            TraceFormat::Otlp => Box::new(otlp::Spans::new(plan, subject.seed, whom != Whom::All)),
        };
        let (mut events, mut written) = (0, Ok(()));
        let stopped = subject.follow(whom, span.clone(), |trace| {
            events += 1;
            written = writer.event(&trace, out);
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        written?;
        writer.finish(span.end.min(Time::ZERO + plan.duration), out)?;
        Ok(Traced { events, stopped })
    }
}
