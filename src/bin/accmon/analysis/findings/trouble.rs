//! Running out of memory, thrashing and growth.

use accmon::internal::model::PoolSnapshot;
use accmon::internal::views::text::number::{Elapsed, Size};

use super::run::split;
use super::{Culprit, Findings, Kind, amount, counted, subject};
use crate::analysis::replay::saturated;
use crate::analysis::summary::{Aftermath, Gain, Growth, OutOfMemory, PoolAnswers, total};

/// In the unit of time that suits how long it was measured for: `3.0 MiB/s`, `1.2 GiB/h`.
pub fn rate(gain: &Gain) -> Option<String> {
    let (seconds, unit) = match gain.to_ns.saturating_sub(gain.from_ns) / 1_000_000_000 {
        ..120 => (1.0, "s"),
        120..7200 => (60.0, "min"),
        _ => (3600.0, "h"),
    };
    Some(format!(
        "{}/{unit}",
        Size((gain.bytes_per_second? * seconds) as i64)
    ))
}

/// `+768.0 MiB in 24 steps of 32.0 MiB (1.4 GiB/s)`.
fn pace(pool: &PoolSnapshot, gain: &Gain) -> String {
    let steps = match gain.steps {
        steps @ 4.. if !pool.is_estimated => format!(
            " in {} of {}",
            counted(steps, "step"),
            Size(gain.gained_bytes / steps)
        ),
        _ => String::new(),
    };
    let rate = rate(gain).map_or(String::new(), |rate| format!(" ({rate})"));
    format!("+{}{steps}{rate}", amount(pool, gain.gained_bytes))
}

fn grower<'a>(pool: &PoolSnapshot, growth: &Growth<'a>, end: &str) -> Culprit<'a> {
    let live = match growth.live_bytes {
        0 => "released only at the end".into(),
        bytes => format!("{} live {end}", amount(pool, bytes)),
    };
    let evicted = match growth.evicted_bytes {
        0 => String::new(),
        bytes => format!(", and {} evicted that never came back", Size(bytes)),
    };
    let most = (growth.live_bytes.saturating_add(growth.evicted_bytes)).max(growth.highest_bytes);
    (
        most,
        growth.owner,
        format!(", {}, {live}{evicted}", pace(pool, &growth.gain)),
    )
}

fn failure_text(pool: &PoolSnapshot, last: &OutOfMemory) -> String {
    let times = match last.count {
        1 => String::new(),
        count => format!(" {}, last", counted(count, "time")),
    };
    let aftermath = match last.aftermath {
        Aftermath::Recovered => ", and recovered",
        Aftermath::GaveUp => "",
        Aftermath::Died => ", and the process died",
    };
    let state = match last.device.filter(|memory| memory.has_hooks) {
        Some(memory) => split(&memory),
        None => format!("{} live", amount(pool, total(&last.holders))),
    };
    let (name, time) = (subject(pool), Elapsed(last.time_ns));
    let wanted = match last.wanted_bytes {
        // The caller does not know.
        0 => String::new(),
        bytes => format!(": {} was wanted", Size(bytes)),
    };
    format!("{name} ran out of memory{times} at {time}{aftermath}{wanted}, with {state}")
}

impl Findings {
    pub(super) fn out_of_memory(&mut self, pool: &PoolSnapshot, answers: &PoolAnswers) {
        let Some(last) = &answers.out_of_memory else {
            return;
        };
        let weight = (last.aftermath as u8, saturated(last.time_ns));
        let text = failure_text(pool, last);
        self.holders(Kind::OutOfMemory, pool, text, &last.holders)
            .at(last.time_ns)
            .weight = weight;
        if let Some(pieces) = last.fragmentation {
            let [free, arena, largest] = [
                pieces.free_bytes,
                pieces.arena_bytes,
                pieces.largest_hole_bytes,
            ]
            .map(|bytes| Size(saturated(bytes)));
            let text = format!(
                "{} is fragmented: {free} of its {arena} was free, in {}, but the largest was {largest}.",
                subject(pool),
                counted(pieces.holes, "hole"),
            );
            self.say(Kind::OutOfMemory, text)
                .about(pool.name)
                .at(last.time_ns)
                .weight = weight;
        }
    }

    pub(super) fn evictions(&mut self, pool: &PoolSnapshot, answers: &PoolAnswers) {
        match answers.bytes_to_avoid_thrash {
            Some(needed) => self.thrash(pool, answers, needed),
            None if pool.evictions > 0 => self.plain_evictions(pool, answers),
            None => {}
        }
        let name = subject(pool);
        for (count, lack, cure) in [
            (
                answers.anonymous_evictions,
                "label or key",
                "with one, thrashing can be told",
            ),
            (
                answers.ambiguous_evictions,
                "key, under a label that covers many",
                "with keys, arrays that come back can be told",
            ),
        ] {
            if count > 1 {
                let text = format!(
                    "{name} evicted {} with no {lack}; {cure}.",
                    counted(count, "block")
                );
                self.say(Kind::Note, text).about(pool.name);
            }
        }
        if answers.forgotten_arrays > 0 {
            let arrays = counted(answers.forgotten_arrays, "rarely evicted array");
            let text =
                format!("Thrashing in {name} may be understated: {arrays} could not be followed.");
            self.say(Kind::Note, text).about(pool.name);
        }
    }

    fn thrash(&mut self, pool: &PoolSnapshot, answers: &PoolAnswers, needed: i64) {
        let arrays = &answers.thrash;
        let resent = saturated(
            arrays
                .iter()
                .fold(0, |sum, array| sum.saturating_add(array.resent_bytes)),
        );
        let verb = if arrays.len() == 1 {
            "thrashes"
        } else {
            "thrash"
        };
        let text = format!(
            "{} {verb} in {} (evicted, brought back and evicted again), which re-sent {}. A device with room for {} would have avoided it:",
            counted(arrays.len(), "array"),
            subject(pool),
            Size(resent),
            Size(needed),
        );
        let finding = self.name(Kind::Thrash, pool, text, arrays, |array| {
            let key = (array.key.as_ref()).map_or(String::new(), |key| format!(" [key {key}]"));
            let more = format!("{key}, evicted {}", counted(array.evictions, "time"));
            (saturated(array.resent_bytes), array.owner, more)
        });
        finding.weight = (0, resent);
    }

    fn plain_evictions(&mut self, pool: &PoolSnapshot, answers: &PoolAnswers) {
        let returns = match answers.returns {
            0 => "none was seen to come back".into(),
            count => format!(
                "{} came back to stay, which re-sent {}",
                counted(count, "array"),
                Size(saturated(answers.resent_bytes))
            ),
        };
        let (name, count, bytes) = (
            subject(pool),
            counted(pool.evictions, "eviction"),
            Size(pool.evicted_bytes),
        );
        let text = format!("{name} was full: it had {count}, of {bytes} in all, and {returns}.");
        self.say(Kind::Evictions, text).about(pool.name);
    }

    pub(super) fn growth(&mut self, pool: &PoolSnapshot, answers: &PoolAnswers) {
        let (name, end, whole) = (subject(pool), self.end, &answers.pool_growth.gain);
        let named = answers
            .growth
            .iter()
            .fold(0, |sum: i64, it| sum.saturating_add(it.gain.gained_bytes));
        if let Some(first) = answers.growth.first() {
            let text = format!("Memory grows steadily in {name}, up to:");
            let finding = self.name(Kind::Growth, pool, text, &answers.growth, |growth| {
                grower(pool, growth, end)
            });
            finding.at(first.gain.to_ns).weight = (0, named);
        }
        if answers.grows && named < whole.gained_bytes / 4 {
            let (highest, pace) = (amount(pool, answers.highest_bytes(pool)), pace(pool, whole));
            let text = format!(
                "Memory grows steadily in {name}, up to {highest}, {pace}, spread over many holders."
            );
            self.say(Kind::Growth, text)
                .about(pool.name)
                .at(whole.to_ns)
                .weight = (0, whole.gained_bytes);
        }
    }
}
