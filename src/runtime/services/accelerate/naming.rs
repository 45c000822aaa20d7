//! Names an array as it is made: by its label if it has one, and by line, element type and size.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::ledger::Origin;
use crate::model::text::{Decoded, format_into};
use crate::model::{Anomaly, Site, SiteId, TextId, limits};
use crate::os::c_text::CText;
use crate::runtime::boundary::with_monitor;
use crate::runtime::monitor::hooks;
use crate::runtime::note_unseen;

const LINE_BITS: u32 = 20;
const RUN_BITS: u32 = 32 - LINE_BITS;
const _: () = assert!(limits::SITES < 1 << LINE_BITS);

/// Past this many types and sizes, a line's arrays are named without their size.
const KINDS_A_LINE: usize = 64;
/// Arrays of one kind are numbered within a run, up to this; a loop's later ones share the last.
const ORDINALS: usize = 8;

/// What names the arrays that a thread makes: a label, a line, and which run of that line it is.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct RunScope(pub u64);

impl RunScope {
    fn new(label: TextId, line: u32, run: u32) -> Self {
        Self(u64::from(label.0) << 32 | u64::from(line << RUN_BITS | run & ((1 << RUN_BITS) - 1)))
    }

    fn label(self) -> TextId {
        TextId((self.0 >> 32) as u32)
    }

    fn line(self) -> u32 {
        self.0 as u32 >> RUN_BITS
    }
}

struct Line {
    place: Site,
    site: SiteId,
    runs: u32,
    kinds: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ArrayKind {
    line: u32,
    /// The address of its name, which is a literal.
    element: usize,
    /// 0 unless elements are short vectors.
    lanes: u32,
    count: Option<u64>,
}

/// An array's description, as a label, and as a note on its line for when the user has labelled it.
#[derive(Clone, Copy)]
struct Description {
    label: TextId,
    site: SiteId,
}

#[derive(Default)]
struct Descriptions {
    by_ordinal: [Option<Description>; ORDINALS],
    last_scope: RunScope,
    last_ordinal: usize,
}

pub struct Naming {
    /// Line 0 is none, and line 1 comes first here.
    lines: Vec<Line>,
    line_numbers: FxHashMap<(TextId, u32), u32>,
    kinds: FxHashMap<ArrayKind, Descriptions>,
    kinds_without_line: usize,
    scopes: FxHashMap<u64, RunScope>,
}

fn has_room<K: Eq + Hash, V>(map: &mut FxHashMap<K, V>, limit: usize) -> bool {
    let has_room = map.len() < limit && map.try_reserve(1).is_ok();
    if !has_room {
        note_unseen(Anomaly::OverLimit);
    }
    has_room
}

impl Naming {
    pub(super) const fn new() -> Self {
        Self {
            lines: Vec::new(),
            line_numbers: FxHashMap::with_hasher(FxBuildHasher),
            kinds: FxHashMap::with_hasher(FxBuildHasher),
            kinds_without_line: 0,
            scopes: FxHashMap::with_hasher(FxBuildHasher),
        }
    }

    /// The number of a line of the user's, or 0 if it cannot be kept.
    pub fn line(&mut self, file: &[u8], line: u32) -> u32 {
        with_monitor(|monitor| {
            let place = Site {
                file: monitor.intern(file),
                line,
                ..Site::default()
            };
            if let Some(&known) = self.line_numbers.get(&(place.file, line)) {
                return known;
            }
            if !has_room(&mut self.line_numbers, limits::SITES)
                || self.lines.try_reserve(1).is_err()
            {
                return 0;
            }
            self.lines.push(Line {
                place,
                site: monitor.site_handle(place),
                runs: 0,
                kinds: 0,
            });
            self.line_numbers
                .insert((place.file, line), self.lines.len() as u32);
            self.lines.len() as u32
        })
    }

    pub fn has_named_any(&self) -> bool {
        !self.kinds.is_empty()
    }

    fn line_of(&mut self, number: u32) -> Option<&mut Line> {
        self.lines.get_mut((number as usize).wrapping_sub(1))
    }

    /// For handing on to another thread.
    pub fn scope(&self, task: u64) -> RunScope {
        let outside_any_run = || RunScope::new(hooks::task_origin(task).label, 0, 0);
        self.scopes
            .get(&task)
            .copied()
            .unwrap_or_else(outside_any_run)
    }

    /// Begins a run of `line`, and returns the scope to put back. A call that Accelerate makes itself
    /// has line 0, and stays in its caller's run.
    pub fn enter(&mut self, task: u64, line: u32) -> RunScope {
        let outer = self.scopes.get(&task).copied().unwrap_or_default();
        let Some(entered) = self.line_of(line) else {
            return outer;
        };
        entered.runs = entered.runs.wrapping_add(1);
        let label = Some(hooks::task_origin(task).label).filter(|&own| own != TextId::NONE);
        let scope = RunScope::new(label.unwrap_or(outer.label()), line, entered.runs);
        self.switch(task, scope)
    }

    /// Returns the scope that it replaces.
    pub fn switch(&mut self, task: u64, scope: RunScope) -> RunScope {
        let old = if scope == RunScope::default() {
            self.scopes.remove(&task)
        } else if let Some(current) = self.scopes.get_mut(&task) {
            Some(std::mem::replace(current, scope))
        } else if has_room(&mut self.scopes, limits::LABELLED_TASKS) {
            self.scopes.insert(task, scope)
        } else {
            None
        };
        old.unwrap_or_default()
    }

    /// For the kernels and copies that run in `scope`.
    pub fn origin_of(&mut self, scope: RunScope) -> Origin {
        let site = self
            .line_of(scope.line())
            .map_or(SiteId::NONE, |line| line.site);
        Origin {
            label: scope.label(),
            site,
            ..Origin::default()
        }
    }

    /// Names the array that `task` is making. `count` is of scalars, and `None` if it is not known.
    pub fn name(&mut self, task: u64, element: CText, lanes: u32, count: Option<u64>) -> Origin {
        let (scope, mut origin) = match self.scopes.get(&task) {
            Some(&scope) => (
                scope,
                Origin {
                    label: scope.label(),
                    ..Origin::default()
                },
            ),
            None => (RunScope::default(), hooks::task_origin(task)),
        };
        let kind = ArrayKind {
            line: scope.line(),
            element: element.address(),
            lanes,
            count,
        };
        let description = self.describe(kind, element, scope);
        if let Some(line) = self.line_of(kind.line) {
            origin.site = line.site;
        }
        match description {
            Some(description) if origin.label == TextId::NONE => origin.label = description.label,
            Some(description) if kind.line != 0 => origin.site = description.site,
            _ => {}
        }
        origin
    }

    fn describe(
        &mut self,
        mut kind: ArrayKind,
        element: CText,
        scope: RunScope,
    ) -> Option<Description> {
        let (place, kinds) = match self.lines.get_mut((kind.line as usize).wrapping_sub(1)) {
            Some(line) => (line.place, &mut line.kinds),
            None => (Site::default(), &mut self.kinds_without_line),
        };
        if *kinds >= KINDS_A_LINE && !self.kinds.contains_key(&kind) {
            kind.count = None;
        }
        let is_full = self.kinds.len() >= limits::SITES || self.kinds.try_reserve(1).is_err();
        let known = match self.kinds.entry(kind) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(_) if is_full => {
                note_unseen(Anomaly::OverLimit);
                return None;
            }
            Entry::Vacant(new) => {
                *kinds += 1;
                new.insert(Descriptions::default())
            }
        };
        let is_same_run = kind.line != 0 && known.last_scope == scope;
        let ordinal = if is_same_run {
            (known.last_ordinal + 1).min(ORDINALS - 1)
        } else {
            0
        };
        (known.last_scope, known.last_ordinal) = (scope, ordinal);
        Some(
            *known.by_ordinal[ordinal].get_or_insert_with(|| intern(kind, element, ordinal, place)),
        )
    }
}

/// Such as `Float[1000]`, `Vec4 Int[*]` or `Double[16] #2`.
#[cold]
fn intern(kind: ArrayKind, element: CText, ordinal: usize, place: Site) -> Description {
    let (mut vector, mut count, mut number, mut text) = ([0; 16], [0; 20], [0; 8], [0; 128]);
    let vector = match kind.lanes {
        0 => "",
        lanes => format_into(&mut vector, format_args!("Vec{lanes} ")),
    };
    let count = match kind.count {
        Some(scalars) => format_into(
            &mut count,
            format_args!("{}", scalars / u64::from(kind.lanes.max(1))),
        ),
        None => "*",
    };
    let number = match ordinal + 1 {
        1 => "",
        ORDINALS => format_into(&mut number, format_args!(" #{ORDINALS}+")),
        nth => format_into(&mut number, format_args!(" #{nth}")),
    };
    let element = Decoded(element.prefix(64));
    let text = format_into(
        &mut text,
        format_args!("{vector}{element}[{count}]{number}"),
    );
    let (label, site) = with_monitor(|monitor| {
        let label = monitor.intern(text.as_bytes());
        (
            label,
            monitor.site_handle(Site {
                function: label,
                ..place
            }),
        )
    });
    Description { label, site }
}
