//! Builds the programs that muster carries for volunteers' computers: the wrapper and the demo's app.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const EMBEDDED_PROGRAMS: [&str; 2] = ["wrapper", "primes"];

fn main() {
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    if cfg!(clippy) {
        // Clippy makes no binary, so the programs are not needed.
        return EMBEDDED_PROGRAMS
            .iter()
            .for_each(|name| println!("cargo::rustc-env=MUSTER_{}=/dev/null", name.to_uppercase()));
    }
    let target = variable("TARGET");
    let folder = PathBuf::from(variable("OUT_DIR")).join("guests");
    let build = |flags: &str| {
        let mut cargo = Command::new(variable("CARGO"));
        cargo.args(["build", "--bins", "--profile", "guest", "--target", &target, "--target-dir"]).arg(&folder);
        cargo.args(EMBEDDED_PROGRAMS.map(|guest| format!("--package=muster-{guest}")));
        // Flags meant for this machine must not apply to programs that run on other machines.
        cargo.env("CARGO_ENCODED_RUSTFLAGS", flags);
        cargo.env("CARGO_BUILD_BUILD_DIR", &folder).status().is_ok_and(|status| status.success())
    };
    // Static linking lets the programs run on volunteers' systems however old the C library there is.
    let on_linux = variable("CARGO_CFG_TARGET_OS") == "linux";
    if !(on_linux && build("-Ctarget-feature=+crt-static")) {
        assert!(build(""), "the wrapper and the demo's app did not build");
        if on_linux {
            println!("cargo::warning=no static C library was found, so the wrapper needs a glibc as new as this one");
        }
    }
    for guest in EMBEDDED_PROGRAMS {
        let program = folder.join(&target).join("guest").join(format!("muster-{guest}"));
        println!("cargo::rustc-env=MUSTER_{}={}", guest.to_uppercase(), program.display());
        println!("cargo::rerun-if-changed=../{guest}");
    }
}
