//! The Haskell package with the runtime's sources. The command carries them, so that a project gets
//! the version that its preprocessor was made for, with no repository to fetch from.

use std::path::Path;

use anyhow::Result;
use flate2::{Compression, write::GzEncoder};
use include_dir::{Dir, DirEntry, include_dir};

const NAME: &str = concat!(env!("CARGO_PKG_NAME"), "-", env!("CARGO_PKG_VERSION"));

macro_rules! embedded {
    ($path:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $path))
    };
}

static FILES: [(&str, &str); 5] = [
    (
        "accelerate-monitor.cabal",
        embedded!("haskell/accelerate-monitor.cabal"),
    ),
    ("Setup.hs", embedded!("haskell/Setup.hs")),
    ("LICENSE", embedded!("LICENSE")),
    (".rust/Cargo.lock", embedded!("Cargo.lock")),
    (".rust/.cargo/config.toml", embedded!(".cargo/config.toml")),
];

static FOLDERS: [(&str, Dir); 6] = [
    ("src", include_dir!("$CARGO_MANIFEST_DIR/haskell/src")),
    ("cbits", include_dir!("$CARGO_MANIFEST_DIR/haskell/cbits")),
    (".rust/build", include_dir!("$CARGO_MANIFEST_DIR/build")),
    (".rust/cbits", include_dir!("$CARGO_MANIFEST_DIR/cbits")),
    (".rust/include", include_dir!("$CARGO_MANIFEST_DIR/include")),
    (".rust/src", include_dir!("$CARGO_MANIFEST_DIR/src")),
];

pub struct Tarball {
    /// It has a checksum, so that cabal never takes one version for another.
    pub file_name: String,
    pub bytes: Vec<u8>,
}

type Builder = tar::Builder<GzEncoder<Vec<u8>>>;

pub fn is_file_name(name: &str) -> bool {
    name.starts_with(env!("CARGO_PKG_NAME")) && name.ends_with(".tar.gz")
}

/// The same bytes every time, so that cabal's store can keep one build for all projects.
pub fn make() -> Result<Tarball> {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, text) in FILES {
        add_file(&mut builder, Path::new(path), text.as_bytes())?;
    }
    let mut manifest = embedded!("Cargo.toml").to_owned();
    // `cargo package` drops the table, without which cargo would join a workspace around the project.
    if !manifest.contains("\n[workspace]") {
        manifest += "\n[workspace]\n";
    }
    add_file(
        &mut builder,
        Path::new(".rust/Cargo.toml"),
        manifest.as_bytes(),
    )?;
    for (path, folder) in &FOLDERS {
        add_folder(&mut builder, Path::new(path), folder)?;
    }
    let bytes = builder.into_inner()?.finish()?;
    let file_name = format!("{NAME}-{:08x}.tar.gz", crc32fast::hash(&bytes));
    Ok(Tarball { file_name, bytes })
}

fn add_folder(builder: &mut Builder, root: &Path, folder: &Dir) -> Result<()> {
    for entry in folder.entries() {
        match entry {
            DirEntry::File(file) => add_file(builder, &root.join(file.path()), file.contents())?,
            // The command's own sources.
            DirEntry::Dir(inner) if inner.path() == Path::new("bin") => {}
            DirEntry::Dir(inner) => add_folder(builder, root, inner)?,
        }
    }
    Ok(())
}

fn add_file(builder: &mut Builder, path: &Path, contents: &[u8]) -> Result<()> {
    const ANY_FIXED_TIME: u64 = 1_000_000_000;
    let mut header = tar::Header::new_ustar();
    header.set_size(contents.len() as u64);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(ANY_FIXED_TIME);
    Ok(builder.append_data(&mut header, Path::new(NAME).join(path), contents)?)
}
