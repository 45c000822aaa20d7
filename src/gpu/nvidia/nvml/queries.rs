//! NVML's counters, and the query behind each.

use std::ffi::{CStr, c_uint};

use super::nvml_api::{CLOCK_MEMORY, CLOCK_SM, PCIE_RECEIVED, PCIE_SENT};
use crate::gpu::counters::back_end::{CounterKind, DeviceCounter, Pace};

#[derive(Clone, Copy, PartialEq)]
pub enum NvmlQuery {
    GpuBusy,
    MemoryBusy,
    MemoryUsed,
    MemoryFree,
    Power,
    Temperature,
    Clock(c_uint),
    Energy,
    Pcie(c_uint),
    /// A GPM metric's id, and what to multiply it by.
    Gpm(c_uint, f64),
}

const fn level(name: &'static CStr, description: &'static CStr) -> DeviceCounter {
    DeviceCounter::new(name, CounterKind::Level, description)
}

const MIB: f64 = 1_048_576.0;

#[rustfmt::skip]
pub static COUNTERS: [(NvmlQuery, DeviceCounter); 22] = [
    (NvmlQuery::GpuBusy, level(c"gpu_busy_percent", c"time in which a kernel was running")),
    (NvmlQuery::MemoryBusy, level(c"memory_busy_percent", c"time in which device memory was being read or written")),
    (NvmlQuery::MemoryUsed, level(c"memory_used_bytes", c"device memory that all processes have allocated")),
    (NvmlQuery::MemoryFree, level(c"memory_free_bytes", c"device memory that is not allocated")),
    (NvmlQuery::Power, level(c"power_watts", c"the board's power draw")),
    (NvmlQuery::Temperature, level(c"temperature_celsius", c"the die's temperature")),
    (NvmlQuery::Clock(CLOCK_SM), level(c"sm_clock_mhz", c"the multiprocessors' clock")),
    (NvmlQuery::Clock(CLOCK_MEMORY), level(c"memory_clock_mhz", c"the memory's clock")),
    (NvmlQuery::Energy, DeviceCounter::new(c"energy_joules", CounterKind::Total, c"energy used since the start").at(Pace::Milliseconds)),
    (NvmlQuery::Pcie(PCIE_SENT), level(c"pcie_sent_bytes_per_second", c"PCIe traffic from the device, over 20 ms").at(Pace::TensOfMilliseconds)),
    (NvmlQuery::Pcie(PCIE_RECEIVED), level(c"pcie_received_bytes_per_second", c"PCIe traffic to the device, over 20 ms").at(Pace::TensOfMilliseconds)),
    (NvmlQuery::Gpm(1, 1.0), level(c"engine_busy_percent", c"time in which compute or graphics work was active (GPM)")),
    (NvmlQuery::Gpm(2, 1.0), level(c"sm_busy_percent", c"multiprocessors that were busy (GPM)")),
    (NvmlQuery::Gpm(3, 1.0), level(c"sm_occupancy_percent", c"active warps, of the most there can be (GPM)")),
    (NvmlQuery::Gpm(4, 1.0), level(c"integer_busy_percent", c"time spent on integer arithmetic (GPM)")),
    (NvmlQuery::Gpm(5, 1.0), level(c"tensor_busy_percent", c"time spent on tensor operations (GPM)")),
    (NvmlQuery::Gpm(10, 1.0), level(c"dram_bandwidth_percent", c"memory bandwidth used, of the most there is (GPM)")),
    (NvmlQuery::Gpm(11, 1.0), level(c"fp64_busy_percent", c"time spent on 64-bit floating point (GPM)")),
    (NvmlQuery::Gpm(12, 1.0), level(c"fp32_busy_percent", c"time spent on 32-bit floating point (GPM)")),
    (NvmlQuery::Gpm(13, 1.0), level(c"fp16_busy_percent", c"time spent on 16-bit floating point (GPM)")),
    (NvmlQuery::Gpm(60, MIB), level(c"nvlink_received_bytes_per_second", c"NVLink traffic to the device (GPM)")),
    (NvmlQuery::Gpm(61, MIB), level(c"nvlink_sent_bytes_per_second", c"NVLink traffic from the device (GPM)")),
];

#[rustfmt::skip]
pub static CONSTANTS: [(&CStr, &CStr); 5] = [
    (c"memory_total_bytes", c"device memory"),
    (c"core_count", c"CUDA cores"),
    (c"memory_bus_bits", c"the width of the memory bus"),
    (c"max_sm_clock_mhz", c"the multiprocessors' highest clock"),
    (c"max_memory_clock_mhz", c"the memory's highest clock"),
];
