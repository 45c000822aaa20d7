//! The names under which resident memory and GHC's figures travel as samples.

/// The device whose counters are the parts of resident memory.
pub const RESIDENT: &str = "resident";
/// The parts' sum. It is the last sample of each set.
pub const RESIDENT_TOTAL: &str = "total_bytes";

/// The device whose counters are GHC's own figures.
pub const GHC: &str = "ghc";
pub const GHC_MAJOR_GCS: &str = "major_gcs";
/// Live bytes in large objects, and in whole blocks of pinned ones.
pub const GHC_UNMOVED: &str = "pinned_and_large_bytes";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResidentPart {
    GhcLive,
    GhcSlack,
    CInUse,
    CSlack,
    Files,
    Other,
}

impl ResidentPart {
    pub const ALL: [Self; 6] = [
        Self::GhcLive,
        Self::GhcSlack,
        Self::CInUse,
        Self::CSlack,
        Self::Files,
        Self::Other,
    ];

    pub fn counter(self) -> &'static str {
        match self {
            Self::GhcLive => "ghc_live_bytes",
            Self::GhcSlack => "ghc_slack_bytes",
            Self::CInUse => "c_in_use_bytes",
            Self::CSlack => "c_slack_bytes",
            Self::Files => "files_bytes",
            Self::Other => "other_bytes",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::GhcLive => "GHC's live data",
            Self::GhcSlack => "GHC's slack and fragmentation",
            Self::CInUse => "C blocks in use",
            Self::CSlack => "the C allocator's slack",
            Self::Files => "files",
            Self::Other => "the rest",
        }
    }
}
