//! GPU work, with a Tracy context for each stream. A context's zones must be in order and must not
//! overlap, so a stream whose work does (a graph's branches, say) gets more than one.

use rustc_hash::FxHashMap;

use super::queue::{Location, Name, Queue};
use crate::model::TextId;

/// An overlap this small is rounding in the vendor's timer: the later zone is nudged instead.
const ROUNDING_NS: u64 = 2_000;

struct Context {
    number: u8,
    busy_until: u64,
}

#[derive(Default)]
pub struct GpuLanes {
    lanes: FxHashMap<TextId, Vec<Context>>,
    contexts: u8,
}

impl GpuLanes {
    /// `name` names the lane's nth context. False if Tracy has no context left.
    pub fn add(
        &mut self,
        queue: &mut Queue,
        lane: TextId,
        name: impl FnOnce(usize) -> Name,
        location: Location,
        (start, duration): (u64, u64),
    ) -> bool {
        let contexts = self.lanes.entry(lane).or_default();
        let free = (contexts.iter())
            .position(|context| context.busy_until.saturating_sub(ROUNDING_NS) <= start);
        let index = free.unwrap_or(contexts.len());
        if free.is_none() {
            if self.contexts == u8::MAX {
                return false;
            }
            queue.gpu_lane(self.contexts, name(index));
            contexts.push(Context {
                number: self.contexts,
                busy_until: 0,
            });
            self.contexts += 1;
        }
        let context = &mut contexts[index];
        let start = start.max(context.busy_until);
        context.busy_until = start.saturating_add(duration);
        queue.gpu_zone(context.number, location, start, context.busy_until);
        true
    }
}
