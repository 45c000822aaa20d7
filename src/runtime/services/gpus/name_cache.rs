//! The ids of timed work's names, kept apart from the monitor: the poller holds that lock almost
//! without a break while it reports, and a launch that needed it would sleep once in every pass.

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::model::{TextId, limits};
use crate::os::c_text::CText;
use crate::os::lock::Lock;
use crate::runtime::enter;

/// By content, since callers reuse their buffers. The keys are the ledger's own copies.
static KNOWN: Lock<FxHashMap<&[u8], TextId>> = Lock::new(FxHashMap::with_hasher(FxBuildHasher));

pub fn id(name: CText) -> TextId {
    let name = name.prefix(limits::NAME_BYTES + 1);
    let known = KNOWN.lock().and_then(|known| known.get(name).copied());
    known.unwrap_or_else(|| learn(name))
}

#[cold]
fn learn(name: &[u8]) -> TextId {
    let Some((id, kept)) = enter().map(|mut monitor| {
        let id = monitor.intern(name);
        (id, monitor.ledger.names.raw(id))
    }) else {
        return TextId::NONE;
    };
    if let Some(mut known) = KNOWN.lock()
        && known.len() < limits::KERNELS
        && known.try_reserve(1).is_ok()
    {
        known.insert(kept.to_bytes(), id);
    }
    id
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_name_needs_no_monitor() {
        let learnt = id(c"axpy".into());
        let monitor = enter().unwrap();
        assert_eq!(monitor.ledger.names.text(learnt), "axpy");
        assert_eq!(id(c"axpy".to_owned().as_c_str().into()), learnt);
    }
}
