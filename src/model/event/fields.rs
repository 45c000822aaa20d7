//! The kinds of field that an event can have, as numbers, addresses and text.

use super::{Address, FrameEdge, GpuWorkKind, Id};
use crate::model::{Anomaly, Counter, HolderId, PoolId, SiteId, TextId};

pub trait FieldWriter {
    fn number(&mut self, number: u64);
    fn address(&mut self, address: Address);
    fn text(&mut self, text: &str);
}

/// Each method gives `None` if the field is malformed or cut short.
pub trait FieldReader<'a> {
    fn number(&mut self) -> Option<u64>;
    fn address(&mut self) -> Option<Address>;
    fn text(&mut self) -> Option<&'a str>;
}

pub(super) trait Field<'a>: Sized {
    fn write(self, to: &mut impl FieldWriter);
    fn read(from: &mut impl FieldReader<'a>) -> Option<Self>;

    #[inline(always)]
    fn text_length(self) -> usize {
        0
    }

    #[inline(always)]
    fn cut_text(&mut self, _longest: usize) {}

    #[inline(always)]
    fn map_id(&mut self, _map: &mut impl FnMut(Id) -> Option<u32>) -> Option<()> {
        Some(())
    }
}

macro_rules! number_fields {
    ($($type:ty: |$value:ident| $write:expr, |$number:ident| $read:expr;)*) => {$(
        impl<'a> Field<'a> for $type {
            #[inline(always)]
            fn write(self, to: &mut impl FieldWriter) {
                let $value = self;
                to.number($write);
            }

            #[inline(always)]
            fn read(from: &mut impl FieldReader<'a>) -> Option<Self> {
                let $number = from.number()?;
                $read
            }
        }
    )*};
}

#[inline(always)]
fn nth<T: Copy>(list: &[T], index: u64) -> Option<T> {
    list.get(usize::try_from(index).ok()?).copied()
}

number_fields! {
    u64: |value| value, |n| Some(n);
    u32: |value| value.into(), |n| n.try_into().ok();
    i64: |value| value as u64, |n| Some(n as i64);
    bool: |value| value.into(), |n| nth(&[false, true], n);
    // Reversed, because round numbers end in zero bytes.
    f64: |value| value.to_bits().swap_bytes(), |n| Some(f64::from_bits(n.swap_bytes()));
    Counter: |kind| kind as u64, |n| nth(&Self::ALL, n);
    Anomaly: |kind| kind as u64, |n| nth(&Self::ALL, n);
    Option<Counter>: |kind| kind.map_or(0, |kind| kind as u64 + 1),
        |n| if n == 0 { Some(None) } else { nth(&Counter::ALL, n - 1).map(Some) };
    FrameEdge: |edge| edge as u64, |n| nth(&[Self::Boundary, Self::Start, Self::End], n);
    GpuWorkKind: |kind| kind as u64,
        |n| nth(&[Self::Kernel, Self::Copy, Self::Graph, Self::Bracket], n);
}

macro_rules! id_fields {
    ($($kind:ident $type:ty),*) => {$(
        impl<'a> Field<'a> for $type {
            #[inline(always)]
            fn write(self, to: &mut impl FieldWriter) {
                self.0.write(to);
            }

            #[inline(always)]
            fn read(from: &mut impl FieldReader<'a>) -> Option<Self> {
                u32::read(from).map(Self)
            }

            #[inline(always)]
            fn map_id(&mut self, map: &mut impl FnMut(Id) -> Option<u32>) -> Option<()> {
                self.0 = map(Id::$kind(*self))?;
                Some(())
            }
        }
    )*};
}

id_fields!(Text TextId, Pool PoolId, Site SiteId, Holder HolderId);

impl<'a> Field<'a> for Address {
    #[inline(always)]
    fn write(self, to: &mut impl FieldWriter) {
        to.address(self);
    }

    #[inline(always)]
    fn read(from: &mut impl FieldReader<'a>) -> Option<Self> {
        from.address()
    }
}

impl<'a> Field<'a> for &'a str {
    fn write(self, to: &mut impl FieldWriter) {
        to.text(self);
    }

    fn read(from: &mut impl FieldReader<'a>) -> Option<Self> {
        from.text()
    }

    fn text_length(self) -> usize {
        self.len()
    }

    fn cut_text(&mut self, longest: usize) {
        let mut starts = (0..=longest).rev().filter_map(|length| self.get(..length));
        *self = starts.next().unwrap_or_default();
    }
}
