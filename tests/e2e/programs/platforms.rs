//! `version add` reads the platform from the program, and refuses what no host could run.

use crate::support::assert_mentions;
use crate::support::executables::{DLL, DYLIB, EXE, MAC_PROGRAM, PE_ARM64, PE_X86, Pe, compile};
use crate::support::project::{Backend, Project, expect};
use muster_protocol::platforms::native;
use serde_json::json;
use std::fs;

const BARE_PROGRAM: &str = "void _start(void) {}";

fn project_with_programs() -> Project {
    let project = Project::init(Backend::Sqlite, "");
    project.run("app add app");
    compile(&project, "static", BARE_PROGRAM, "-static -nostdlib");
    let elf = fs::read(project.path("static")).unwrap();
    // The header has the system at offset 7, and the processor at offset 18.
    for (name, system, machine) in [("arm", 0, 183), ("riscv", 0, 243), ("bsd", 9, 62)] {
        project.write(name, [&elf[..7], &[system], &elf[8..18], &[machine], &elf[19..]].concat());
    }
    project.write("fold", EXE.bytes());
    project.write("old.exe", Pe { machine: PE_X86, ..EXE }.bytes());
    project.write("arm.exe", Pe { machine: PE_ARM64, ..EXE }.bytes());
    project.write("mac", MAC_PROGRAM.bytes());
    project.write("universal", MAC_PROGRAM.universal());
    project.write("run.bat", "@echo off\r\n");
    project.write_script("run.sh", "true");
    project
}

#[test]
fn the_platform_and_the_wrapper_follow_from_the_file() {
    let project = project_with_programs();
    project.write("peaks.csv", "MZ,intensity\n");
    for (arguments, platforms) in [
        ("static --wrap", &[native().unwrap()][..]),
        ("arm --wrap --platform linux", &["aarch64-unknown-linux-gnu"]),
        ("fold peaks.csv --wrap", &["windows_x86_64"]),
        ("old.exe --wrap", &["windows_x86_64"]),
        ("old.exe", &["windows_intelx86"]),
        ("bsd", &["x86_64-pc-freebsd"]),
        ("run.bat --wrap", &["windows_x86_64"]),
        ("mac --wrap --platform macos", &["arm64-apple-darwin"]),
        ("universal --wrap", &["x86_64-apple-darwin", "arm64-apple-darwin"]),
    ] {
        let added = project.json(&format!("version add app {arguments}"));
        let versions = added["versions"].as_array().unwrap();
        assert_eq!(
            Vec::from_iter(versions.iter().map(|it| it["platform"].as_str().unwrap())),
            platforms,
            "{arguments}"
        );
        assert_eq!(added["platform"], platforms[0]);
    }
    assert_eq!(project.list("version list")[2]["files"], json!(["fold.exe", "peaks.csv"]));
    let wrappers = project.column(
        "SELECT package -> 'wrapper' ->> 'sha256' FROM versions WHERE platform LIKE 'windows_x%' OR platform LIKE 'arm64-%'",
    );
    for sha256 in wrappers {
        let wrapper = format!("project/files/download/{}/{sha256}", &sha256[..2]);
        let is_for_windows = fs::read(project.path(&wrapper)).unwrap().starts_with(b"MZ");
        // A wrapper is a real program of its platform, and needs only its system's libraries.
        let added = project.json(&format!("version add app real={wrapper} --wrap --beta"));
        assert_eq!(added["platform"], if is_for_windows { "windows_x86_64" } else { "arm64-apple-darwin" });
    }
}

#[test]
fn several_platforms_get_one_number_or_none() {
    let project = project_with_programs();
    project.run("version add app run.sh --wrap --platform macos-arm64 --version 1.04");
    let add = "version add app run.sh --wrap --platform linux,macos --platform linux-arm64,x86_64-pc-linux-gnu";
    assert_mentions(&project.refusal(&format!("{add} --version 1.04")), &["arm64-apple-darwin exists", "1.05"]);
    assert_mentions(&project.refusal(&format!("{add},windows")), &["Windows does not run #! scripts"]);
    assert_eq!(project.list("version list").len(), 1);
    assert_eq!(project.run(add).matches("Added app 1.05 for").count(), 4);
    assert_eq!(project.run("version deprecate app 1.05 --platform macos").matches("apple-darwin").count(), 2);
}

#[test]
fn what_no_host_could_run_is_refused_and_nothing_is_published() {
    let project = project_with_programs();
    compile(&project, "libfold.so", "int fold;", "-shared -fPIC");
    compile(&project, "fold.o", "int fold;", "-c");
    for name in ["static", "fold", "mac", "universal"] {
        let whole = fs::read(project.path(name)).unwrap();
        for length in [20, 300, whole.len() - 1] {
            project.write("cut", &whole[..length]);
            assert_mentions(&project.refusal("version add app cut --wrap"), &["cut is a truncated or damaged"]);
        }
    }
    project.write("fold.dll", DLL.bytes());
    project.write("fold.dylib", DYLIB.bytes());
    project.write("libfold.a", "!<arch>\n");
    project.write("main.py", "print(1)\n");
    project.write("wrapper.exe", [EXE.bytes(), b"append_cmdline_args".into()].concat());
    for (arguments, messages) in [
        ("fold --wrap --platform linux", &["built for Windows on x86-64", "x86_64-pc-linux-gnu"][..]),
        ("arm --platform x86_64-pc-linux-gnu", &["built for Linux on 64-bit ARM"]),
        ("mac --wrap --platform macos-x86_64", &["built for macOS on 64-bit ARM"]),
        ("riscv --wrap", &["no standard platform"]),
        ("arm.exe --wrap", &["no wrapper for windows_arm64", "--wrapper EXE"]),
        ("run.sh --platform windows", &["Windows does not run #! scripts", "--env"]),
        ("run.bat --wrap --platform linux", &["only Windows"]),
        ("run.bat", &["add --wrap"]),
        ("main.py --wrap", &["needs an interpreter", "--env"]),
        ("libfold.so --wrap", &["shared library"]),
        ("fold.dll", &["shared library"]),
        ("fold.dylib --wrap", &["shared library"]),
        ("fold.o --wrap", &["object file"]),
        ("libfold.a --wrap", &["static library"]),
        ("run.sh cut --wrap", &["cut is a truncated"]),
        ("run.sh --wrapper wrapper.exe", &["wrapper.exe is built for Windows"]),
        ("run.sh --checkpoint state", &["add --wrap"]),
        ("fold --wrapper wrapper.exe --checkpoint state", &["leave out --wrapper"]),
        ("run.sh --wrap --checkpoint ../state", &["--checkpoint", "cannot name"]),
        ("run.sh --wrap --checkpoint aux.dat", &["--checkpoint", "Windows"]),
        ("run.sh --wrap --checkpoint RUN.sh", &["two files"]),
    ] {
        assert_mentions(&project.refusal(&format!("version add app {arguments}")), messages);
    }
    assert_eq!(project.list("version list").len(), 0);
    assert_eq!(project.files("project/files/download").len(), 0);

    project.write("main.py", "#!/usr/bin/env python3\nprint(1)\n");
    let warnings = |arguments| expect(&mut project.command(&format!("version add app {arguments} --wrap")), 0).1;
    assert_mentions(&warnings("main.py"), &["computers that have python3", "--env"]);
    assert_mentions(&warnings("run.sh fold.exe=fold"), &["fold.exe is built for Windows"]);
    assert!(!warnings("run.sh static").contains("warning"));
}

#[test]
fn a_bundle_takes_its_platform_from_the_file_that_is_run() {
    let project = project_with_programs();
    project.write_script("tool/bin/fold", "true");
    project.write("tool/Fold.txt", "");
    project.write("tool/fold.txt", "");
    project.write("win/bin/fold.exe", EXE.bytes());
    project.write("win/bare", EXE.bytes());
    project.write_script("kept/boinc_start", "true");
    for (arguments, messages) in [
        ("tool --wrap", &["--bundle tool --run"][..]),
        ("--bundle tool", &["needs --run", "bin/fold"]),
        ("--bundle tool --run fold", &["no file fold", "bin/fold"]),
        ("--bundle tool --run ../run.sh", &["no file ../run.sh"]),
        ("--bundle tool --run bin/fold.text", &["not executable", "chmod +x", "bin/fold"]),
        ("--bundle tool --run bin/fold --platform linux,macos", &["differ only in case"]),
        ("--bundle tool --run bin/fold bin=run.sh", &["collide"]),
        ("--bundle tool --run bin/fold --checkpoint bin/fold", &["collide", "from your own run"]),
        ("--bundle win --run bare", &["rename it to bare.exe"]),
        ("--bundle kept --run boinc_start", &["keeps the name"]),
    ] {
        assert_mentions(&project.refusal(&format!("version add app {arguments}")), messages);
    }
    let added = project.json("version add app --bundle tool/ --run tool/bin/fold run.sh --checkpoint ./state/");
    let described = json!([added["platform"], added["run"], added["files"], added["checkpoints"]]);
    assert_eq!(described, json!([native(), "bin/fold", ["boinc_bundle", "run.sh"], ["state"]]));
    let added = project.json("version add app --bundle win --run ./bin/fold");
    assert_eq!(json!([added["platform"], added["run"]]), json!(["windows_x86_64", "bin/fold.exe"]));
}

#[test]
fn archives_and_every_platforms_wrapper_can_be_signed_elsewhere() {
    let project = Project::with_app(Backend::Sqlite);
    project.write_script("tool/start", "./fold");
    compile(&project, "lib/libfold.so", "int fold;", "-shared -fPIC");
    compile(&project, "tool/fold", "extern int fold; int main() { return fold; }", "-Llib -lfold");
    fs::rename(project.path("project/keys/code_sign_private"), project.path("code_sign_private")).unwrap();
    let add = || {
        let mut command = project.command("version add app --bundle tool/ --run start --platform macos-arm64");
        command.args(["--platform", native().unwrap()]).env("LD_LIBRARY_PATH", "lib");
        command
    };
    let refusal = expect(&mut add(), 1).1;
    let sign = refusal.split('`').nth(1).unwrap().strip_prefix("muster ").unwrap();
    assert_mentions(sign, &[" tool.boinc_bundle", " tool.arm64-apple-darwin.wrapper", "linux-gnu.boinc_libraries"]);
    assert_eq!(project.list("version list").len(), 1);
    project.run(sign);
    expect(&mut add(), 0);
    assert_eq!(project.list("version list").len(), 3);
}
