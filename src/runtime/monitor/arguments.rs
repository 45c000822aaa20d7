//! The ways in which a hook can name its pool and say where its block comes from.

use crate::ledger::{Guesses, Ledger, Origin};
use crate::model::{HolderId, PoolId};
use crate::os::c_text::CText;

#[derive(Clone, Copy)]
pub enum PoolArgument<'a> {
    Named(CText<'a>),
    Handle(PoolId),
    /// The pool "local", whose hooks are the busiest: its id is kept, so its name is not compared.
    Local,
    /// A null name, or a zero handle.
    Missing,
}

pub use PoolArgument::Local;

impl<'a> From<Option<CText<'a>>> for PoolArgument<'a> {
    #[inline(always)]
    fn from(name: Option<CText<'a>>) -> Self {
        name.map_or(Self::Missing, Self::Named)
    }
}

impl From<PoolId> for PoolArgument<'_> {
    #[inline(always)]
    fn from(handle: PoolId) -> Self {
        match handle {
            PoolId::NONE => Self::Missing,
            _ => Self::Handle(handle),
        }
    }
}

/// What the caller knows, to be completed from the scope of a green thread.
#[derive(Clone, Copy, Default)]
pub struct InTask {
    pub task: u64,
    pub origin: Origin,
    pub key: u64,
}

/// Where an allocation comes from.
#[derive(Clone, Copy, Default)]
pub struct Provenance<'a> {
    /// Takes the place of the label in `known`.
    pub label: Option<CText<'a>>,
    pub known: InTask,
}

impl<'a> Provenance<'a> {
    #[inline(always)]
    pub fn labelled(label: Option<CText<'a>>) -> Self {
        let known = InTask::default();
        Self { label, known }
    }
}

impl From<InTask> for Provenance<'_> {
    #[inline(always)]
    fn from(known: InTask) -> Self {
        Self { label: None, known }
    }
}

/// Finds what arguments refer to, if it exists. It changes nothing but guesses, and cannot panic.
pub(super) struct Lookup<'a> {
    pub ledger: &'a Ledger,
    pub local_pool: PoolId,
    pub guesses: &'a mut Guesses,
}

impl Lookup<'_> {
    #[inline(always)]
    pub fn pool(&mut self, pool: PoolArgument) -> Option<PoolId> {
        match pool {
            PoolArgument::Named(name) => self.ledger.find_pool(self.guesses, name),
            PoolArgument::Handle(handle) => self.ledger.resolve_pool(handle),
            PoolArgument::Local if self.local_pool != PoolId::NONE => Some(self.local_pool),
            PoolArgument::Local => self.ledger.find_pool(self.guesses, c"local".into()),
            PoolArgument::Missing => None,
        }
    }

    /// `origin` has been completed from its task's scope.
    #[inline(always)]
    pub fn holder(
        &mut self,
        pool: PoolId,
        label: Option<CText>,
        mut origin: Origin,
    ) -> Option<HolderId> {
        if let Some(label) = label {
            origin.label = self.ledger.find_text(self.guesses, label)?;
        }
        self.ledger.find_holder(self.guesses, pool, origin)
    }
}
