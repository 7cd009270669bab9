//! Installs an unpacked conda environment where it is, and runs the program in it.

mod activation;
mod prefix;
mod relocate;
mod variables;

use crate::files::{self, remove};
use crate::slot::TEMPORARY_FOLDER;
use crate::{environment, system};
use muster_wrapper::conda_manifest::CondaManifest;
use muster_wrapper::{PROGRESS_VARIABLE, WrapperConfig};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;
use variables::Variables;

/// Without these, the libraries that they name would start a thread or a process for each of the host's cores.
const THREAD_VARIABLES: [&str; 7] = [
    "PYTHON_CPU_COUNT",
    "LOKY_MAX_CPU_COUNT",
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "JULIA_NUM_THREADS",
    "MC_CORES",
];
const COMMAND_EXTENSIONS: &[&str] = if cfg!(windows) { &[".exe", ".com", ".bat", ".cmd", ""] } else { &[""] };
const LIBRARY_VARIABLE: &str = if cfg!(target_os = "macos") { "DYLD_FALLBACK_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };
const SHELLS: [&str; 4] = ["sh", "bash", "dash", "zsh"];
/// Holds the variables that the activation scripts have set, in the form of a manifest.
const ACTIVATION_FILE: &str = ".muster/activation";
/// A shell sets these by itself.
const SHELL_VARIABLES: [&str; 5] = ["_", "OLDPWD", "PROMPT", "PWD", "SHLVL"];

/// Adapts a newly unpacked environment to its folder, and runs its packages' scripts. It cannot be moved afterwards.
pub(crate) fn relocate(folder: &Path) -> io::Result<()> {
    let manifest = read_manifest(&folder.join(CondaManifest::FILE))?;
    let prefix = prefix::of(folder)?;
    for relocation in &manifest.relocations {
        relocate::rewrite(folder, relocation, &prefix)
            .map_err(|error| io::Error::other(format!("the environment's {}: {error}", relocation.path)))?;
    }
    let prefix = Path::new(&prefix);
    let home = setup_home(prefix);
    fs::create_dir(&home)?;
    let mut before = initial_variables(prefix, &manifest, &home)?;
    // Without this, R's activation script would tie the environment to the host's Java.
    before.insert("JAVA".into(), prefix.join("bin").join("java").into());
    let mut after = activation::activate(prefix, before.clone(), &home)?;
    if !manifest.link_scripts.is_empty() {
        for script in &manifest.link_scripts {
            activation::run_link_script(prefix, script, after.clone(), &home)?;
        }
        after = activation::activate(prefix, before.clone(), &home)?;
    }
    // Activation scripts are slow and may write into the environment, so tasks get only the variables that they set.
    after.retain(|name, value| before.get(name) != Some(value) && !SHELL_VARIABLES.contains(&name.as_str()));
    let variables = after.into_iter().map(|(name, value)| (name, value.to_string_lossy().into_owned())).collect();
    fs::write(folder.join(ACTIVATION_FILE), CondaManifest { variables, ..CondaManifest::default() }.to_text())?;
    remove(&home)
}

/// Returns the command that runs the program of the folder `task` in an environment. It lacks the job's arguments.
pub(crate) fn command(environment: &Path, config: &WrapperConfig, task: &Path) -> io::Result<Command> {
    let prefix = PathBuf::from(prefix::of(environment)?);
    // R refuses a temporary folder with a space in its path.
    let home = PathBuf::from(prefix::of(Path::new(TEMPORARY_FOLDER))?);
    let mut variables = initial_variables(&prefix, &read_manifest(&environment.join(CondaManifest::FILE))?, &home)?;
    let setup_home = setup_home(&prefix);
    for (name, value) in read_manifest(&environment.join(ACTIVATION_FILE))?.variables {
        variables.insert(name, value.replace(&*setup_home.to_string_lossy(), &home.to_string_lossy()).into());
    }
    variables.insert(PROGRESS_VARIABLE.into(), environment::progress_path()?.into());
    // Julia writes compiled packages to the first folder of this list.
    variables::prepend(&mut variables, "JULIA_DEPOT_PATH", home.join("julia"))?;
    let cores = environment::for_program().into_iter().find(|(name, _)| *name == "MUSTER_CORES");
    variables.extend(cores.iter().flat_map(|(_, cores)| THREAD_VARIABLES.map(|name| (name.into(), cores.into()))));
    // The environment's own programs find their libraries unaided, and the host's may fail if they are given them.
    if cfg!(unix) && has_compiled_code(task) {
        variables::prepend(&mut variables, LIBRARY_VARIABLE, prefix.join("lib"))?;
    }

    let program = task.join(&config.program);
    let mut command;
    if let Some((interpreter, options)) = config.interpreter.split_first() {
        if SHELLS.contains(&interpreter.as_str()) {
            use_unix_line_ends(&program)?;
        }
        command = Command::new(find_command(interpreter, &variables)?);
        command.args(options).arg(format!("./{}", config.program));
    } else if program.is_file() {
        command = Command::new(system::program_path(task, &config.program)?);
    } else {
        command = Command::new(find_command(&config.program, &variables)?);
    }
    command.env_clear().envs(variables);
    Ok(command)
}

fn read_manifest(file: &Path) -> io::Result<CondaManifest> {
    let text = fs::read_to_string(file)?;
    CondaManifest::parse(&text).ok_or_else(|| io::Error::other("the environment's manifest cannot be read"))
}

/// Returns the folder that is the home of the packages' scripts while they run.
fn setup_home(prefix: &Path) -> PathBuf {
    prefix.join(".muster").join("home")
}

fn initial_variables(prefix: &Path, manifest: &CondaManifest, home: &Path) -> io::Result<Variables> {
    let mut variables = variables::isolated(prefix, home)?;
    variables.extend(manifest.variables.iter().map(|(name, value)| (variables::normalize(name), value.into())));
    Ok(variables)
}

fn find_command(name: &str, variables: &Variables) -> io::Result<PathBuf> {
    let folders = variables.get("PATH").into_iter().flat_map(std::env::split_paths);
    let mut paths =
        folders.flat_map(|folder| COMMAND_EXTENSIONS.iter().map(move |end| folder.join(format!("{name}{end}"))));
    paths.find(|path| path.is_file()).ok_or_else(|| io::Error::other(format!("the environment has no command {name}")))
}

/// Whether the folder holds a program or a shared library for Linux or macOS.
fn has_compiled_code(folder: &Path) -> bool {
    let starts = [*b"\x7fELF", *b"\xcf\xfa\xed\xfe", *b"\xca\xfe\xba\xbe"];
    fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            return has_compiled_code(&path);
        }
        let mut start = [0; 4];
        path.is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && starts.contains(&start)
    })
}

/// A shell takes a carriage return or a byte order mark for part of a command, so the task's copy of a script loses them.
fn use_unix_line_ends(script: &Path) -> io::Result<()> {
    let old = fs::read(script)?;
    let mut new = old.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&old).to_vec();
    // A script whose first line ends properly may carry binary data, which must stay as it is.
    if new.split(|&byte| byte == b'\n').next().is_some_and(|line| line.ends_with(b"\r")) {
        new = relocate::replace(&new, b"\r\n", b"\n");
    }
    if new != old {
        let draft = script.with_added_extension("muster");
        fs::write(&draft, new)?;
        fs::set_permissions(&draft, script.metadata()?.permissions())?;
        files::rename(&draft, script)?;
    }
    Ok(())
}
