//! The events of a recording, with their ids checked, and what is known once they have been read.

use std::io::{Read, Seek};

use accmon::internal::model::{Event, HolderId, PoolId};
use accmon::internal::os::clock;
use accmon::internal::views::recording::codec::Codec;
use accmon::internal::views::recording::decoder::WindowDecoder;
use accmon::internal::views::recording::header::{self, Header, HeaderError};
use anyhow::{Result, anyhow};

use super::framing::{Bytes, Framing, Next};
use super::unnamed::UnnamedBlocks;
use super::{Damage, Names, appendix, version_1, version_2};

/// The times of events are extrapolated from the system's clock.
const CLOCKS_AGREE_TO_NS: u64 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited,
    /// By a signal, `abort`, `_exit` or `exec`. The file has every event up to then.
    Died,
    /// The file has lost its end.
    CutOff,
    StillRunning,
}

/// Who still runs, as the file is opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Running {
    Nobody,
    Writer,
    /// The file is a copy of a writer's, begun at this time.
    WriterOfOriginal(u64),
    ForkedChild,
}

/// The middle of a run, which the size limit left out. Times are since the start.
#[derive(Clone, Copy, Debug, serde_derive::Serialize)]
pub struct Gap {
    pub from_ns: u64,
    pub to_ns: u64,
    pub events: u64,
    /// Such events, other than each pool's last.
    pub out_of_memory: u64,
    /// Pools that gave way, whose peaks are lost.
    pub pools: u64,
    /// Whether there was no room to name the smallest holders, which then count as one in each pool.
    pub lost_names: bool,
}

/// What is known of a recording once it has been read.
pub struct Outcome {
    pub header: Header,
    pub names: Names,
    pub ending: Ending,
    pub records: u64,
    /// Records after the last checksum.
    pub unverified: u64,
    pub duration_ns: u64,
    pub gap: Option<Gap>,
    /// When the process died, if `accmon run` saw that.
    pub died_ns: Option<u64>,
    running: Running,
}

impl Outcome {
    /// Whether the file has every event up to an `exec`, after which the next program recorded.
    pub fn ends_at_exec(&self) -> bool {
        self.ending == Ending::Died && self.header.has_called_exec
    }

    /// Why the process's work may go on outside the `given` recordings, if it may.
    pub fn missing_sequel<'a>(
        &self,
        given: impl Iterator<Item = &'a Header> + Clone,
    ) -> Option<&'static str> {
        let is_missing = |daemon| daemon != 0 && !given.clone().any(|it| it.process == daemon);
        let is_succeeded = || given.clone().any(|it| self.header.is_succeeded_by(it));
        if self.header.has_unrecorded_child {
            Some("a forked child made calls that were not recorded (put %p in ACCMON_RECORD)")
        } else if self.header.daemons.into_iter().any(is_missing) {
            Some("a forked child went on as a daemon, and its recording (FILE.PID) was not given")
        } else if self.running == Running::ForkedChild {
            Some("a forked child is still running")
        } else if self.header.has_called_exec && !is_succeeded() {
            Some(
                "the process called exec, and the next program's recording (FILE.PID) was not given",
            )
        } else {
            None
        }
    }
}

pub struct Reader<R> {
    bytes: Bytes<R>,
    framing: Box<dyn Framing<R>>,
    header: Header,
    running: Running,
    names: Names,
    unnamed: UnnamedBlocks,
    window: Vec<u8>,
    decoder: WindowDecoder,
    /// Where in the file the window begins, and whether a checksum covers all of it.
    offset: u64,
    is_verified: bool,
    /// Of the latest event, since the start.
    time: u64,
    records: u64,
    most_records: u64,
    verified: u64,
    /// The number of the exit record, counted from 1.
    exit: Option<u64>,
    gap: Option<Gap>,
    ending: Option<Ending>,
}

impl<R: Read + Seek> Reader<R> {
    pub fn new(source: R, running: Running) -> Result<Self> {
        let mut bytes = Bytes::new(source)?;
        let mut start = Vec::new();
        bytes.append_to(&mut start, 0, header::SIZE)?;
        let header = parse_header(&start)?;
        let names = Names::with_stored_symbols(&appendix::take(&mut bytes)?)?;
        let is_growing = matches!(running, Running::Writer | Running::WriterOfOriginal(_));
        Ok(Self {
            framing: match header.layout {
                None => Box::new(version_1::Stream::new(&header, is_growing)),
                Some(layout) => Box::new(version_2::SlotOrder::new(&header, layout, is_growing)),
            },
            bytes,
            header,
            running,
            names,
            unnamed: UnnamedBlocks::default(),
            window: Vec::new(),
            decoder: WindowDecoder::new(Codec::starting_at(header.start)),
            offset: 0,
            is_verified: false,
            time: 0,
            records: 0,
            most_records: u64::MAX,
            verified: 0,
            exit: None,
            gap: None,
            ending: None,
        })
    }
}

impl<R> Reader<R> {
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Reads no further than an earlier reading did, and gives the ids that it gave.
    pub fn repeat(mut self, earlier: &Outcome) -> Result<Self> {
        let identity = |header: &Header| (header.process, header.start);
        anyhow::ensure!(
            identity(&self.header) == identity(&earlier.header),
            "it was overwritten while it was being read"
        );
        self.most_records = earlier.records;
        self.names = earlier.names.begin_again();
        Ok(self)
    }

    /// Visits the events up to `deadline`, and returns the time of the next, if there is one.
    /// Times are nanoseconds since the start of the recording.
    pub fn read_until(
        &mut self,
        deadline: u64,
        mut visit: impl FnMut(&Names, u64, Event) -> Result<()>,
    ) -> Result<Option<u64>> {
        while self.ending.is_none() && self.records < self.most_records {
            let window = std::mem::take(&mut self.window);
            let next = self.read_window(&window, deadline, &mut visit);
            self.window = window;
            if let Some(time) = next.map_err(|error| self.locate(error))? {
                return Ok(Some(time));
            }
            self.next_window().map_err(|error| self.locate(error))?;
        }
        Ok(None)
    }

    #[inline(always)]
    fn read_window(
        &mut self,
        window: &[u8],
        deadline: u64,
        visit: &mut impl FnMut(&Names, u64, Event) -> Result<()>,
    ) -> Result<Option<u64>> {
        let (start, mut has_unnamed) = (self.header.start, self.unnamed.may_exist());
        while self.records < self.most_records {
            if deadline != u64::MAX
                && let Some(next) = self.decoder.next_time(window)
                && next.saturating_sub(start) > deadline
            {
                return Ok(Some(next - start));
            }
            if !has_unnamed
                && let Some(visited) = self.decoder.visit_if_common(
                    window,
                    #[inline(always)]
                    |time, mut event| {
                        self.time = self.time.max(time.saturating_sub(start));
                        self.records += 1;
                        if let Event::Alloc { holder, .. } | Event::Free { holder, .. } = &mut event
                        {
                            *holder = self.names.translate_holder(*holder)?;
                        }
                        visit(&self.names, self.time, event)
                    },
                )
            {
                visited?;
            } else if self.visit_any(window, visit)? {
                has_unnamed = self.unnamed.may_exist();
            } else {
                break;
            }
        }
        Ok(None)
    }

    /// Visits one event of any kind. False at the end of the window.
    #[inline(never)]
    fn visit_any(
        &mut self,
        window: &[u8],
        visit: &mut dyn FnMut(&Names, u64, Event) -> Result<()>,
    ) -> Result<bool> {
        let Some(mut event) = self.decoder.decode(window) else {
            return Ok(false);
        };
        self.time = (self.time).max(self.decoder.time().saturating_sub(self.header.start));
        self.records += 1;
        if is_for_the_reader(&event) {
            self.handle(event, visit)?;
        } else if self.unnamed.may_exist()
            && let Some(pool) = self.unnamed.follow(&event)
        {
            self.visit_as_others(pool, event, visit)?;
        } else {
            self.names.translate(&mut event)?;
            visit(&self.names, self.time, event)?;
            self.names.latest_text = None;
        }
        Ok(true)
    }

    fn handle(
        &mut self,
        mut event: Event,
        visit: &mut dyn FnMut(&Names, u64, Event) -> Result<()>,
    ) -> Result<()> {
        let time = self.time;
        if let Event::HeldByOthers { .. } | Event::OthersFrom { .. } = event {
            self.names.translate(&mut event)?;
        }
        match (event, &mut self.gap) {
            // The framing has checked it.
            (Event::Checksum { .. }, _) => self.verified = self.records,
            (Event::Exit {}, _) => _ = self.exit.get_or_insert(self.records),
            (
                Event::Gap {
                    events,
                    out_of_memory,
                    pools,
                },
                None,
            ) => {
                self.gap = Some(Gap {
                    from_ns: time,
                    to_ns: time,
                    events,
                    out_of_memory,
                    pools,
                    lost_names: false,
                });
                visit(&self.names, time, event)?;
                for pool in self.names.pools() {
                    visit(&self.names, time, Event::Clear { pool })?;
                }
            }
            (Event::OthersFrom { first, pool }, Some(_)) => self.unnamed.add_run(first, pool),
            (
                Event::HeldByOthers {
                    pool,
                    bytes,
                    blocks,
                },
                Some(gap),
            ) => {
                gap.lost_names = true;
                let holder = HolderId::NONE;
                self.visit_as_others(
                    pool,
                    Event::Held {
                        holder,
                        bytes,
                        blocks,
                    },
                    visit,
                )?;
            }
            (Event::GapEnd {}, Some(gap)) => {
                gap.to_ns = time;
                visit(&self.names, time, event)?;
            }
            _ if event.defines().is_some() => {
                if let Some(news) = self.names.learn(event)? {
                    visit(&self.names, time, news)?;
                }
                if self.names.is_due_for_sweep() {
                    self.names.sweep(|names, offer| visit(names, time, offer))?;
                }
            }
            _ => return Err(Damage("a record is out of place").into()),
        }
        Ok(())
    }

    /// Visits an event whose only id is a holder's, as that of the pool's unnamed holders.
    fn visit_as_others(
        &mut self,
        pool: PoolId,
        mut event: Event,
        visit: &mut dyn FnMut(&Names, u64, Event) -> Result<()>,
    ) -> Result<()> {
        let (holder, definition) = self.names.others(pool);
        event.map_ids(|_| Some(holder.0));
        (definition.into_iter().chain([event]))
            .try_for_each(|event| visit(&self.names, self.time, event))
    }

    fn next_window(&mut self) -> Result<()> {
        if self.records == self.most_records {
            return Ok(());
        }
        if self.exit.is_some_and(|exit| exit != self.records) {
            return Err(Damage("there is more after the exit record").into());
        }
        if self.is_verified {
            self.verified = self.records;
        }
        let decoded = self.decoder.position();
        let copied_at = match self.running {
            Running::Writer => clock::now() - CLOCKS_AGREE_TO_NS,
            Running::WriterOfOriginal(time) => time - CLOCKS_AGREE_TO_NS,
            _ => u64::MAX,
        };
        match self
            .framing
            .next(&mut self.bytes, &mut self.window, decoded)?
        {
            Next::Window {
                codec,
                offset,
                is_verified,
            } => {
                self.decoder = WindowDecoder::new(codec).copied_at(copied_at);
                (self.offset, self.is_verified) = (offset, is_verified);
            }
            Next::End(ending) => {
                if ending == Ending::Exited {
                    self.verified = self.records;
                }
                self.ending = Some(ending);
                self.window = Vec::new();
            }
        }
        Ok(())
    }

    pub fn read_all(
        mut self,
        visit: impl FnMut(&Names, u64, Event) -> Result<()>,
    ) -> Result<Outcome> {
        self.read_until(u64::MAX, visit)?;
        Ok(self.finish())
    }

    pub fn finish(self) -> Outcome {
        Outcome {
            header: self.header,
            names: self.names,
            ending: self.ending.unwrap_or(Ending::CutOff),
            records: self.records,
            unverified: self.records - self.verified,
            duration_ns: self.time,
            gap: self.gap,
            died_ns: (self.header.died)
                .map(|died| self.time.max(died.saturating_sub(self.header.start))),
            running: self.running,
        }
    }

    #[cold]
    fn locate(&self, error: anyhow::Error) -> anyhow::Error {
        if !error.is::<Damage>() {
            return error;
        }
        let place = (self.offset + self.decoder.position() as u64).max(self.framing.position());
        error.context(format!(
            "the recording is damaged at or before byte {place}"
        ))
    }
}

#[inline(always)]
fn is_for_the_reader(event: &Event) -> bool {
    use Event::{Checksum, Exit, Gap, GapEnd, HeldByOthers, IdleHolder, IdlePool, OthersFrom};
    event.defines().is_some()
        || matches!(
            event,
            Checksum { .. }
                | Exit {}
                | Gap { .. }
                | GapEnd {}
                | IdleHolder { .. }
                | IdlePool { .. }
                | HeldByOthers { .. }
                | OthersFrom { .. }
        )
}

/// With an error that a user can act on.
pub fn parse_header(start: &[u8]) -> Result<Header> {
    Header::parse(start).map_err(|error| match error {
        HeaderError::Foreign => {
            let hint = match start {
                [b'{', ..] => ": it looks like JSON, and ACCMON_RECORD is what makes recordings",
                [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => ": decompress it first",
                _ => "",
            };
            anyhow!("not an accmon recording{hint}")
        }
        HeaderError::CutShort if start.is_empty() => anyhow!("the file is empty"),
        HeaderError::CutShort => anyhow!("the recording is cut off inside its header"),
        HeaderError::Damaged | HeaderError::Version(0) => {
            anyhow!("the recording is damaged in its header")
        }
        HeaderError::Version(version) => anyhow!(
            "the recording has format version {version}, and this accmon reads up to {}: \
             install a newer one",
            header::VERSION
        ),
    })
}
