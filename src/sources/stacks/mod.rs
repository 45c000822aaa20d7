//! The present call stack, from its C frames into the Haskell ones.
//!
//! What a walk needs to know about an address is worked out once and then remembered, so that a
//! walk takes no lock, and makes no system call, once a program has warmed up.

mod checked;
mod green_thread;
mod images;
mod memo;
mod native;
mod recent;
mod rule;
mod steps;
mod symbol_table;

use std::cell::OnceCell;
use std::ops::{Deref, DerefMut, Range};
use std::time::Duration;

use gimli::UnwindContext;
use portable_atomic::{AtomicBool, AtomicU64, Ordering};

use crate::model::stack_text::Shortfall;
use crate::model::{TextId, limits};
use crate::os::cancellation::Uncancellable;
use crate::os::lock::{Guard, Lock};
use crate::os::memory::has_headroom;
use checked::{KnownPages, KnownStack};
use images::Images;
pub use images::loader_code;
use memo::Memo;
pub use memo::lasting_words;
pub use native::Registers;
use recent::{Recent, RecentByThread};
use rule::Rule;
use steps::{Steps, UnwindStep};

/// The lock's owner may be waiting for the dynamic loader, inside which this thread was called.
const PATIENCE: Duration = Duration::from_secs(1);

/// To be asked before the few small allocations that would abort if they failed.
pub fn has_room() -> bool {
    has_headroom(1 << 20)
}

type StackIds = Memo<{ 1 << 17 }>;

/// What a stack is wanted for. The commoner kinds leave room in the table for the rarer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// A block from a library's constructors. libtorch's alone could fill the table.
    Loading,
    Heap,
    /// A tensor, a device's block, or one that a hook reports.
    Reported,
}

impl Purpose {
    /// How many frames of each kind a new stack may keep, if not all, once there are `known`.
    fn most_frames(self, known: usize) -> Option<usize> {
        let (whole, few, short) = match self {
            Self::Loading => (4 << 10, 3, 16 << 10),
            Self::Heap => (44 << 10, 6, 56 << 10),
            Self::Reported => (61 << 10, 6, StackIds::CAPACITY - 1024),
        };
        (known >= whole).then_some(if known < short { few } else { 0 })
    }
}

/// What a thread has learnt about its own memory.
pub struct ThreadMemory {
    stack: KnownStack,
    pages: KnownPages,
    ghc: green_thread::KnownRuntime,
    recent: OnceCell<Option<&'static Recent>>,
}

impl ThreadMemory {
    pub const fn new() -> Self {
        Self {
            stack: KnownStack::new(),
            pages: KnownPages::new(),
            ghc: green_thread::KnownRuntime::new(),
            recent: OnceCell::new(),
        }
    }
}

/// What is needed only for an address or a stack that is new.
pub struct Learning {
    images: Images,
    context: UnwindContext<usize>,
    text: String,
    loads: u64,
    recent: RecentByThread,
}

/// Learning may read files, which is where a thread can be cancelled. Nothing else in a walk is.
struct Lesson<'a>(Guard<'a, Learning>, #[expect(dead_code)] Uncancellable);

impl Deref for Lesson<'_> {
    type Target = Learning;

    fn deref(&self) -> &Learning {
        &self.0
    }
}

impl DerefMut for Lesson<'_> {
    fn deref_mut(&mut self) -> &mut Learning {
        &mut self.0
    }
}

pub struct Walker {
    rules: Memo<{ 1 << 15 }>,
    info_tables: Memo<{ 1 << 15 }>,
    ids: StackIds,
    loader: Range<usize>,
    /// How many libraries have been unloaded.
    unloads: AtomicU64,
    gc_lock: green_thread::GcLock,
    /// Set by the first walk of a Haskell stack that succeeds.
    is_recognised: AtomicBool,
    learning: Lock<Learning>,
}

#[derive(Clone, Copy, Default)]
pub struct Captured {
    pub stack: TextId,
    /// The id of the green thread that made the foreign call, or 0.
    pub task: u64,
}

impl Walker {
    pub fn new() -> Option<Self> {
        has_room().then_some(())?;
        let mut text = String::new();
        text.try_reserve(2 * limits::NAME_BYTES).ok()?;
        let (loads, unloads) = images::loader_counts();
        Some(Self {
            rules: Memo::new()?,
            info_tables: Memo::new()?,
            ids: Memo::new()?,
            loader: loader_code(),
            unloads: AtomicU64::new(unloads),
            gc_lock: green_thread::GcLock::new(),
            is_recognised: AtomicBool::new(false),
            learning: Lock::new(Learning {
                images: Images::default(),
                context: UnwindContext::new(),
                text,
                loads,
                recent: RecentByThread::default(),
            }),
        })
    }

    /// Also to be held across `fork`, so that no thread of ours is then inside the dynamic loader.
    pub fn lock(&self) -> Option<Guard<'_, Learning>> {
        self.learning.lock_within(PATIENCE)
    }

    fn learn(&self) -> Option<Lesson<'_>> {
        Some(Lesson(self.lock()?, Uncancellable::begin()))
    }

    /// Forgets every address if a library has been unloaded. True if one has been loaded.
    pub fn check_loader(&self) -> bool {
        let Some(mut learning) = self.learn() else {
            return false;
        };
        let (loads, unloads) = images::loader_counts();
        if unloads != self.unloads.load(Ordering::Relaxed) {
            learning.images = Images::default();
            self.rules.clear();
            self.info_tables.clear();
            self.ids.clear();
            self.unloads.store(unloads, Ordering::Release);
        }
        std::mem::replace(&mut learning.loads, loads) != loads
    }

    #[inline(always)]
    fn rule_at(&self, address: usize) -> Option<Rule> {
        (self.rules.get(address as u64).map(Rule)).or_else(|| self.learn_rule(address))
    }

    #[cold]
    fn learn_rule(&self, address: usize) -> Option<Rule> {
        let learning = &mut *self.learn()?;
        let rule = match learning.images.at(address) {
            Some(image) if image.has_code_at(address) => {
                Rule::at(image, address, &mut learning.context)
            }
            _ => Rule::NO_IMAGE,
        };
        self.rules.insert(address as u64, rule.0);
        Some(rule)
    }

    /// The callers of the function that took `start`. `intern` is called for a stack that is new,
    /// and must give an id that lasts. It may change `errno`.
    pub fn capture(
        &self,
        start: &Registers,
        purpose: Purpose,
        thread: &ThreadMemory,
        intern: impl FnOnce(&str) -> TextId,
    ) -> Captured {
        let mut steps = Steps::new();
        let recent = self.recent(thread);
        if let Some(caller) = self.walk_native(start, &thread.stack, recent, &mut steps)
            && self.walk_haskell(&caller, thread, &mut steps).is_none()
        {
            steps.push(UnwindStep::Native(caller.ip - 1));
            steps.push(UnwindStep::Missing(Shortfall::UnknownRuntime));
        }
        let stack =
            (self.known_id(&steps)).or_else(|| self.new_id(&steps, purpose, thread, intern));
        Captured {
            stack: stack.unwrap_or_default(),
            task: steps.task,
        }
    }

    #[inline(always)]
    fn known_id(&self, steps: &Steps) -> Option<TextId> {
        self.ids
            .get(steps.fingerprint())
            .map(|id| TextId(id as u32))
    }

    /// As the table fills, new stacks are cut shorter, so that blocks still have a holder.
    #[cold]
    fn new_id(
        &self,
        steps: &Steps,
        purpose: Purpose,
        thread: &ThreadMemory,
        intern: impl FnOnce(&str) -> TextId,
    ) -> Option<TextId> {
        let purpose = match purpose {
            Purpose::Heap if steps.has_native_in(&self.loader) => Purpose::Loading,
            other => other,
        };
        let short = (purpose.most_frames(self.ids.len())).map(|most| steps.abbreviated(most));
        let steps = short.as_ref().unwrap_or(steps);
        self.known_id(steps).or_else(|| {
            let Learning { images, text, .. } = &mut *self.learn()?;
            text.clear();
            steps.write(text, images, &thread.pages);
            let id = intern(text);
            // The high bit lets a refusal be remembered too.
            (self.ids).insert(steps.fingerprint(), 1 << 63 | u64::from(id.0));
            Some(id)
        })
    }
}
