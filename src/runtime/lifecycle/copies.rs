//! Finding other copies of this library in the process.
//!
//! Each copy carries an ELF note that points at its [`Presence`]. Unlike a symbol, a note is
//! visible in a static executable, under `RTLD_LOCAL` and after stripping.

use std::ffi::c_void;

use std::sync::OnceLock;

use portable_atomic::{AtomicBool, AtomicI64, AtomicPtr, Ordering};

use crate::ledger::inspect::Directory;
use crate::model::Counter;
use crate::os::{host, image};
use crate::runtime::monitor::counters;
use crate::sources::heap::redirect::redirect_namesakes;

/// Copies of other versions read this: only append to it.
#[repr(C)]
pub struct Presence {
    size: usize,
    started: AtomicBool,
    counter: &'static AtomicI64,
    injected: extern "C" fn(),
    /// For `accmon top`, in another process. Null until this copy has been loaded.
    directory: AtomicPtr<Directory>,
}

static PRESENCE: Presence = Presence {
    size: size_of::<Presence>(),
    started: AtomicBool::new(false),
    counter: counters::linked(Counter::Evictions),
    injected: crate::runtime::services::gpus::injected,
    directory: AtomicPtr::new(std::ptr::null_mut()),
};

/// Where in a `Presence` the address of its ledger's directory is.
pub const DIRECTORY_AT: usize = std::mem::offset_of!(Presence, directory);

pub fn publish_directory() {
    static DIRECTORY: OnceLock<Directory> = OnceLock::new();
    let directory = DIRECTORY.get_or_init(crate::runtime::directory);
    (PRESENCE.directory).store(std::ptr::from_ref(directory).cast_mut(), Ordering::Release);
}

std::arch::global_asm!(
    ".hidden {presence}",
    ".pushsection .note.accmon, \"a\", %note",
    ".balign 4",
    ".long 7, 4, 1",
    ".asciz \"accmon\"",
    ".balign 4",
    ".long {presence} - .",
    ".popsection",
    presence = sym PRESENCE,
);

fn find_other(wanted: impl Fn(&Presence) -> bool) -> Option<&'static Presence> {
    let mut found = None;
    image::for_each_note(b"accmon\0", |payload| {
        // SAFETY: a note of ours holds the aligned offset from itself to its copy's presence, and
        // every copy pins itself in memory.
        let other = unsafe {
            &*payload
                .byte_offset(payload.cast::<i32>().read() as isize)
                .cast()
        };
        if !std::ptr::eq(other, &PRESENCE) && wanted(other) {
            found = found.or(Some(other));
        }
    });
    found
}

fn started_other() -> Option<&'static Presence> {
    find_other(|other| other.started.load(Ordering::Relaxed))
}

fn is_bound_with_us(other: &Presence) -> bool {
    std::ptr::eq(other.counter, PRESENCE.counter)
}

impl Presence {
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

/// If this is `libaccmon.so`, which may only have been preloaded: a copy in a library that keeps
/// its calls to itself, as GHC's do.
fn self_bound_other() -> Option<&'static Presence> {
    image::is_in_libaccmon(PRESENCE.address()).then_some(())?;
    find_other(|other| {
        let at = other.address();
        !is_bound_with_us(other) && !image::is_in_executable(at) && !image::is_in_libaccmon(at)
    })
}

/// Such a library's users call the hooks too, wherever its code was inlined, and must reach it.
pub fn pass_calls_on() {
    if let Some(other) = self_bound_other() {
        redirect_namesakes(PRESENCE.address(), other.address());
    }
}

/// Whether some other copy has a better claim to the settings: it has started, it is the
/// executable's, it keeps its calls to itself, or the dynamic linker sends everyone's calls to it.
pub fn should_stand_by() -> bool {
    let outranks = |other: &Presence| image::is_in_executable(other.address());
    let shadowed = || {
        host::global_symbol(c"accmon_version").is_some_and(|it| !image::is_own(it.addr()))
            && find_other(is_bound_with_us).is_some()
    };
    started_other().or_else(self_bound_other).is_some()
        || image::in_shared_object() && (find_other(outranks).is_some() || shadowed())
}

/// Marks this copy as started, and says whether another had started already.
pub fn announce() -> bool {
    PRESENCE.started.store(true, Ordering::Relaxed);
    started_other().is_some()
}

/// Whether the dynamic linker has given this copy the same counters as one that has started.
pub fn shares_counters() -> bool {
    started_other().is_some_and(is_bound_with_us)
}

/// Whether something that is not a copy of ours, such as `monitoring.c`, has counters of its own.
pub fn counters_are_duplicated() -> bool {
    let in_use = counters::cell(Counter::Evictions);
    host::global_symbol(counters::symbol(Counter::Evictions))
        .is_some_and(|global| !std::ptr::eq(in_use, global.cast()) && !is_a_copys(global))
}

fn is_a_copys(evictions: *const c_void) -> bool {
    let owns = |copy: &Presence| std::ptr::eq(copy.counter, evictions.cast());
    owns(&PRESENCE) || find_other(owns).is_some()
}

/// GHC binds each shared library to its own definitions, so there the program's counters do not
/// replace ours as they do in any other link. This finds them, before or after us.
pub fn adopt_programs_counters() {
    if !image::in_shared_object() {
        return;
    }
    let find = |counter| match host::programs_symbol(counters::symbol(counter)) {
        Some(first) if !image::is_own(first.addr()) => Some(first),
        _ => host::later_symbol(counters::symbol(counter)),
    };
    if find(Counter::Evictions).is_none_or(is_a_copys) {
        return;
    }
    for counter in Counter::ALL {
        if let Some(definition) = find(counter) {
            image::pin_at(definition.addr());
            // SAFETY: the symbol is an `int64_t` by contract, and its image stays loaded.
            counters::adopt(counter, unsafe { &*definition.cast() });
        }
    }
}

/// Hands CUDA's injection call to the copy that is in charge, which may be this one.
pub fn forward_injection() {
    (started_other().unwrap_or(&PRESENCE).injected)();
}
