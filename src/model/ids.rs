//! Small numbers that stand for names. Each kind counts up from 1, and 0 means none.

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub const NONE: Self = Self(0);

            /// The position in a list of definitions. For `NONE` it is past the end of any list.
            #[inline(always)]
            pub fn index(self) -> usize {
                (self.0 as usize).wrapping_sub(1)
            }

            pub fn at(index: usize) -> Self {
                Self(index as u32 + 1)
            }
        }
    )*};
}

ids! {
    /// An interned string.
    TextId,
    PoolId,
    SiteId,
    /// A pool, a label and a call site together: the owner of a block.
    HolderId
}

/// A place in the user's source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    /// What a zone that begins here is called.
    pub name: TextId,
    pub function: TextId,
    pub file: TextId,
    pub line: u32,
    pub colour: u32,
}

impl Site {
    pub fn texts(&self) -> [TextId; 3] {
        [self.name, self.function, self.file]
    }
}
