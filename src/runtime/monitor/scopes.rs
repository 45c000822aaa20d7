//! The label scopes of green threads, kept so that threads can enter and leave them in parallel.

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Monitor;
use crate::ledger::{Origin, Refusal};
use crate::model::limits;
use crate::os::lock::SpinLock;

/// Prime, so that ids in any even steps spread out.
const STRIPES: usize = 61;

#[repr(align(64))]
struct Stripe(SpinLock<FxHashMap<u64, Origin>>);

/// The ledger retains their names.
pub(super) struct TaskScopes {
    stripes: [Stripe; STRIPES],
    is_used: bool,
}

/// `origin`, with what it lacks taken from `scope`.
#[inline(always)]
fn within(scope: Option<&Origin>, mut origin: Origin) -> Origin {
    if let Some(scope) = scope {
        if origin.label.0 == 0 {
            origin.label = scope.label;
        }
        if origin.site.0 == 0 {
            origin.site = scope.site;
        }
    }
    origin
}

impl TaskScopes {
    pub const fn new() -> Self {
        Self {
            stripes: [const { Stripe(SpinLock::new(FxHashMap::with_hasher(FxBuildHasher))) };
                STRIPES],
            is_used: false,
        }
    }

    #[inline(always)]
    fn stripe(&self, task: u64) -> &SpinLock<FxHashMap<u64, Origin>> {
        &self.stripes[task as usize % STRIPES].0
    }

    #[inline(always)]
    fn stripe_mut(&mut self, task: u64) -> &mut FxHashMap<u64, Origin> {
        self.stripes[task as usize % STRIPES].0.get_mut()
    }

    /// `origin`, with what it lacks taken from the task's scope.
    #[inline(always)]
    pub fn complete(&mut self, task: u64, origin: Origin) -> Origin {
        match task != 0 && self.is_used {
            true => within(self.stripe_mut(task).get(&task), origin),
            false => origin,
        }
    }

    /// `None` if another thread is in the way.
    #[inline(always)]
    pub fn complete_in_parallel(&self, task: u64, origin: Origin) -> Option<Origin> {
        match task != 0 && self.is_used {
            true => Some(within(self.stripe(task).lock_soon()?.get(&task), origin)),
            false => Some(origin),
        }
    }

    fn make_room(&mut self, task: u64) -> Result<(), Refusal> {
        let stripe = self.stripe_mut(task);
        if stripe.len() < stripe.capacity() {
            return Ok(());
        }
        let scopes = self.stripes.iter_mut().map(|it| it.0.get_mut().len());
        if scopes.sum::<usize>() >= limits::LABELLED_TASKS {
            return Err(Refusal::Limit("threads in a label scope"));
        }
        self.is_used = true;
        Ok(self.stripe_mut(task).try_reserve(1)?)
    }
}

impl Monitor {
    /// Sets what a green thread's blocks are attributed to, and returns handles to what it was.
    pub(super) fn set_scope(&mut self, task: u64, origin: Origin) -> Origin {
        let previous = self.scopes.stripe_mut(task).remove(&task);
        self.ledger.let_go(previous.unwrap_or_default());
        let origin = self.known_origin(origin);
        if origin != Origin::default() {
            let room = match task {
                0 => Err(Refusal::Handle),
                _ => self.scopes.make_room(task),
            };
            if self.accepted(room).is_some() {
                self.ledger.retain(origin);
                self.scopes.stripe_mut(task).insert(task, origin);
            }
        }
        self.handles(previous.unwrap_or_default())
    }

    /// The same, if it needs no memory and both scopes' names last for good.
    pub(super) fn set_scope_in_parallel(&self, task: u64, origin: Origin) -> Option<Origin> {
        let mut scopes = self.scopes.stripe(task).lock_soon()?;
        let previous = scopes.get(&task).copied().unwrap_or_default();
        let lasts = |origin| self.ledger.lasts(origin);
        if task == 0 || !lasts(origin) || !lasts(previous) || scopes.len() == scopes.capacity() {
            return None;
        }
        match origin == Origin::default() {
            true => scopes.remove(&task),
            false => scopes.insert(task, origin),
        };
        Some(previous)
    }
}
