//! Imports between the folders of `src/` run one way, and no vendor's code uses another's.

use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};

/// Each may use those before it.
const LIBRARY: &[&str] = &[
    "os", "model", "config", "ledger", "sources", "gpu", "views", "runtime", "ffi",
];
const COMMAND: &[&str] = &["read", "analysis", "render", "commands"];
const VENDORS: &[&str] = &["nvidia", "amd", "intel"];

type ModulePath = Vec<String>;

/// Adds every path in `tokens` that starts at `crate` or `super`, as seen from the crate's root.
fn collect_paths(tokens: TokenStream, module: &[String], found: &mut Vec<ModulePath>) {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let mut rest = &tokens[..];
    while let [first, after @ ..] = rest {
        rest = match (first, after) {
            (TokenTree::Ident(word), [TokenTree::Ident(name), TokenTree::Group(body), ..])
                if word == "mod" =>
            {
                collect_paths(
                    body.stream(),
                    &[module, &[name.to_string()]].concat(),
                    found,
                );
                &after[2..]
            }
            (TokenTree::Ident(word), [TokenTree::Punct(_), ..])
                if word == "crate" || word == "super" =>
            {
                follow(rest, module.to_vec(), found)
            }
            (TokenTree::Group(group), _) => {
                collect_paths(group.stream(), module, found);
                after
            }
            _ => after,
        };
    }
}

/// Reads one path, or a tree of them, and returns the tokens after it.
fn follow<'a>(
    tokens: &'a [TokenTree],
    mut path: ModulePath,
    found: &mut Vec<ModulePath>,
) -> &'a [TokenTree] {
    let is = |token: &TokenTree, text| token.to_string() == text;
    match tokens.first() {
        Some(TokenTree::Ident(word)) if word == "crate" => path.clear(),
        Some(TokenTree::Ident(word)) if word == "super" => drop(path.pop()),
        Some(TokenTree::Ident(word)) => path.push(word.to_string()),
        Some(TokenTree::Group(branches)) => {
            let branches: Vec<_> = branches.stream().into_iter().collect();
            for branch in branches.split(|token| is(token, ",")) {
                follow(branch, path.clone(), found);
            }
        }
        Some(_) => {}
        None => return tokens,
    }
    match &tokens[1..] {
        [a, b, rest @ ..] if is(a, ":") && is(b, ":") => follow(rest, path, found),
        rest => {
            found.push(path);
            rest
        }
    }
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    entries
        .flat_map(|path| match path.extension() {
            _ if path.is_dir() && !path.ends_with("bin") => rust_files(&path),
            Some(extension) if extension == "rs" => vec![path],
            _ => Vec::new(),
        })
        .collect()
}

/// Each module below the crate's root, paired with each path that it uses.
fn imports(root: &str) -> Vec<(ModulePath, ModulePath)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(root);
    let mut imports = Vec::new();
    for file in rust_files(&root) {
        let name = file.strip_prefix(&root).unwrap().with_extension("");
        let parts = name.iter().map(|part| part.to_str().unwrap().to_owned());
        let module: ModulePath = parts.filter(|part| part != "mod").collect();
        let mut found = Vec::new();
        let tokens = fs::read_to_string(&file).unwrap().parse().unwrap();
        collect_paths(tokens, &module, &mut found);
        imports.extend(found.into_iter().map(|path| (module.clone(), path)));
    }
    imports
}

#[track_caller]
fn assert_none(root: &str, is_wrong: impl Fn(&ModulePath, &ModulePath) -> bool) {
    let imports = imports(root);
    assert!(!imports.is_empty());
    let wrong: Vec<_> = (imports.iter())
        .filter(|(module, path)| is_wrong(module, path))
        .map(|(module, path)| format!("{} uses {}", module.join("::"), path.join("::")))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[track_caller]
fn assert_layered(root: &str, layers: &[&str]) {
    let place = |path: &ModulePath| {
        let top = path.first()?;
        layers.iter().position(|layer| layer == top)
    };
    assert_none(root, |module, path| match place(module) {
        Some(layer) => place(path) > Some(layer) || path.starts_with(&["internal".into()]),
        // A new folder must be given its place above.
        None => module.len() > 1,
    });
}

#[test]
fn each_layer_of_the_library_uses_only_earlier_ones() {
    assert_layered("src", LIBRARY);
}

#[test]
fn each_layer_of_the_command_uses_only_earlier_ones() {
    assert_layered("src/bin/accmon", COMMAND);
}

#[test]
fn no_vendor_uses_another() {
    let vendor = |path: &ModulePath| match &path[..] {
        [gpu, folder, ..] if gpu == "gpu" => VENDORS.iter().position(|vendor| vendor == folder),
        _ => None,
    };
    assert_none("src", |module, path| {
        (vendor(module).zip(vendor(path))).is_some_and(|(own, used)| own != used)
    });
}

#[test]
fn every_way_of_writing_a_path_is_seen() {
    let source = "use crate::{a::{b, c}, d}; // crate::comment
        fn f() { super::super::e::<u8>(\"crate::text\"); }
        mod tests { use super::g; }";
    let mut found = Vec::new();
    let module = ["x", "y"].map(String::from);
    collect_paths(source.parse().unwrap(), &module, &mut found);
    let found: Vec<_> = found.iter().map(|path| path.join("::")).collect();
    for path in ["a::b", "a::c", "d", "e", "x::y::g"] {
        assert!(found.contains(&path.into()), "{path} in {found:?}");
    }
    assert!(!found.iter().any(|it| it == "comment" || it == "text"));
}
