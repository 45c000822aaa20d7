//! Writes recordings event by event, for what needs exact times or a GPU.

use std::collections::HashMap;

use accmon::internal::model::{
    Address, Counter, Event, GpuWorkKind, HolderId, PoolId, SiteId, TextId,
};
use accmon::internal::views::recording::codec::{Codec, MAX_PLAIN_RECORD, MAX_RECORD};
use accmon::internal::views::recording::header::{self, Header};
use accmon::internal::views::recording::layout::{Content, Layout, SlotHeader};

const START: u64 = 5_000_000_000;

pub struct Forge {
    /// The time of the next event, in nanoseconds since the start.
    pub now: u64,
    /// As they are, a file that has been cut off.
    pub bytes: Vec<u8>,
    /// It may be changed until the file is ended.
    pub header: Header,
    slot: SlotHeader,
    codec: Codec,
    texts: HashMap<String, TextId>,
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
            layout: Some(Layout::for_limit(4 << 30)),
            ..Header::default()
        };
        let mut forge = Self {
            now: 0,
            bytes: [&header.to_bytes()[..], &[0; SlotHeader::SIZE]].concat(),
            header,
            slot: SlotHeader {
                number: 0,
                content: Content::Events,
                time: START,
                length: 0,
                crc: None,
            },
            codec: Codec::starting_at(START),
            texts: HashMap::new(),
            pools: 0,
            sites: 0,
            holders: 0,
        };
        forge.put(Event::Thread { id: 4242 });
        forge
    }

    pub fn put(&mut self, event: Event) {
        let end = self.place().end;
        if self.bytes.len() + MAX_RECORD > end {
            self.seal();
            self.bytes.resize(end + SlotHeader::SIZE, 0);
            self.header.newest += 1;
            self.bytes[..header::SIZE].copy_from_slice(&self.header.to_bytes());
            (self.slot.number, self.slot.time) = (self.header.newest, self.codec.time());
            self.codec = Codec::starting_at(self.slot.time);
        }
        let start = self.bytes.len();
        (self.bytes).resize(start + MAX_PLAIN_RECORD + event.text_length(), 0);
        let length = (self.codec).encode(START + self.now, event, &mut self.bytes[start..]);
        self.bytes.truncate(start + length);
        let slot = self.place().start;
        self.slot.length = (self.bytes.len() - slot - SlotHeader::SIZE) as u32;
        self.bytes[slot..][..SlotHeader::SIZE].copy_from_slice(&self.slot.to_bytes());
    }

    fn place(&self) -> std::ops::Range<usize> {
        let place = self.header.layout.unwrap().place(self.slot.number);
        place.start as usize..place.end as usize
    }

    fn seal(&mut self) {
        let start = self.place().start;
        let (slot, records) = self.bytes[start..].split_at_mut(SlotHeader::SIZE);
        slot.copy_from_slice(&self.slot.sealing(records).to_bytes());
    }

    pub fn text(&mut self, text: &str) -> TextId {
        if text.is_empty() {
            return TextId::NONE;
        }
        if let Some(&id) = self.texts.get(text) {
            return id;
        }
        let id = TextId::at(self.texts.len());
        self.put(Event::Text { id, text });
        self.texts.insert(text.into(), id);
        id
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
        self.holder_with_stack(pool, label, site, "")
    }

    pub fn holder_with_stack(
        &mut self,
        pool: PoolId,
        label: &str,
        site: SiteId,
        stack: &str,
    ) -> HolderId {
        let (label, stack) = (self.text(label), self.text(stack));
        self.put(Event::Holder {
            id: HolderId(self.holders + 1),
            pool,
            label,
            site,
            stack,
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

    /// Moves no counter. A `key` of 0 is none.
    pub fn alloc_at(&mut self, holder: HolderId, address: Address, bytes: u64, key: u64) {
        self.put(Event::Alloc {
            holder,
            address,
            bytes,
            key,
            counted: None,
        });
    }

    pub fn free(&mut self, holder: HolderId, bytes: u64) {
        self.free_at(holder, Address(4096), bytes);
    }

    pub fn free_at(&mut self, holder: HolderId, address: Address, bytes: u64) {
        self.put(Event::Free {
            holder,
            address,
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
        self.put(Event::Exit {});
        self.seal();
        self.header.has_exited = true;
        self.bytes[..header::SIZE].copy_from_slice(&self.header.to_bytes());
        self.bytes
    }

    /// The file of a process that is killed now.
    pub fn kill(mut self) -> Vec<u8> {
        self.bytes[..header::SIZE].copy_from_slice(&self.header.to_bytes());
        self.bytes.extend([0; 256]);
        self.bytes
    }
}
