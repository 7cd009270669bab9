//! Drivers that make the stock client see one NVIDIA, one AMD and one Intel GPU.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

/// How many devices of each vendor the drivers report.
pub(super) const ENVIRONMENT: [(&str, &str); 3] =
    [("FAKE_GPU_NVIDIA", "1"), ("FAKE_GPU_AMD", "1"), ("FAKE_GPU_INTEL", "1")];

/// Builds the drivers into a new folder, which belongs on the client's `LD_LIBRARY_PATH`.
pub(super) fn install(folder: &Path) {
    fs::create_dir(folder).unwrap();
    super::build_library(include_str!("drivers.c"), &folder.join("libcuda.so"));
    // Clients differ in which names they open, and a real driver must never answer instead.
    for name in ["libcuda.so.1", "libOpenCL.so", "libOpenCL.so.1", "libnvidia-ml.so", "libnvidia-ml.so.1"] {
        symlink("libcuda.so", folder.join(name)).unwrap();
    }
}
