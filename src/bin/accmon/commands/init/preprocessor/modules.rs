//! What is done to each module of Accelerate and its back ends. Only names are known here: the
//! code, and the signatures that the wrappers take, come from the user's own copy.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use include_dir::{Dir, include_dir};

use super::editor::{Editor, line_pragma};

pub static WRAPPERS: Dir =
    include_dir!("$CARGO_MANIFEST_DIR/src/bin/accmon/commands/init/preprocessor/wrappers");

const PREFIX: &str = "Data.Array.Accelerate.";

/// For a module that every version of a package has, the others without which figures would be
/// wrong or unnamed. GHC never asks us about a module that is not there.
const COMPANIONS: [(&str, &[&str]); 3] = [
    (
        "Array.Data",
        &[
            "Debug.Internal.Profile",
            "Array.Unique",
            "Array.Remote.Nursery",
            "Array.Remote.Table",
            "Array.Remote.LRU",
            "Async",
        ],
    ),
    ("LLVM.Native", &["LLVM.Native.Execute.Scheduler"]),
    ("LLVM.PTX", &["LLVM.PTX.Context", "LLVM.PTX.State"]),
];

const HOOKS: [(&str, &str); 10] = [
    ("local_memory_alloc", "Ptr Int IO"),
    ("local_memory_free", "Ptr IO"),
    ("remote_memory_alloc", "CString Ptr Int IO"),
    ("remote_memory_free", "CString Ptr IO"),
    ("remote_memory_evict", "CString Ptr Int IO"),
    ("remote_memory_alloc_nursery", "Ptr Int IO"),
    ("remote_memory_free_nursery", "Ptr IO"),
    ("memcpy_to_remote", "Int IO"),
    ("memcpy_from_remote", "Int IO"),
    ("emit_remote_gc", "IO"),
];

fn wrappers(file: &str) -> &'static str {
    let text = WRAPPERS
        .get_file(file)
        .and_then(|file| file.contents_utf8());
    text.expect("a wrapper that is named here is embedded")
}

/// The text that GHC is to compile in place of `source`.
pub fn rewrite(file: &str, source: &str) -> Result<String> {
    let mut editor = Editor::new(file, source);
    let module = editor
        .module_name()
        .and_then(|name| name.strip_prefix(PREFIX))
        .unwrap_or_default();
    expect_companions(file, module)?;
    let edit = match module {
        "Debug.Internal.Profile" => return profile(file, &editor),
        "Debug.Internal.Tracy" => tracy,
        "Array.Unique" => identities,
        "Array.Data" => host_arrays,
        "Sugar.Array" => constructors,
        "Array.Remote.Nursery" => nursery,
        "Array.Remote.Table" => table,
        "Array.Remote.LRU" => evictions,
        "Async" => threads,
        "Interpreter" => interpreter,
        "LLVM.Native" => native,
        "LLVM.Native.Execute.Scheduler" => workers,
        "LLVM.PTX" => ptx,
        "LLVM.PTX.Context" => context,
        "LLVM.PTX.Execute.Marshal" => arguments,
        "LLVM.PTX.Array.Remote" => copies,
        "LLVM.PTX.State" => device_names,
        _ => return Ok(editor.finish()),
    };
    edit(&mut editor)?;
    Ok(editor.finish())
}

fn expect_companions(file: &str, module: &str) -> Result<()> {
    let path_of = |module: &str| module.replace('.', "/") + ".hs";
    let companions = COMPANIONS.iter().filter(|(name, _)| *name == module);
    for companion in companions.flat_map(|(_, companions)| *companions) {
        let root = file.strip_suffix(&path_of(module));
        let exists = root.is_some_and(|root| Path::new(root).join(path_of(companion)).exists());
        ensure!(exists, "there is no module {PREFIX}{companion} beside it");
    }
    Ok(())
}

/// A splice that compiles a C file into the module.
fn embedded_c(file: &str, qualifier: &str) -> String {
    format!(
        "[] <$ {qualifier}.addForeignSource {qualifier}.LangC {:?}\n",
        wrappers(file)
    )
}

fn profile(file: &str, editor: &Editor) -> Result<String> {
    for export in editor.exports() {
        match HOOKS.iter().find(|(name, _)| *name == export) {
            Some((name, shape)) => editor.expect(name, shape)?,
            None if export == "module" => {
                bail!("it re-exports its hooks, as after an edit by hand")
            }
            None => bail!("it exports `{export}`, which is not one of the ten hooks"),
        }
    }
    let origin = line_pragma(1, &format!("{file} (as replaced by accmon init)"));
    Ok(format!(
        "{origin}{}\n{}",
        wrappers("Profile.hs"),
        embedded_c("profile.c", "TH")
    ))
}

/// It imports Tracy's functions only under `+tracy`.
fn tracy(editor: &mut Editor) -> Result<()> {
    let imported: Vec<_> = (editor.texts())
        .filter_map(|text| text.strip_prefix('"')?.strip_suffix('"'))
        .filter(|text| text.starts_with("___tracy_"))
        .collect();
    if imported.is_empty() {
        return Ok(());
    }
    for name in imported {
        ensure!(
            wrappers("tracy.c").contains(&format!("{name}(")),
            "it imports `{name}`"
        );
    }
    editor.replace_declaration("TracyClient.cpp", &embedded_c("tracy.c", "Accmon"))?;
    editor.add("import qualified Language.Haskell.TH.Syntax as Accmon\n\n")
}

fn identities(editor: &mut Editor) -> Result<()> {
    editor.rename("Unique", "AccmonTag")?;
    editor.rename("newUnique", "accmonNewTag")?;
    editor.add(wrappers("Unique.hs.in"))
}

fn host_arrays(editor: &mut Editor) -> Result<()> {
    editor.expect_use("newArrayData", "allocateArray")?;
    editor.expect_use("allocateArray", "local_memory_alloc")?;
    editor.expect_use("allocateArray", "newUniqueArray")?;
    let allocate = [(
        "allocateArray",
        "forall x. Accmon.Storable x => Int -> IO (UniqueArray x)",
    )];
    editor.wrap_shadowing("newArrayData", "TupR Int IO", &allocate)?;
    let hooks = [
        (
            "newUniqueArray",
            "forall p. Accmon.ForeignPtr p -> IO (UniqueArray p)",
        ),
        ("local_memory_free", "forall p. Accmon.Ptr p -> IO ()"),
        (
            "local_memory_alloc",
            "forall p. Accmon.Ptr p -> Int -> IO ()",
        ),
    ];
    editor.wrap_shadowing("allocateArray", "Int IO", &hooks)?;
    editor.add(wrappers("Data.hs.in"))
}

/// Wraps functions that users call, so that each knows its caller's line.
fn entries(editor: &mut Editor, functions: &[(&str, &str)]) -> Result<()> {
    for (name, shape) in functions {
        editor.wrap(name, shape)?;
        editor.pass_call_stack(name)?;
    }
    Ok(())
}

fn constructors(editor: &mut Editor) -> Result<()> {
    let functions = [
        ("fromList", "_ [ Array"),
        ("fromFunction", "_ ( Array"),
        ("fromFunctionM", "_ ( IO"),
        ("allocateArray", "_ IO"),
    ];
    entries(editor, &functions)?;
    editor.add(wrappers("Sugar.hs.in"))
}

fn nursery(editor: &mut Editor) -> Result<()> {
    editor.wrap("new", "( IO")?;
    editor.wrap("lookup", "Int Nursery IO")?;
    editor.wrap("insert", "Int _ Nursery IO")?;
    editor.wrap("cleanup", "( NRS IO")?;
    editor.add(wrappers("Nursery.hs.in"))
}

fn table(editor: &mut Editor) -> Result<()> {
    editor.expect_use("malloc", "insert")?;
    editor.wrap("malloc", "MemoryTable SingleType ArrayData Int _")?;
    editor.wrap("insert", "MemoryTable SingleType ArrayData RemotePtr Int _")?;
    editor.wrap("freeStable", "MemoryTable StableArray IO")?;
    editor.expect_first_variable("freeStable", "m")?;
    editor.rename("Unique", "AccmonTag")?;
    editor.add_exports("accmonEvict, accmonTableIn");
    editor.add(wrappers("Table.hs.in"))
}

fn evictions(editor: &mut Editor) -> Result<()> {
    editor.wrap("evictLRU", "_ MemoryTable _")?;
    // It also frees arrays that it finds dead, which is no eviction.
    editor.redirect("evictLRU", "copyIfNecessary", "freeStable", "accmonEvict")?;
    editor.add(wrappers("LRU.hs.in"))
}

fn threads(editor: &mut Editor) -> Result<()> {
    editor.wrap("asyncUsing", "( IO IO")?;
    editor.add(wrappers("Async.hs.in"))
}

fn interpreter(editor: &mut Editor) -> Result<()> {
    entries(editor, &[("run", "Acc _"), ("runN", "_ AfunctionR")])?;
    editor.expect_first_variable("runN", "f")?;
    editor.pass_call_stack("run1")?;
    editor.add(wrappers("Interpreter.hs.in"))
}

/// What the two LLVM back ends have in common.
fn runs(editor: &mut Editor) -> Result<()> {
    let functions = [
        ("runWith", "_ Acc _"),
        ("runAsyncWith", "_ Acc IO"),
        ("runNWith", "_ _ AfunctionR"),
        ("runNAsyncWith", "_ _ _"),
    ];
    entries(editor, &functions)?;
    editor.expect_first_variable("runNWith", "f")?;
    for name in [
        "run1",
        "run1With",
        "run1Async",
        "run1AsyncWith",
        "stream",
        "streamWith",
    ] {
        editor.pass_call_stack(name)?;
    }
    editor.add_superclass("RunAsync", "AccmonAsync")?;
    editor.add(wrappers("Runs.hs.in"))
}

fn native(editor: &mut Editor) -> Result<()> {
    runs(editor)?;
    editor.wrap("runQ'", "ExpQ ExpQ _ ExpQ")?;
    editor.add(wrappers("Native.hs.in"))
}

fn ptx(editor: &mut Editor) -> Result<()> {
    runs(editor)?;
    let functions = [
        ("run", "Acc _"),
        ("runAsync", "Acc IO"),
        ("runN", "_ AfunctionR"),
        ("runNAsync", "_ _"),
    ];
    entries(editor, &functions)?;
    editor.expect_first_variable("runN", "f")?;
    editor.wrap("runQ'_", "ExpQ ( _ ExpQ")?;
    editor.add(wrappers("PTX.hs.in"))
}

fn workers(editor: &mut Editor) -> Result<()> {
    editor.wrap("schedule", "Workers Job IO")?;
    editor.add(wrappers("Scheduler.hs.in"))
}

fn context(editor: &mut Editor) -> Result<()> {
    editor.wrap("withContext", "Context IO IO")?;
    editor.add(wrappers("Context.hs.in"))
}

fn arguments(editor: &mut Editor) -> Result<()> {
    const BRINGS: &str = "getCudaDevicePtr";
    editor.wrap_shadowing(BRINGS, "_ _ _", &[("accmonRun", "AccmonScope")])?;
    editor.redirect(BRINGS, BRINGS, "withDevicePtr", "accmonBring accmonRun")?;
    editor.add(wrappers("Marshal.hs.in"))
}

fn copies(editor: &mut Editor) -> Result<()> {
    editor.wrap("blocking", "( _")?;
    editor.add(wrappers("Remote.hs.in"))
}

fn device_names(editor: &mut Editor) -> Result<()> {
    editor.wrap("createTarget", "_ _ _ IO")?;
    editor.add(wrappers("State.hs.in"))
}
