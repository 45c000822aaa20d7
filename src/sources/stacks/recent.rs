//! What a thread's latest walks found. Its next one mostly passes through the same frames, and
//! checking that is several times as fast as following them one by one.

use std::cell::{Cell, RefCell};

use super::checked::{KnownPages, ReadLog};
use super::rule::Rule;
use super::steps::Steps;
use super::{ThreadMemory, Walker, has_room};
use crate::os::thread;

/// Further threads walk without one.
const MOST_THREADS: usize = 256;
/// One for each 16 bytes of 8 KiB of stack.
const RULES: usize = 512;
/// No call is at 0.
const VACANT: (usize, Rule) = (0, Rule::NO_IMAGE);

/// Whatever a walk of a green thread depends on, besides the words that it reads.
type Premises = (usize, usize, usize, usize);

pub struct Recent {
    /// All of it is void once a library has been unloaded.
    unloads: Cell<u64>,
    /// The call that was last seen in each part of the C stack, and its rule.
    rules: [Cell<(usize, Rule)>; RULES],
    premises: Cell<Option<Premises>>,
    reads: ReadLog,
    haskell_steps: RefCell<Steps>,
}

impl Recent {
    fn new() -> Self {
        Self {
            unloads: Cell::new(0),
            rules: [const { Cell::new(VACANT) }; RULES],
            premises: Cell::new(None),
            reads: ReadLog::new(),
            haskell_steps: RefCell::new(Steps::new()),
        }
    }

    #[cold]
    fn clear(&self) {
        (self.rules.iter()).for_each(|it| it.set(VACANT));
        self.premises.set(None);
    }

    /// The place depends on `sp` alone, so the processor need not wait for `call` to go on.
    #[inline(always)]
    pub fn rule(
        &self,
        sp: usize,
        call: usize,
        find: impl FnOnce() -> Option<Rule>,
    ) -> Option<Rule> {
        let place = &self.rules[sp / 16 % RULES];
        if place.get().0 != call {
            place.set((call, find()?));
        }
        Some(place.get().1)
    }

    /// Adds what `walk` would. It reads only through `pages`, so it need not be run while every
    /// word that it read last time is unchanged.
    #[inline(always)]
    fn walk_or_repeat(
        &'static self,
        premises: Premises,
        pages: &KnownPages,
        steps: &mut Steps,
        walk: impl FnOnce(&mut Steps) -> Option<()>,
    ) -> Option<()> {
        let kept = &mut *self.haskell_steps.try_borrow_mut().ok()?;
        let mut outcome = Some(());
        // SAFETY: the premises are the same, so the walk would begin with the same read.
        if self.premises.get() != Some(premises) || !unsafe { self.reads.are_unchanged() } {
            self.premises.set(None);
            kept.clear();
            outcome = pages.logging_to(&self.reads, || walk(kept));
            self.premises.set(outcome.map(|()| premises));
        }
        steps.append(kept);
        outcome
    }
}

/// Those of the threads that have had one. They are not in thread-local storage, which comes out
/// of every thread's stack, and they pass to the next thread that has the same token.
#[derive(Default)]
pub struct RecentByThread(Vec<(usize, &'static Recent)>);

// SAFETY: each is given only to the one running thread that has its token.
unsafe impl Send for RecentByThread {}

impl RecentByThread {
    fn of_this_thread(&mut self) -> Option<&'static Recent> {
        let known = self.0.iter().find(|it| it.0 == thread::token());
        known.map(|it| it.1).or_else(|| {
            (self.0.len() < MOST_THREADS && has_room()).then_some(())?;
            let recent = &*Box::leak(Box::new(Recent::new()));
            self.0.push((thread::token(), recent));
            Some(recent)
        })
    }
}

impl Walker {
    #[inline(always)]
    pub(super) fn recent(&self, thread: &ThreadMemory) -> Option<&'static Recent> {
        let claim = || self.learn()?.recent.of_this_thread();
        let recent = (*thread.recent.get_or_init(claim))?;
        let unloads = self.unloads.load(portable_atomic::Ordering::Acquire);
        if recent.unloads.replace(unloads) != unloads {
            recent.clear();
        }
        Some(recent)
    }
}

impl ThreadMemory {
    /// [`Walker::recent`] has been called for this capture.
    #[inline(always)]
    pub(super) fn walk_or_repeat(
        &self,
        premises: Premises,
        steps: &mut Steps,
        walk: impl FnOnce(&mut Steps) -> Option<()>,
    ) -> Option<()> {
        match self.recent.get() {
            Some(Some(recent)) => recent.walk_or_repeat(premises, &self.pages, steps, walk),
            _ => walk(steps),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::stacks::steps::UnwindStep;

    /// Walks `words` as a stack, and says whether it had to. A 0 makes the walk fail.
    fn is_walked(recent: &'static Recent, premise: usize, words: &[Cell<usize>]) -> bool {
        let (pages, mut has_run) = (KnownPages::new(), false);
        let walk = |steps: &mut Steps| {
            steps.task = premise as u64;
            words.iter().try_for_each(|word| {
                let word = pages.word(word.as_ptr().addr(), 0).filter(|&it| it != 0)?;
                steps.push_unless_repeated(UnwindStep::Haskell(word));
                Some(())
            })
        };
        let [mut steps, mut expected] = [Steps::new(), Steps::new()];
        let outcome = recent.walk_or_repeat((premise, 0, 0, 0), &pages, &mut steps, |steps| {
            has_run = true;
            walk(steps)
        });
        assert_eq!(outcome, walk(&mut expected));
        assert_eq!(steps.fingerprint(), expected.fingerprint());
        assert_eq!(steps.task, expected.task);
        has_run
    }

    #[test]
    fn a_walk_is_repeated_only_while_all_that_it_read_is_the_same() {
        let recent = Box::leak(Box::new(Recent::new()));
        let words = vec![Cell::new(8); 20];
        let twice = |premise| [(); 2].map(|()| is_walked(recent, premise, &words));
        assert_eq!([twice(1), twice(2)], [[true, false]; 2]);
        for word in &words {
            word.set(16);
            assert_eq!(twice(2), [true, false]);
        }
        recent.clear();
        assert_eq!(twice(2), [true, false]);
        words[5].set(0);
        assert_eq!(twice(2), [true, true]);
    }

    #[test]
    fn a_walk_that_outgrows_the_log_is_not_repeated() {
        let recent = Box::leak(Box::new(Recent::new()));
        let words = vec![Cell::new(8); 1000];
        assert!(is_walked(recent, 1, &words));
        words[999].set(16);
        assert!(is_walked(recent, 1, &words));
    }
}
