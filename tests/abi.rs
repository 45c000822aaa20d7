//! The header is current, and no symbol that was ever exported has gone.

mod support;

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use accmon::internal::model::POOL_FIGURES;
use support::{library_dir, root, run};

fn updating() -> bool {
    std::env::var_os("UPDATE").is_some()
}

fn exported(library: &str, table: &str) -> BTreeSet<String> {
    let mut nm = Command::new("nm");
    nm.args(["--defined-only", "--format=just-symbols", table]);
    let listing = run(nm.arg(library_dir().join(library))).ok().stdout;
    listing.lines().map(String::from).collect()
}

/// `accmon_pool_stats_t`, and the list from which the Haskell package makes its record.
fn pool_declarations() -> String {
    let (mut fields, mut list) = (String::new(), String::new());
    for figure in POOL_FIGURES {
        let (name, haskell_name, meaning) = (figure.name, figure.haskell_name, figure.meaning);
        fields += &format!("  /** {meaning} */\n  int64_t {name};\n");
        list += &format!(" \\\n  X({name}, {haskell_name}, {meaning:?})");
    }
    format!(
        "\n\ntypedef struct accmon_pool_stats_t {{\n  size_t size;\n  const char *name;\n{fields}\
         }} accmon_pool_stats_t;\n\n\
         /* For bindings: each figure's field, its name in Haskell, and its meaning. */\n\
         #define ACCMON_POOL_FIGURES(X){list}"
    )
}

#[test]
fn the_header_is_what_cbindgen_makes() {
    let mut config = cbindgen::Config::from_file(root().join("cbindgen.toml")).unwrap();
    *config.after_includes.get_or_insert_default() += &pool_declarations();
    let mut generated = Vec::new();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(root().join("src/ffi/mod.rs"))
        .generate()
        .unwrap()
        .write(&mut generated);
    let path = root().join("include/accmon.h");
    if updating() {
        fs::write(&path, &generated).unwrap();
    }
    let is_current = fs::read(path).unwrap() == generated;
    assert!(is_current, "stale: run UPDATE=1 cargo test --test abi");
}

#[test]
fn the_header_compiles_as_c99_and_as_cpp() {
    for (compiler, standard, language) in [("cc", "-std=c99", "c"), ("c++", "-std=c++11", "c++")] {
        let mut check = Command::new(compiler);
        check.args([
            standard,
            "-pedantic",
            "-Wall",
            "-Wextra",
            "-Werror",
            "-fsyntax-only",
            "-x",
        ]);
        run(check.arg(language).arg(root().join("include/accmon.h"))).ok();
    }
}

/// `tests/symbols.txt` only ever grows.
#[test]
fn both_libraries_export_every_listed_symbol_and_the_shared_one_no_other() {
    let path = root().join("tests/symbols.txt");
    let mut listed: BTreeSet<_> = fs::read_to_string(&path)
        .unwrap()
        .lines()
        .map(String::from)
        .collect();
    let shared = exported("libaccmon.so", "--dynamic");
    if updating() {
        listed.extend(shared.iter().cloned());
        fs::write(
            path,
            listed
                .iter()
                .map(|name| format!("{name}\n"))
                .collect::<String>(),
        )
        .unwrap();
    }
    let differing: Vec<_> = listed.symmetric_difference(&shared).collect();
    assert!(
        differing.is_empty(),
        "gone, or new and not listed: {differing:?}"
    );
    let archive = exported("libaccmon.a", "--extern-only");
    assert_eq!(listed.difference(&archive).next(), None);
    // Accelerate's own atomic.c defines these.
    assert!(!archive.iter().any(|name| name.starts_with("atomic_")));
}
