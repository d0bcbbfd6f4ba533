//! Metrics over windows that the caller chose, such as the rows of a file of measurements.

use super::{Observer, Reading, View};
use crate::engine::{System, Track};
use crate::metric::Shape;
use crate::model::ledger::ItemScope;
use crate::units::Time;

/// A track, with the values of its windows so far.
#[derive(Clone)]
pub(super) struct Tracked {
    track: Track,
    frame: usize,
    values: Vec<Option<f64>>,
}

impl Observer {
    /// None of their windows has begun.
    pub fn add_tracks(&mut self, system: &System, tracks: &[Track]) {
        for track in tracks {
            self.add(system.cx.now, Reading::Track(self.tracks.len()));
            let (values, frame) =
                (Vec::with_capacity(track.windows.len()), self.windows.add_frame());
            self.tracks.push(Tracked { track: track.clone(), frame, values });
        }
    }

    pub fn take_tracks(&mut self) -> Vec<Vec<Option<f64>>> {
        self.tracks.drain(..).map(|track| track.values).collect()
    }

    /// Closes the windows that end now and opens the one that begins. Returns when to turn again.
    pub(super) fn turn_track(&mut self, system: &System, id: usize) -> Option<Time> {
        let Track { metric, every_item, windows } = self.tracks[id].track.clone();
        let scope = if every_item { ItemScope::All } else { ItemScope::Measured };
        let is_level = metric.stat().is_none_or(|stat| stat.shape == Shape::Level);
        let (now, frame) = (system.cx.now, self.tracks[id].frame);
        loop {
            let window = windows.get(self.tracks[id].values.len())?;
            if !is_level && !self.windows.is_open(frame) {
                if now < window.start {
                    return Some(window.start);
                }
                self.open_frame(system, frame, scope, metric);
            }
            if now < window.end {
                return Some(window.end);
            }
            let view = View::new(system, self);
            let value = if is_level { view.read(scope, metric) } else { view.frame_value(frame) };
            self.tracks[id].values.push(value);
            self.close_frame(system, frame);
        }
    }
}
