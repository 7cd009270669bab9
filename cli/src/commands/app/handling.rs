//! The options of `app add` and `app set` that configure validation, credit and scripts.

use crate::commands::parse_amount;
use anyhow::{Result, ensure};
use muster_protocol::units::parse_span;
use muster_server::{Project, Role, command_line, parse_script};
use muster_validator::credit::Policy;
use muster_validator::{Handling, Script, Tolerance, Validator};
use serde_json::{Value, json};
use std::time::Duration;

#[derive(clap::Args)]
pub(super) struct HandlingOptions {
    /// How instances are compared: bitwise (outputs are the same), numeric (their numbers are near), trivial (any
    /// success is right), substr (stderr says so) or script [default: bitwise]
    #[arg(long, value_name = "KIND", help_heading = VALIDATION)]
    validator: Option<Validator>,
    /// bitwise: outputs are gzip files, whose headers are not compared
    #[arg(long, value_name = "BOOL", alias = "is-gzip", help_heading = VALIDATION)]
    gzip: Option<bool>,
    /// numeric: numbers agree within this share of the larger [default: 1e-6, unless --atol is given]
    #[arg(long, value_name = "X", value_parser = parse_amount, help_heading = VALIDATION)]
    rtol: Option<f64>,
    /// numeric: or within this difference
    #[arg(long, value_name = "X", value_parser = parse_amount, help_heading = VALIDATION)]
    atol: Option<f64>,
    /// numeric: two whole numbers must be equal, whatever the tolerances [default: true]
    #[arg(long, value_name = "BOOL", help_heading = VALIDATION)]
    exact_integers: Option<bool>,
    /// substr: text that stderr must hold; repeats
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new(), help_heading = VALIDATION)]
    stderr_string: Vec<String>,
    /// substr: stderr must hold none of them instead
    #[arg(long, value_name = "BOOL", help_heading = VALIDATION)]
    reject_if_present: Option<bool>,
    /// script: checks one instance; exit 0 is good, 3 try later, others bad. Tokens: files result_id runtime
    #[arg(long, value_name = "CMD", help_heading = VALIDATION)]
    init_script: Option<String>,
    /// script: compares two; exit 0 if they agree. Tokens: those, and files2 result_id2 runtime2
    #[arg(long, value_name = "CMD", help_heading = VALIDATION)]
    compare_script: Option<String>,

    /// What is paid for: new (BOINC's CreditNew), runtime, fixed (`submit --credit`) or none [default: new]
    #[arg(long, value_name = "POLICY", help_heading = CREDIT)]
    credit: Option<Policy>,
    /// The most that one instance earns; 0 for no limit [default: 73000000]
    #[arg(long, value_name = "X", value_parser = parse_amount, help_heading = CREDIT)]
    max_granted_credit: Option<f64>,
    /// A host's statistics count only while it has ten valid results in a row
    #[arg(long, value_name = "BOOL", help_heading = CREDIT)]
    host_scale_check: Option<bool>,

    /// Gets each finished task, whose outputs are deleted once it exits with 0; '' keeps them for `batch fetch`.
    /// Tokens: files files2 wu_id wu_name result_id runtime batch_id
    #[arg(long, value_name = "CMD", help_heading = SCRIPTS)]
    assimilator: Option<String>,
    /// Is run whenever the app's queue is low, to submit more; '' for none
    #[arg(long, value_name = "CMD", help_heading = SCRIPTS)]
    generator: Option<String>,
    /// The queue is low with fewer unsent instances than this [default: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = SCRIPTS)]
    cushion: Option<u32>,
    /// How long any of its scripts may run [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = parse_span, help_heading = SCRIPTS)]
    script_timeout: Option<Duration>,
    /// How many tasks its validator, and its assimilator, work on at once, not counting any that has taken over two
    /// seconds [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=256), help_heading = SCRIPTS)]
    script_jobs: Option<u32>,

    /// Send, judge, assimilate and delete nothing of it, for this reason; what is running is still taken in
    #[arg(long, value_name = "REASON", value_parser = clap::builder::NonEmptyStringValueParser::new(), help_heading = VALIDATION)]
    hold: Option<String>,
    /// End a hold, such as one by `muster import`; what has come in meanwhile is judged by the app's validator at once
    #[arg(long, conflicts_with = "hold", help_heading = VALIDATION)]
    release: bool,
}

const VALIDATION: &str = "Validation";
const CREDIT: &str = "Credit";
const SCRIPTS: &str = "Scripts";

impl HandlingOptions {
    /// Applies the options to `handling` and returns any warnings about the scripts.
    pub(super) fn apply(&self, project: &Project, handling: &mut Handling) -> Result<Vec<String>> {
        handling.validator = self.validator()?.unwrap_or(handling.validator);
        handling.gzip = self.gzip.unwrap_or(handling.gzip) && handling.validator == Validator::Bitwise;
        if self.rtol.or(self.atol).is_some() {
            let Tolerance { relative, absolute } = handling.tolerance.unwrap_or_default();
            ensure!(
                self.rtol.is_none_or(|it| it < 1.0),
                "--rtol must be below 1; for one part in a million write 1e-6"
            );
            handling.tolerance =
                Some(Tolerance { relative: self.rtol.unwrap_or(relative), absolute: self.atol.unwrap_or(absolute) });
        }
        handling.exact_integers = self.exact_integers.unwrap_or(handling.exact_integers);
        if !self.stderr_string.is_empty() {
            handling.stderr_strings.clone_from(&self.stderr_string);
        }
        handling.reject_if_present = self.reject_if_present.unwrap_or(handling.reject_if_present);

        let terms = &mut handling.credit;
        terms.policy = self.credit.unwrap_or(terms.policy);
        terms.ceiling = self.max_granted_credit.or(terms.ceiling).filter(|&ceiling| ceiling > 0.0);
        terms.host_scale_check = self.host_scale_check.unwrap_or(terms.host_scale_check);

        let mut warnings = Vec::new();
        for (role, given, stored) in [
            (Role::Init, &self.init_script, &mut handling.init_script),
            (Role::Compare, &self.compare_script, &mut handling.compare_script),
            (Role::Assimilator, &self.assimilator, &mut handling.assimilator),
            (Role::Generator, &self.generator, &mut handling.generator),
        ] {
            let Some(text) = given else { continue };
            let (script, more) =
                (!text.trim().is_empty()).then(|| parse_script(project, role, text)).transpose()?.unzip();
            *stored = script;
            warnings.extend(more.into_iter().flatten());
        }
        handling.cushion = self.cushion.unwrap_or(handling.cushion);
        handling.script_seconds = self.script_timeout.map_or(handling.script_seconds, |limit| limit.as_secs());
        handling.script_jobs = self.script_jobs.unwrap_or(handling.script_jobs);
        handling.held = self.hold.clone().or(handling.held.take()).filter(|_| !self.release);

        let Handling { validator, init_script, compare_script, stderr_strings, generator, .. } = &*handling;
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
                "{options} for the {needed} validator, not the {other} one; keep to the options of one"
            );
        }
        Ok(chosen)
    }
}

pub(super) fn describe(handling: &Handling) -> Value {
    let tolerance = handling.tolerance.unwrap_or(Tolerance::USUAL);
    let terms = handling.credit;
    let line = |script: &Option<Script>| script.as_deref().map(command_line);
    json!({
        "validator": handling.validator,
        "gzip": handling.gzip,
        "rtol": tolerance.relative,
        "atol": tolerance.absolute,
        "exact_integers": handling.exact_integers,
        "stderr_strings": handling.stderr_strings,
        "reject_if_present": handling.reject_if_present,
        "init_script": line(&handling.init_script),
        "compare_script": line(&handling.compare_script),
        "credit": terms.policy,
        "max_granted_credit": terms.ceiling,
        "host_scale_check": terms.host_scale_check,
        "assimilator": line(&handling.assimilator),
        "generator": line(&handling.generator),
        "cushion": handling.cushion,
        "script_timeout_seconds": handling.script_seconds,
        "script_jobs": handling.script_jobs,
        "held": handling.held,
    })
}
