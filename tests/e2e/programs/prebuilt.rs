//! Tests the prebuilt wrappers: that they are up to date, reach the right hosts, and run where they can be run here.

use crate::support::played_task::PlayedTask;
use crate::support::project::{Backend, Project, expect};
use crate::support::stock_client::StockClient;
use crate::support::tools::QEMU_ARM64;
use crate::support::{wait_until, wine};
use goblin::mach::load_command::CommandVariant;
use goblin::mach::{MachO, cputype, header};
use sha2::{Digest, Sha256};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

fn wrapper_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("wrapper")
}

fn prebuilt(platform: &str) -> Vec<u8> {
    fs::read(wrapper_folder().join("prebuilt").join(platform)).unwrap()
}

#[test]
fn the_prebuilt_wrappers_were_built_from_the_present_sources() {
    expect(Command::new(wrapper_folder().join("build.sh")).arg("--check").env("CARGO", env!("CARGO")), 0);
}

#[test]
fn a_stock_client_that_also_runs_windows_programs_gets_the_windows_files() {
    let project = Project::init(Backend::Sqlite, "--trusted");
    project.write("program.exe", wine::program());
    project.write("table", "rows");
    project.run("app add app");
    project.run("version add app program.exe table --wrap");
    project.run("submit --app app --stdout out");
    let _server = project.serve();
    let mut client = StockClient::start(&project.url);
    client.restart_with_option("<alt_platform>windows_x86_64</alt_platform>");
    // This client could not run the files, and would then delete them.
    client.call("set_run_mode", &[("never", "")]);
    client.attach(project.json("user add lab@example.org")["key"].as_str().unwrap());
    let expected = BTreeSet::from([prebuilt("windows_x86_64"), wine::program().into(), "rows".into()]);
    wait_until("the files to arrive", || {
        client.update_if_idle();
        let paths = glob::glob(client.path("projects/*/*").to_str().unwrap()).unwrap().flatten();
        expected.is_subset(&paths.filter_map(|path| fs::read(path).ok()).collect())
    });
    wait_until("the task to be ready", || client.call("get_results", &[]).contains("<state>2</state>"));
    assert!(client.call("get_results", &[]).contains("<platform>windows_x86_64</platform>"));
}

/// At its first start this writes a checkpoint, and waits with a child. It then records both their process ids.
const SCRIPT: &str = r#"#!/bin/sh
cat data/input; echo "$@" $MUSTER_CORES
test -e state && exit
echo spoilt > data/input; echo 1 > state; sleep 600 &
echo $$ $! > ids; mv ids ../ids; wait"#;

#[test]
fn the_arm64_wrapper_suspends_and_resumes_a_script_under_qemu() {
    check_linux_wrapper("aarch64-unknown-linux-gnu", |wrapper| {
        let mut qemu = Command::new(&QEMU_ARM64.path);
        qemu.arg(wrapper).env("LD_LIBRARY_PATH", &QEMU_ARM64.libraries);
        qemu
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_prebuilt_x86_64_wrapper_suspends_and_resumes_a_script() {
    check_linux_wrapper("x86_64-pc-linux-gnu", |wrapper| {
        // muster sends the wrapper that it built itself for this platform.
        let mut install = Command::new("install");
        expect(install.arg(wrapper_folder().join("prebuilt/x86_64-pc-linux-gnu")).arg(wrapper), 0);
        Command::new(wrapper)
    });
}

fn check_linux_wrapper(platform: &str, command: impl Fn(&Path) -> Command) {
    let elf = prebuilt(platform);
    assert_eq!(goblin::elf::Elf::parse(&elf).unwrap().interpreter, None);
    let project = Project::init(Backend::Sqlite, "--trusted");
    project.write("run.sh", SCRIPT);
    project.write("data/input", "original\n");
    project.run("app add app");
    project.run(&format!("version add app run.sh --wrap --checkpoint state --platform {platform}"));
    project.run("submit --app app --input data --stdout out -- 'é  *'");
    let _server = project.serve();
    let mut task = PlayedTask::receive(&project, platform);
    let start = || {
        task.fill_slot();
        let channel = File::options().read(true).write(true).create_new(true).open(task.in_slot("boinc_mmap_file"));
        let channel = channel.unwrap();
        channel.set_len(8192).unwrap();
        let mut wrapper = command(&task.data_folder().join(task.main_program()));
        (wrapper.args(task.command_line().split_whitespace()).current_dir(task.in_slot("")).spawn().unwrap(), channel)
    };
    let (mut wrapper, channel) = start();
    wait_until("the script to start", || task.in_slot("boinc_wrapper/ids").exists());
    let ids = fs::read_to_string(task.in_slot("boinc_wrapper/ids")).unwrap();
    let state = |id| fs::read_to_string(format!("/proc/{id}/stat")).ok()?.rsplit_once(") ")?.1.chars().next();
    for (request, states) in [("<suspend/>", "T"), ("<resume/>", "S"), ("<quit/>", "ZX")] {
        channel.write_all_at(format!("{request}\0").as_bytes(), 1).unwrap();
        channel.write_all_at(&[1], 0).unwrap();
        wait_until(request, || ids.split_whitespace().all(|id| states.contains(state(id).unwrap_or('X'))));
    }
    assert!(wrapper.wait().unwrap().success() && !task.is_finished());
    assert!(start().0.wait().unwrap().success());
    task.report(0);
    project.run("batch wait 1");
    project.run("batch fetch 1 --to got");
    assert_eq!(project.read("got/0/out"), "original\né  * 1\nspoilt\né  * 1\n");
}

#[test]
fn the_macos_wrappers_are_executables_that_need_only_the_system_library() {
    for (platform, cpu) in
        [("x86_64-apple-darwin", cputype::CPU_TYPE_X86_64), ("arm64-apple-darwin", cputype::CPU_TYPE_ARM64)]
    {
        let bytes = prebuilt(platform);
        let file = MachO::parse(&bytes, 0).unwrap();
        assert_eq!((file.header.cputype, file.header.filetype), (cpu, header::MH_EXECUTE));
        assert!(file.header.flags & header::MH_PIE != 0 && file.entry != 0);
        assert_eq!(file.libs, ["self", "/usr/lib/libSystem.B.dylib"]);
        let imports = file.imports().unwrap();
        assert!(imports.iter().any(|import| import.name == "_proc_pidinfo"));
        assert!(imports.iter().all(|import| import.dylib == "/usr/lib/libSystem.B.dylib"));
    }
}

/// Apple's processors run only signed code. The linker's signature is a list of the SHA-256 of each page before it.
#[test]
fn the_wrapper_for_apple_silicon_has_a_valid_ad_hoc_signature() {
    const CODE_DIRECTORY_MAGIC: usize = 0xfade_0c02;
    const AD_HOC_FLAG: usize = 2;
    let bytes = prebuilt("arm64-apple-darwin");
    let commands = MachO::parse(&bytes, 0).unwrap().load_commands;
    let signature = commands.iter().find_map(|command| match command.command {
        CommandVariant::CodeSignature(data) => Some(data.dataoff as usize),
        _ => None,
    });
    let signature = signature.unwrap();
    let word = |offset: usize| u32::from_be_bytes(bytes[offset..][..4].try_into().unwrap()) as usize;
    let directory = signature + word(signature + 16);
    assert_eq!(word(directory), CODE_DIRECTORY_MAGIC);
    assert_ne!(word(directory + 12) & AD_HOC_FLAG, 0);
    assert_eq!(word(directory + 32), signature, "the signature covers all that is before it");
    let pages = bytes[..signature].chunks(1 << bytes[directory + 39]);
    let hashes: Vec<_> = pages.flat_map(Sha256::digest).collect();
    assert!(bytes[directory + word(directory + 16)..].starts_with(&hashes));
}
