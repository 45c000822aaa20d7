//! Writes recordings event by event, for what needs exact times or a GPU.

use accmon::internal::model::{
    Address, Counter, Event, GpuWorkKind, HolderId, PoolId, SiteId, TextId,
};
use accmon::internal::views::recording::codec::{Codec, MAX_RECORD};
use accmon::internal::views::recording::header::{self, Header};

const START: u64 = 5_000_000_000;

pub struct Forge {
    /// The time of the next event, in nanoseconds since the start.
    pub now: u64,
    pub bytes: Vec<u8>,
    codec: Codec,
    texts: Vec<String>,
    pools: u32,
    sites: u32,
    holders: u32,
}

impl Forge {
    pub fn new() -> Self {
        let header = Header {
            process: 4242,
            parent: 1,
            start: START,
            unix_start: 1 << 60,
            dropped: 0,
            stop: None,
        };
        let mut forge = Self {
            now: 0,
            bytes: header.to_bytes().into(),
            codec: Codec::starting_at(START),
            texts: Vec::new(),
            pools: 0,
            sites: 0,
            holders: 0,
        };
        forge.put(Event::Thread { id: 4242 });
        forge
    }

    pub fn put(&mut self, event: Event) {
        let mut record = [0; MAX_RECORD];
        let length = self.codec.encode(START + self.now, event, &mut record);
        self.bytes.extend(&record[..length]);
    }

    pub fn text(&mut self, text: &str) -> TextId {
        if text.is_empty() {
            return TextId::NONE;
        }
        TextId::at(
            self.texts
                .iter()
                .position(|known| known == text)
                .unwrap_or_else(|| {
                    self.put(Event::Text {
                        id: TextId::at(self.texts.len()),
                        text,
                    });
                    self.texts.push(text.into());
                    self.texts.len() - 1
                }),
        )
    }

    pub fn pool(&mut self, name: &str) -> PoolId {
        let name = self.text(name);
        self.put(Event::Pool {
            id: PoolId(self.pools + 1),
            name,
        });
        self.pools += 1;
        PoolId(self.pools)
    }

    pub fn site(&mut self, name: &str, file: &str, line: u32) -> SiteId {
        let (name, file) = (self.text(name), self.text(file));
        self.put(Event::Site {
            id: SiteId(self.sites + 1),
            name,
            function: TextId::NONE,
            file,
            line,
            colour: 0,
        });
        self.sites += 1;
        SiteId(self.sites)
    }

    pub fn holder(&mut self, pool: PoolId, label: &str, site: SiteId) -> HolderId {
        let label = self.text(label);
        self.put(Event::Holder {
            id: HolderId(self.holders + 1),
            pool,
            label,
            site,
            stack: TextId::NONE,
        });
        self.holders += 1;
        HolderId(self.holders)
    }

    pub fn alloc(&mut self, holder: HolderId, bytes: u64) {
        let counted = Some(Counter::AllocatedRemote);
        self.put(Event::Alloc {
            holder,
            address: Address(4096),
            bytes,
            key: 0,
            counted,
        });
    }

    pub fn free(&mut self, holder: HolderId, bytes: u64) {
        self.put(Event::Free {
            holder,
            address: Address(4096),
            bytes,
        });
    }

    pub fn evict(&mut self, holder: HolderId, bytes: u64) {
        self.put(Event::Evict {
            holder,
            address: Address(4096),
            bytes,
            reported: bytes,
            copied: true,
        });
    }

    pub fn kernel(
        &mut self,
        lane: &str,
        name: &str,
        (begin, duration): (u64, u64),
        (graph, launch): (u64, u64),
    ) {
        let (lane, name, kind) = (self.text(lane), self.text(name), GpuWorkKind::Kernel);
        let start = START + begin;
        self.put(Event::GpuWork {
            lane,
            name,
            kind,
            start,
            duration,
            weight: 1,
            bytes: 0,
            graph,
            launch,
            label: TextId::NONE,
        });
    }

    pub fn sample(&mut self, device: &str, counter: &str, value: f64) {
        let (device, counter) = (self.text(device), self.text(counter));
        self.put(Event::Sample {
            device,
            counter,
            value,
        });
    }

    pub fn exit(mut self) -> Vec<u8> {
        let crc = crc32fast::hash(&self.bytes[header::SIZE..]);
        self.put(Event::Checksum { crc });
        self.put(Event::Exit {});
        self.bytes
    }
}
