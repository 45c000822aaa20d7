//! Writes records into a mapped window of the file, so that each is in the kernel's hands as soon
//! as it is written, with no system call, buffer or thread.

use std::io;
use std::path::Path;

use super::codec::{Codec, MAX_PLAIN_RECORD};
use super::file::RecordingFile;
use super::header::{self, Header, Stop};
use crate::model::{Counters, Event};
use crate::os::bus_error::{self, Range};
use crate::os::memory::{Pages, page_size};
use crate::os::output::{Cause, say};
use crate::os::{SavedErrno, clock};

/// For the numbers of one more record, and then the counters, the checksum and the exit record.
const KEPT_FREE: usize = 4 * MAX_PLAIN_RECORD;
/// Larger steps are cheaper for each event, but make one hook pause for longer.
const LARGEST_STEP: u64 = 2 << 20;
const SMALLEST_STEP: u64 = 1 << 16;

pub struct Recorder {
    file: RecordingFile,
    header: Pages<u8>,
    window: Pages<u8>,
    window_offset: u64,
    /// Where in the window the next record goes.
    position: usize,
    /// While `position` plus its text is below this, a record fits. 0 once the recording has ended.
    roomy_below: usize,
    /// Where in the window the bytes that no checksum covers yet begin.
    unchecked_from: usize,
    codec: Codec,
    limit: u64,
    ended: bool,
    stop: Option<Stop>,
    dropped: u64,
}

impl Recorder {
    pub const SMALLEST_LIMIT: u64 = 1024;

    /// `limit` is the most that the file may hold, and at least `SMALLEST_LIMIT`.
    pub fn create(path: &Path, limit: u64) -> io::Result<Self> {
        let mut file = RecordingFile::create(path)?;
        file.extend(Self::SMALLEST_LIMIT)?;
        let header = Header {
            process: std::process::id(),
            parent: std::os::unix::process::parent_id(),
            start: clock::now(),
            unix_start: clock::unix_now(),
            dropped: 0,
            stop: None,
        };
        let mut recorder = Self {
            header: file.map(0, header::SIZE as u64)?,
            window: file.map(0, file.length())?,
            file,
            window_offset: 0,
            position: header::SIZE,
            roomy_below: Self::SMALLEST_LIMIT as usize - KEPT_FREE,
            unchecked_from: header::SIZE,
            codec: Codec::starting_at(header.start),
            limit,
            ended: false,
            stop: None,
            dropped: 0,
        };
        bus_error::protect(Range::Header, &recorder.header);
        bus_error::protect(Range::Window, &recorder.window);
        recorder.header.copy_from_slice(&header.to_bytes());
        Ok(recorder)
    }

    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    #[inline(always)]
    pub fn write(&mut self, time: u64, event: Event) {
        if self.position + event.text_length() < self.roomy_below {
            self.append(time, event);
        } else {
            self.write_near_the_end(time, event);
        }
    }

    #[inline(always)]
    fn append(&mut self, time: u64, event: Event) {
        self.position += (self.codec).encode(time, event, &mut self.window[self.position..]);
    }

    /// For records that may use the closing room.
    #[inline(never)]
    fn append_closing(&mut self, event: Event) {
        self.append(self.codec.time(), event);
    }

    #[cold]
    #[inline(never)]
    fn write_near_the_end(&mut self, time: u64, event: Event) {
        let _errno = SavedErrno::save();
        if !self.ended {
            match self.make_room(event.text_length()) {
                Ok(()) => return self.append(time, event),
                Err(stop) => (self.ended, self.stop, self.roomy_below) = (true, Some(stop), 0),
            }
        }
        // Definitions and thread changes only serve other events.
        if !event.is_bookkeeping() {
            self.dropped += 1;
        }
        header::store_losses(&mut self.header, self.stop, self.dropped);
    }

    fn make_room(&mut self, text_length: usize) -> Result<(), Stop> {
        if self.was_truncated() {
            say(format_args!(
                "ACCMON_RECORD stopped: the file was truncated or its disk failed; further events are counted as dropped"
            ));
            return Err(Stop::WriteError);
        }
        match self.move_window() {
            _ if self.position + text_length < self.roomy_below => Ok(()),
            Ok(()) => {
                say(format_args!(
                    "ACCMON_RECORD stopped at its limit of {} bytes (ACCMON_RECORD_LIMIT); \
                     further events are counted as dropped",
                    self.limit
                ));
                Err(Stop::SizeLimit)
            }
            Err(error) => {
                say(format_args!(
                    "ACCMON_RECORD stopped: {}; further events are counted as dropped",
                    Cause(&error)
                ));
                Err(Stop::WriteError)
            }
        }
    }

    fn was_truncated(&self) -> bool {
        bus_error::has_struck() || self.file.has_shrunk()
    }

    /// Moves on to as much new space as can be had, even if it returns an error.
    fn move_window(&mut self) -> io::Result<()> {
        let mapped_end = self.window_offset + self.window.len() as u64;
        let step = mapped_end.clamp(SMALLEST_STEP, LARGEST_STEP);
        let end = (mapped_end + step) / SMALLEST_STEP * SMALLEST_STEP;
        let extended = self.file.extend(end.min(self.limit));
        if self.file.length() > mapped_end {
            let written = self.window_offset + self.position as u64;
            let offset = written - written % page_size() as u64;
            let mut window = self.file.map(offset, self.file.length())?;
            window.prefault();
            let crc = self.unchecked_crc();
            (self.window, self.window_offset) = (window, offset);
            bus_error::protect(Range::Window, &self.window);
            self.position = (written - offset) as usize;
            self.roomy_below = (self.window.len()).saturating_sub(KEPT_FREE);
            self.append_checksum(crc);
        }
        extended
    }

    fn unchecked_crc(&self) -> u32 {
        crc32fast::hash(&self.window[self.unchecked_from..self.position])
    }

    fn append_checksum(&mut self, crc: u32) {
        self.unchecked_from = self.position;
        self.append_closing(Event::Checksum { crc });
    }

    /// Ends the file as that of a process that exited normally. Later events count as dropped.
    pub fn finish(&mut self, time: u64, counters: &Counters) {
        (self.ended, self.roomy_below) = (true, 0);
        for (counter, value) in counters.iter() {
            self.append(time, Event::CounterIs { counter, value });
        }
        self.append_checksum(self.unchecked_crc());
        self.append_closing(Event::Exit {});
        // Padding that cannot be cut off is harmless to readers.
        if !self.was_truncated() {
            _ = self
                .file
                .truncate(self.window_offset + self.position as u64);
        } else if self.stop.is_none() {
            say(format_args!(
                "ACCMON_RECORD is lost: the file was truncated or its disk failed"
            ));
        }
        if self.dropped > 0 {
            say(format_args!("ACCMON_RECORD lacks {} events", self.dropped));
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        bus_error::forget();
    }
}
