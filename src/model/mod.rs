//! The words that every layer shares: ids, counters, anomalies, events and snapshots.

mod event;
mod ids;
mod kernels;
pub mod limits;
mod pool_figures;
mod pool_role;
pub mod resident;
mod snapshot;
pub mod stack_text;
mod tally;
pub mod text;

pub use event::{
    Address, Definitions, Event, FieldReader, FieldWriter, FrameEdge, GpuWorkKind, Id, Tag,
};
pub use ids::{HolderId, PoolId, Site, SiteId, TextId};
pub use kernels::{KernelStats, KernelTimes};
pub(crate) use pool_figures::with_pool_figures;
pub use pool_figures::{POOL_FIGURES, PoolFigure};
pub use pool_role::{DeviceMemory, PoolRole, device_memory};
pub use resident::ResidentPart;
pub use snapshot::{CallSite, Gauge, Holding, PoolSnapshot, Snapshot, Unavailable};
pub use tally::{Anomalies, Anomaly, Counter, Counters};
