//! Clocks that count what a program does, so that neither idle time nor a loaded machine matters.

/// Blocks that went one way.
#[derive(Clone, Copy, Default)]
pub struct Flow {
    pub blocks: f64,
    pub bytes: f64,
    squares: f64,
}

impl Flow {
    #[inline(always)]
    fn add(&mut self, bytes: i64, blocks: i64) {
        let (bytes, blocks) = (bytes as f64, blocks as f64);
        self.blocks += blocks;
        self.bytes += bytes;
        self.squares += match blocks {
            ..=1.0 => bytes * bytes,
            _ => bytes * bytes / blocks,
        };
    }

    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            blocks: self.blocks - earlier.blocks,
            bytes: self.bytes - earlier.bytes,
            squares: self.squares - earlier.squares,
        }
    }

    /// How many blocks there are, if those far below the typical size do not count.
    pub fn large_blocks(&self) -> f64 {
        self.bytes / self.typical_bytes().max(1.0)
    }

    /// The mean size of the block that a byte was in. A crowd of tiny blocks barely moves it.
    pub fn typical_bytes(&self) -> f64 {
        self.squares / self.bytes.max(1.0)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Work {
    pub allocated: Flow,
    pub freed: Flow,
    /// How often the program has turned from freeing to allocating.
    pub rounds: u64,
    is_freeing: bool,
}

impl Work {
    #[inline(always)]
    pub fn allocate(&mut self, bytes: i64) {
        self.rounds += u64::from(std::mem::take(&mut self.is_freeing));
        self.allocated.add(bytes, 1);
    }

    #[inline(always)]
    pub fn free(&mut self, bytes: i64, blocks: i64) {
        self.is_freeing = true;
        self.freed.add(bytes, blocks);
    }
}

/// One moment, on every clock.
#[derive(Clone, Copy, Default)]
pub struct WorkStamp {
    pub time: u64,
    pub pool: Work,
    pub process: Work,
    /// Kernels, zones, marks and frames: work that allocates nothing.
    pub activities: u64,
    /// Waits between allocations. A busy machine causes a few long ones, and a paced program many.
    pub pauses: u64,
}

/// Whose work a level is measured against.
#[derive(Clone, Copy)]
pub enum Scope {
    Pool,
    Process,
}

impl WorkStamp {
    pub fn work(&self, scope: Scope) -> &Work {
        match scope {
            Scope::Pool => &self.pool,
            Scope::Process => &self.process,
        }
    }
}
