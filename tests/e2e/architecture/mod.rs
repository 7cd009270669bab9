//! Holds the crates to the table in `docs/architecture.md`, and their dependencies to licences that suit muster's.

mod imports;

use crate::support::checkout;
use crate::support::project::expect;
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const IO_CRATES: &str =
    "axum hyper lettre mio object_store reqwest rusqlite rustix socket2 sqlx tempfile tokio tokio-postgres";
/// Parts of paths that reach files, the network, other programs, the clock or the system's randomness.
const IO_NAMES: &str = "fs:: process:: thread:: env::var env::args io::stdin io::stdout io::stderr TcpListener \
    TcpStream ToSocketAddrs UdpSocket UnixStream Instant SystemTime rand::rng rand::random SysRng println eprintln \
    muster_config::load muster_config::read_bytes";
/// These licences ask at most that their notices go with the binary, which `packaging/notices.sh` gathers.
const PERMISSIVE_LICENCES: &str = "0BSD Apache-2.0 BSD-2-Clause BSD-3-Clause BSL-1.0 CC0-1.0 CDLA-Permissive-2.0 ISC \
    LLVM-exception MIT MIT-0 Unicode-3.0 Unlicense Zlib";

fn cargo(line: &str) -> String {
    expect(Command::new(env!("CARGO")).current_dir(checkout()).args(line.split(' ')).arg("--frozen"), 0).0
}

struct CrateRow {
    folder: PathBuf,
    is_pure: bool,
}

/// Returns the rows of the table of crates, from the top down.
fn crate_table() -> Vec<CrateRow> {
    let page = fs::read_to_string(checkout().join("docs/architecture.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| Folder |")).take_while(|it| it.starts_with('|'));
    let cells = rows.skip(2).map(|row| row.split('|').map(str::trim).collect::<Vec<_>>());
    cells
        .map(|it| CrateRow { folder: checkout().join(it[1].trim_matches(['`', '/'])), is_pure: it[3] == "no" })
        .collect()
}

fn pure_folders() -> Vec<PathBuf> {
    let folders: Vec<_> = crate_table().into_iter().filter(|row| row.is_pure).map(|row| row.folder).collect();
    assert!(folders.contains(&checkout().join("scheduler")), "{folders:?}");
    folders
}

/// Returns the name and the licence of every package that is linked into a crate.
fn linked_into(folder: &Path) -> BTreeSet<(String, String)> {
    let name = folder.file_name().unwrap().display();
    let tree = cargo(&format!("tree --manifest-path {name}/Cargo.toml -e normal --prefix none --format {{l}}|{{p}}"));
    let lines = tree.lines().map(|line| line.split_once('|').unwrap());
    lines.map(|(licence, package)| (package.split(' ').next().unwrap().into(), licence.into())).collect()
}

#[test]
fn a_crate_depends_only_on_those_below_it() {
    let table = crate_table();
    let metadata = cargo("metadata --no-deps --format-version 1");
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    let row_of = |folder: &Path| {
        let row = table.iter().position(|row| row.folder == folder);
        row.unwrap_or_else(|| panic!("{} has no row in docs/architecture.md", folder.display()))
    };
    let mut crates = 0;
    for package in metadata["packages"].as_array().unwrap() {
        let folder = Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap();
        if folder.starts_with(checkout().join("tests")) {
            continue;
        }
        let own_row = row_of(folder);
        for used in package["dependencies"].as_array().unwrap().iter().filter(|it| it["kind"] != "dev") {
            let is_above = used["path"].as_str().is_some_and(|path| row_of(Path::new(path)) < own_row);
            assert!(!is_above, "{} depends on {}, which is above it", package["name"], used["name"]);
        }
        crates += 1;
    }
    assert_eq!(crates, table.len(), "a row of the table is no crate");
}

#[test]
fn no_io_crate_is_linked_into_a_pure_one() {
    let io_crates_in = |folder: &Path| -> Vec<&str> {
        let linked = linked_into(folder);
        IO_CRATES.split(' ').filter(|wanted| linked.iter().any(|(name, _)| name == wanted)).collect()
    };
    assert_eq!(io_crates_in(&checkout().join("cli")).join(" "), IO_CRATES, "the list names a crate that is not in use");
    for folder in pure_folders() {
        assert_eq!(io_crates_in(&folder), [""; 0], "in {}", folder.display());
    }
}

/// Returns the source files of the crate in `folder`, without those of its tests.
fn product_sources(folder: &Path) -> Vec<PathBuf> {
    let pattern = format!("{}/src/**/*.rs", glob::Pattern::escape(folder.to_str().unwrap()));
    let is_test =
        |file: &PathBuf| file.strip_prefix(folder).unwrap().iter().any(|part| part == "tests" || part == "tests.rs");
    glob::glob(&pattern).unwrap().map(Result::unwrap).filter(|file| !is_test(file)).collect()
}

/// Lists the places where a crate's code names I/O, outside its comments and tests.
fn io_named_in(folder: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for file in product_sources(folder) {
        let source = fs::read_to_string(&file).unwrap();
        let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for (line, number) in code.lines().zip(1..).filter(|(line, _)| !line.trim_start().starts_with("//")) {
            let paths = line.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
            for path in paths.map(|path| format!("::{path}::")) {
                let is_named = |name: &&str| match name.strip_suffix("::") {
                    Some(module) => path.contains(&format!("::{name}")) && path != format!("::{module}::"),
                    None => path.contains(&format!("::{name}::")),
                };
                found.extend(
                    IO_NAMES.split(' ').filter(is_named).map(|it| format!("{}:{number}: {it}", file.display())),
                );
            }
        }
    }
    found
}

#[test]
fn a_pure_crate_names_no_file_socket_process_or_clock() {
    let in_project = io_named_in(&checkout().join("project"));
    assert!([" fs::", " SystemTime"].iter().all(|name| in_project.iter().any(|it| it.ends_with(name))));
    assert_eq!(pure_folders().iter().flat_map(|folder| io_named_in(folder)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_command_line_and_the_routes_open_no_write_transaction() {
    let writers_below = |folder: &str| -> Vec<PathBuf> {
        let sources = product_sources(&checkout().join(folder.split('/').next().unwrap()));
        let writes =
            |file: &PathBuf| fs::read_to_string(file).unwrap().replace([' ', '\n'], "").contains(".write().await");
        sources.into_iter().filter(|file| file.starts_with(checkout().join(folder)) && writes(file)).collect()
    };
    assert!(!writers_below("project").is_empty());
    assert_eq!([writers_below("cli"), writers_below("server/src/http")].concat(), Vec::<PathBuf>::new());
}

#[test]
fn every_crate_in_the_binary_has_a_permissive_licence() {
    let is_known = |word: &str| PERMISSIVE_LICENCES.split(' ').chain(["", "AND", "OR", "WITH"]).any(|it| it == word);
    for (name, licence) in ["cli", "wrapper"].into_iter().flat_map(|folder| linked_into(&checkout().join(folder))) {
        assert!(!licence.is_empty() && licence.split([' ', '/', '(', ')']).all(is_known), "{name}: {licence:?}");
    }
}
