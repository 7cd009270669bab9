//! Properties that only BOINC's own descriptions (templates, `version.xml`, an imported project) can set, and `muster
//! submit` and `muster version add` cannot. These types are stored as JSON, so their keys are part of the stored
//! format.

use crate::is_default;
use serde::{Deserialize, Serialize};

/// A download that has a name of its own on hosts. Programs and hosts' caches go by that name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PhysicalFile {
    pub name: String,
    /// The URLs from which clients fetch the file, if not from the project.
    #[serde(skip_serializing_if = "is_default")]
    pub urls: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub gzipped: Option<GzippedCopy>,
    /// The slot gets a link in BOINC's format instead of a copy.
    #[serde(skip_serializing_if = "is_default")]
    pub linked: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub sticky: bool,
    /// Used only for inputs. A version's files have a flag of their own.
    #[serde(skip_serializing_if = "is_default")]
    pub executable: bool,
}

/// The gzipped copy that clients download instead. For a file with URLs, it is at each URL with `.gz` added.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GzippedCopy {
    pub size: u64,
    /// Empty if the project does not store the copy.
    pub sha256: String,
}

/// Flags that tell the client how to run a version.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct VersionFlags {
    pub api_version: Option<String>,
    /// The folder within the slot that holds the inputs and outputs.
    pub file_prefix: Option<String>,
    pub dont_throttle: bool,
    pub needs_network: bool,
    pub is_wrapper: bool,
}

/// A job's own cost, when the cost of its submission is only an upper bound.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExactCost {
    pub fpops_estimate: f64,
    pub fpops_bound: Option<f64>,
    pub disk: u64,
    pub credit: Option<f64>,
}
