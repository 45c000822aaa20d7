//! The container of a capture file, and a cursor over what it holds.

use std::io::{Error, ErrorKind, Result};
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

const MAGIC_AND_ZSTD: &[u8] = b"tr\xfdP\x01";
const CHUNK_BYTES: usize = 64 * 1024;

pub fn invalid(cause: &str) -> Error {
    Error::new(ErrorKind::InvalidData, cause)
}

/// The file is a series of chunks, dealt in turn to several zstd streams.
pub fn decompress(file: &[u8]) -> Result<Vec<u8>> {
    let body = file.strip_prefix(MAGIC_AND_ZSTD);
    let mut input = Input::new(body.ok_or_else(|| invalid("not a zstd-compressed Tracy capture"))?);
    let mut streams = (0..input.u8()?)
        .map(|_| Decoder::new())
        .collect::<Result<Vec<_>>>()?;
    let mut contents = Vec::new();
    let mut plain = vec![0; CHUNK_BYTES];
    for turn in (0..streams.len()).cycle() {
        if input.rest.is_empty() {
            break;
        }
        let length = input.u32()? as usize;
        let mut packed = InBuffer::around(input.bytes(length)?);
        while packed.pos() < length {
            let mut output = OutBuffer::around(&mut plain[..]);
            streams[turn].run(&mut packed, &mut output)?;
            contents.extend_from_slice(output.as_slice());
        }
    }
    Ok(contents)
}

/// Reads packed little-endian fields.
pub struct Input<'a> {
    rest: &'a [u8],
}

macro_rules! numbers {
    ($($kind:ident)*) => {$(
        pub fn $kind(&mut self) -> Result<$kind> {
            Ok($kind::from_le_bytes(self.bytes(size_of::<$kind>())?.try_into().unwrap()))
        }
    )*};
}

impl<'a> Input<'a> {
    pub fn new(rest: &'a [u8]) -> Self {
        Input { rest }
    }

    numbers!(u8 u16 i16 u32 u64 i64 f64);

    pub fn bytes(&mut self, length: usize) -> Result<&'a [u8]> {
        let split = self.rest.split_at_checked(length);
        let (taken, rest) = split.ok_or_else(|| invalid("the capture is cut off"))?;
        self.rest = rest;
        Ok(taken)
    }

    pub fn skip(&mut self, length: usize) -> Result<()> {
        self.bytes(length).map(drop)
    }

    pub fn u24(&mut self) -> Result<u32> {
        Ok(u32::from(self.u16()?) | u32::from(self.u8()?) << 16)
    }

    /// A time that is stored as its distance from the one before.
    pub fn time(&mut self, clock: &mut i64) -> Result<i64> {
        *clock = clock.wrapping_add(self.i64()?);
        Ok(*clock)
    }

    pub fn text(&mut self) -> Result<String> {
        let length = self.u64()? as usize;
        Ok(String::from_utf8_lossy(self.bytes(length)?).into_owned())
    }

    /// A count, and then that many items.
    pub fn list<T, C: FromIterator<T>>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<C> {
        (0..self.u64()?).map(|_| item(self)).collect()
    }

    /// [`Input::list`] for items that give nothing back.
    pub fn each(&mut self, item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.list(item)
    }

    pub fn skip_list(&mut self, item_bytes: usize) -> Result<()> {
        let count = self.u64()? as usize;
        self.skip(count.saturating_mul(item_bytes))
    }
}
