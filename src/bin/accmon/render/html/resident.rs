//! One process's resident memory, by part. The first reading has kept all that its chart needs.

use accmon::internal::model::ResidentPart;
use serde_derive::Serialize;

use crate::analysis::resident::Resident;

#[derive(Serialize)]
struct PartCurve {
    name: &'static str,
    /// `None` where it was unavailable.
    bytes: Vec<Option<u64>>,
}

#[derive(Serialize)]
pub struct ResidentChart {
    times: Vec<u64>,
    totals: Vec<u64>,
    parts: Vec<PartCurve>,
}

impl ResidentChart {
    /// `None` if it was not measured.
    pub fn of(resident: &Resident) -> Option<Self> {
        let points = resident.parts.points();
        let parts = ResidentPart::ALL.map(|part| PartCurve {
            name: part.title(),
            bytes: points.iter().map(|at| at.bytes[part as usize]).collect(),
        });
        let was_measured = |part: &PartCurve| part.bytes.iter().any(Option::is_some);
        (!points.is_empty()).then(|| Self {
            times: points.iter().map(|at| at.time).collect(),
            totals: points.iter().map(|at| at.total).collect(),
            parts: parts.into_iter().filter(was_measured).collect(),
        })
    }
}
