//! The state of the monitor at one moment.

use std::cmp::Reverse;
use std::fmt;

use super::text::Printable;
use super::{Anomalies, Counters, KernelStats, POOL_FIGURES, with_pool_figures};
use crate::os::memory::try_push;

/// Numbers are signed so that the difference of two snapshots is a snapshot.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot<'a> {
    pub counters: Counters,
    /// In order of first use.
    pub pools: Vec<PoolSnapshot<'a>>,
    /// Pools that held nothing and made room for new ones. They are not listed.
    pub pools_given_way: i64,
    pub anomalies: Anomalies,
    /// Most time first.
    pub kernels: Vec<KernelStats<'a>>,
    pub gauges: Vec<Gauge<'a>>,
    pub unavailable: Vec<Unavailable<'a>>,
}

macro_rules! pool_snapshot {
    ($($name:ident $_haskell_name:ident $meaning:literal)*) => {
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct PoolSnapshot<'a> {
            pub name: &'a str,
            $(#[doc = $meaning] pub $name: i64,)*
            /// Its blocks are samples, so its figures are estimates.
            pub is_estimated: bool,
            /// Largest first.
            pub holders: Vec<Holding<'a>>,
        }

        impl PoolSnapshot<'_> {
            /// In the order of [`POOL_FIGURES`].
            pub fn figures(&self) -> [i64; POOL_FIGURES.len()] {
                [$(self.$name),*]
            }

            fn figures_mut(&mut self) -> [&mut i64; POOL_FIGURES.len()] {
                [$(&mut self.$name),*]
            }
        }
    };
}
with_pool_figures!(pool_snapshot);

/// The live blocks that share a label and a call site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holding<'a> {
    pub label: &'a str,
    pub site: Option<CallSite<'a>>,
    pub bytes: i64,
    pub blocks: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallSite<'a> {
    pub file: &'a str,
    pub line: u32,
    pub function: &'a str,
}

/// The latest sample of a device counter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gauge<'a> {
    pub device: &'a str,
    pub counter: &'a str,
    pub value: f64,
}

/// A counter of `device` that cannot be measured or, if `device` is empty, a whole back end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unavailable<'a> {
    pub device: &'a str,
    pub what: &'a str,
    pub cause: &'a str,
}

/// For a terminal: `file:line (function)`.
impl fmt::Display for CallSite<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", Printable(self.file), self.line)?;
        match self.function {
            "" => Ok(()),
            function => write!(f, " ({})", Printable(function)),
        }
    }
}

impl PoolSnapshot<'_> {
    /// Merges holdings of one label and site, drops empty ones and puts the largest first.
    pub fn rank_holders(&mut self) {
        let holders = &mut self.holders;
        holders.sort_unstable_by_key(|holding| (holding.label, holding.site));
        holders.dedup_by(|next, kept| {
            let same = (next.label, next.site) == (kept.label, kept.site);
            if same {
                kept.bytes = kept.bytes.saturating_add(next.bytes);
                kept.blocks = kept.blocks.saturating_add(next.blocks);
            }
            same
        });
        holders.retain(|holding| holding.bytes != 0 || holding.blocks != 0);
        holders
            .sort_unstable_by_key(|holding| (Reverse(holding.bytes), holding.label, holding.site));
    }
}

impl<'a> Snapshot<'a> {
    /// What changed in the counters, pools, holders and anomalies since `earlier`.
    /// `None` if there is no memory for it.
    pub fn since(&self, earlier: &Self) -> Option<Self> {
        let mut change = Self::default();
        change.accumulate(self, 1)?;
        change.accumulate(earlier, -1)?;
        change.pools.iter_mut().for_each(PoolSnapshot::rank_holders);
        Some(change)
    }

    fn accumulate(&mut self, other: &Self, sign: i64) -> Option<()> {
        let add = |sum: &mut i64, value: i64| *sum = sum.wrapping_add(value.wrapping_mul(sign));
        for (counter, value) in other.counters.iter() {
            add(&mut self.counters[counter], value);
        }
        for (anomaly, count) in other.anomalies.iter() {
            add(&mut self.anomalies[anomaly], count);
        }
        for (usual, pool) in other.pools.iter().enumerate() {
            // Snapshots of one process list their pools in the same order.
            let mut places = std::iter::once(usual).chain(0..self.pools.len());
            let found =
                places.find(|&at| self.pools.get(at).is_some_and(|sum| sum.name == pool.name));
            let index = found.unwrap_or(self.pools.len());
            if found.is_none() {
                try_push(&mut self.pools, PoolSnapshot::default())?;
            }
            let sum = &mut self.pools[index];
            sum.name = pool.name;
            sum.is_estimated |= pool.is_estimated;
            for (sum, figure) in sum.figures_mut().into_iter().zip(pool.figures()) {
                add(sum, figure);
            }
            sum.holders.try_reserve(pool.holders.len()).ok()?;
            sum.holders.extend(pool.holders.iter().map(|held| Holding {
                bytes: held.bytes.wrapping_mul(sign),
                blocks: held.blocks.wrapping_mul(sign),
                ..*held
            }));
        }
        Some(())
    }
}
