//! How threads keep a pool's peak exact without all adding to one number.
//!
//! The room between a pool's live bytes and its peak is *credit*, of which each core has an
//! account. A free pays in and an allocation draws out, from other accounts if need be. So while
//! credit can be found, no allocation makes a new peak.

use portable_atomic::Ordering::*;

use crate::os::lock::{Padded, Word, members};
use crate::os::memory::prefetch_to_write;

pub(super) struct Account<W> {
    pub bytes: W,
    /// No free that paid into it is later than this, so that a recording has them before the
    /// allocation that draws on them.
    pub time: W,
}

impl<W: Word> Account<W> {
    #[inline(always)]
    pub fn pay_in(&self, bytes: u64, time: u64) {
        if time != 0 {
            self.time.fetch_max(time, Relaxed);
        }
        self.bytes.fetch_add(bytes, Release);
    }

    /// Takes as much as `share` says of what is there.
    #[inline(always)]
    fn take(&self, share: impl Fn(u64) -> u64) -> u64 {
        prefetch_to_write(self);
        let mut there = self.bytes.load(Acquire);
        loop {
            let taken = share(there);
            if taken == 0 {
                return 0;
            }
            match self.bytes.replace(there, there - taken, AcqRel) {
                Ok(_) => return taken,
                Err(now) => there = now,
            }
        }
    }

    /// Gives a time that the allocation must come after. `None` if what is missing cannot be
    /// borrowed: what was gathered is then lost, and the accounts must be reset.
    #[inline(always)]
    pub fn draw(&self, bytes: u64, borrow: impl FnOnce(u64) -> Option<u64>) -> Option<u64> {
        let time = match bytes - self.take(|there| there.min(bytes)) {
            0 => 0,
            missing => borrow(missing)?,
        };
        Some(time.max(self.time.load(Relaxed)))
    }
}

/// Starts with `lender`, which lent last time: the place to look if another thread frees.
#[cold]
#[inline(never)]
pub(super) fn borrow<W: Word>(
    accounts: &[Padded<Account<W>>],
    own: usize,
    others: u64,
    lender: &mut u8,
    wanted: u64,
) -> Option<u64> {
    let (mut gathered, mut time) = (0, 0);
    let (others, first) = (others & !(1 << own), u32::from(*lender));
    for other in members(others.rotate_right(first)).map(|n| (n + first as usize) % 64) {
        let (account, missing) = (&accounts.get(other)?.0, wanted - gathered);
        // Also half of the rest, in whole blocks of this size, to need it less often.
        let taken = account.take(|there| match there.checked_sub(missing) {
            Some(rest) => missing + rest / 2 / wanted * wanted,
            None => there,
        });
        if taken > 0 {
            time = time.max(account.time.load(Relaxed));
            gathered += taken;
        }
        if gathered >= wanted {
            *lender = other as u8;
            if gathered > wanted {
                accounts.get(own)?.0.pay_in(gathered - wanted, time);
            }
            return Some(time);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use loom::sync::atomic::AtomicU64;

    use super::*;

    /// Two cores want the one block's worth of credit that a third has yet to free.
    #[test]
    fn loom_finds_no_credit_spent_twice_or_before_its_free() {
        const FREED_AT: u64 = 7;
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(2);
        let outcomes = std::sync::Arc::new(std::sync::Mutex::new([false; 2]));
        let seen = outcomes.clone();
        model.check(move || {
            let accounts = Rc::new([(); 3].map(|()| {
                let (bytes, time) = (AtomicU64::new(0), AtomicU64::new(0));
                Padded(Account { bytes, time })
            }));
            let allocators = [0, 1].map(|core| {
                let accounts = accounts.clone();
                loom::thread::spawn(move || {
                    accounts[core].0.draw(10, |missing| {
                        borrow(&*accounts, core, 0b100, &mut 0, missing)
                    })
                })
            });
            accounts[2].0.pay_in(10, FREED_AT);
            let drawn: Vec<_> = allocators
                .into_iter()
                .filter_map(|allocator| allocator.join().unwrap())
                .collect();
            let left: u64 = accounts.iter().map(|it| it.0.bytes.load(Relaxed)).sum();
            assert!(matches!((&drawn[..], left), ([], 10) | ([FREED_AT], 0)));
            seen.lock().unwrap()[drawn.len()] = true;
        });
        assert!(outcomes.lock().unwrap()[1]);
    }
}
