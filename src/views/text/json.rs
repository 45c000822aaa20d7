//! The JSON snapshot. Written out by hand because deriving would add a macro crate to users' builds.

use std::io::{self, Write};

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::model::{
    Anomalies, CallSite, Counters, DeviceMemory, Gauge, Holding, KernelStats, POOL_FIGURES,
    PoolSnapshot, Snapshot, Unavailable, device_memory,
};

const FORMAT: u32 = 1;

pub fn write_json(out: &mut impl Write, snapshot: &Snapshot) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, snapshot)?;
    writeln!(out)
}

macro_rules! json_object {
    ($type:ty, |$this:ident| $($key:literal: $value:expr),* $(,)?) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let $this = self;
                let mut object = serializer.serialize_map(None)?;
                $(object.serialize_entry($key, &$value)?;)*
                object.end()
            }
        }
    };
}

impl Serialize for Snapshot<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("format", &FORMAT)?;
        object.serialize_entry("counters", &self.counters)?;
        object.serialize_entry("pools", &self.pools)?;
        if self.pools_given_way > 0 {
            object.serialize_entry("pools_given_way", &self.pools_given_way)?;
        }
        object.serialize_entry("anomalies", &self.anomalies)?;
        object.serialize_entry("devices", &Devices(&self.pools))?;
        object.serialize_entry("kernels", &self.kernels)?;
        object.serialize_entry("gauges", &self.gauges)?;
        object.serialize_entry("unavailable", &self.unavailable)?;
        object.end()
    }
}

json_object!(Holding<'_>, |holding|
    "label": holding.label, "site": holding.site, "bytes": holding.bytes, "blocks": holding.blocks,
);
json_object!(CallSite<'_>, |site| "file": site.file, "line": site.line, "function": site.function);
json_object!(DeviceMemory<'_>, |memory|
    "name": memory.device,
    "in_use_bytes": memory.in_use,
    "cached_bytes": memory.cached,
    "driver_bytes": memory.driver,
    "unaccounted_bytes": memory.unaccounted(),
);
json_object!(KernelStats<'_>, |kernel|
    "name": kernel.name,
    "count": kernel.count,
    "launches": kernel.launches,
    "total_ns": kernel.total_ns,
    "p50_ns": kernel.p50_ns,
    "p99_ns": kernel.p99_ns,
    "max_ns": kernel.max_ns,
);
json_object!(Gauge<'_>, |gauge| "device": gauge.device, "counter": gauge.counter, "value": gauge.value);
json_object!(Unavailable<'_>, |missing|
    "device": missing.device, "what": missing.what, "cause": missing.cause,
);

struct Devices<'a>(&'a [PoolSnapshot<'a>]);

impl Serialize for Devices<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(device_memory(self.0))
    }
}

impl Serialize for PoolSnapshot<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("name", self.name)?;
        for (figure, value) in POOL_FIGURES.iter().zip(self.figures()) {
            object.serialize_entry(figure.name, &value)?;
        }
        if self.is_estimated {
            object.serialize_entry("estimated", &true)?;
        }
        object.serialize_entry("holders", &self.holders)?;
        object.end()
    }
}

impl Serialize for Counters {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(counter, value)| (counter.name(), value)))
    }
}

impl Serialize for Anomalies {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(anomaly, count)| (anomaly.name(), count)))
    }
}
