//! Each pool at its peak and at the end.

use accmon::internal::model::text::Printable;
use accmon::internal::model::{PoolRole, PoolSnapshot};
use accmon::internal::views::text::number::{Elapsed, Size};

use super::{Findings, Kind, amount, block_noun, counted, subject};
use crate::analysis::summary::{PoolAnswers, total};

/// The C library's own blocks, which are live at every exit, come to less than this.
const C_LIBRARY_BYTES: i64 = 1 << 20;
const MOST_ZONES: usize = 4;

/// `, in the zone "step" > "save"`, innermost last.
fn within(zones: &[&str]) -> String {
    let innermost = &zones[zones.len().saturating_sub(MOST_ZONES)..];
    let names: Vec<_> = innermost
        .iter()
        .map(|zone| format!("\"{}\"", Printable(zone)))
        .collect();
    match names.len() {
        0 => String::new(),
        1 => format!(", in the zone {}", names[0]),
        _ => format!(", in the zones {}", names.join(", ")),
    }
}

impl Findings {
    pub(super) fn peak(&mut self, pool: &PoolSnapshot, answers: &PoolAnswers) {
        let (name, peak) = (subject(pool), amount(pool, pool.peak_bytes));
        let mut zones = within(&answers.zones_at_peak);
        if let Some(highest) = &answers.before_reset {
            let (bytes, time, zones) = (
                amount(pool, highest.bytes),
                Elapsed(highest.time_ns),
                std::mem::take(&mut zones),
            );
            let text =
                format!("{name} reached {bytes} at {time}{zones}, before its peak was reset");
            self.holders(Kind::Peak, pool, text, &highest.holders)
                .at(highest.time_ns);
            self.rise(pool, answers, highest.time_ns);
        }
        match answers.peak_time_ns {
            _ if pool.peak_bytes == 0 => {}
            Some(time) => {
                let text = format!("{name} peaked at {peak} after {}{zones}", Elapsed(time));
                self.holders(Kind::Peak, pool, text, &answers.at_peak)
                    .at(time);
                if answers.before_reset.is_none() {
                    self.rise(pool, answers, time);
                }
            }
            None => {
                let text = format!("{name} peaked at {peak} before this process was forked.");
                self.say(Kind::Peak, text).about(pool.name);
            }
        }
        if let Some(most) = answers.peak_bytes_at_most {
            let text = format!(
                "{name} may have reached {}: the recordings do not show whether the processes held their memory at once.",
                Size(most)
            );
            self.say(Kind::Peak, text).about(pool.name);
        }
    }

    /// Only if the list of holders does not already say it.
    fn rise(&mut self, pool: &PoolSnapshot, answers: &PoolAnswers, time: u64) {
        let (held, Some(last)) = (answers.at_highest(), answers.last_to_rise) else {
            return;
        };
        let mut risen = answers.rose_to_peak.clone();
        let is_shown = held
            .iter()
            .take(self.most_rows)
            .any(|share| share.key() == last.key());
        let is_from_nothing = total(&risen) >= total(held);
        if is_shown && (held.len() == 1 || is_from_nothing)
            || matches!(PoolRole::of(pool.name), PoolRole::Nursery(_))
        {
            return;
        }
        // The last to rise is named however small it is.
        if let Some(place) = risen.iter().position(|share| share.key() == last.key()) {
            let row = if is_from_nothing {
                0
            } else {
                place.min(self.most_rows.saturating_sub(1))
            };
            risen[row..=place].rotate_right(1);
            risen.truncate(if is_from_nothing { 1 } else { risen.len() });
        }
        if !risen.is_empty() {
            let text = format!("What rose last to make that peak of {}:", subject(pool));
            self.name(Kind::Peak, pool, text, &risen, |share| {
                (share.bytes, share.owner, String::new())
            })
            .at(time);
        }
    }

    pub(super) fn at_exit(&mut self, pool: &PoolSnapshot, answers: &PoolAnswers) {
        if pool.live_blocks == 0 || pool.name == "malloc" && pool.live_bytes < C_LIBRARY_BYTES {
            return;
        }
        let state = match PoolRole::of(pool.name) {
            PoolRole::Nursery(_) => "cached",
            _ => "live",
        };
        let (bytes, blocks) = (
            amount(pool, pool.live_bytes),
            counted(pool.live_blocks, block_noun(pool)),
        );
        let text = format!(
            "{} had {bytes} {state} in {blocks} {}",
            subject(pool),
            self.end
        );
        self.holders(Kind::AtExit, pool, text, &answers.at_exit);
    }
}
