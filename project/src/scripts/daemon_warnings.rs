//! Inspects daemons' programs before they are run, and warns of likely problems.

use super::daemons::{configured_daemons, is_for_this_machine};
use crate::Project;
use crate::scripts::{can_be_run, locate};
use memchr::memmem;
use muster_config::Daemon;
use muster_protocol::text::without_control_chars;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// How much of a program is searched. A binary names its libraries, and a script its imports, near the start.
const MAX_SCANNED_BYTES: u64 = 16 << 20;
/// Strings that show use of BOINC's C++, Python or PHP libraries, or of a MySQL driver or command.
const DATABASE_MARKERS: [&str; 12] = [
    "libmysqlclient",
    "libmariadb",
    "libsched.so",
    "MySQLdb",
    "pymysql",
    "dbi:mysql",
    "mysql.connector",
    "mysqli",
    "mysql -",
    "mariadb -",
    "Boinc import database",
    "boinc_db.inc",
];

/// Returns a warning for each of this machine's daemons that is missing or seems to need BOINC's database.
pub fn daemon_warnings(project: &Project) -> BTreeSet<String> {
    let folder = std::path::absolute(&project.folder).unwrap_or_else(|_| project.folder.clone());
    let here = configured_daemons(&project.config()).into_values().filter(is_for_this_machine);
    here.filter_map(|daemon| warning_for(&folder, &daemon)).map(|warning| without_control_chars(&warning)).collect()
}

fn warning_for(folder: &Path, daemon: &Daemon) -> Option<String> {
    let program = &daemon.words[0];
    let name = daemon.invocation().name;
    if !daemon.use_shell && !can_be_run(folder, program) {
        return Some(format!(
            "{program} is to be run, but is missing or not executable; put it in bin/, or disable it"
        ));
    }
    // After an interpreter or `nice`, the daemon's program is not the first word.
    let marker = find_database_marker(folder, daemon.words.iter().find(|word| word.ends_with(name))?)?;
    let fix = "if so, have it call `bin/create_work` and `muster status --json` instead, or disable it";
    Some(format!("{name} has {marker:?} in it, and so may use BOINC's database, which muster does not read; {fix}"))
}

/// Returns the first sign of BOINC database use in a program. `word` names the program as a script or daemon would.
pub fn find_database_marker(folder: &Path, word: &str) -> Option<&'static str> {
    let path = Some(locate(folder, word)).filter(|path| path.is_absolute() && path.is_file())?;
    let mut start = Vec::new();
    File::open(path).ok()?.take(MAX_SCANNED_BYTES).read_to_end(&mut start).ok()?;
    DATABASE_MARKERS.into_iter().find(|marker| memmem::find(&start, marker.as_bytes()).is_some())
}
