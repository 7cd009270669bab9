//! How an app's returned work is validated, assimilated and credited. The settings are stored as JSON, so their keys
//! are part of the stored format.

use crate::credit::CreditSettings;
use crate::numeric::{NumericComparison, Tolerance};
use serde::{Deserialize, Serialize};

named! {
    /// How an app's outputs are compared.
    Validator, "validator":
    /// Every output must be the same, byte for byte. Unless `exact` is set, honest differences between platforms and
    /// devices are allowed for.
    Bitwise = "bitwise",
    /// Every successful instance is valid.
    Trivial = "trivial",
    /// Outputs are text whose numbers may differ a little.
    Numeric = "numeric",
    /// A successful instance is valid if its stderr passes the test of `stderr_strings`.
    Substr = "substr",
    Script = "script",
}

/// A program and its arguments.
pub type ScriptCommand = Vec<String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessingConfig {
    pub validator: Validator,
    /// The admin chose the `bitwise` validator, so it makes no allowance for platforms and devices.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    /// Outputs are gzip files, whose headers hold a time and are not compared.
    pub gzip: bool,
    /// `None` means [`Tolerance::DEFAULT`].
    pub tolerance: Option<Tolerance>,
    /// Two words that are both written as whole numbers must be equal, whatever the tolerance.
    pub exact_integers: bool,
    pub stderr_strings: Vec<String>,
    /// `stderr_strings` mark a bad instance, not a good one.
    pub reject_if_present: bool,
    pub init_script: Option<ScriptCommand>,
    pub compare_script: Option<ScriptCommand>,

    /// Without an assimilator, outputs are kept until they are fetched.
    pub assimilator: Option<ScriptCommand>,
    /// The work generator, which runs whenever fewer than `cushion` instances are unsent.
    pub generator: Option<ScriptCommand>,
    pub cushion: u32,
    pub script_seconds: u64,
    /// How many jobs each worker runs scripts for at once. Scripts written for BOINC expect to run one at a time.
    pub script_jobs: u32,

    pub credit: CreditSettings,

    /// The reason why these settings cannot be relied on. Until an admin releases the app, its jobs are not sent,
    /// validated, assimilated, deleted or purged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<String>,
}

impl Default for ProcessingConfig {
    fn default() -> ProcessingConfig {
        ProcessingConfig {
            validator: Validator::Bitwise,
            exact: false,
            gzip: false,
            tolerance: None,
            exact_integers: true,
            stderr_strings: Vec::new(),
            reject_if_present: false,
            init_script: None,
            compare_script: None,
            assimilator: None,
            generator: None,
            cushion: 100,
            script_seconds: 60,
            script_jobs: 1,
            credit: CreditSettings::default(),
            held: None,
        }
    }
}

impl ProcessingConfig {
    pub fn has_default_validator(&self) -> bool {
        self.validator == Validator::Bitwise && !self.exact && !self.gzip
    }

    pub fn numeric_comparison(&self) -> NumericComparison {
        let tolerance = self.tolerance.unwrap_or(Tolerance::DEFAULT);
        NumericComparison { tolerance, exact_integers: self.exact_integers }
    }

    /// Whether both have the same validator with the same options.
    pub fn validates_like(&self, other: &ProcessingConfig) -> bool {
        self.validator == other.validator
            && self.exact == other.exact
            && self.gzip == other.gzip
            && self.numeric_comparison() == other.numeric_comparison()
            && self.stderr_strings == other.stderr_strings
            && self.reject_if_present == other.reject_if_present
            && self.init_script == other.init_script
            && self.compare_script == other.compare_script
    }

    /// Whether the `substr` validator accepts an instance with this stderr.
    pub fn accepts_stderr(&self, stderr: &str) -> bool {
        self.stderr_strings.iter().all(|string| stderr.contains(string) != self.reject_if_present)
    }
}

/// What is done with the trickle messages of one variety.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrickleHandler {
    /// Sends the message's text back to its instance.
    Echo,
    /// Grants credit for the `<runtime>` that the message reports.
    Credit {
        #[serde(rename = "most_seconds")]
        max_seconds: u64,
    },
    /// Extends the server's deadline, if that is near.
    Deadline { by_seconds: u64, within_seconds: u64 },
    /// Runs a script, and sends what it prints back to the instance.
    Script { script: ScriptCommand, seconds: u64 },
}
