//! One direction of a link, shared equally by its transfers.
//!
//! Every transfer advances at the same speed, so one running total, the *volume*, tells how far
//! each has come. Whatever must happen when bytes have arrived is a mark at a volume, and stays
//! right when transfers join or leave or the bandwidth changes.

use super::marks::Marks;
use crate::units::{Bandwidth, Bytes, Span, Time};

/// Bytes, in the unit that bits per second times nanoseconds comes to.
pub type Volume = u128;

const PER_BYTE: Volume = 8_000_000_000;

pub fn volume(bytes: Bytes) -> Volume {
    Volume::from(bytes.0) * PER_BYTE
}

/// Rounds down.
pub fn bytes(volume: Volume) -> Bytes {
    // The unit is 2^12 x 5^9, and what is left after the shift nearly always fits in 64 bits.
    Bytes(divide(volume >> 12, (PER_BYTE >> 12) as u64).try_into().unwrap_or(u64::MAX))
}

/// Much quicker than a 128-bit division when it does not need one.
#[inline(always)]
pub fn divide(volume: Volume, by: u64) -> Volume {
    match u64::try_from(volume) {
        _ if by == 1 => volume,
        Ok(small) => (small / by).into(),
        Err(_) => volume / Volume::from(by),
    }
}

/// Some of a pipe's transfers, and what they have moved since they joined.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flows {
    pub count: u64,
    starts: Volume,
}

impl Flows {
    pub fn join(&mut self, start: Volume) {
        *self = Flows { count: self.count + 1, starts: self.starts + start };
    }

    pub fn leave(&mut self, start: Volume) {
        *self = Flows { count: self.count - 1, starts: self.starts - start };
    }

    pub fn moved(&self, volume: Volume) -> Volume {
        Volume::from(self.count) * volume - self.starts
    }
}

#[derive(Clone, Debug)]
pub struct Pipe<T> {
    bandwidth: Bandwidth,
    flows: Flows,
    /// As of `updated`.
    volume: Volume,
    updated: Time,
    /// What the transfers that have left moved.
    banked: Volume,
    pub marks: Marks<T>,
}

impl<T: Copy> Pipe<T> {
    pub fn is_unshared(&self) -> bool {
        self.flows.count == 1 && self.bandwidth.0 > 0
    }

    pub fn new(bandwidth: Bandwidth) -> Self {
        Pipe {
            bandwidth,
            flows: Flows::default(),
            volume: 0,
            updated: Time::ZERO,
            banked: 0,
            marks: Marks::default(),
        }
    }

    pub fn transfers(&self) -> u64 {
        self.flows.count
    }

    /// Never past the next mark, so rounding its time up to a nanosecond moves no extra byte.
    #[inline]
    pub fn volume(&self, now: Time) -> Volume {
        if now == self.updated || self.flows.count == 0 || self.bandwidth == Bandwidth::UNLIMITED {
            return self.volume;
        }
        let sent = Volume::from(self.bandwidth.0) * Volume::from((now - self.updated).0);
        let volume = self.volume + divide(sent, self.flows.count);
        volume.min(self.marks.next())
    }

    /// To the nearest byte, since equal shares are rounded down.
    pub fn moved(&self, now: Time) -> Bytes {
        bytes(self.banked + self.flows.moved(self.volume(now)) + PER_BYTE / 2)
    }

    /// Whether it has moved enough for its link's count to overflow soon.
    pub fn is_near_its_end(&self) -> bool {
        self.banked >= volume(Bytes(u64::MAX / 2))
    }

    pub fn set_bandwidth(&mut self, now: Time, bandwidth: Bandwidth) {
        if bandwidth != self.bandwidth {
            self.catch_up(now);
            self.bandwidth = bandwidth;
        }
    }

    /// Adds a transfer, and returns the volume that it starts from.
    pub fn join(&mut self, now: Time) -> Volume {
        self.catch_up(now);
        self.flows.join(self.volume);
        self.volume
    }

    /// Removes a transfer, and returns what it moved.
    pub fn leave(&mut self, now: Time, start: Volume) -> Volume {
        self.catch_up(now);
        self.flows.leave(start);
        self.banked += self.volume - start;
        self.volume - start
    }

    /// When the next mark is reached, rounded up.
    pub fn next_time(&self) -> Time {
        if self.marks.next() == Volume::MAX {
            return Time::NEVER;
        }
        let to_send = (self.marks.next() - self.volume) * Volume::from(self.flows.count);
        match self.bandwidth {
            _ if to_send == 0 => self.updated,
            Bandwidth::UNLIMITED => self.updated,
            Bandwidth(0) => Time::NEVER,
            Bandwidth(bits) => {
                self.updated + Span((divide(to_send - 1, bits) + 1).try_into().unwrap_or(u64::MAX))
            }
        }
    }

    /// Takes the next mark. Call at its time.
    pub fn reach(&mut self, now: Time) -> Option<T> {
        let (volume, what) = self.marks.pop()?;
        (self.volume, self.updated) = (volume, now);
        Some(what)
    }

    fn catch_up(&mut self, now: Time) {
        (self.volume, self.updated) = (self.volume(now), now);
    }
}
