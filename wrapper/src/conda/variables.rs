//! The environment variables of a program in a conda environment. It gets few of the host's, and a home of its own.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

pub(super) type Variables = BTreeMap<String, OsString>;

/// The beginnings of the names of the host's variables that the system, GPU drivers and proxies need.
#[rustfmt::skip]
const INHERITED: [&str; 32] = [
    "USER", "LOGNAME", "LD_LIBRARY_PATH", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
    "CUDA_DEVICE_", "CUDA_MPS_", "GPU_", "HSA_", "OCL_", "OPENCL_", "VK_", "ZE_", "RUSTICL_",
    "ALLUSERSPROFILE", "COMMONPROGRAM", "COMPUTERNAME", "COMSPEC", "NUMBER_OF_PROCESSORS", "OS", "PATHEXT",
    "PROCESSOR_", "PROGRAMDATA", "PROGRAMFILES", "PROGRAMW6432", "PUBLIC", "SYSTEMDRIVE", "SYSTEMROOT", "WINDIR", "WINE",
];
/// These make a program behave alike on every host, and keep it from writing into the shared environment.
const FIXED: [(&str, &str); 8] = [
    ("PYTHONUTF8", "1"),
    ("PYTHONHASHSEED", "0"),
    ("PYTHONNOUSERSITE", "1"),
    ("PYTHONDONTWRITEBYTECODE", "1"),
    ("MPLBACKEND", "Agg"),
    ("TZ", "UTC"),
    ("LANG", "C"),
    // Python on Windows then looks for DLLs in the environment before it looks in the system's folder.
    ("CONDA_DLL_SEARCH_MODIFICATION_ENABLE", "1"),
];
/// Settings and caches are found through these, so they all name the task's temporary folder.
const HOME_VARIABLES: [&str; 8] = ["HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "R_USER", "TMPDIR", "TMP", "TEMP"];
const CACHE_VARIABLES: [(&str, &str); 2] = [("MPLCONFIGDIR", "matplotlib"), ("NUMBA_CACHE_DIR", "numba")];
/// The folders of an environment that hold commands and, on Windows, DLLs.
const COMMAND_FOLDERS: &[&str] = match cfg!(windows) {
    true => &["", r"Library\mingw-w64\bin", r"Library\usr\bin", r"Library\bin", "Scripts", "bin"],
    false => &["bin"],
};

/// Returns the variables as they are before the packages' activation scripts run.
pub(super) fn isolated(prefix: &Path, home: &Path) -> io::Result<Variables> {
    let mut variables = inherited(env::vars_os());
    let mut set = |name: &str, value: OsString| variables.insert(name.to_owned(), value);
    for (name, value) in FIXED {
        set(name, value.into());
    }
    for name in HOME_VARIABLES {
        set(name, home.into());
    }
    for (name, folder) in CACHE_VARIABLES {
        set(name, home.join(folder).into());
    }
    if cfg!(unix) {
        set("LC_CTYPE", if cfg!(target_os = "macos") { "UTF-8" } else { "C.UTF-8" }.into());
    }
    set("CONDA_PREFIX", prefix.into());
    let own_folders = COMMAND_FOLDERS.iter().map(|folder| prefix.join(folder).components().collect());
    set("PATH", env::join_paths(own_folders.chain(system_folders())).map_err(io::Error::other)?);
    Ok(variables)
}

/// Puts `folder` first in the list of folders that a variable holds.
pub(super) fn prepend(variables: &mut Variables, name: &str, folder: PathBuf) -> io::Result<()> {
    let rest = variables.get(name).filter(|list| !list.is_empty()).into_iter().flat_map(env::split_paths);
    let list = env::join_paths([folder].into_iter().chain(rest)).map_err(io::Error::other)?;
    variables.insert(name.to_owned(), list);
    Ok(())
}

/// Returns the one spelling of a variable's name, since Windows ignores case.
pub(super) fn normalize(name: &str) -> String {
    if cfg!(windows) { name.to_uppercase() } else { name.to_owned() }
}

fn inherited(host: impl Iterator<Item = (OsString, OsString)>) -> Variables {
    let named = host.filter_map(|(name, value)| Some((normalize(name.to_str()?), value)));
    named.filter(|(name, _)| INHERITED.iter().any(|start| name.to_uppercase().starts_with(start))).collect()
}

pub(super) fn system_folders() -> Vec<PathBuf> {
    if cfg!(windows) {
        let root = PathBuf::from(env::var_os("SystemRoot").unwrap_or(r"C:\Windows".into()));
        return vec![root.join("System32"), root.join(r"System32\Wbem"), root];
    }
    ["/usr/bin", "/bin", "/usr/sbin", "/sbin"].map(PathBuf::from).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hosts_own_settings_do_not_reach_the_program() {
        let host = ["PYTHONPATH", "PYTHONHOME", "R_LIBS", "R_PROFILE_USER", "XDG_CACHE_HOME", "LC_ALL", "https_proxy"];
        let kept = inherited(host.into_iter().map(|name| (name.into(), "x".into())));
        assert_eq!(Vec::from_iter(kept.keys()), [&normalize("https_proxy")]);
    }
}
