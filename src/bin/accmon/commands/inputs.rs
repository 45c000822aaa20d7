//! The files named on the command line, which may be read more than once.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use accmon::internal::model::text::Printable;
use accmon::internal::views::recording::header;
use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use crate::analysis::Analysis;
use crate::read::{self, Reader, Running};

/// Smaller files are read before a bar could be seen.
const PROGRESS_FROM_BYTES: u64 = 16 << 20;

pub type FileReader<'a> = Reader<Progressing<'a>>;

/// A file whose reads move a bar that other files may share, and whose seeks do not.
pub struct Progressing<'a>(&'a File, ProgressBar);

impl Read for Progressing<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (self.0.read(buffer)).inspect(|&length| self.1.inc(length as u64))
    }
}

impl Seek for Progressing<'_> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

pub struct Input {
    pub name: String,
    file: File,
    identity: (u64, u64),
    running: Running,
}

pub struct Inputs(Vec<Input>);

impl Input {
    /// `-` is stdin.
    pub fn open(path: &Path) -> Result<Self> {
        let name = Printable(&path.to_string_lossy()).to_string();
        let open = || {
            let file = match path == Path::new("-") {
                true => io::stdin().as_fd().try_clone_to_owned()?.into(),
                false => File::open(path)?,
            };
            let metadata = file.metadata()?;
            ensure!(
                !metadata.is_dir(),
                "this is a directory: name the recordings in it"
            );
            let file = if metadata.is_file() {
                file
            } else {
                spool(file)?
            };
            let (file, running) = read::steady(file).context("cannot keep a temporary copy")?;
            let (name, identity) = (name.clone(), (metadata.dev(), metadata.ino()));
            Ok(Self {
                name,
                running,
                file,
                identity,
            })
        };
        open().with_context(|| name.clone())
    }

    /// From the start, with a progress bar of its own.
    pub fn reader(&self) -> Result<FileReader<'_>> {
        self.reader_with(&progress_bar(self.length()))
    }

    fn reader_with(&self, progress: &ProgressBar) -> Result<FileReader<'_>> {
        Reader::new(Progressing(&self.file, progress.clone()), self.running)
            .with_context(|| self.name.clone())
    }

    fn length(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }
}

impl Inputs {
    /// A file that is named twice is read once.
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        allow_many_open_files();
        let mut inputs: Vec<Input> = Vec::new();
        for path in paths {
            let input = Input::open(path)?;
            if inputs
                .iter()
                .all(|earlier| earlier.identity != input.identity)
            {
                inputs.push(input);
            }
        }
        Ok(Self(inputs))
    }

    pub fn only(&self) -> Option<&Input> {
        self.0.first().filter(|_| self.0.len() == 1)
    }

    pub fn analyse(&self) -> Result<Analysis> {
        let progress = progress_bar(self.0.iter().map(Input::length).sum());
        let readers =
            (self.0.iter()).map(|input| Ok((input.name.clone(), input.reader_with(&progress)?)));
        let mut analysis = Analysis::of(readers.collect::<Result<_>>()?)?;
        drop(progress);
        analysis.inspect(|analysis, index| self.reread(analysis, index))?;
        Ok(analysis)
    }

    /// The same events that the analysis saw in its recording number `index`.
    pub fn reread(&self, analysis: &Analysis, index: usize) -> Result<FileReader<'_>> {
        let (input, earlier) = (&self.0[index], &analysis.recordings[index].outcome);
        input
            .reader()?
            .repeat(earlier)
            .with_context(|| input.name.clone())
    }

    /// Passes an output path, unless writing to it would destroy one of these files.
    pub fn spare<'a>(&self, path: &'a Path) -> Result<&'a Path> {
        let identity = path
            .metadata()
            .ok()
            .map(|metadata| (metadata.dev(), metadata.ino()));
        let is_input = self.0.iter().any(|input| Some(input.identity) == identity);
        ensure!(
            !is_input,
            "{path:?} is the recording itself: write to another file"
        );
        Ok(path)
    }
}

/// Copies a pipe to a file, once it is known to hold a recording.
fn spool(mut pipe: File) -> Result<File> {
    let mut start = Vec::new();
    (&pipe).take(header::SIZE as u64).read_to_end(&mut start)?;
    read::parse_header(&start)?;
    let mut copy = || {
        let mut copy = tempfile::tempfile()?;
        copy.write_all(&start)?;
        io::copy(&mut pipe, &mut copy).map(|_| copy)
    };
    copy().context("cannot keep a temporary copy")
}

fn allow_many_open_files() {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` is valid for reads and writes.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

/// It is drawn only on a terminal, and cleared when dropped.
fn progress_bar(bytes: u64) -> ProgressBar {
    match ProgressStyle::with_template("reading {wide_bar} {bytes}/{total_bytes}, {eta} left") {
        Ok(style) if bytes >= PROGRESS_FROM_BYTES => ProgressBar::new(bytes).with_style(style),
        _ => ProgressBar::hidden(),
    }
}
