//! Recordings whose processes may still run.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use accmon::internal::os::clock;
use accmon::internal::views::recording::header::{self, Header};
use accmon::internal::views::recording::layout::{Content, Layout, SlotHeader};

use super::Running;

/// A busy process could fill a smaller file while it is being read.
const ALWAYS_COPIED: u64 = 256 << 20;
const ATTEMPTS: usize = 20;

pub fn who_runs(file: &File) -> Running {
    // SAFETY: the descriptor is open.
    let lock = |operation| unsafe { libc::flock(file.as_raw_fd(), operation) } == 0;
    // The runtime holds this lock for as long as it records.
    if lock(libc::LOCK_SH | libc::LOCK_NB) {
        lock(libc::LOCK_UN);
    } else if io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock {
        return Running::Writer;
    }
    match Header::of_file(file).is_some_and(|header| header.family_is_running(file)) {
        true => Running::ForkedChild,
        false => Running::Nobody,
    }
}

/// Notes when the file's process died, unless it runs, exited normally or has been noted.
pub fn stamp_death(path: &Path, time: u64) -> io::Result<()> {
    let file = File::open(path)?;
    let wants_stamp =
        |header: Header| header.layout.is_some() && !header.has_exited && header.died.is_none();
    if who_runs(&file) != Running::Writer && Header::of_file(&file).is_some_and(wants_stamp) {
        let file = OpenOptions::new().write(true).open(path)?;
        file.write_all_at(&time.to_le_bytes(), header::DIED_AT as u64)?;
    }
    Ok(())
}

/// The file, or a copy of it if its writer may overwrite slots while they are being read.
pub fn steady(file: File) -> io::Result<(File, Running)> {
    let running = who_runs(&file);
    let Some(Header {
        layout: Some(layout),
        newest,
        ..
    }) = Header::of_file(&file).filter(|_| running == Running::Writer)
    else {
        return Ok((file, running));
    };
    let unused = u64::from(layout.slots).saturating_sub(newest);
    if unused > u64::from(layout.slots / 2) && unused * u64::from(layout.slot_bytes) > ALWAYS_COPIED
    {
        return Ok((file, running));
    }
    let copy = tempfile::tempfile()?;
    let mut copied_at = 0;
    for _ in 0..ATTEMPTS {
        copy.set_len(0)?;
        copied_at = clock::now();
        if try_copy(&file, &copy, layout)? {
            break;
        }
    }
    Ok((copy, Running::WriterOfOriginal(copied_at)))
}

/// Copies from the newest slot back until the writer is met. Returns whether that is enough.
fn try_copy(file: &File, copy: &File, layout: Layout) -> io::Result<bool> {
    let header = Header::of_file(file).ok_or(io::ErrorKind::InvalidData)?;
    copy.write_all_at(&header.to_bytes(), 0)?;
    let mut buffer = vec![0; layout.slot_bytes as usize];
    let mut copy_slot = |number: u64| {
        let place = layout.place(number);
        let length = file.read_at(
            &mut buffer[..(place.end - place.start) as usize],
            place.start,
        )?;
        let newest = Header::of_file(file)
            .ok_or(io::ErrorKind::InvalidData)?
            .newest;
        if (layout.kept.into()..layout.oldest(newest)).contains(&number) {
            return Ok(None);
        }
        copy.write_all_at(&buffer[..length], place.start)?;
        io::Result::Ok(SlotHeader::parse(&buffer[..length]))
    };
    let oldest = layout.oldest(header.newest);
    let (mut summarised_to, mut has_summary, mut has_all) =
        (None, false, oldest == u64::from(layout.kept));
    for number in (oldest..=header.newest).rev() {
        let Some(slot) = copy_slot(number)? else {
            has_all = false;
            break;
        };
        if let Content::Summary {
            resumes,
            is_last: true,
            ..
        } = slot.content
        {
            summarised_to = Some(resumes);
        }
        has_summary |= summarised_to == Some(number);
    }
    for number in 0..=header.newest.min(u64::from(layout.kept) - 1) {
        copy_slot(number)?;
    }
    Ok(has_all || has_summary && oldest > u64::from(layout.kept))
}
