//! A Python environment in the build folder, with the client's wheel and the packages that its tests need.

use super::project::expect;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

static ENVIRONMENT: LazyLock<PathBuf> = LazyLock::new(|| {
    // `.ci/run` has the linters in the same environment.
    let environment = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python");
    let pip = |line: &str, path: &Path| {
        let mut command = Command::new(environment.join("bin/pip"));
        expect(command.current_dir(super::checkout()).args(line.split(' ')).arg(path), 0);
    };
    if !environment.join("bin/pip").exists() {
        expect(Command::new("python3").args(["-m", "venv"]).arg(&environment), 0);
    }
    pip("install --no-compile --requirement", Path::new("python/requirements-dev.txt"));
    let wheels = tempfile::tempdir().unwrap();
    pip("wheel --no-deps --no-build-isolation ./python --wheel-dir", wheels.path());
    let wheel = wheels.path().read_dir().unwrap().next().unwrap().unwrap().path();
    pip("install --no-deps --force-reinstall", &wheel);
    environment
});

/// Returns the folder of the environment's programs.
pub fn programs() -> PathBuf {
    ENVIRONMENT.join("bin")
}
