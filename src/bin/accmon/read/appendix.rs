//! Bytes that are added after a recording's records once its writer has gone.

use std::fs::OpenOptions;
use std::io::{Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;

use accmon::internal::views::recording::header;
use anyhow::{Result, ensure};

use super::framing::Bytes;
use super::{Running, who_runs};

const MAGIC: [u8; 8] = *b"\x89ACCAPP\n";
/// The length, the CRC-32 and the magic bytes.
const FOOTER: usize = 16;

/// Returns the appendix, which is empty if there is none, and makes `bytes` end before it.
pub(super) fn take<R: Read + Seek>(bytes: &mut Bytes<R>) -> Result<Vec<u8>> {
    let (mut footer, mut appendix) = (Vec::new(), Vec::new());
    let end = bytes.end.saturating_sub(FOOTER as u64);
    bytes.append_to(&mut footer, end, FOOTER)?;
    if let ([length, crc, ..], true) = (footer.as_chunks().0, footer.ends_with(&MAGIC)) {
        let length = u32::from_le_bytes(*length);
        let start = end.checked_sub(length.into());
        if let Some(start) = start.filter(|&start| start >= header::VERSION_1_SIZE as u64) {
            bytes.append_to(&mut appendix, start, length as usize)?;
            ensure!(
                crc32fast::hash(&appendix).to_le_bytes() == *crc,
                "the recording is damaged in its appendix"
            );
            bytes.end = start;
        }
    }
    Ok(appendix)
}

/// Replaces any earlier appendix.
pub fn append(path: &Path, appendix: &[u8]) -> Result<()> {
    let file = OpenOptions::new().read(true).write(true).open(path)?;
    ensure!(
        who_runs(&file) != Running::Writer,
        "it is still being written"
    );
    let mut bytes = Bytes::new(&file)?;
    take(&mut bytes)?;
    let length = u32::try_from(appendix.len())?.to_le_bytes();
    let crc = crc32fast::hash(appendix).to_le_bytes();
    file.set_len(bytes.end)?;
    let written = file.write_all_at(&[appendix, &length, &crc, &MAGIC].concat(), bytes.end);
    if written.is_err() {
        file.set_len(bytes.end)?;
    }
    Ok(written?)
}
