//! `accmon init`: makes a cabal project's Accelerate report to the monitor.

mod changes;
mod fields;
mod package;
pub mod preprocessor;
mod project;
mod tarball;

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::output;
use changes::{FileChanges, read};
use package::MONITOR;

/// In the project, for the monitor's package.
const FOLDER: &str = ".accmon";
const DEFAULT_TRACY: &str = "0.15";

#[derive(clap::Args)]
pub struct InitOptions {
    /// A folder of the project
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Take out all that `accmon init` added
    #[arg(long, conflicts_with_all = ["tracy", "manual"])]
    undo: bool,
    /// The version of your Tracy viewer [default: the project's last choice, else 0.15]
    #[arg(long, value_name = "VERSION", value_parser = ["0.12", "0.13", "0.14", DEFAULT_TRACY])]
    tracy: Option<String>,
    /// For stack and Nix: edit nothing, write the package, and print the settings to add
    #[arg(long)]
    manual: bool,
}

pub fn run(options: &InitOptions) -> Result<()> {
    let folder = &options.folder;
    let folder = folder
        .canonicalize()
        .with_context(|| format!("cannot open {folder:?}"))?;
    ensure!(folder.is_dir(), "{folder:?} is not a folder");
    // As cabal finds it.
    let enclosing = folder
        .ancestors()
        .find(|parent| parent.join(project::FILE).exists());
    let root = enclosing.filter(|_| !options.manual).unwrap_or(&folder);
    let mut changes = FileChanges::default();
    let advice = match options {
        InitOptions { undo: true, .. } => undo(root, &mut changes)?,
        InitOptions { manual: true, .. } => by_hand(root, options, &mut changes)?,
        _ => set_up(root, options, &mut changes)?,
    };
    let mut report = Vec::new();
    let applied = changes.apply(root, &mut report);
    // It goes only if it is empty.
    _ = fs::remove_dir(root.join(FOLDER));
    output::write(None, |out| {
        out.write_all(&report)?;
        applied?;
        Ok(writeln!(out, "{advice}")?)
    })
}

/// The local packages, each with its text as the user wrote it.
fn packages(root: &Path, project: &str) -> Result<Vec<(PathBuf, String)>> {
    let files = project::package_files(root, project)?.into_iter();
    let texts = files.map(|file| Ok((read(&file)?.unwrap_or_default(), file)));
    texts
        .map(|read: Result<_>| read.map(|(text, file)| (file, package::without_monitor(&text))))
        .collect()
}

/// The user's own settings, from the project's file and the local one beside it.
fn settings(root: &Path, own_text: &str) -> Result<String> {
    let local = read(&root.join("cabal.project.local"))?.unwrap_or_default();
    Ok(format!(
        "{own_text}\n{}",
        local.trim_start_matches('\u{feff}')
    ))
}

fn set_up(root: &Path, options: &InitOptions, changes: &mut FileChanges) -> Result<String> {
    let file = root.join(project::FILE);
    let text = read(&file)?.unwrap_or_default();
    let settings = settings(root, &project::without_block(&text)?)?;
    project::expect_no_preprocessor(&settings)?;
    let packages = packages(root, &settings)?;
    ensure!(
        !packages.is_empty(),
        "{root:?} is not a cabal project: it has no package with a .cabal file"
    );
    let is_user = |(_, text): &&(_, String)| {
        package::is_users(&package::name(text)) && package::uses_accelerate(text)
    };
    let users: Vec<_> = packages.iter().filter(is_user).collect();
    ensure!(
        !users.is_empty(),
        "no package in {root:?} has accelerate in its build-depends"
    );

    let has_monitor = project::fetches_monitor(&settings)
        || packages
            .iter()
            .any(|(_, text)| package::name(text) == MONITOR);
    let stanzas = project::Stanzas {
        lists_own_folder: !project::lists_packages(&settings),
        tarball: keep_tarball(root, !has_monitor, changes)?,
        ghc_options: preprocessor::ghc_options(&own_path()?),
        tracy_flag: match &options.tracy {
            Some(version) => tracy_flag(version),
            None => project::tracy_flag(&text)?,
        },
    };
    let edited = project::with_block(&text, &stanzas)?;
    changes.set(
        file,
        Some(edited.into()),
        "GHC passes Accelerate's modules through accmon",
    );
    let mut advice = String::new();
    for (file, text) in users {
        let edited = package::with_monitor(text);
        changes.set(
            file.clone(),
            Some(edited.into()),
            "what uses Accelerate depends on accelerate-monitor",
        );
        let source = file.with_file_name("package.yaml");
        if source.exists() {
            advice += &format!(
                "Add {MONITOR} to the dependencies in {} too, or hpack will drop it.\n",
                source.display()
            );
        }
    }
    if has_monitor {
        advice +=
            &format!("The project has its own {MONITOR}, which must be as new as this accmon.\n");
    }
    if changes.is_empty() {
        advice += "Nothing to change: the project is set up already.\n";
    }
    Ok(advice
        + "Next: `cabal build`, then `accmon run -- PROGRAM`. To go back: `accmon init --undo`.")
}

fn undo(root: &Path, changes: &mut FileChanges) -> Result<String> {
    let file = root.join(project::FILE);
    let text = read(&file)?.unwrap_or_default();
    let own_text = project::without_block(&text)?;
    for (file, text) in packages(root, &settings(root, &own_text)?)? {
        changes.set(
            file,
            Some(text.into()),
            "no longer depends on accelerate-monitor",
        );
    }
    if own_text != text {
        let contents = Some(own_text.into_bytes()).filter(|own| !own.is_empty());
        changes.set(file, contents, "Accelerate is built as it comes");
    }
    keep_tarball(root, false, changes)?;
    Ok(match changes.is_empty() {
        true => "Nothing to undo.".into(),
        false => "Next: `cabal build`.".into(),
    })
}

fn by_hand(root: &Path, options: &InitOptions, changes: &mut FileChanges) -> Result<String> {
    let tarball = keep_tarball(root, true, changes)?.unwrap_or_default();
    let flag = options.tracy.as_deref().and_then(tracy_flag);
    Ok(format!(
        "1. Build the package in {tarball}{}.\n\
         2. Add {MONITOR} to the dependencies of your programs.\n\
         3. Build those of {} that you use with these GHC options:\n   {}",
        flag.map(|flag| format!(", with the flag {flag}"))
            .unwrap_or_default(),
        project::WRAPPED.join(", "),
        preprocessor::ghc_options(&own_path()?)
    ))
}

fn tracy_flag(version: &str) -> Option<String> {
    (version != DEFAULT_TRACY).then(|| format!("tracy-{}", version.replace('.', "-")))
}

/// Leaves this version's tarball in the project if it is wanted, and no other. Returns its path.
fn keep_tarball(root: &Path, is_wanted: bool, changes: &mut FileChanges) -> Result<Option<String>> {
    let tarball = is_wanted.then(tarball::make).transpose()?;
    let is_current = |name: &str| tarball.as_ref().is_some_and(|it| it.file_name == name);
    for old in fs::read_dir(root.join(FOLDER))
        .into_iter()
        .flatten()
        .flatten()
    {
        if (old.file_name().to_str())
            .is_some_and(|name| tarball::is_file_name(name) && !is_current(name))
        {
            changes.set(old.path(), None, "a package that is no longer used");
        }
    }
    Ok(tarball.map(|tarball| {
        let path = format!("{FOLDER}/{}", tarball.file_name);
        changes.set(
            root.join(&path),
            Some(tarball.bytes),
            "the monitor's Haskell package",
        );
        path
    }))
}

/// As GHC should call this program: by name if the PATH finds it, so that the project can be shared.
fn own_path() -> Result<String> {
    let own = env::current_exe()?.canonicalize()?;
    let folders = env::var_os("PATH").unwrap_or_default();
    let found = (env::split_paths(&folders).filter(|folder| folder.is_absolute()))
        .find_map(|folder| folder.join("accmon").canonicalize().ok());
    if found.as_ref() == Some(&own) {
        return Ok("accmon".into());
    }
    // A Haskell string literal, which is how cabal reads an option with spaces.
    let escape = |character: char| match character {
        ' '..='~' if !"\"\\".contains(character) => character.to_string(),
        _ => format!("\\{}\\&", u32::from(character)),
    };
    let own = own.to_str().context("the path of accmon is not UTF-8")?;
    Ok(format!(
        "\"{}\"",
        own.chars().map(escape).collect::<String>()
    ))
}
