//! How closely the C heap is followed.

use super::parse_switch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeapMode {
    Sampled,
    Exact,
}

impl HeapMode {
    /// `None` for off.
    pub fn parse(text: &str) -> Result<Option<Self>, &'static str> {
        match text.trim().to_ascii_lowercase().as_str() {
            "exact" => Ok(Some(Self::Exact)),
            "sampled" | "sample" => Ok(Some(Self::Sampled)),
            other => (parse_switch(other).map(|is_on| is_on.then_some(Self::Sampled)))
                .map_err(|_| "expected sampled, exact, 1 or 0"),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Sampled => "sampled",
            Self::Exact => "exact",
        }
    }
}
