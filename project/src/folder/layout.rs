//! The names of the folders inside a project folder.

/// The working folder of scripts, inside the project folder. BOINC's scripts run one level down too, so their `../`
/// paths still work.
pub const WORKING_FOLDER: &str = "tmp";

/// The folder that is searched first for a program named without a path.
pub const PROGRAM_FOLDER: &str = "bin";

/// The export's path, both in the project folder and under the master URL.
pub const STATS_FOLDER: &str = "stats";
