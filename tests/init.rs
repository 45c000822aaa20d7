//! What `accmon init` does to a project's files, and its preprocessor to Accelerate's.
//! scripts/tests/haskell-init.sh builds and runs the result.

mod support;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use support::{Finished, command, root, run};
use tempfile::TempDir;

const ACCMON: &str = env!("CARGO_BIN_EXE_accmon");
const PACKAGE: &str =
    "cabal-version: 2.4\nname: app\n\nexecutable app\n  build-depends: base, accelerate\n";
const DEPENDENCY: &str = "build-depends: accelerate-monitor";

struct Project(TempDir);

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                files_under(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

impl Project {
    fn new(files: &[(&str, &str)]) -> Self {
        let project = Self(TempDir::new().unwrap());
        files
            .iter()
            .for_each(|(name, text)| project.write(name, text));
        project
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn contents(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let files = files_under(self.0.path()).into_iter();
        files
            .map(|file| (file.clone(), fs::read(file).unwrap()))
            .collect()
    }

    fn init(&self, arguments: &[&str]) -> Finished {
        run(command(ACCMON)
            .arg("init")
            .args(arguments)
            .current_dir(&self.0))
    }

    #[track_caller]
    fn refuses(&self, cause: &str) {
        let before = self.contents();
        let refusal = self.init(&[]);
        assert_eq!(refusal.status.code(), Some(2));
        assert!(refusal.stderr.contains(cause), "{}", refusal.stderr);
        assert!(self.contents() == before);
    }
}

#[test]
fn it_can_be_run_twice_and_undone_to_the_byte() {
    let own = "-- Mine.\nPackages: .\n\npackage accelerate\n  flags: +debug\n";
    let styles: [fn(&str) -> String; 4] = [
        str::to_owned,
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{}", text.trim_end()),
        |text| text.replace('\n', "\r\n").trim_end().into(),
    ];
    for style in styles {
        for has_file in [true, false] {
            let project = Project::new(&[("app.cabal", &style(PACKAGE))]);
            if has_file {
                project.write("cabal.project", &style(own));
            }
            let before = project.contents();
            let said = project.init(&[]).ok().stdout;
            for file in ["cabal.project:", "changed app.cabal:", "created .accmon/"] {
                assert!(said.contains(file), "{said}");
            }
            let (text, package) = (project.read("cabal.project"), project.read("app.cabal"));
            assert_eq!(text.starts_with(&style(own)), has_file);
            assert_eq!(text.contains("packages: .\n"), !has_file);
            assert!(text.contains("-pgmF") && package.contains(DEPENDENCY));
            for edited in [&text, &package]
                .into_iter()
                .filter(|text| text.contains('\r'))
            {
                assert_eq!(edited.matches('\n').count(), edited.matches("\r\n").count());
            }

            let after = project.contents();
            assert!(project.init(&[]).ok().stdout.contains("Nothing to change"));
            assert!(project.contents() == after);
            project.init(&["--undo"]).ok();
            assert!(project.contents() == before);
            assert!(
                project
                    .init(&["--undo"])
                    .ok()
                    .stdout
                    .contains("Nothing to undo")
            );
        }
    }
}

#[test]
fn undoing_keeps_what_was_written_since() {
    let project = Project::new(&[("app.cabal", PACKAGE), ("cabal.project", "packages: .")]);
    project.init(&[]).ok();
    project.write(
        "cabal.project",
        &(project.read("cabal.project") + "\njobs: 2\n"),
    );
    project.write(
        "app.cabal",
        &project
            .read("app.cabal")
            .replace(DEPENDENCY, &format!("{DEPENDENCY}, text")),
    );
    project.init(&["--undo"]).ok();
    assert_eq!(project.read("cabal.project"), "packages: .\njobs: 2\n");
    assert!(project.read("app.cabal").contains(", text"));
}

#[test]
fn only_components_that_use_accelerate_gain_the_dependency() {
    let several = "name: several\ndescription:\n  build-depends: accelerate\n\
        library\n  Build-Depends :\n    base\n    -- , accelerate\n\
        executable gpu\n  if flag(gpu)\n    BUILD-DEPENDS:\n      , base\n\n      , accelerate-llvm-ptx>=1.4\n\
        executable has\n  build-depends: accelerate, accelerate-monitor\n\
        executable other\n  build-depends: accelerated\n";
    let back_end = "name: accelerate-llvm\nlibrary\n  build-depends: accelerate\n";
    let project = Project::new(&[
        (
            "cabal.project",
            "packages: \"my app\",\n  libs/*/*.cabal\noptional-packages: vendor/{llvm,gone}/\n",
        ),
        ("my app/app.cabal", PACKAGE),
        ("libs/several/several.cabal", several),
        ("vendor/llvm/accelerate-llvm.cabal", back_end),
        ("unlisted/app.cabal", PACKAGE),
    ]);
    project.init(&["libs/several"]).ok();
    let added = "    -- Added by `accmon init`.\n    build-depends: accelerate-monitor\n    BUILD-";
    assert_eq!(
        project.read("libs/several/several.cabal"),
        several.replace("    BUILD-", added)
    );
    assert!(project.read("my app/app.cabal").contains(DEPENDENCY));
    assert_eq!(project.read("vendor/llvm/accelerate-llvm.cabal"), back_end);
    assert_eq!(project.read("unlisted/app.cabal"), PACKAGE);
}

#[test]
fn a_project_that_has_the_package_gets_no_second_copy() {
    let repository =
        "packages: .\nsource-repository-package\n  location: file:///x/accelerate-monitor.git\n";
    for text in ["packages: . monitor\n", repository] {
        let monitor = (
            "monitor/accelerate-monitor.cabal",
            "name: accelerate-monitor\n",
        );
        let project = Project::new(&[("app.cabal", PACKAGE), ("cabal.project", text), monitor]);
        project.init(&[]).ok();
        assert!(!project.read("cabal.project").contains(".tar.gz"));
    }
}

#[test]
fn the_tracy_version_stays_until_another_is_chosen() {
    let project = Project::new(&[("app.cabal", PACKAGE)]);
    for (arguments, is_old) in [
        (&["--tracy", "0.12"][..], true),
        (&[], true),
        (&["--tracy", "0.15"], false),
    ] {
        project.init(arguments).ok();
        assert_eq!(
            project
                .read("cabal.project")
                .contains("flags: +accmon-init +tracy-0-12\n"),
            is_old
        );
    }
    assert_eq!(project.init(&["--tracy", "0.11"]).status.code(), Some(2));
}

#[test]
fn a_project_that_cannot_be_set_up_is_left_alone() {
    Project::new(&[]).refuses("not a cabal project");
    Project::new(&[("app.cabal", "name: app\n")]).refuses("has accelerate in its build-depends");
    let taken = "packages: .\npackage accelerate\n  ghc-options: -F -pgmF mine\n";
    Project::new(&[("app.cabal", PACKAGE), ("cabal.project", taken)])
        .refuses("has a preprocessor already");
    let damaged = Project::new(&[("app.cabal", PACKAGE)]);
    damaged.init(&[]).ok();
    damaged.write(
        "cabal.project",
        &damaged.read("cabal.project").replace("-- End", "-- Fin"),
    );
    damaged.refuses("has lost one of these lines");
}

#[test]
fn the_package_has_every_source_of_the_library() {
    let project = Project::new(&[]);
    project.init(&["--manual"]).ok();
    let [tarball] = &files_under(project.0.path())[..] else {
        panic!("--manual writes one file");
    };
    let listing = run(command("tar").arg("-tf").arg(tarball)).ok().stdout;
    let packed: BTreeSet<_> = listing
        .lines()
        .map(|line| line.split_once('/').unwrap().1)
        .collect();
    let package = root().join("haskell");
    for file in ["src", "cbits", ".rust"]
        .iter()
        .flat_map(|folder| files_under(&package.join(folder)))
    {
        let name = file.strip_prefix(&package).unwrap().to_str().unwrap();
        assert_eq!(
            packed.contains(name),
            !name.starts_with(".rust/src/bin/"),
            "{name}"
        );
    }
}

/// Preprocesses a module of the stand-in for Accelerate, after `edit` has changed a copy of it.
fn preprocess(
    module: &str,
    edit: impl FnOnce(&Project, &str),
    version: Option<&str>,
) -> (Finished, Project) {
    let sources = root().join("haskell/test/stand-ins/accelerate/src");
    let project = Project::new(&[]);
    for file in files_under(&sources) {
        let name = file.strip_prefix(&sources).unwrap().to_str().unwrap();
        project.write(name, &fs::read_to_string(&file).unwrap());
    }
    let file = format!("Data/Array/Accelerate/{module}.hs");
    edit(&project, &file);
    let options = project.init(&["--manual"]).ok().stdout;
    let flag = options
        .split_whitespace()
        .find_map(|word| word.strip_prefix("-optF"));
    let arguments = [&file, &file, "out.hs", version.or(flag).unwrap()];
    (
        run(command(ACCMON).args(arguments).current_dir(&project.0)),
        project,
    )
}

#[test]
fn other_modules_pass_through_under_their_own_name() {
    let (finished, project) = preprocess("Lifetime", |_, _| {}, None);
    finished.ok();
    let file = "Data/Array/Accelerate/Lifetime.hs";
    assert_eq!(
        project.read("out.hs"),
        format!("{{-# LINE 1 \"{file}\" #-}}\n{}", project.read(file))
    );
}

#[test]
fn an_accelerate_that_differs_is_refused_by_name() {
    for (module, old, new, cause) in [
        (
            "Array/Remote/Nursery",
            "cleanup",
            "sweep",
            "no function `cleanup`",
        ),
        (
            "Array/Remote/Nursery",
            "Int -> block -> Nursery",
            "block -> Int -> Nursery",
            "`insert` has another type",
        ),
        (
            "Array/Remote/Table",
            "freeStable :: forall m.",
            "freeStable :: forall n m.",
            "`forall m`",
        ),
        (
            "Array/Remote/LRU",
            "copyIfNecessary",
            "save",
            "after `copyIfNecessary`",
        ),
        (
            "Array/Unique",
            "newUnique",
            "fresh",
            "does not use `newUnique`",
        ),
        (
            "Array/Data",
            "local_memory_alloc",
            "note",
            "does not call `local_memory_alloc`",
        ),
        (
            "Debug/Internal/Profile",
            "emit_remote_gc",
            "emit_peer_copy",
            "exports `emit_peer_copy`",
        ),
        (
            "Debug/Internal/Profile",
            "( local_memory_alloc",
            "( module Mine",
            "edit by hand",
        ),
        (
            "Debug/Internal/Tracy",
            "memory_alloc_named",
            "gpu_zone",
            "imports `___tracy_emit_gpu_zone`",
        ),
    ] {
        let edit = |project: &Project, file: &str| {
            project.write(file, &project.read(file).replace(old, new))
        };
        let (refusal, _) = preprocess(module, edit, None);
        assert_eq!(refusal.status.code(), Some(2), "{cause}");
        assert!(
            refusal.stderr.contains(cause) && refusal.stderr.contains(module),
            "{}",
            refusal.stderr
        );
    }
    let remove = |project: &Project, _: &str| {
        fs::remove_file(
            project
                .0
                .path()
                .join("Data/Array/Accelerate/Array/Remote/LRU.hs"),
        )
        .unwrap();
    };
    let (refusal, _) = preprocess("Array/Data", remove, None);
    assert!(
        refusal
            .stderr
            .contains("no module Data.Array.Accelerate.Array.Remote.LRU")
    );
    let (refusal, _) = preprocess("Lifetime", |_, _| {}, Some("--wrap-accelerate=0"));
    assert!(refusal.stderr.contains("run `accmon init` again"));
}
