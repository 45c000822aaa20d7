//! Reading device counters.

use std::ffi::c_char;
use std::time::Duration;

use super::super::error::*;
use super::listing::fits;
use super::{ACCMON_ERROR_NOT_YET, ACCMON_ERROR_READ_CANCELLED, Rows, with_rows, with_service};
use crate::gpu::counters::{CounterRecord, MissingCause};

/// One counter of one read. Its strings live as long as the process.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct accmon_device_record_t {
    pub device: *const c_char,
    pub counter: *const c_char,
    /// What the caller gave for this read.
    pub tag: u64,
    /// On CLOCK_MONOTONIC.
    pub time_ns: u64,
    /// NaN unless `status` is `ACCMON_OK`.
    pub value: f64,
    /// Why there is no value, or "".
    pub cause: *const c_char,
    /// `ACCMON_OK`, or `ACCMON_ERROR_` `UNAVAILABLE`, `VENDOR`, `NOT_YET` or `READ_CANCELLED`.
    pub status: accmon_status_t,
    pub vendor_code: i32,
}

/// One hardware instance of one counter of one read. The other fields are `accmon_device_record_t`'s.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct accmon_device_instance_t {
    pub device: *const c_char,
    pub counter: *const c_char,
    pub tag: u64,
    pub time_ns: u64,
    pub value: f64,
    pub cause: *const c_char,
    pub status: accmon_status_t,
    pub vendor_code: i32,
    /// Its number within the counter, from 0; or -1 if the record is of the whole device.
    pub instance: i64,
    /// A `rocprofiler_counter_instance_id_t`, or the number of a Sysman memory module; else 0.
    pub vendor_instance: u64,
}

fn described_instance(record: CounterRecord) -> accmon_device_instance_t {
    let whole = described(record);
    let (instance, vendor_instance) =
        (record.instance).map_or((-1, 0), |(number, id)| (number.into(), id));
    accmon_device_instance_t {
        device: whole.device,
        counter: whole.counter,
        tag: whole.tag,
        time_ns: whole.time_ns,
        value: whole.value,
        cause: whole.cause,
        status: whole.status,
        vendor_code: whole.vendor_code,
        instance,
        vendor_instance,
    }
}

fn described(record: CounterRecord) -> accmon_device_record_t {
    let missing = record.reading.err();
    accmon_device_record_t {
        device: record.device.text.as_ptr().cast(),
        counter: record.counter.text.as_ptr().cast(),
        tag: record.tag,
        time_ns: record.time,
        value: record.reading.unwrap_or(f64::NAN),
        cause: missing.map_or(c"", |it| it.cause.text()).as_ptr(),
        status: match missing.map(|it| it.cause) {
            None => ACCMON_OK,
            Some(MissingCause::Waiting | MissingCause::TooEarly) => ACCMON_ERROR_NOT_YET,
            Some(MissingCause::Cancelled) => ACCMON_ERROR_READ_CANCELLED,
            Some(MissingCause::Failed | MissingCause::DeviceLost) => ACCMON_ERROR_VENDOR,
            Some(_) => ACCMON_ERROR_UNAVAILABLE,
        },
        vendor_code: missing.map_or(0, |it| it.vendor_code),
    }
}

/// Reads every chosen counter into `records`, in the order of choosing, without allocating. `size`
/// is the sizeof one record. If `capacity` is too small nothing is read, and `count` is what it needs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_device_counters_read(
    tag: u64,
    records: *mut accmon_device_record_t,
    size: usize,
    capacity: usize,
    count: *mut usize,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    // SAFETY: the ABI's contract.
    unsafe {
        with_rows(
            Rows::new(records, size, capacity),
            count,
            error,
            &mut |service, rows, count| {
                service.read(tag, capacity, count, &mut |record| {
                    rows.push(described(record))
                })
            },
        )
    }
}

/// Like `accmon_device_counters_read`, with a record for each hardware instance instead of their sum.
/// An expression, a counter with no value and one whose vendor gives no instances have one record.
/// The read is made even if `capacity` is too small, and `count` is then what it needed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_device_counters_read_instances(
    tag: u64,
    records: *mut accmon_device_instance_t,
    size: usize,
    capacity: usize,
    count: *mut usize,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    // SAFETY: the ABI's contract.
    unsafe {
        with_rows(
            Rows::new(records, size, capacity),
            count,
            error,
            &mut |service, rows, count| {
                service.read_instances(tag, &mut |record| {
                    *count += 1;
                    rows.push(described_instance(record));
                })?;
                fits(rows, *count)
            },
        )
    }
}

/// Asks for a read and returns at once. Its records go to a buffer, all together.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_device_counters_read_async(
    tag: u64,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    // SAFETY: the ABI's contract.
    unsafe { with_service(error, &mut |service| service.read_later(tag)) }
}

/// Takes up to `capacity` of the oldest records from the buffer, also after a stop. If it is empty
/// and a read is on its way, waits for that for at most `timeout_ms`. `count` may be 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_device_counters_take(
    timeout_ms: u32,
    records: *mut accmon_device_record_t,
    size: usize,
    capacity: usize,
    count: *mut usize,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    let patience = Duration::from_millis(timeout_ms.into());
    // SAFETY: the ABI's contract.
    unsafe {
        with_rows(
            Rows::new(records, size, capacity),
            count,
            error,
            &mut |service, rows, count| {
                service.take(capacity, patience, &mut |record| {
                    rows.push(described(record))
                })?;
                *count = rows.written;
                Ok(())
            },
        )
    }
}
