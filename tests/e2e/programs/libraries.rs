//! A program's shared libraries come along, and it goes only to hosts whose C library is new enough.

use crate::support::assert_mentions;
use crate::support::executables::{DLL, DYLIB, EXE, MAC_PROGRAM, MachO, PE_X86, Pe, compile};
use crate::support::host::Host;
use crate::support::http::first;
use crate::support::project::{Backend, Project, expect};
use crate::support::stock_client::StockClient;
use crate::support::tools::VINA;
use serde_json::{Value, json};
use std::fs;
use std::process::Command;

const INNER: &str = "int inner(void) { return 20; }";
const OUTER: &str = "int inner(void); int outer(void) { return inner() + 1; }";
const MAIN: &str = "#include <stdio.h>\nint outer(void); int main(void) { printf(\"%d\\n\", 2 * outer()); }";

const RECEPTOR: &str = "\
ATOM      1  C   ALA A   1       3.800   0.000   0.000  1.00  0.00     0.000 C \n\
ATOM      2  C   ALA A   1       0.000   3.800   0.000  1.00  0.00     0.000 C \n\
ATOM      3  C   ALA A   1       0.000   0.000   3.800  1.00  0.00     0.000 C \n";
const LIGAND: &str = "ROOT\n\
ATOM      1  C   LIG A   1       0.000   0.000   0.000  1.00  0.00     0.000 C \n\
ATOM      2  C   LIG A   1      -1.500   0.000   0.000  1.00  0.00     0.000 C \n\
ENDROOT\nTORSDOF 0\n";

/// Returns a project whose folder `lib` has `libouter.so`, which needs `libinner.so.1` and does not say where that is.
fn project_with_libraries() -> Project {
    let project = Project::init(Backend::Sqlite, "");
    project.run("app add app");
    compile(&project, "lib/libinner.so.1.0", INNER, "-shared -fPIC -Wl,-soname,libinner.so.1");
    std::os::unix::fs::symlink("libinner.so.1.0", project.path("lib/libinner.so.1")).unwrap();
    compile(&project, "lib/libouter.so", OUTER, "-shared -fPIC -Llib -l:libinner.so.1");
    project
}

fn link(project: &Project, name: &str, flags: &str) {
    compile(project, name, MAIN, &format!("-Llib -louter -Wl,-rpath-link,lib {flags}"));
}

/// Adds a version while `LD_LIBRARY_PATH` is `library_path`, and returns what the command printed.
#[track_caller]
fn add(project: &Project, arguments: &str, library_path: &str, status: i32) -> (String, String) {
    let mut command = project.command(&format!("--json version add {arguments}"));
    expect(command.env("LD_LIBRARY_PATH", library_path), status)
}

#[track_caller]
fn libraries(project: &Project, arguments: &str, library_path: &str) -> Value {
    serde_json::from_str::<Value>(&add(project, arguments, library_path, 0).0).unwrap()["libraries"].take()
}

#[test]
fn dynamically_linked_programs_run_on_a_stock_client_that_lacks_their_libraries() {
    let project = project_with_libraries();
    // Debian's AutoDock Vina is added with copies of its libraries, which are then deleted.
    fs::create_dir(project.path("boost")).unwrap();
    let boost = VINA.libraries.split(':').flat_map(|folder| glob::glob(&format!("{folder}/libboost*")).unwrap());
    for library in boost.map(Result::unwrap) {
        fs::copy(&library, project.path("boost").join(library.file_name().unwrap())).unwrap();
    }
    project.run("app add vina");
    let taken = libraries(&project, &format!("vina {} --wrap", VINA.path.display()), "boost").to_string();
    assert_mentions(&taken, &["libboost_program_options", "libstdc++.so.6"]);
    assert!(!taken.contains("libc.so") && !taken.contains("libm.so"), "{taken}");

    // A bundle's program finds one library by its RUNPATH, and that library's own is outside the bundle.
    link(&project, "tool/bin/fold", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../lib");
    project.write("tool/lib/libouter.so", fs::read(project.path("lib/libouter.so")).unwrap());
    assert_eq!(libraries(&project, "app --bundle tool --run bin/fold", "lib"), json!(["libinner.so.1"]));

    // Without a wrapper, the libraries are plain files in the slot.
    let finish = "fclose(fopen(\"boinc_finish_called\", \"w\"));";
    let source = MAIN.replace("printf(", &format!("{finish} fprintf(fopen(\"out\", \"w\"), "));
    compile(&project, "bare", &source, "-Llib -louter -Wl,-rpath-link,lib");
    project.run("app add bare");
    assert_eq!(libraries(&project, "bare bare", "lib"), json!(["libinner.so.1", "libouter.so"]));

    project.write("receptor.pdbqt", RECEPTOR);
    project.write("ligand.pdbqt", LIGAND);
    let docking = "--receptor receptor.pdbqt --ligand ligand.pdbqt --out docked.pdbqt --seed 7 --exhaustiveness 1 --cpu 1 \
                   --center_x 0 --center_y 0 --center_z 0 --size_x 6 --size_y 6 --size_z 6";
    let mut here = Command::new(&VINA.path);
    expect(here.args(docking.split(' ')).current_dir(project.path("")).env("LD_LIBRARY_PATH", "boost"), 0);
    for folder in ["boost", "lib", "tool"] {
        fs::remove_dir_all(project.path(folder)).unwrap();
    }
    let files = "--input receptor.pdbqt --input ligand.pdbqt --output docked.pdbqt";
    project.run(&format!("submit --app vina --quorum 1 {files} -- {docking}"));
    project.run("submit --app app --quorum 1 --stdout out");
    project.run("submit --app bare --quorum 1 --output out");
    let _server = project.serve();
    let mut clients = [StockClient::start(&project.url)];
    clients[0].sign_up_and_attach("ann");
    StockClient::work_until(&mut clients, "the tasks to end", || {
        let states = project.states();
        assert!(
            !states.contains("error"),
            "{}",
            ["1", "2", "3"].map(|id| project.run(&format!("batch show {id}"))).concat()
        );
        project.list("batch list").iter().all(|batch| batch["state"] != "running")
    });
    for batch in 1..=3 {
        project.run(&format!("batch fetch {batch} --to out{batch}"));
    }
    assert_mentions(&project.read("docked.pdbqt"), &["REMARK VINA RESULT"]);
    assert_eq!(project.read("out1/0/docked.pdbqt"), project.read("docked.pdbqt"));
    assert_eq!([project.read("out2/0/out"), project.read("out3/0/out")], ["42\n", "42\n"]);
}

#[test]
fn linux_libraries_are_found_as_the_loader_finds_them() {
    let project = project_with_libraries();
    let both = json!(["libinner.so.1", "libouter.so"]);
    link(&project, "plain", "");
    link(&project, "bin/rpath", "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib");
    link(&project, "bin/runpath", "-Wl,--enable-new-dtags,-rpath,${ORIGIN}/../lib");
    // A library for another processor is passed over.
    let mut foreign = fs::read(project.path("lib/libouter.so")).unwrap();
    foreign[18] = 243;
    project.write("foreign/libouter.so", foreign);
    assert_eq!(libraries(&project, "app plain --wrap", "foreign:lib"), both);
    assert_eq!(libraries(&project, "app bin/rpath --wrap", ""), both);
    assert_eq!(libraries(&project, "app plain lib/libouter.so lib/libinner.so.1.0 --wrap", ""), both);
    assert_eq!(libraries(&project, "app plain --wrap --system-library libouter.so", ""), json!([]));
    project.write_script("start", "./plain");
    assert_eq!(libraries(&project, "app start plain --wrap", "lib"), both);

    compile(&project, "driver/libcuda.so.1", INNER, "-shared -fPIC");
    compile(&project, "gpu", "int inner(void); int main(void) { return inner(); }", "-Ldriver -l:libcuda.so.1");
    let (printed, warnings) = add(&project, "app gpu --wrap", "driver", 0);
    assert_mentions(&printed, &[r#""libraries":[]"#]);
    assert_mentions(&warnings, &["libcuda.so.1", "--plan-class"]);

    link(&project, "shadowed", "-Wl,--disable-new-dtags,-rpath,/usr/local/lib/");
    link(&project, "musl", "-Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1");
    link(&project, "nix", "-Wl,--dynamic-linker=/nix/store/abc-glibc/lib/ld-linux-x86-64.so.2");
    let absolute = format!("{} -Wl,-rpath-link,lib", project.path("lib/libouter.so").display());
    compile(&project, "absolute", MAIN, &absolute);
    compile(&project, "other/libouter.so", "int outer(void) { return 0; }", "-shared -fPIC");
    link(&project, "other/second", "-Wl,--disable-new-dtags,-rpath,$ORIGIN");
    for (arguments, library_path, messages) in [
        ("plain", "foreign", &["plain needs libouter.so", "LD_LIBRARY_PATH"][..]),
        ("bin/runpath", "", &["libouter.so needs libinner.so.1"]),
        ("shadowed", "lib", &["RPATH /usr/local/lib", "--remove-rpath"]),
        ("musl", "lib", &["ld-musl", "-static"]),
        ("start nix", "lib", &["/nix/store", "--set-interpreter"]),
        ("absolute", "lib", &["by the path", "--replace-needed"]),
        ("plain other/second", "lib", &["two different libraries called libouter.so"]),
    ] {
        assert_mentions(&add(&project, &format!("app {arguments} --wrap"), library_path, 1).1, messages);
    }
}

#[test]
fn windows_and_macos_libraries_are_taken_from_beside_the_program() {
    let project = Project::with_app(Backend::Sqlite);
    let imports = &["KERNEL32.dll", "api-ms-win-crt-math-l1-1-0.dll", "FFTW.DLL"];
    project.write("win/fold.exe", Pe { imports, delayed: &["late.dll", "nvcuda.dll"], ..EXE }.bytes());
    project.write("win/fftw.dll", Pe { imports: &["VCRUNTIME140.dll", "libwinpthread-1.dll"], ..DLL }.bytes());
    project.write("win/unused.dll", DLL.bytes());
    let add = "version add app win/fold.exe --wrap";
    let missing = ["fftw.dll needs VCRUNTIME140.dll, libwinpthread-1.dll", "fold.exe needs late.dll", "copy them"];
    assert_mentions(&project.refusal(add), &missing);
    project.write("win/Late.dll", Pe { imports: &["fftw.dll"], ..DLL }.bytes());
    project.write("win/libwinpthread-1.dll", DLL.bytes());
    project.write("win/vcruntime140.dll", Pe { machine: PE_X86, ..DLL }.bytes());
    assert_mentions(&project.refusal(add), &["vcruntime140.dll is built for Windows on 32-bit x86"]);
    project.write("win/vcruntime140.dll", DLL.bytes());
    let files = json!(["fold.exe", "Late.dll", "fftw.dll", "libwinpthread-1.dll", "vcruntime140.dll"]);
    assert_eq!(project.json(add)["files"], files);
    assert_eq!(project.json("version add app --bundle win --run fold.exe")["files"], json!(["boinc_bundle"]));

    let libraries = &["/usr/lib/libSystem.B.dylib", "@rpath/libfftw.dylib"];
    project.write("mac/fold", MachO { libraries, rpaths: &["@executable_path/lib"], ..MAC_PROGRAM }.universal());
    project
        .write("mac/lib/libfftw.dylib", MachO { libraries: &["/opt/homebrew/lib/libomp.dylib"], ..DYLIB }.universal());
    project.write("mac/lib/libomp.dylib", DYLIB.bytes());
    let add = "version add app mac/fold --wrap";
    assert_mentions(&project.refusal(add), &["needs /opt/homebrew/lib/libomp.dylib", "install_name_tool"]);
    project.write("mac/lib/libfftw.dylib", MachO { libraries: &["@loader_path/libomp.dylib"], ..DYLIB }.universal());
    assert_mentions(&project.refusal(add), &["needs @loader_path/libomp.dylib"]);
    let files = json!(["fold", "lib/libfftw.dylib", "lib/libomp.dylib"]);
    assert_eq!(project.json(&format!("{add} --platform macos-arm64"))["files"], files);
}

#[test]
fn a_version_goes_only_to_hosts_whose_c_library_is_new_enough() {
    let project = project_with_libraries();
    // The library's `arc4random` came with glibc 2.36, so it needs a newer one than the program does.
    compile(
        &project,
        "lib/libouter.so",
        "int arc4random(void); int outer(void) { return arc4random(); }",
        "-shared -fPIC",
    );
    link(&project, "fold", "-Wl,-rpath,$ORIGIN/lib");
    let _server = project.serve_without_workers();
    let host = |name: &str, system: &str| {
        let mut host = Host::of_user(&project.url, name);
        host.extra = format!(
            "<alt_platform><name>i686-pc-linux-gnu</name></alt_platform><host_info><os_version>{system}</os_version>\
             <p_ncpus>1</p_ncpus><m_nbytes>16e9</m_nbytes><d_total>1e12</d_total><d_free>1e12</d_free></host_info>"
        );
        host.call(0);
        host
    };
    let mut old = host("old", "CentOS Linux 7 (Core) [3.10.0|libc 2.17 (GNU libc)]");
    let mut musl = host("musl", "Alpine Linux v3.20 [6.6.31-0-lts]");
    let (printed, warnings) = expect(&mut project.command("version add app fold --wrap"), 0);
    assert_mentions(&printed, &["0 of 2 active hosts", "libouter.so.", "glibc 2.36 or newer, which libouter.so needs"]);
    assert_mentions(&warnings, &["no active host can run it", "glibc 2.36"]);
    assert_mentions(&project.run("version list"), &["MIN_GLIBC", "2.36", "boinc_libraries"]);
    assert_eq!(project.list("version list")[0]["libraries"], json!(["libouter.so"]));
    let submit = "submit --app app -n 9 --quorum 1";
    assert_mentions(&expect(&mut project.command(submit), 1).1, &["needs the C library glibc 2.36"]);

    let mut new = host("new", "Debian GNU/Linux 12 (bookworm) [6.1.0|libc 2.36]");
    assert_eq!(project.json("version add app fold --wrap")["matching_hosts"], 1);
    assert_eq!(project.json(&format!("{submit} --dry-run"))["feasibility"]["matching_hosts"], 1);
    project.run(submit);
    new.take();
    let reason = "needs the C library glibc 2.36 or newer; this computer has 2.17";
    assert_mentions(&old.call(1), &[reason]);
    assert_mentions(&project.run(&format!("explain --host {}", old.id)), &[reason]);
    assert_mentions(&musl.call(1), &["this computer reports none"]);

    project.write_script("any", ": > boinc_finish_called");
    project.run("version add app any --platform i686-pc-linux-gnu");
    assert_eq!(first(&old.call(1), "platform"), "i686-pc-linux-gnu");
}
