//! Names for the addresses in a stack: those stored in the recording, or else from the files on disk.

mod advice;
mod frame;
mod haskell;
mod image_file;
mod procedures;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use accmon::internal::model::stack_text::{CodePlace, Shortfall, StackEntry};
use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use serde_derive::{Deserialize, Serialize};

pub use advice::{NOTHING_IN_THE_HEAP, NOTHING_REPORTED, advice};
use frame::Author;
pub use frame::{Frame, Language, Stack};
use image_file::ImageFile;

/// A frame as it is found, and stored.
#[derive(Clone, Serialize, Deserialize)]
struct Found {
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    author: Author,
}

/// All that has been learnt from files.
#[derive(Default, Serialize, Deserialize)]
struct Stored {
    /// By an image's identity, and then by offset.
    frames: BTreeMap<String, BTreeMap<u64, Vec<Found>>>,
    /// Of the modules that cost centres are in.
    authors: BTreeMap<String, Author>,
}

#[derive(Clone, Copy)]
struct ImageName<'a> {
    is_program: bool,
    identity: &'a str,
    path: &'a str,
    /// Stands for `identity` in the table of frames.
    number: usize,
}

#[derive(Default)]
struct Resolver {
    found: Stored,
    image_numbers: FxHashMap<String, usize>,
    /// The flag says that the image is lost.
    frames: FxHashMap<(usize, u64), (&'static [Frame], bool)>,
    centres: FxHashMap<(String, String), Frame>,
}

/// What it gives lives as long as the command, so that reports can keep it.
#[derive(Default)]
pub struct Symbols {
    resolver: RefCell<Resolver>,
    stacks: RefCell<FxHashMap<Box<str>, &'static Stack>>,
}

impl Symbols {
    /// Starts from what [`Self::to_stored`] gave.
    pub fn stored(bytes: &[u8]) -> Result<Self> {
        let mut symbols = Self::default();
        symbols.resolver.get_mut().found =
            serde_json::from_slice(bytes).context("the stored names are damaged")?;
        Ok(symbols)
    }

    /// The names of every address seen so far. `None` if there are none.
    pub fn to_stored(&self) -> Result<Option<Vec<u8>>> {
        let found = &self.resolver.borrow().found;
        Ok(((!found.frames.is_empty()).then(|| serde_json::to_vec(found))).transpose()?)
    }

    /// Finds the names that a stack needs, only to store them.
    pub fn learn(&self, text: &str) {
        self.resolver.borrow_mut().stack(text);
    }

    pub fn stack(&self, text: &str) -> &'static Stack {
        let mut stacks = self.stacks.borrow_mut();
        if let Some(stack) = stacks.get(text) {
            return stack;
        }
        let stack = Box::leak(Box::new(self.resolver.borrow_mut().stack(text)));
        stacks.insert(text.into(), stack);
        stack
    }
}

impl Resolver {
    fn stack(&mut self, text: &str) -> Stack {
        let (mut images, mut frames, mut centres) = (Vec::new(), Vec::new(), Vec::new());
        let (mut shortfall, mut has_lost_image) = (None, false);
        for entry in StackEntry::all_in(text) {
            let mut add = |place: CodePlace, language| {
                if let Some(&image) = images.get(place.image) {
                    let (found, is_lost) = self.frames_at(image, place.offset, language);
                    frames.extend(found);
                    has_lost_image |= is_lost;
                }
            };
            match entry {
                StackEntry::Native(place) => add(place, Language::C),
                StackEntry::Haskell(place) => add(place, Language::Haskell),
                StackEntry::Image {
                    is_program,
                    identity,
                    path,
                } => images.push(ImageName {
                    is_program,
                    identity,
                    path,
                    number: self.number_of(identity),
                }),
                StackEntry::CostCentre { name, span } => {
                    centres.extend(self.centre(name, span, &images))
                }
                StackEntry::Missing(Shortfall::Depth) => frames.push(LEFT_OUT),
                StackEntry::Missing(other) => shortfall = Some(other),
            }
        }
        drop_own_frames(&mut frames);
        // A function that is waiting for a foreign call also has a frame to return to.
        frames.dedup_by(|a, b| a.language == Language::Haskell && a == b);
        let is_profiled = centres.iter().any(|centre| centre.is_users);
        if is_profiled {
            let first = frames
                .iter()
                .position(|it| it.language == Language::Haskell);
            frames.splice(first.unwrap_or(frames.len()).., centres);
        }
        let mut stack = Stack::of(frames);
        (stack.shortfall, stack.is_profiled) = (shortfall, is_profiled);
        stack.has_lost_image = has_lost_image;
        stack
    }

    fn number_of(&mut self, identity: &str) -> usize {
        let next = self.image_numbers.len();
        (self.image_numbers.get(identity).copied())
            .unwrap_or_else(|| *self.image_numbers.entry(identity.into()).or_insert(next))
    }

    fn frames_at(
        &mut self,
        image: ImageName,
        offset: u64,
        language: Language,
    ) -> (&'static [Frame], bool) {
        let resolve = || {
            let author = image_file::author_of_image(image.path, image.is_program);
            let stored = self
                .found
                .frames
                .get(image.identity)
                .and_then(|it| it.get(&offset));
            let found = match stored {
                Some(found) => Some(found.clone()),
                // `run` may have unpacked it to a folder that is gone.
                None if author == Author::Monitor => Some(vec![Found::unknown(author)]),
                None => open(image).map(|file| {
                    let found = file.frames_at(offset, language);
                    let of_image = self.found.frames.entry(image.identity.into()).or_default();
                    of_image.insert(offset, found.clone());
                    found
                }),
            };
            let is_lost = found.is_none();
            let file_name = image.path.rsplit('/').next().unwrap_or_default();
            let frames = (found
                .unwrap_or_else(|| vec![Found::unknown(author)])
                .into_iter())
            .map(|found| found.frame(language, || format!("{file_name}+{offset:#x}")));
            (&*frames.collect::<Vec<_>>().leak(), is_lost)
        };
        *(self.frames.entry((image.number, offset))).or_insert_with(resolve)
    }

    /// `None` for the centres that GHC adds, such as `MAIN` and `CAF`.
    fn centre(&mut self, name: &str, span: &str, images: &[ImageName]) -> Option<Frame> {
        let (file, line) = haskell::start_of_span(span)?;
        let make = || {
            let module = haskell::module_of(name);
            let find = || {
                let mut files = images.iter().filter_map(|&image| open(image));
                let guess = if module == "Main" {
                    Author::User
                } else {
                    Author::Library
                };
                (files.find_map(|file| file.author_of_module(module))).unwrap_or(guess)
            };
            let found = Found {
                function: Some(name.into()),
                file: Some(file.into()),
                line: Some(line),
                author: *self.found.authors.entry(module.into()).or_insert_with(find),
            };
            found.frame(Language::Haskell, String::new)
        };
        Some(*(self.centres.entry((name.into(), span.into()))).or_insert_with(make))
    }
}

const LEFT_OUT: Frame = Frame {
    function: None,
    file: None,
    line: None,
    language: Language::C,
    is_users: false,
    author: Author::System,
    name: "(frames left out)",
};

/// A stack that a hook or a driver's callback took begins inside the monitor.
fn drop_own_frames(frames: &mut Vec<Frame>) {
    let inside =
        (frames.iter()).take_while(|it| [Author::Monitor, Author::System].contains(&it.author));
    let last = (inside
        .enumerate()
        .filter(|(_, it)| it.author == Author::Monitor))
    .last();
    frames.drain(..last.map_or(0, |(index, _)| index + 1));
}

/// Processes of one run share their files.
fn open(image: ImageName) -> Option<Rc<ImageFile>> {
    type Files = FxHashMap<(String, String), Option<Rc<ImageFile>>>;
    thread_local!(static FILES: RefCell<Files> = RefCell::default());
    let open = || ImageFile::open(image.path, image.identity, image.is_program).map(Rc::new);
    let key = (image.identity.into(), image.path.into());
    FILES.with_borrow_mut(|files| files.entry(key).or_insert_with(open).clone())
}

impl Found {
    fn unknown(author: Author) -> Self {
        Self {
            function: None,
            file: None,
            line: None,
            author,
        }
    }

    fn frame(self, language: Language, address: impl FnOnce() -> String) -> Frame {
        let keep = |text: String| &*text.leak();
        let (function, file) = (self.function.map(keep), self.file.map(keep));
        let place = || match file.zip(self.line) {
            Some((file, line)) => keep(format!("{file}:{line}")),
            None => keep(address()),
        };
        Frame {
            function,
            file,
            line: self.line,
            language,
            is_users: self.author == Author::User,
            author: self.author,
            name: function.unwrap_or_else(place),
        }
    }
}
