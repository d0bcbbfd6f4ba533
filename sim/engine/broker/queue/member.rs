//! Under a balancer each replica has a queue of its own, a *member*. The plan's queue stands in
//! *front* of them, and holds only what has no replica to go to.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Queue;
use crate::engine::effect::Effects;
use crate::kernel::Site;
use crate::plan;
use crate::units::*;

impl Queue {
    pub(in crate::engine::broker) fn new_member(&mut self, id: QueueId) -> Queue {
        let depth = self.depth();
        let shared = self.family_depth.get_or_insert_with(|| Arc::new(AtomicU64::new(depth)));
        let family_depth = Some(Arc::clone(shared));
        self.members.push(id);
        (self.may_be_simple, self.is_simple_within_limits) = (false, false);
        self.choose_path();
        Queue {
            family_depth,
            front: self.id,
            effects: self.effects.clone(),
            ..Queue::with(id, self.spec.clone(), self.site, self.rank)
        }
    }

    pub(in crate::engine::broker) fn share_depth(&mut self, depth: &Arc<AtomicU64>) {
        self.family_depth = Some(Arc::clone(depth));
    }

    /// The keys and the faults that its members are to have.
    pub(in crate::engine::broker) fn inheritance(&self) -> (plan::Queue, Effects) {
        // Only the front can be idle, and it takes its members with it.
        (plan::Queue { idle_expiry: Span::FOREVER, ..self.spec.clone() }, self.effects.clone())
    }

    pub(in crate::engine::broker) fn inherit(&mut self, inheritance: (plan::Queue, Effects)) {
        (self.spec, self.effects) = inheritance;
    }

    /// The plan's queue that it is, or stands behind.
    #[inline(always)]
    pub fn front(&self) -> QueueId {
        self.front
    }

    #[inline(always)]
    pub fn is_member(&self) -> bool {
        self.front != self.id
    }

    pub fn members(&self) -> &[QueueId] {
        &self.members
    }

    /// Whether a balancer picks a member for whatever is offered to it.
    #[inline(always)]
    pub fn is_balanced(&self) -> bool {
        self.is_forwarding && !self.is_member()
    }

    /// Whether no replica takes from it, so that what it holds is to be moved.
    #[inline(always)]
    pub fn is_forwarding(&self) -> bool {
        self.is_forwarding
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// What its balancer's draws and timers go by.
    pub fn site_and_rank(&self) -> (Site, u32) {
        (self.site, self.rank)
    }

    pub fn family_depth(&self) -> u64 {
        self.family_depth.as_ref().map_or(self.depth(), |depth| depth.load(Relaxed))
    }

    /// Call on the front when a member's depth has risen.
    pub fn note_family_peak(&mut self) {
        self.peak.note(self.family_depth());
    }

    /// A family is never simple, so the paths of a simple queue need not call this.
    #[inline(always)]
    pub(super) fn change_family_depth(&mut self, by: i64) {
        if let Some(depth) = &self.family_depth {
            depth.store(depth.load(Relaxed).wrapping_add_signed(by), Relaxed);
        }
    }
}
