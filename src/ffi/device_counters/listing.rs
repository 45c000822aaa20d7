//! Listing devices and their counters.

use std::ffi::c_char;

use super::super::error::{accmon_error_t, accmon_status_t};
use super::{Rows, device_name, need_headroom, with_rows};
use crate::gpu::counters::{CounterKind, DeviceCounter};
use crate::gpu::vendors::DEVICES;
use crate::gpu::{Failure, Problem, Result};

/// Its strings live as long as the process.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct accmon_device_t {
    /// Such as "cuda0", "hip0" or "ze0".
    pub name: *const c_char,
    pub model: *const c_char,
}

/// One of the `ACCMON_DEVICE_COUNTER_` values.
pub type accmon_device_counter_kind_t = i32;

/// Read from the hardware: the value now, or over the recent past.
pub const ACCMON_DEVICE_COUNTER_LEVEL: accmon_device_counter_kind_t = 0;
/// Read from the hardware: the sum since the start.
pub const ACCMON_DEVICE_COUNTER_TOTAL: accmon_device_counter_kind_t = 1;
pub const ACCMON_DEVICE_COUNTER_CONSTANT: accmon_device_counter_kind_t = 2;
/// Worked out from others.
pub const ACCMON_DEVICE_COUNTER_DERIVED: accmon_device_counter_kind_t = 3;

/// Its strings live as long as the process.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct accmon_device_counter_t {
    pub name: *const c_char,
    pub description: *const c_char,
    /// As `accmon doctor` calls it; "" for what the device has by itself, such as a constant.
    pub back_end: *const c_char,
    /// A constant's value, or NaN.
    pub value: f64,
    pub kind: accmon_device_counter_kind_t,
    pub reserved: i32,
}

pub(super) fn fits(rows: &Rows, count: usize) -> Result<()> {
    let short = Failure::plain(Problem::ShortArray, "the array is too short for the list");
    (count <= rows.room).then_some(()).ok_or(short)
}

/// Lists the GPUs. As in each call that fills an array, `size` is the sizeof one element, and
/// `count` gets the number that there are, even if that is more than `capacity`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_devices_list(
    devices: *mut accmon_device_t,
    size: usize,
    capacity: usize,
    count: *mut usize,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    // SAFETY: the ABI's contract.
    unsafe {
        with_rows(
            Rows::new(devices, size, capacity),
            count,
            error,
            &mut |service, rows, count| {
                let _inquiry = service.inquire()?;
                need_headroom()?;
                let devices = DEVICES.all()?;
                *count = devices.len();
                for device in devices {
                    rows.push(accmon_device_t {
                        name: device.name.as_ptr(),
                        model: device.model.as_ptr(),
                    });
                }
                fits(rows, *count)
            },
        )
    }
}

fn described(counter: DeviceCounter, back_end: *const c_char) -> accmon_device_counter_t {
    let (kind, value) = match counter.kind {
        CounterKind::Level => (ACCMON_DEVICE_COUNTER_LEVEL, f64::NAN),
        CounterKind::Total => (ACCMON_DEVICE_COUNTER_TOTAL, f64::NAN),
        CounterKind::Constant(value) => (ACCMON_DEVICE_COUNTER_CONSTANT, value),
        CounterKind::Derived(_) => (ACCMON_DEVICE_COUNTER_DERIVED, f64::NAN),
    };
    let (name, description) = (counter.name.as_ptr(), counter.description.as_ptr());
    accmon_device_counter_t {
        name,
        description,
        back_end,
        value,
        kind,
        reserved: 0,
    }
}

/// Lists a device's counters. NVIDIA's own metrics are among them once CUDA is initialised. For
/// AMD's, this registers with rocprofiler, which must happen before the first HIP call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_device_counters_list(
    device: *const c_char,
    counters: *mut accmon_device_counter_t,
    size: usize,
    capacity: usize,
    count: *mut usize,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    // SAFETY: the ABI's contract.
    unsafe {
        with_rows(
            Rows::new(counters, size, capacity),
            count,
            error,
            &mut |service, rows, count| {
                let _inquiry = service.inquire()?;
                need_headroom()?;
                let counters = DEVICES.named(&device_name(device)?)?.counters();
                *count = counters.len();
                for (counter, back_end) in counters {
                    rows.push(described(counter, back_end.as_ptr()));
                }
                fits(rows, *count)
            },
        )
    }
}
