//! Tests `version add --env`: with numpy from conda-forge, and with a small channel of made-up packages.

use crate::support::assert_mentions;
use crate::support::project::{Backend, Project, expect};
use crate::support::stock_client::StockClient;
use flate2::read::GzDecoder;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Cursor, Read, Write};
use std::process::Command;

/// It reports every file that Python has loaded from anywhere but the client's folder, except the C library's.
const NUMPY_SCRIPT: &str = r#"
import os, subprocess, sys, sysconfig
import numpy
import helper

client = os.path.realpath(os.path.join(os.getcwd(), "../../../.."))
mapped = {line.split()[-1] for line in open("/proc/self/maps")}
modules = {getattr(module, "__file__", None) or "" for module in list(sys.modules.values())}
used = {path for path in mapped | modules | {*sys.path, sys.executable} if "python" in path or "blas" in path}
with open("out", "w") as out:
    print([path for path in used if not os.path.realpath(path).startswith(client)], file=out)
    print(os.path.isdir(sysconfig.get_config_var("LIBDIR")), sys.flags.hash_randomization, "é", file=out)
    print(subprocess.check_output(["count"], text=True).strip(), file=out)
    print(round(numpy.linalg.det(helper.MATRIX) * int(sys.argv[1])), file=out)
"#;
const PLACEHOLDER: &str = "/opt/anaconda1anaconda2anaconda3";

/// A project with the app `app`, in whose folder muster also keeps its cache.
struct Lab {
    project: Project,
}

impl Lab {
    fn new() -> Lab {
        let is_installed = Command::new("micromamba").arg("--version").output().is_ok();
        assert!(is_installed, "these tests need micromamba in PATH; conda-forge has it as a single file");
        let project = Project::init(Backend::Sqlite, "--trusted");
        project.run("app add app");
        Lab { project }
    }

    fn add(&self, options: &str) -> Command {
        let mut command = self.project.command(&format!("version add app {options}"));
        command.env("XDG_CACHE_HOME", self.project.path("cache"));
        command
    }

    /// Writes `env.yml`, which uses only the local channel.
    fn write_recipe(&self, rest: &str) {
        let channel = self.project.path("channel");
        self.project.write("env.yml", format!("channels: ['file://{}', nodefaults]\n{rest}", channel.display()));
    }

    /// Adds a package to the local channel. All its files are executable, and any may hold the placeholder.
    fn add_package(&self, subdir: &str, name: &str, mut index: Value, files: &[(&str, &str)]) {
        let source = format!("sources/{subdir}/{name}");
        let build = index["build"].as_str().unwrap_or("0").to_owned();
        for (key, value) in [("name", name), ("build", &build), ("subdir", subdir)] {
            index[key] = value.into();
        }
        index["build_number"] = 0.into();
        let mut paths = Vec::new();
        for (path, content) in files {
            self.project.write(&format!("{source}/{path}"), content);
            let mut file = json!({"_path": path, "path_type": "hardlink", "size_in_bytes": content.len()});
            if content.contains(PLACEHOLDER) {
                file["prefix_placeholder"] = PLACEHOLDER.into();
                file["file_mode"] = "text".into();
            }
            paths.extend((!path.starts_with("info/")).then_some(file));
        }
        self.project.write(&format!("{source}/info/index.json"), index.to_string());
        self.project
            .write(&format!("{source}/info/paths.json"), json!({"paths_version": 1, "paths": paths}).to_string());
        for subdir in ["noarch", "linux-64", "linux-aarch64", "win-64", "osx-arm64"] {
            let list = format!("channel/{subdir}/repodata.json");
            if !self.project.path(&list).exists() {
                self.project.write(&list, json!({"info": {"subdir": subdir}, "packages": {}}).to_string());
            }
        }
        let file = format!("{name}-{}-{build}.tar.bz2", index["version"].as_str().unwrap());
        let archive = self.project.path(&format!("channel/{subdir}/{file}"));
        let mut tar = Command::new("tar");
        expect(tar.args(["--mode=755", "-cjf"]).arg(&archive).arg(".").current_dir(self.project.path(&source)), 0);
        index["size"] = archive.metadata().unwrap().len().into();
        index["md5"] = muster_protocol::md5_hex(fs::read(archive).unwrap()).into();
        let list = format!("channel/{subdir}/repodata.json");
        let mut repodata: Value = serde_json::from_str(&self.project.read(&list)).unwrap();
        repodata["packages"][file] = index;
        self.project.write(&list, repodata.to_string());
    }

    /// Returns the files of the only environment that has been built, and forgets it.
    fn take_built(&self) -> BTreeMap<String, String> {
        let found = self.project.files("cache/muster/conda/archives");
        let archive = File::open(&found[0]).unwrap();
        found.iter().for_each(|path| fs::remove_file(path).unwrap());
        let mut files = BTreeMap::new();
        for entry in tar::Archive::new(GzDecoder::new(archive)).entries().unwrap() {
            let mut entry = entry.unwrap();
            let mut content = Vec::new();
            entry.read_to_end(&mut content).unwrap();
            files.insert(entry.path().unwrap().display().to_string(), String::from_utf8_lossy(&content).into());
        }
        files
    }

    /// Has the client run a batch of one task, and returns its output.
    fn run_task(&self, client: &mut [StockClient], arguments: &str) -> String {
        let project = &self.project;
        project.run(&format!("submit --app app --output out -- {arguments}"));
        let batch = project.list("batch list").len();
        let state = || project.json(&format!("batch show {batch}"))["state"].clone();
        let has_failed = || project.states().contains("error");
        StockClient::work_until(client, "the batch to end", || state() != "running" || has_failed());
        assert!(!has_failed(), "{}", project.run(&format!("batch show {batch}")));
        project.run(&format!("batch fetch {batch} --to out{batch}"));
        project.read(&format!("out{batch}/0/out"))
    }

    fn attach(&self, mut client: StockClient) -> [StockClient; 1] {
        client.attach(self.project.json("user add lab@example.org")["key"].as_str().unwrap());
        [client]
    }
}

/// Returns a wheel that needs numpy, and has the command `count`.
fn wheel() -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in [
        ("count.py", "import numpy\ndef main(): print(numpy.arange(3))"),
        ("count-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: count\nVersion: 1\nRequires-Dist: numpy\n"),
        ("count-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
        ("count-1.dist-info/entry_points.txt", "[console_scripts]\ncount = count:main\n"),
        ("count-1.dist-info/RECORD", ""),
    ] {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn numpy_runs_without_the_hosts_python_and_is_downloaded_once() {
    let lab = Lab::new();
    let project = &lab.project;
    project
        .write("env.yml", "\u{feff}channels:\r\n  - conda-forge\r\ndependencies:\r\n  - numpy\r\n  - pip:\r\n    - ./count-1-py3-none-any.whl\r\nprefix: C:\\me\r\n");
    project.write("main.py", NUMPY_SCRIPT.replace('\n', "\r\n"));
    project.write("count-1-py3-none-any.whl", wheel());
    project.write("helper.py", "MATRIX = [[2, 1], [1, 4]]");
    let (_, progress) = expect(&mut lab.add("main.py helper.py --env env.yml"), 0);
    assert_mentions(&progress, &["Solving env.yml", "Packing"]);
    assert!(project.files("cache/muster/conda/wheels").iter().all(|path| !path.ends_with("numpy/__init__.py")));

    project.write("trap/numpy.py", "raise SystemExit('the host has its own numpy')");
    let trap = project.path("trap");
    let _server = project.serve();
    let mut client =
        lab.attach(StockClient::start_with_variables(&project.url, &[("PYTHONPATH", &trap), ("PYTHONHOME", &trap)]));
    assert_eq!(lab.run_task(&mut client, "3"), "[]\nTrue 0 é\n[0 1 2]\n21\n");

    fs::remove_dir_all(project.path("cache")).unwrap();
    project.write(
        "env.yml",
        "name: same\ndependencies: [{pip: [count-1-py3-none-any.whl]}, numpy]  # no change in meaning\n",
    );
    project.write("main.py", NUMPY_SCRIPT.replace("* int", "+ int"));
    let (_, progress) = expect(lab.add("main.py helper.py --env env.yml").env("PATH", "/nowhere"), 0);
    assert_mentions(&progress, &["Using the environment of app 1.00"]);
    assert_eq!(lab.run_task(&mut client, "3"), "[]\nTrue 0 é\n[0 1 2]\n10\n");
    let log = client[0].log();
    // The first version has two data files, and the second has no new one.
    assert_eq!(log.matches("Started download of data_").count(), 2, "{log}");
}

#[test]
fn a_command_of_the_environment_runs_installed_and_activated() {
    let lab = Lab::new();
    let tool =
        format!("#!/bin/sh\ncat {PLACEHOLDER}/linked > out; echo \"$ACTIVE $LAB $1\" > $DATA; cat ~/data >> out");
    let files = [
        ("bin/tool", &*tool),
        ("bin/.tool-post-link.sh", "echo linked > \"$PREFIX/linked\""),
        ("etc/conda/activate.d/tool.sh", "export ACTIVE=active DATA=$HOME/data; echo once >> \"$CONDA_PREFIX/linked\""),
    ];
    lab.add_package("noarch", "tool", json!({"version": "1", "noarch": "generic"}), &files);
    lab.write_recipe("dependencies: [tool]\nvariables: {LAB: 7}");
    expect(&mut lab.add("--env env.yml --run tool"), 0);
    let _server = lab.project.serve();
    let mut client = lab.attach(StockClient::start(&lab.project.url));
    assert_eq!(lab.run_task(&mut client, "'a  b'"), "linked\nonce\nactive 7 a  b\n");

    lab.project.write("run.sh", "\u{feff}tool \"$1\"\r\necho done >> out\r\n");
    expect(&mut lab.add("run.sh --env env.yml"), 0);
    assert_eq!(lab.run_task(&mut client, "c"), "linked\nonce\nactive 7 c\ndone\n");
}

#[test]
fn packages_are_laid_out_for_the_volunteers_platform() {
    let lab = Lab::new();
    let python = json!({"version": "3.13.1"});
    let windows_files = [
        ("python.exe", "MZ"),
        ("python.pdb", "Microsoft C/C++ MSF 7.00"),
        ("Lib/site-packages/pip/_vendor/distlib/t64.exe", "MZ launcher"),
    ];
    lab.add_package("win-64", "python", python.clone(), &windows_files);
    let terminals = [("bin/python", ""), ("share/terminfo/E/Eterm", ""), ("share/terminfo/e/eterm", "")];
    lab.add_package("osx-arm64", "python", python, &terminals);
    let fonts = format!("<dir>{PLACEHOLDER}/fonts</dir>\n<cachedir>{PLACEHOLDER}/var</cachedir>\n");
    let files = [
        ("etc/fonts/fonts.conf", &*fonts),
        ("site-packages/fold/protein.pdb", "ATOM      1  N   MET"),
        ("info/link.json", r#"{"noarch": {"type": "python", "entry_points": ["fold = fold.cli:main"]}}"#),
        ("info/licenses/LICENSE", "free"),
    ];
    lab.add_package("noarch", "fold", json!({"version": "1", "noarch": "python", "depends": ["python"]}), &files);
    lab.write_recipe("dependencies: [fold]");

    expect(&mut lab.add("--env env.yml --run fold --platform windows_x86_64"), 0);
    let files = lab.take_built();
    assert!(files.contains_key("Lib/site-packages/fold/protein.pdb") && !files.contains_key("python.pdb"), "{files:?}");
    assert!(files["Scripts/fold.exe"].starts_with(&format!("MZ launcher#!\"{PLACEHOLDER}\\python.exe\"\nPK")));
    assert_eq!(files["licenses/fold/LICENSE"], "free");

    expect(&mut lab.add("--env env.yml --run fold --platform arm64-apple-darwin"), 0);
    let files = lab.take_built();
    assert!(files.contains_key("lib/python3.13/site-packages/fold/protein.pdb"), "{files:?}");
    assert_mentions(&files["bin/fold"], &[&format!("#!{PLACEHOLDER}/bin/python\n"), "from fold.cli import main"]);
    assert!(!files.keys().any(|path| path.contains("terminfo")));
    assert_eq!(files["etc/fonts/fonts.conf"], format!("<dir>{PLACEHOLDER}/fonts</dir>\n"));
}

#[test]
fn the_solution_suits_a_modest_host_and_an_export_suits_every_platform() {
    let lab = Lab::new();
    let linux = "--platform x86_64-pc-linux-gnu";
    for (version, needs) in [("1", "__glibc >=2.26"), ("2", "__glibc >=2.34"), ("3", "__cuda")] {
        let index = json!({"version": version, "depends": [needs, "ld_impl_linux-64", "libzlib"]});
        lab.add_package("linux-64", "tool", index, &[("bin/tool", version)]);
    }
    lab.add_package("win-64", "tool", json!({"version": "1"}), &[("Library/bin/tool.exe", "MZ")]);
    for name in ["ld_impl_linux-64", "libzlib"] {
        lab.add_package("linux-64", name, json!({"version": "1"}), &[(name, "")]);
    }
    for (spec, version, min_glibc) in [("tool", "1", 26), ("tool=2", "2", 34), ("tool=3", "3", 17)] {
        lab.write_recipe(&format!("dependencies: [{spec}]"));
        expect(lab.add(&format!("--env env.yml --run tool {linux}")).env("CONDA_OVERRIDE_CUDA", "12.4"), 0);
        assert_eq!(lab.take_built()["bin/tool"], version);
        let package = lab.project.column("SELECT package FROM versions ORDER BY id").pop().unwrap();
        assert_mentions(&package, &[&format!("\"min_glibc\":[2,{min_glibc}]")]);
    }

    lab.write_recipe("dependencies: [ld_impl_linux-64=1=0, libzlib=1=0, tool=1=0]");
    let (_, warning) = expect(&mut lab.add("--env env.yml --run tool --platform windows_x86_64"), 0);
    assert_mentions(&warning, &["its environment was built from tool=1"]);
}

#[test]
fn openblas_replaces_mkl_unless_that_is_asked_for() {
    let lab = Lab::new();
    lab.add_package("win-64", "mkl", json!({"version": "1"}), &[("mkl.dll", "")]);
    lab.add_package("win-64", "libblas", json!({"version": "2", "depends": ["mkl"]}), &[("blas.dll", "MKL")]);
    lab.add_package("win-64", "libblas", json!({"version": "1", "build": "0_openblas"}), &[("blas.dll", "OpenBLAS")]);
    lab.add_package("win-64", "tool", json!({"version": "1", "depends": ["libblas"]}), &[("tool.exe", "")]);
    for (dependencies, expected) in [("tool", "OpenBLAS"), ("tool, mkl", "MKL")] {
        lab.write_recipe(&format!("dependencies: [{dependencies}]"));
        expect(&mut lab.add("--env env.yml --run tool --platform windows"), 0);
        assert_eq!(lab.take_built()["blas.dll"], expected);
    }
}

#[test]
fn each_mistake_is_explained_and_nothing_is_published() {
    let lab = Lab::new();
    lab.add_package("linux-64", "tool", json!({"version": "1"}), &[("bin/tool", "")]);
    lab.project.write("fit.R", "print(1)");
    let linux = "--platform x86_64-pc-linux-gnu";
    for (dependencies, options, expected) in [
        ("[tool>=2]", format!("--run tool {linux}"), &["cannot be solved for x86_64-pc-linux-gnu", "tool >=2"][..]),
        ("[tool]", format!("--run tool {linux} --platform windows_x86_64"), &["for windows_x86_64", "does not exist"]),
        ("[tool", "fit.R".into(), &["env.yml: line 3 is not valid YAML"]),
        ("[tool]", format!("fit.R {linux}"), &["fit.R needs Rscript", "add \"- r-base\""]),
        ("[tool]", format!("--run tol {linux}"), &["no command tol; did you mean tool?"]),
        ("[tool, {pip: [-e .]}]", "fit.R".into(), &["-e . is source code", "pip wheel"]),
    ] {
        lab.write_recipe(&format!("dependencies: {dependencies}\n"));
        assert_mentions(&expect(&mut lab.add(&format!("{options} --env env.yml")), 1).1, expected);
    }
    lab.write_recipe("dependencies: [r-base]");
    let (_, error) = expect(lab.add("fit.R --env env.yml").env("PATH", "/nowhere"), 1);
    assert_mentions(&error, &["needs micromamba", "install"]);
    assert!(lab.project.list("version list").is_empty());
}
