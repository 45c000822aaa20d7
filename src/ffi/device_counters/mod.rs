//! The device counting service: choosing counters, starting and stopping.

pub mod listing;
pub mod reading;

use std::ffi::c_char;
use std::time::Duration;

use super::boundary::guarded_or;
use super::error::{accmon_error_t, accmon_status_t};
use super::gpu_failure::answer;
use crate::gpu::counters::ServiceState;
use crate::gpu::vendors::DEVICES;
use crate::gpu::{Failure, Problem, Result};
use crate::os::c_text::CText;
use crate::runtime::services::gpus::counting::{CountingService, service, watch_for_exit};

/// The call needs counting to be started.
pub const ACCMON_ERROR_COUNTERS_DISABLED: accmon_status_t = 200;
/// The call needs counting to be stopped.
pub const ACCMON_ERROR_COUNTERS_ENABLED: accmon_status_t = 201;
/// A start, stop or read is in progress.
pub const ACCMON_ERROR_COUNTERS_LOCKED: accmon_status_t = 202;
/// The service has been finalised, or belongs to the parent of this forked process.
pub const ACCMON_ERROR_COUNTERS_EXITED: accmon_status_t = 203;
pub const ACCMON_ERROR_UNKNOWN_DEVICE: accmon_status_t = 204;
pub const ACCMON_ERROR_UNKNOWN_COUNTER: accmon_status_t = 205;
pub const ACCMON_ERROR_BAD_EXPRESSION: accmon_status_t = 206;
/// The array is too short, and `count` says how long it must be.
pub const ACCMON_ERROR_SHORT_ARRAY: accmon_status_t = 207;
/// The buffer of asynchronous reads has no room until records are taken from it.
pub const ACCMON_ERROR_BUFFER_FULL: accmon_status_t = 208;
/// In a record: a later read will have a value.
pub const ACCMON_ERROR_NOT_YET: accmon_status_t = 209;
/// In a record: counting stopped before this asynchronous read was made.
pub const ACCMON_ERROR_READ_CANCELLED: accmon_status_t = 210;

/// One of the `ACCMON_COUNTERS_` values.
pub type accmon_counters_state_t = i32;

pub const ACCMON_COUNTERS_DISABLED: accmon_counters_state_t = 0;
pub const ACCMON_COUNTERS_ENABLED: accmon_counters_state_t = 1;
/// During a start, stop or read.
pub const ACCMON_COUNTERS_LOCKED: accmon_counters_state_t = 2;
pub const ACCMON_COUNTERS_EXITED: accmon_counters_state_t = 3;

/// # Safety
/// `error` is null, or valid for the size that it states.
unsafe fn with_service(
    error: *mut accmon_error_t,
    call: &mut dyn FnMut(&CountingService) -> Result<()>,
) -> accmon_status_t {
    // SAFETY: the caller vouches for `error`.
    unsafe { answer(error, || service().and_then(call)) }
}

/// For the calls that allocate, which would end the process if memory had run out.
fn need_headroom() -> Result<()> {
    let no_memory = Failure::plain(Problem::NoMemory, "memory has run out");
    (crate::os::memory::has_headroom(8 << 20).then_some(())).ok_or(no_memory)
}

/// # Safety
/// `name` is null, or a C string.
unsafe fn device_name(name: *const c_char) -> Result<String> {
    const MOST_BYTES: usize = 64;
    // SAFETY: the caller vouches for it.
    let name = unsafe { CText::new(name) }
        .ok_or(Failure::plain(Problem::BadArgument, "the device is null"))?;
    Ok(String::from_utf8_lossy(name.prefix(MOST_BYTES)).into_owned())
}

/// Chooses what a device counts from the next start on, while the service is disabled. `set` is a
/// list such as "power_watts, gib = memory_used_bytes / 1073741824"; null or "" skips the device.
/// A failure leaves the previous set, and `offset` gets the mistake's place in bytes, or SIZE_MAX.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_device_counters_choose(
    device: *const c_char,
    set: *const c_char,
    offset: *mut usize,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    /// Enough to show that it is over the limit.
    const MOST_BYTES: usize = 1 << 14;
    let mut place = None;
    // SAFETY: the ABI's contract.
    unsafe {
        let status = with_service(error, &mut |service| {
            need_headroom()?;
            let set = CText::new(set).map_or(&[][..], |set| set.prefix(MOST_BYTES));
            let find = || DEVICES.named(&device_name(device)?);
            (service.choose(&find, &String::from_utf8_lossy(set)))
                .inspect_err(|it| place = it.offset)
        });
        if let Some(offset) = offset.as_mut() {
            *offset = place.map_or(usize::MAX, usize::from);
        }
        status
    }
}

/// Starts counting on every device that has a set. A failure leaves the service disabled. Counters
/// that need a GPU runtime which the program has not started begin when it does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_device_counters_start(
    error: *mut accmon_error_t,
) -> accmon_status_t {
    // SAFETY: the ABI's contract.
    unsafe {
        with_service(error, &mut |service| {
            need_headroom()?;
            watch_for_exit();
            service.start()
        })
    }
}

/// Waits until every counter has begun. If a start that was deferred has failed, this says why.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_device_counters_wait_started(
    timeout_ms: u32,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    let patience = Duration::from_millis(timeout_ms.into());
    // SAFETY: the ABI's contract.
    unsafe { with_service(error, &mut |service| service.wait_for_start(patience)) }
}

/// Stops counting; stopping twice is fine. An asynchronous read that has begun arrives whole, and
/// those that have not arrive cancelled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_device_counters_stop(
    error: *mut accmon_error_t,
) -> accmon_status_t {
    // SAFETY: the ABI's contract.
    unsafe { with_service(error, &mut CountingService::stop) }
}

/// Waits for calls and asynchronous reads in flight, stops, and refuses every call from then on.
/// Exit does this by itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_device_counters_finalise(
    error: *mut accmon_error_t,
) -> accmon_status_t {
    // SAFETY: the ABI's contract.
    unsafe { with_service(error, &mut |service| service.finalise(None)) }
}

#[unsafe(no_mangle)]
pub extern "C" fn accmon_device_counters_state() -> accmon_counters_state_t {
    match guarded_or(ServiceState::Exited, || {
        service().map_or(ServiceState::Exited, CountingService::state)
    }) {
        ServiceState::Disabled => ACCMON_COUNTERS_DISABLED,
        ServiceState::Enabled => ACCMON_COUNTERS_ENABLED,
        ServiceState::Locked => ACCMON_COUNTERS_LOCKED,
        ServiceState::Exited => ACCMON_COUNTERS_EXITED,
    }
}

/// The caller's array, whose elements may be of an older or newer version of a struct.
struct Rows {
    next: *mut u8,
    row_size: usize,
    room: usize,
    written: usize,
}

impl Rows {
    /// # Safety
    /// `rows` is null, or valid for `capacity` rows of `row_size` bytes while this lives.
    unsafe fn new<T>(rows: *mut T, row_size: usize, capacity: usize) -> Result<Self> {
        if capacity > 0 && (rows.is_null() || row_size < 2 * size_of::<usize>()) {
            let message = "the array is null, or the size of its elements is not their sizeof";
            return Err(Failure::plain(Problem::BadArgument, message));
        }
        Ok(Self {
            next: rows.cast(),
            row_size,
            room: capacity,
            written: 0,
        })
    }

    /// Writes a row if there is room.
    fn push<T: Copy>(&mut self, row: T) {
        if self.written < self.room {
            // SAFETY: `new`'s caller vouched for this row, and no more than its size is written.
            unsafe {
                self.next.write_bytes(0, self.row_size);
                (self.next).copy_from_nonoverlapping(
                    (&raw const row).cast(),
                    self.row_size.min(size_of::<T>()),
                );
                self.next = self.next.add(self.row_size);
            }
            self.written += 1;
        }
    }
}

/// Like [`with_service`], for a call that fills an array and sets `count`, which is 0 unless it does.
///
/// # Safety
/// The ABI's contract.
unsafe fn with_rows(
    rows: Result<Rows>,
    count: *mut usize,
    error: *mut accmon_error_t,
    call: &mut dyn FnMut(&CountingService, &mut Rows, &mut usize) -> Result<()>,
) -> accmon_status_t {
    let (mut rows, mut counted) = (rows, 0);
    // SAFETY: the caller vouches for both pointers.
    unsafe {
        let status = with_service(error, &mut |service| {
            call(
                service,
                rows.as_mut().map_err(|it| it.clone())?,
                &mut counted,
            )
        });
        if let Some(count) = count.as_mut() {
            *count = counted;
        }
        status
    }
}
