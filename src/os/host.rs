//! Symbols that the host program may define.

use std::ffi::{CStr, c_int, c_void};

// Defined in cbits/host.c.
unsafe extern "C" {
    safe fn host_accelerate_flags() -> *const c_void;
    safe fn host_accelerate_clock() -> *const c_void;
    safe fn host_accelerate_exit_lines() -> *const c_void;
    safe fn host_ghc_default_config() -> *const c_void;
    safe fn host_mallinfo2() -> Option<extern "C" fn() -> libc::mallinfo2>;
    safe fn host_ignores_settings() -> c_int;
}

/// The definition of `name` that the dynamic linker gives to everyone.
pub fn global_symbol(name: &CStr) -> Option<*const c_void> {
    symbol(libc::RTLD_DEFAULT, name)
}

/// The program's first definition of `name`. Unlike [`global_symbol`], it does not begin with this
/// image when that was linked with `-Bsymbolic`, as GHC's libraries are.
pub fn programs_symbol(name: &CStr) -> Option<*const c_void> {
    // SAFETY: a null name gives the program's own handle, and loads nothing.
    let program = unsafe { libc::dlopen(std::ptr::null(), libc::RTLD_LAZY) };
    symbol(program, name)
}

/// The first definition of `name` that comes after this image.
pub fn later_symbol(name: &CStr) -> Option<*const c_void> {
    symbol(libc::RTLD_NEXT, name)
}

fn symbol(handle: *mut c_void, name: &CStr) -> Option<*const c_void> {
    // SAFETY: `name` is a C string. dlerror clears the error, which the host must not find.
    unsafe {
        let address = libc::dlsym(handle, name.as_ptr());
        libc::dlerror();
        (!address.is_null()).then_some(address.cast_const())
    }
}

/// Weak references stay null when GHCi or Template Haskell loads Accelerate after us.
fn linked_or_loaded(linked: *const c_void, name: &CStr) -> Option<*const c_void> {
    if linked.is_null() {
        global_symbol(name)
    } else {
        Some(linked)
    }
}

/// Whether the host has Accelerate's own `monitoring.c`, which prints the exit lines itself.
pub fn accelerate_prints_gc_stats() -> bool {
    linked_or_loaded(host_accelerate_exit_lines(), c"dump_gc_stats").is_some()
}

/// Whether the host is Accelerate, run with `-ddump-gc-stats`.
pub fn accelerate_wants_gc_stats() -> bool {
    const DUMP_GC_STATS: u32 = 1 << 19;
    linked_or_loaded(host_accelerate_flags(), c"__cmd_line_flags")
        // SAFETY: Accelerate defines the symbol as a 32-bit word.
        .is_some_and(|flags| unsafe { flags.cast::<u32>().read_volatile() } & DUMP_GC_STATS != 0)
}

/// Accelerate's own clock, so that our lines are timed like the rest of its debug output.
pub fn accelerate_elapsed_seconds() -> Option<f64> {
    let clock = linked_or_loaded(host_accelerate_clock(), c"clock_gettime_elapsed_seconds")?;
    // SAFETY: Accelerate defines the symbol as `double (void)`.
    Some(unsafe {
        std::mem::transmute::<*const c_void, extern "C" fn() -> f64>(clock)
    }())
}

/// True in the `accmon` command, which passes settings on, and in set-user-id programs, where the
/// environment is not to be trusted with file names.
pub fn ignores_settings() -> bool {
    // SAFETY: no preconditions.
    host_ignores_settings() != 0 || unsafe { libc::getauxval(libc::AT_SECURE) } != 0
}

/// GHC's `defaultRtsConfig`, if the linker or the loader could see it.
pub fn ghc_default_config() -> Option<*const c_void> {
    Some(host_ghc_default_config()).filter(|config| !config.is_null())
}

/// The C allocator's own figures. It locks each arena in turn. `None` before glibc 2.33.
pub fn malloc_info() -> Option<libc::mallinfo2> {
    host_mallinfo2().map(|mallinfo2| mallinfo2())
}
