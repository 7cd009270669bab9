//! Saves a project as the test fixture of the current stored format.

use super::ExpectedState;
use crate::support::postgres;
use crate::support::project::{Project, expect};
use flate2::{Compression, write::GzEncoder};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;

/// These files are left out because they are specific to the machine, or are created again when needed.
const EXCLUDED_FILES: [&str; 7] =
    ["bin", "log", "tmp", "stats", ".stats.lock", "import-report.txt", "keys/code_sign_private"];

pub(super) fn write_fixture(project: &Project, expected: &ExpectedState, folder: &Path) {
    fs::create_dir(folder).expect("a format's fixture is never replaced");
    let zip = |name: &str, bytes: &[u8]| {
        let mut file = GzEncoder::new(File::create(folder.join(name)).unwrap(), Compression::best());
        file.write_all(bytes).and_then(|()| file.try_finish()).unwrap();
    };
    expect(Command::new("rm").arg("-rf").args(EXCLUDED_FILES).current_dir(project.path("project")), 0);
    fs::write(folder.join("known.json"), serde_json::to_string_pretty(expected).unwrap() + "\n").unwrap();

    project.run("backup backup.tar");
    zip("backup.tar.gz", &fs::read(project.path("backup.tar")).unwrap());

    let url = postgres::new_database();
    project.run(&format!("restore backup.tar --into copy --database {url} --skip-ids 0"));
    let dump = expect(Command::new("pg_dump").args(["--inserts", "--no-owner", "--no-privileges", &url]), 0).0;
    let is_for_psql = |line: &&str| line.starts_with("\\restrict ") || line.starts_with("\\unrestrict ");
    zip("postgres.sql.gz", String::from_iter(dump.split_inclusive('\n').filter(|it| !is_for_psql(it))).as_bytes());

    project.sql(&format!("VACUUM INTO '{}'", project.path("muster.db").display()));
    zip("muster.db.gz", &fs::read(project.path("muster.db")).unwrap());
    expect(Command::new("cp").arg("-R").args([project.path("project"), folder.join("project")]), 0);
    expect(Command::new("sh").args(["-c", "rm muster.db*"]).current_dir(folder.join("project")), 0);
}
