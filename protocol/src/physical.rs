//! What BOINC's own descriptions (templates, `version.xml`, an imported project) say beyond what `muster submit` and
//! `muster version add` do. These types are stored as JSON, so their keys are part of the stored format.

use crate::is_default;
use serde::{Deserialize, Serialize};

/// A download that has a name of its own on hosts. Programs and hosts' caches go by that name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Physical {
    pub name: String,
    /// Where clients fetch it, if not from the project.
    #[serde(skip_serializing_if = "is_default")]
    pub urls: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub gzipped: Option<Gzipped>,
    /// The task's folder gets a link in BOINC's format, and no copy.
    #[serde(skip_serializing_if = "is_default")]
    pub linked: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub sticky: bool,
    /// Of an input. A version's files say so themselves.
    #[serde(skip_serializing_if = "is_default")]
    pub executable: bool,
}

/// The copy that clients download instead. That of a file with URLs is at each with `.gz` added.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gzipped {
    pub size: u64,
    /// Empty if the project does not hold it.
    pub sha256: String,
}

/// What the client is told of how to run a version.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conduct {
    pub api_version: Option<String>,
    /// The folder, in a task's own, that takes its inputs and outputs.
    pub file_prefix: Option<String>,
    pub dont_throttle: bool,
    pub needs_network: bool,
    pub is_wrapper: bool,
}

/// A job's own figures, where those of its submission are only a bound on them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnCost {
    pub fpops_estimate: f64,
    pub fpops_bound: Option<f64>,
    pub disk: u64,
    pub credit: Option<f64>,
}
