//! Finds the programs that tests need, such as the stock client, or unpacks their Debian packages into a private folder.
//!
//! Installing the packages would need root and start their services, and the client's service contacts outside hosts.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub struct Tool {
    pub path: PathBuf,
    /// For `LD_LIBRARY_PATH`; empty for an installed program.
    pub libraries: String,
}

pub(super) static BOINC: LazyLock<Tool> = LazyLock::new(|| find_or_unpack("boinc", "usr/bin/boinc", "boinc-client"));
pub(super) static POSTGRES: LazyLock<Tool> =
    LazyLock::new(|| find_or_unpack("postgres", "usr/lib/postgresql/*/bin/postgres", "postgresql"));
pub(super) static MARIADB: LazyLock<Tool> =
    LazyLock::new(|| find_or_unpack("mariadbd", "usr/sbin/mariadbd", "mariadb-server-core"));
pub(super) static CHROMEDRIVER: LazyLock<Tool> =
    LazyLock::new(|| find_or_unpack("chromedriver", "usr/bin/chromedriver", "chromium-driver"));
pub static VINA: LazyLock<Tool> = LazyLock::new(|| find_or_unpack("vina", "usr/bin/vina", "autodock-vina"));
pub static QEMU_ARM64: LazyLock<Tool> =
    LazyLock::new(|| find_or_unpack("qemu-aarch64", "usr/bin/qemu-aarch64", "qemu-user"));
pub(super) static MINGW: LazyLock<Tool> = LazyLock::new(|| {
    find_or_unpack("x86_64-w64-mingw32-gcc", "usr/bin/x86_64-w64-mingw32-gcc-win32", "gcc-mingw-w64-x86-64-win32")
});
/// The tests find Wine's other files where Debian puts them, so no other Wine will do.
pub(super) static WINE: LazyLock<Tool> = LazyLock::new(|| find_debians("wine64", "usr/lib/wine/wine64", "wine64"));

fn find_or_unpack(program: &str, pattern: &str, package: &str) -> Tool {
    let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .find_map(|folder| folder.join(program).canonicalize().ok().filter(|path| path.is_file()));
    on_path.map_or_else(|| find_debians(program, pattern, package), |path| Tool { path, libraries: String::new() })
}

fn find_debians(program: &str, pattern: &str, package: &str) -> Tool {
    if let Some(path) = newest(Path::new("/"), pattern) {
        return Tool { path, libraries: String::new() };
    }
    let folder = private_folder();
    let lock = File::create(folder.join(format!("{package}.lock"))).unwrap();
    lock.lock().unwrap();
    let root = folder.join(package);
    if !root.exists() {
        // Write to stderr directly, because the test harness would capture `eprintln!`.
        let notice = format!("{program} is not installed; unpacking Debian's {package} into {}", root.display());
        std::io::stderr().write_all(format!("\n{notice}\n").as_bytes()).unwrap();
        unpack(package, &folder, &root);
    }
    let folders =
        ["usr/lib/*-linux-*", "lib/*-linux-*", "usr/lib/*-linux-*/pulseaudio"].map(|pattern| newest(&root, pattern));
    let libraries = folders.iter().flatten().map(|folder| folder.display().to_string()).collect::<Vec<_>>().join(":");
    Tool { path: newest(&root, pattern).unwrap_or_else(|| panic!("{package} has no {pattern}")), libraries }
}

fn newest(root: &Path, pattern: &str) -> Option<PathBuf> {
    glob::glob(root.join(pattern).to_str()?).ok()?.flatten().last()
}

/// Returns the folder for unpacked tools. It is outside the checkout, because PostgreSQL runs as another user when the
/// tests run as root.
fn private_folder() -> PathBuf {
    let user = rustix::process::geteuid().as_raw();
    let folder = std::env::temp_dir().join(format!("muster-test-tools-{user}"));
    DirBuilder::new().recursive(true).mode(0o755).create(&folder).unwrap();
    assert_eq!(folder.symlink_metadata().unwrap().uid(), user, "{} is another user's", folder.display());
    folder
}

/// Downloads and unpacks the package, with any dependencies that are not installed.
fn unpack(package: &str, folder: &Path, root: &Path) {
    let work = tempfile::tempdir_in(folder).unwrap();
    for needed in ["lists/partial", "cache/archives/partial", "root"] {
        fs::create_dir_all(work.path().join(needed)).unwrap();
    }
    let apt = |arguments: &[&str]| {
        let mut command = Command::new("apt-get");
        for (option, path) in [("Dir::State::lists", "lists"), ("Dir::Cache", "cache")] {
            command.arg("-o").arg(format!("{option}={}", work.path().join(path).display()));
        }
        // Container images make this hook clean the system's cache, which an ordinary user may not do.
        let settings = work.path().join("apt.conf");
        fs::write(&settings, "#clear APT::Update::Post-Invoke;\nDebug::NoLocking \"true\";\n").unwrap();
        run(command.arg("-c").arg(settings).arg("-qq").args(arguments), package);
    };
    apt(&["update"]);
    apt(&["install", "--download-only", "--no-install-recommends", "--reinstall", "--yes", package]);
    for archive in glob::glob(work.path().join("cache/archives/*.deb").to_str().unwrap()).unwrap() {
        run(Command::new("dpkg-deb").arg("--extract").arg(archive.unwrap()).arg(work.path().join("root")), package);
    }
    fs::rename(work.path().join("root"), root).unwrap();
}

fn run(command: &mut Command, package: &str) {
    let advice = format!("cannot obtain {package}; install it and put its programs on PATH");
    let output = command.output().unwrap_or_else(|error| panic!("{advice}: {command:?}: {error}"));
    assert!(output.status.success(), "{advice}: {}", String::from_utf8_lossy(&output.stderr));
}
