//! Frames, in the forms that a viewer accepts: a set either has gaps or has none, its starts and
//! ends alternate, and a frame has one image at most.

use rustc_hash::FxHashMap;

use super::feed::Image;
use super::queue::{Name, Queue, Stamp};
use crate::model::FrameEdge;

#[derive(Default)]
pub struct Frames {
    latest_edges: FxHashMap<Name, FrameEdge>,
    main_frames: u64,
    latest_with_image: u64,
}

impl Frames {
    /// False if the edge does not fit its set.
    pub fn edge(
        &mut self,
        queue: &mut Queue,
        at: Stamp,
        set: Option<Name>,
        edge: FrameEdge,
    ) -> bool {
        use FrameEdge::{Boundary, End, Start};
        if (set, edge) == (None, Boundary) {
            self.main_frames += 1;
            queue.frame(at, None, edge);
            return true;
        }
        let set = set.unwrap_or(c"Frame with gaps");
        match (self.latest_edges.get(set), edge) {
            (None | Some(Boundary), Boundary) | (None | Some(End), Start) | (Some(Start), End) => {}
            (Some(Start), Start) => queue.frame(at, Some(set), End),
            // It may have started before the viewer came.
            (None, End) => return true,
            _ => return false,
        }
        self.latest_edges.insert(set, edge);
        queue.frame(at, Some(set), edge);
        true
    }

    /// False if its frame has an image already, or is older than the session.
    pub fn image(&mut self, queue: &mut Queue, at: Stamp, image: &Image) -> bool {
        let frame = self.main_frames.saturating_sub(image.offset.into());
        if frame <= self.latest_with_image {
            return false;
        }
        self.latest_with_image = frame;
        queue.image(at, image);
        true
    }
}
