//! The options of `app add` and `app set` that configure validation, credit and scripts.

use crate::commands::parse_amount;
use anyhow::{Result, ensure};
use muster_project::Project;
use muster_project::scripts::{ScriptRole, parse_script};
use muster_protocol::units::parse_duration;
use muster_validator::credit::Policy;
use muster_validator::{ProcessingConfig, Tolerance, Validator};
use std::time::Duration;

#[derive(clap::Args)]
pub(super) struct ProcessingOptions {
    /// How instances are compared: bitwise (outputs are identical), numeric (their numbers are close), trivial (any
    /// success is valid), substr (stderr contains given text) or script [default: bitwise, with
    /// --exact=false]
    #[arg(long, value_name = "KIND", help_heading = VALIDATION)]
    validator: Option<Validator>,
    /// bitwise: make no allowance for line ends and rounding, even between platforms and devices [default: false, but
    /// true with --validator bitwise]
    #[arg(long, value_name = "BOOL", help_heading = VALIDATION)]
    exact: Option<bool>,
    /// bitwise: the outputs are gzip files; ignore their headers
    #[arg(long, value_name = "BOOL", alias = "is-gzip", help_heading = VALIDATION)]
    gzip: Option<bool>,
    /// numeric: two numbers agree if they differ by at most this fraction of the larger [default: 1e-6, unless --atol
    /// is given]
    #[arg(long, value_name = "X", value_parser = parse_amount, help_heading = VALIDATION)]
    rtol: Option<f64>,
    /// numeric: two numbers also agree if they differ by at most this amount
    #[arg(long, value_name = "X", value_parser = parse_amount, help_heading = VALIDATION)]
    atol: Option<f64>,
    /// numeric: two whole numbers must be equal, whatever the tolerances [default: true]
    #[arg(long, value_name = "BOOL", help_heading = VALIDATION)]
    exact_integers: Option<bool>,
    /// substr: text that stderr must contain; can be repeated
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new(), help_heading = VALIDATION)]
    stderr_string: Vec<String>,
    /// substr: reject an instance if its stderr contains any --stderr-string, instead of requiring them
    #[arg(long, value_name = "BOOL", help_heading = VALIDATION)]
    reject_if_present: Option<bool>,
    /// script: the command that checks one instance; exit status 0 means valid, 3 try later, and any other invalid.
    /// Tokens: files result_id runtime
    #[arg(long, value_name = "CMD", help_heading = VALIDATION)]
    init_script: Option<String>,
    /// script: the command that compares two instances; exit status 0 means that they agree. Tokens: files result_id
    /// runtime files2 result_id2 runtime2
    #[arg(long, value_name = "CMD", help_heading = VALIDATION)]
    compare_script: Option<String>,

    /// How credit is computed: new (BOINC's CreditNew), runtime, fixed (`submit --credit`) or none [default: new]
    #[arg(long, value_name = "POLICY", help_heading = CREDIT)]
    credit: Option<Policy>,
    /// The maximum credit for one instance; 0 for no limit [default: 73000000]
    #[arg(long, value_name = "X", value_parser = parse_amount, help_heading = CREDIT)]
    max_granted_credit: Option<f64>,
    /// Use a host's statistics only while it has ten valid results in a row
    #[arg(long, value_name = "BOOL", help_heading = CREDIT)]
    host_scale_check: Option<bool>,

    /// The command to run for each finished task. The task's outputs are deleted once it exits with 0; '' keeps them
    /// for `batch fetch`. Tokens: files files2 wu_id wu_name result_id runtime batch_id
    #[arg(long, value_name = "CMD", help_heading = SCRIPTS)]
    assimilator: Option<String>,
    /// The command that submits more tasks whenever the app's queue is low; '' for none
    #[arg(long, value_name = "CMD", help_heading = SCRIPTS)]
    generator: Option<String>,
    /// Run the generator when the queue has fewer unsent instances than this [default: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = SCRIPTS)]
    cushion: Option<u32>,
    /// The time limit for each run of the app's scripts [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = SCRIPTS)]
    script_timeout: Option<Duration>,
    /// How many tasks the validator and the assimilator each process at once. A task that has taken over two seconds is
    /// not counted [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=256), help_heading = SCRIPTS)]
    script_jobs: Option<u32>,

    /// Hold the app for this reason: its tasks are not sent, validated, assimilated or deleted. Results of running
    /// tasks are still accepted
    #[arg(long, value_name = "REASON", value_parser = clap::builder::NonEmptyStringValueParser::new(), help_heading = VALIDATION)]
    hold: Option<String>,
    /// End a hold, such as one set by `muster import`. Results that arrived during the hold are validated at once
    #[arg(long, conflicts_with = "hold", help_heading = VALIDATION)]
    release: bool,
}

const VALIDATION: &str = "Validation";
const CREDIT: &str = "Credit";
const SCRIPTS: &str = "Scripts";

impl ProcessingOptions {
    /// Applies the options to `processing` and returns any warnings about the scripts.
    pub(super) fn apply(&self, project: &Project, processing: &mut ProcessingConfig) -> Result<Vec<String>> {
        processing.validator = self.validator()?.unwrap_or(processing.validator);
        processing.exact = self.exact.unwrap_or(processing.exact || self.validator.is_some())
            && processing.validator == Validator::Bitwise;
        processing.gzip = self.gzip.unwrap_or(processing.gzip) && processing.validator == Validator::Bitwise;
        if self.rtol.or(self.atol).is_some() {
            let Tolerance { relative, absolute } = processing.tolerance.unwrap_or_default();
            ensure!(
                self.rtol.is_none_or(|rtol| rtol < 1.0),
                "--rtol must be below 1; for one part in a million write 1e-6"
            );
            processing.tolerance =
                Some(Tolerance { relative: self.rtol.unwrap_or(relative), absolute: self.atol.unwrap_or(absolute) });
        }
        processing.exact_integers = self.exact_integers.unwrap_or(processing.exact_integers);
        if !self.stderr_string.is_empty() {
            processing.stderr_strings.clone_from(&self.stderr_string);
        }
        processing.reject_if_present = self.reject_if_present.unwrap_or(processing.reject_if_present);

        let credit_settings = &mut processing.credit;
        credit_settings.policy = self.credit.unwrap_or(credit_settings.policy);
        credit_settings.ceiling = self.max_granted_credit.or(credit_settings.ceiling).filter(|&ceiling| ceiling > 0.0);
        credit_settings.host_scale_check = self.host_scale_check.unwrap_or(credit_settings.host_scale_check);

        let mut warnings = Vec::new();
        for (role, given, stored) in [
            (ScriptRole::Init, &self.init_script, &mut processing.init_script),
            (ScriptRole::Compare, &self.compare_script, &mut processing.compare_script),
            (ScriptRole::Assimilator, &self.assimilator, &mut processing.assimilator),
            (ScriptRole::Generator, &self.generator, &mut processing.generator),
        ] {
            let Some(text) = given else { continue };
            *stored = None;
            if !text.trim().is_empty() {
                let (script, script_warnings) = parse_script(project, role, text)?;
                *stored = Some(script);
                warnings.extend(script_warnings);
            }
        }
        processing.cushion = self.cushion.unwrap_or(processing.cushion);
        processing.script_seconds = self.script_timeout.map_or(processing.script_seconds, |limit| limit.as_secs());
        processing.script_jobs = self.script_jobs.unwrap_or(processing.script_jobs);
        processing.held = if self.release { None } else { self.hold.clone().or(processing.held.take()) };

        let ProcessingConfig { validator, init_script, compare_script, stderr_strings, generator, .. } = &*processing;
        let has_script = init_script.is_some() || compare_script.is_some();
        ensure!(
            *validator != Validator::Script || has_script,
            "the script validator needs --init-script, --compare-script or both"
        );
        ensure!(
            *validator != Validator::Substr || !stderr_strings.is_empty(),
            "the substr validator needs --stderr-string TEXT"
        );
        ensure!(
            self.cushion.is_none() || generator.is_some(),
            "--cushion says when a generator runs; add --generator CMD"
        );
        Ok(warnings)
    }

    /// Returns the validator that the options select. An option that belongs to one validator implies that validator.
    fn validator(&self) -> Result<Option<Validator>> {
        let is_given = |script: &Option<String>| script.as_ref().is_some_and(|text| !text.trim().is_empty());
        let mut chosen = self.validator;
        for (given, options, needed) in [
            (self.exact.is_some(), "--exact is", Validator::Bitwise),
            (self.gzip == Some(true), "--gzip is", Validator::Bitwise),
            (self.rtol.or(self.atol).is_some(), "--rtol and --atol are", Validator::Numeric),
            (self.exact_integers == Some(false), "--exact-integers is", Validator::Numeric),
            (
                !self.stderr_string.is_empty() || self.reject_if_present == Some(true),
                "--stderr-string and --reject-if-present are",
                Validator::Substr,
            ),
            (
                is_given(&self.init_script) || is_given(&self.compare_script),
                "--init-script and --compare-script are",
                Validator::Script,
            ),
        ] {
            let other = if given { *chosen.get_or_insert(needed) } else { needed };
            ensure!(
                other == needed,
                "{options} for the {needed} validator, not the {other} one; use the options of only one validator"
            );
        }
        Ok(chosen)
    }
}
