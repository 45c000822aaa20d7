//! NVML's counters, and the query behind each.

use std::ffi::{CStr, c_uint};

use super::raw::{CLOCK_MEMORY, CLOCK_SM, PCIE_RECEIVED, PCIE_SENT};
use crate::gpu::counters::back_end::{Counter, Kind, Pace};

#[derive(Clone, Copy, PartialEq)]
pub enum Query {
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

const fn level(name: &'static CStr, description: &'static CStr) -> Counter {
    Counter::new(name, Kind::Level, description)
}

const MIB: f64 = 1_048_576.0;

#[rustfmt::skip]
pub static COUNTERS: [(Query, Counter); 22] = [
    (Query::GpuBusy, level(c"gpu_busy_percent", c"time in which a kernel was running")),
    (Query::MemoryBusy, level(c"memory_busy_percent", c"time in which device memory was being read or written")),
    (Query::MemoryUsed, level(c"memory_used_bytes", c"device memory that all processes have allocated")),
    (Query::MemoryFree, level(c"memory_free_bytes", c"device memory that is not allocated")),
    (Query::Power, level(c"power_watts", c"the board's power draw")),
    (Query::Temperature, level(c"temperature_celsius", c"the die's temperature")),
    (Query::Clock(CLOCK_SM), level(c"sm_clock_mhz", c"the multiprocessors' clock")),
    (Query::Clock(CLOCK_MEMORY), level(c"memory_clock_mhz", c"the memory's clock")),
    (Query::Energy, Counter::new(c"energy_joules", Kind::Total, c"energy used since the start").at(Pace::Milliseconds)),
    (Query::Pcie(PCIE_SENT), level(c"pcie_sent_bytes_per_second", c"PCIe traffic from the device, over 20 ms").at(Pace::TensOfMilliseconds)),
    (Query::Pcie(PCIE_RECEIVED), level(c"pcie_received_bytes_per_second", c"PCIe traffic to the device, over 20 ms").at(Pace::TensOfMilliseconds)),
    (Query::Gpm(1, 1.0), level(c"engine_busy_percent", c"time in which compute or graphics work was active (GPM)")),
    (Query::Gpm(2, 1.0), level(c"sm_busy_percent", c"multiprocessors that were busy (GPM)")),
    (Query::Gpm(3, 1.0), level(c"sm_occupancy_percent", c"active warps, of the most there can be (GPM)")),
    (Query::Gpm(4, 1.0), level(c"integer_busy_percent", c"time spent on integer arithmetic (GPM)")),
    (Query::Gpm(5, 1.0), level(c"tensor_busy_percent", c"time spent on tensor operations (GPM)")),
    (Query::Gpm(10, 1.0), level(c"dram_bandwidth_percent", c"memory bandwidth used, of the most there is (GPM)")),
    (Query::Gpm(11, 1.0), level(c"fp64_busy_percent", c"time spent on 64-bit floating point (GPM)")),
    (Query::Gpm(12, 1.0), level(c"fp32_busy_percent", c"time spent on 32-bit floating point (GPM)")),
    (Query::Gpm(13, 1.0), level(c"fp16_busy_percent", c"time spent on 16-bit floating point (GPM)")),
    (Query::Gpm(60, MIB), level(c"nvlink_received_bytes_per_second", c"NVLink traffic to the device (GPM)")),
    (Query::Gpm(61, MIB), level(c"nvlink_sent_bytes_per_second", c"NVLink traffic from the device (GPM)")),
];

#[rustfmt::skip]
pub static CONSTANTS: [(&CStr, &CStr); 5] = [
    (c"memory_total_bytes", c"device memory"),
    (c"core_count", c"CUDA cores"),
    (c"memory_bus_bits", c"the width of the memory bus"),
    (c"max_sm_clock_mhz", c"the multiprocessors' highest clock"),
    (c"max_memory_clock_mhz", c"the memory's highest clock"),
];
