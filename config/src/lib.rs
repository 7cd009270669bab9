//! The files that admins write, read into typed values with diagnostics.
//!
//! Internal to muster: nothing here is a stable interface.

mod capacity;
mod config_file;
mod daemons;
mod diagnostic;
mod disk;
mod dump_spec;
mod element;
mod fair_share;
mod job_limits;
mod maintenance;
mod number;
mod options;
mod pattern;
mod placeholder;
mod preferences;
mod project_file;
mod rewrite;
mod scheduling;
mod site;
mod starter;
pub mod templates;
mod text;
mod tree;
mod version_file;

pub use capacity::CapacityConfig;
pub use config_file::Config;
pub use daemons::{Daemon, DaemonAction, DaemonKind, Invocation};
pub use diagnostic::{Diagnostic, Diagnostics, Severity, closest_match};
pub use disk::{DOS_END_OF_FILE, MAX_CONFIG_FILE_BYTES, load, read_bytes, read_small, read_small_text, read_text};
pub use dump_spec::{Compression, DumpFile, DumpOrder, DumpSpec, DumpTable};
pub use element::ConfigElement;
pub use fair_share::{FairShareConfig, PriorityWeights, ResourceConfig};
pub use job_limits::{InProgressLimit, InProgressLimits, JobLimits};
pub use maintenance::{ExportConfig, MaintenanceConfig};
pub use options::OptionReader;
pub use pattern::Pattern;
pub use placeholder::placeholder_in;
pub use preferences::PreferencesFile;
pub use project_file::ProjectFile;
pub use rewrite::{with_locations, with_master_url, with_options};
pub use scheduling::{DispatchConfig, HostFilterConfig, LoggingConfig, RedundancyLevel, ReliabilityConfig};
pub use site::{MailConfig, Networks, SignUpRules, SiteConfig, TlsConfig};
pub use starter::StarterConfig;
pub use text::{decode, decode_lossy, decode_xml, line_at};
pub use version_file::{ListedFile, VersionFile};

pub const CONFIG_FILE: &str = "config.xml";
pub const LIMITS_FILE: &str = "config_aux.xml";
pub const TERMS_FILE: &str = "terms_of_use.txt";
pub const PROJECT_FILE: &str = "project.xml";
pub const APPS_FOLDER: &str = "apps";
pub const VERSION_FILE: &str = "version.xml";
pub const DUMP_FILE: &str = "db_dump_spec.xml";
pub const CLASSES_FILE: &str = "plan_class_spec.xml";
