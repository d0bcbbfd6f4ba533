//! The JSON of Jaeger's query API and of its "Download" button.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::Deserialize;

use super::attributes::{Attributes, Field};
use super::cursor::{Cursor, Result, Text};
use super::draft::{Draft, span_id, trace_id};
use crate::import::span::{ProcessId, Spans};
use crate::units::OrderBy;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Span<'a> {
    #[serde(rename = "traceID")]
    trace_id: Text<'a>,
    #[serde(rename = "spanID")]
    span_id: Text<'a>,
    #[serde(rename = "parentSpanID")]
    parent_span_id: Text<'a>,
    operation_name: Text<'a>,
    references: Option<Vec<Reference<'a>>>,
    start_time: Text<'a>,
    duration: Text<'a>,
    tags: Option<Vec<Tag<'a>>>,
    #[serde(rename = "processID")]
    process_id: Text<'a>,
    process: Option<Process<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Reference<'a> {
    #[serde(rename = "refType")]
    kind: Text<'a>,
    #[serde(rename = "traceID")]
    trace_id: Text<'a>,
    #[serde(rename = "spanID")]
    span_id: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Tag<'a> {
    key: Text<'a>,
    value: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Process<'a> {
    service_name: Text<'a>,
    tags: Option<Vec<Tag<'a>>>,
}

fn attributes(tags: Option<Vec<Tag>>) -> Attributes {
    let mut attributes = Attributes::default();
    tags.into_iter().flatten().for_each(|tag| attributes.offer(&tag.key.0, || tag.value.0));
    attributes
}

fn add_process(process: Process, spans: &mut Spans) -> ProcessId {
    let mut attributes = attributes(process.tags);
    attributes.set(Field::Service, 0, process.service_name.0);
    spans.add_process(&attributes)
}

/// One trace, whose table of processes may come after its spans.
#[derive(Default)]
pub struct Trace {
    keys: IndexSet<String, FxBuildHasher>,
    /// The positions of a span and of its key.
    unresolved: Vec<(usize, usize)>,
    processes: BTreeMap<String, ProcessId>,
}

impl Trace {
    pub fn span(&mut self, json: &mut Cursor, spans: &mut Spans) -> Result {
        let span: Span = json.value()?;
        let trace = trace_id(&span.trace_id.0);
        let mut references = span.references.unwrap_or_default();
        references.order_by_key(|it| it.kind.0 != "CHILD_OF");
        let target = |it: &Reference| match &*it.trace_id.0 {
            "" => (trace, span_id(&it.span_id.0)),
            other => (trace_id(other), span_id(&it.span_id.0)),
        };
        let mut links: Vec<_> = references.iter().map(target).collect();
        let parent = links.iter().position(|link| link.0 == trace).map(|at| links.remove(at).1);
        let state = span.tags.iter().flatten().find(|tag| tag.key.0 == "w3c.tracestate");
        let state = state.map(|tag| tag.value.0.clone()).unwrap_or_default();
        let draft = Draft {
            trace,
            id: span_id(&span.span_id.0),
            parent: parent.unwrap_or_else(|| span_id(&span.parent_span_id.0)),
            links,
            name: &span.operation_name.0,
            start: span.start_time.number(),
            duration: span.duration.number(),
            trace_state: &state,
            attributes: attributes(span.tags),
            ..Draft::default()
        };
        let (position, process) = (spans.all.len(), span.process.map(|it| add_process(it, spans)));
        spans.add(draft, process.unwrap_or_default())?;
        if process.is_none() && spans.all.len() > position {
            let key = self.keys.insert_full(span.process_id.0.into_owned()).0;
            self.unresolved.push((position, key));
        }
        Ok(())
    }

    pub fn processes(&mut self, json: &mut Cursor, spans: &mut Spans) -> Result {
        json.object(|json, key| {
            self.processes.insert(key.to_owned(), add_process(json.value()?, spans));
            Ok(())
        })
    }

    pub fn finish(self, spans: &mut Spans) {
        for (position, key) in self.unresolved {
            let process = self.processes.get(&self.keys[key]).copied();
            let process = process.unwrap_or_else(|| spans.add_process(&Attributes::default()));
            spans.all[position].process = process;
        }
    }
}
