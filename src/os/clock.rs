//! Time. Every timestamp in the project is `CLOCK_MONOTONIC`, in nanoseconds.

fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for writes.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn now() -> u64 {
    read(libc::CLOCK_MONOTONIC)
}

/// [`now`] as of the kernel's last tick, a few milliseconds ago at most, and far cheaper.
pub fn coarse_now() -> u64 {
    read(libc::CLOCK_MONOTONIC_COARSE)
}

/// The processor time that this thread has used.
pub fn thread_time() -> u64 {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// Nanoseconds since 1970.
pub fn unix_now() -> u64 {
    read(libc::CLOCK_REALTIME)
}

/// When this process was made, rounded down; `exec` does not change it. After a suspend it reads late.
pub fn process_start() -> Option<u64> {
    const FIELDS_AFTER_THE_NAME: usize = 19;
    let status = std::fs::read("/proc/self/stat").ok()?;
    let fields = str::from_utf8(status.rsplit(|&byte| byte == b')').next()?).ok()?;
    let ticks: u64 = fields
        .split_whitespace()
        .nth(FIELDS_AFTER_THE_NAME)?
        .parse()
        .ok()?;
    // SAFETY: no preconditions.
    let ticks_a_second = unsafe { libc::sysconf(libc::_SC_CLK_TCK) };
    Some(ticks * 1_000_000_000u64.checked_div(ticks_a_second.try_into().ok()?)?)
}

#[inline(always)]
fn cycles() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    return now();
}

/// [`now`] at a third of the price, and never decreasing.
///
/// It extrapolates with the cycle counter from a recent true reading. The rate is learnt as the
/// program runs, so there is no calibration pause, and a counter that jumps is wrong for
/// `MAX_REACH` cycles at most.
pub struct EventClock {
    first: Option<(u64, u64)>,
    anchor_cycles: u64,
    anchor_time: u64,
    /// Nanoseconds a cycle, with 32 fractional bits.
    rate: u64,
    reach: u64,
    latest: u64,
}

impl EventClock {
    const MAX_REACH: u64 = 1 << 18;

    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self {
            first: None,
            anchor_cycles: 0,
            anchor_time: 0,
            rate: 0,
            reach: 0,
            latest: 0,
        }
    }

    #[inline(always)]
    pub fn now(&mut self) -> u64 {
        let elapsed = cycles().wrapping_sub(self.anchor_cycles);
        let time = if elapsed < self.reach {
            self.anchor_time + (elapsed.wrapping_mul(self.rate) >> 32)
        } else {
            self.anchor()
        };
        self.latest = self.latest.max(time);
        self.latest
    }

    /// Like [`Self::now`], but later than `time` and than any reading before.
    #[inline(always)]
    pub fn now_after(&mut self, time: u64) -> u64 {
        self.pass(self.latest.max(time) + 1);
        self.now()
    }

    /// No later reading is before `time`.
    #[inline(always)]
    pub fn pass(&mut self, time: u64) {
        self.latest = self.latest.max(time);
    }

    #[inline(always)]
    pub fn latest(&self) -> u64 {
        self.latest
    }

    #[cold]
    fn anchor(&mut self) -> u64 {
        const MAX_READING_CYCLES: u64 = 4096;
        let before = cycles();
        let time = now();
        let after = cycles();
        self.reach = 0;
        // A thread that was descheduled between the readings would pair them wrongly.
        if after.wrapping_sub(before) < MAX_READING_CYCLES {
            let (first_cycles, first_time) = *self.first.get_or_insert((after, time));
            if let Some(span) = after.checked_sub(first_cycles).filter(|&span| span > 0) {
                self.rate = ((u128::from(time - first_time) << 32) / u128::from(span)) as u64;
                self.reach = (span / 16).min(Self::MAX_REACH);
            }
            (self.anchor_cycles, self.anchor_time) = (after, time);
        }
        time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn event_clock_follows_the_system_clock_and_never_runs_backwards() {
        const TOLERANCE: u64 = 10_000;
        let mut clock = EventClock::new();
        let mut previous = 0;
        for _ in 0..200_000 {
            let (before, time, after) = (now(), clock.now(), now());
            assert!(before - TOLERANCE <= time && time <= after + TOLERANCE);
            assert!(time >= previous);
            previous = time;
        }
    }
}
