//! Finding CUPTI, which is seldom on the library path.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::driver::Driver;
use crate::config::Setting;
use crate::gpu::Result;
use crate::gpu::loader::Loader;
use crate::os::library::Library;

const LOADER: Loader = Loader {
    setting: "ACCMON_CUPTI_LIBRARY",
    names: &["libcupti.so.13", "libcupti.so.12"],
};

/// The CUPTI that the user named, or that the program has loaded, or the best one installed.
pub fn open_cupti() -> Result<Library> {
    if LOADER.chosen_path().is_some() {
        return LOADER.open();
    }
    // Two copies of CUPTI in one process would fight over the driver.
    let loaded = loaded_files();
    let in_use: Vec<OsString> = named(&loaded, "libcupti").map(Into::into).collect();
    if let Some(library) = Library::already_loaded(&in_use) {
        return Ok(library);
    }
    let files = files_for_driver();
    let within = |folders: Vec<PathBuf>| {
        let paths = (folders.iter()).flat_map(|folder| files.iter().map(|file| folder.join(file)));
        (paths.filter(|path| path.is_file()).map(OsString::from)).collect::<Vec<_>>()
    };
    let beside_program = within(folders_beside(&loaded));
    let installed = within(installation_folders());
    let none_on_disk = beside_program.is_empty() && installed.is_empty();
    let on_library_path = files.iter().map(OsString::from).collect();
    Library::open(&[beside_program, on_library_path, installed].concat()).map_err(|causes| {
        let problem = if none_on_disk {
            let files = files.join(" or ");
            format!("no {files} on the library path, in a CUDA toolkit or in a Python environment")
        } else {
            causes
        };
        LOADER.not_found(&problem)
    })
}

/// Best first. CUPTI 13 cannot drive a CUDA 12 driver.
fn files_for_driver() -> &'static [&'static str] {
    match Driver::open().ok().and_then(|driver| driver.version()) {
        Some(..13_000) => &LOADER.names[1..],
        _ => LOADER.names,
    }
}

fn loaded_files() -> Vec<PathBuf> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let mut files: Vec<_> = (String::from_utf8_lossy(&maps).lines())
        .filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..])))
        .collect();
    files.dedup();
    files
}

fn named<'a>(files: &'a [PathBuf], prefix: &'a str) -> impl Iterator<Item = &'a PathBuf> {
    files.iter().filter(move |file| has_prefix(file, prefix))
}

fn has_prefix(path: &Path, prefix: &str) -> bool {
    (path.file_name()).is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

/// Where the CUPTI that was installed with the program's own CUDA runtime would be.
fn folders_beside(loaded: &[PathBuf]) -> Vec<PathBuf> {
    const RELATIVE: [&str; 4] = [
        "",
        "../../cuda_cupti/lib",
        "../extras/CUPTI/lib64",
        "../../../extras/CUPTI/lib64",
    ];
    (named(loaded, "libcudart").filter_map(|file| file.parent()))
        .flat_map(|folder| RELATIVE.map(|relative| folder.join(relative)))
        .collect()
}

/// Toolkits and Python environments that the environment points at.
fn installation_folders() -> Vec<PathBuf> {
    const ROOTS: [&str; 4] = ["VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"];
    let variable = |name| Setting::read_in_any_host(name).map(|it| PathBuf::from(it.value()));
    let mut roots: Vec<_> = ROOTS.into_iter().filter_map(variable).collect();
    let path = variable("PATH").unwrap_or_default();
    roots.extend(env::split_paths(&path).filter_map(|bin| Some(bin.parent()?.to_owned())));
    roots.extend(variable("HOME").map(|home| home.join(".local")));
    roots.push("/usr/local/cuda".into());

    let mut folders = Vec::new();
    // A relative entry would load code from whichever folder the program runs in.
    for root in roots.iter().filter(|root| root.is_absolute()) {
        folders.extend(["lib64", "lib", "extras/CUPTI/lib64"].map(|folder| root.join(folder)));
        let entries = fs::read_dir(root.join("lib")).into_iter().flatten();
        let pythons = entries.filter_map(|entry| Some(entry.ok()?.path()));
        for python in pythons.filter(|folder| has_prefix(folder, "python3")) {
            for packages in ["site-packages", "dist-packages"] {
                let nvidia = python.join(packages).join("nvidia");
                folders.extend(["cu13/lib", "cuda_cupti/lib"].map(|folder| nvidia.join(folder)));
            }
        }
    }
    folders
}
