//! Builds, parses and checks the names that are sent to clients.
//!
//! The client writes names into its state file unescaped, and one `<` there loses every instance that it holds.

use crate::client_paths::check_on_windows;

pub fn instance_name(job: &str, number: u32) -> String {
    format!("{job}_{number}")
}

/// Returns the job's name and the instance's number.
pub fn split_instance_name(name: &str) -> Option<(&str, u32)> {
    let (job, number) = name.rsplit_once('_')?;
    Some((job, canonical_number(number)?))
}

/// The name under which one output of one instance is uploaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputName {
    pub job: String,
    pub instance: u32,
    /// A random number chosen when the instance is sent. With certificates off, it alone guards the upload.
    pub token: i64,
    /// The output's index in the job's layout.
    pub position: u32,
}

impl OutputName {
    pub fn parse(name: &str) -> Option<OutputName> {
        let (rest, position) = name.rsplit_once('_')?;
        let (instance, token) = rest.rsplit_once("_r")?;
        let (job, instance) = split_instance_name(instance)?;
        let token = canonical_number(token)?;
        Some(OutputName { job: job.into(), instance, token, position: canonical_number(position)? })
    }
}

impl std::fmt::Display for OutputName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}_{}_r{}_{}", self.job, self.instance, self.token, self.position)
    }
}

/// Parses a number but refuses `01` and `+1`, so that each instance and output has only one name.
fn canonical_number<T: std::str::FromStr>(text: &str) -> Option<T> {
    let canonical = text.bytes().all(|byte| byte.is_ascii_digit()) && (text == "0" || !text.starts_with('0'));
    if canonical { text.parse().ok() } else { None }
}

pub fn is_plain(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    !name.is_empty() && name.bytes().all(allowed) && !name.contains("..")
}

pub fn check_app_name(name: &str) -> Result<(), String> {
    if is_plain(name) && name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Ok(());
    }
    Err(format!("{name:?} cannot name an app; use up to 64 letters, digits and . _ -, starting with a letter or digit"))
}

/// Checks that a job can have this name. A new one must also pass [`crate::client_paths::check_new_job_name`].
pub fn check_job_name(name: &str) -> Result<(), String> {
    if is_portable(name) && name.len() <= 210 {
        return Ok(());
    }
    Err(format!("{name:?} cannot name a job; use 1 to 210 {PORTABLE_NAME_RULE}"))
}

pub fn check_physical_name(name: &str) -> Result<(), String> {
    if is_portable(name) && name.len() <= 255 {
        return Ok(());
    }
    Err(format!("{name:?} cannot name a staged file; use 1 to 255 {PORTABLE_NAME_RULE}"))
}

/// The folder in which BOINC keeps an input or an output of this name. Empty with a `fanout` of 0.
pub fn hierarchy_folder(name: &str, fanout: u32) -> String {
    let hash = u32::from_str_radix(&crate::md5_hex(name)[1..8], 16).unwrap_or_default();
    hash.checked_rem(fanout).map_or_else(String::new, |part| format!("{part:x}"))
}

const PORTABLE_NAME_RULE: &str = "bytes, without \"..\", spaces at either end, or any of < > & % : * ? \" | / \\";

/// Whether a client can keep `name` in its state file, and use it as a file name on any system.
pub fn is_portable(name: &str) -> bool {
    let is_bad = |c: char| c.is_control() || "<>&%:*?\"|/\\".contains(c);
    !["", "."].contains(&name) && !name.contains(is_bad) && !name.contains("..") && name.trim() == name
}

/// Checks the name that a template or `version.xml` gives a file in a slot. The name may include folders.
pub fn check_open_name(name: &str) -> Result<(), String> {
    if name.len() <= 255 && name.trim_start_matches("./").split('/').all(is_portable) {
        return Ok(());
    }
    Err(format!(
        "{name:?} cannot name a task's file; use a relative path of up to 255 {PORTABLE_NAME_RULE} in its parts"
    ))
}

/// Checks a plan class name. The client drops every instance of a class whose name is longer than 63 bytes.
pub fn check_plan_class(name: &str) -> Result<(), String> {
    let allowed = |byte: u8| byte.is_ascii_graphic() && !b"<>&\"'/\\".contains(&byte);
    if (1..=63).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(());
    }
    Err(format!("{name:?} cannot name a plan class; use 1 to 63 ASCII characters, without spaces or < > & \" ' / \\"))
}

/// Checks the name of a file in a slot, which must be legal on every volunteer's system.
pub fn check_file_name(name: &str) -> Result<(), String> {
    let reason = if name.is_empty() || name.len() > 200 {
        "it must be 1 to 200 bytes long"
    } else if name.contains(['/', '\\']) || name.contains("..") || name == "." {
        "it must be a plain name, without a folder or \"..\""
    } else if name.contains(|c: char| c.is_control() || "<>&%:*?\"|".contains(c)) || name.trim() != name {
        "it must not contain any of < > & % : * ? \" |, and must not start or end with a space"
    } else if is_kept_by_client(name) {
        "the BOINC client keeps that name for itself"
    } else if let Err(reason) = check_on_windows(name) {
        reason
    } else {
        return Ok(());
    };
    Err(format!("{name:?} cannot name a task's file: {reason}"))
}

/// Whether the client or the wrapper may put a file of this name in a slot.
pub fn is_kept_by_client(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    lower.starts_with("boinc_") || ["stderr.txt", "init_data.xml"].contains(&lower.as_str())
}

/// Like [`check_file_name`], for an input, whose name may include folders.
pub fn check_input_name(name: &str) -> Result<(), String> {
    name.split('/').try_for_each(check_file_name).map_err(|reason| match name.contains('/') {
        true => format!("in {name:?}, {reason}"),
        false => reason,
    })?;
    crate::client_paths::check_new_open_name(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_names_read_back_whatever_the_job_is_called() {
        let name = OutputName { job: "my_r1_app_3_14".into(), instance: 2, token: 99, position: 0 };
        assert_eq!(name.to_string(), "my_r1_app_3_14_2_r99_0");
        assert_eq!(OutputName::parse(&name.to_string()), Some(name));
    }

    #[test]
    fn an_instance_has_only_one_name() {
        assert_eq!(split_instance_name("job_10"), Some(("job", 10)));
        for other in ["job_01", "job_+1", "job_", "job"] {
            assert_eq!(split_instance_name(other), None, "{other}");
        }
    }

    #[test]
    fn a_plan_class_name_is_one_that_the_client_can_carry() {
        assert_eq!(check_plan_class("GW-opencl_sse4.1+fma"), Ok(()));
        assert_eq!(check_plan_class(&"x".repeat(63)), Ok(()));
        for bad in ["", "a b", "a<b", "R&D", "é", &"x".repeat(64)] {
            assert!(check_plan_class(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn file_names_stay_inside_the_task_folder_and_out_of_the_clients_way() {
        assert_eq!(check_file_name("données 1.csv"), Ok(()));
        for bad in ["", "a/b", "..", "a<b", "50%", "stderr.txt", "boinc_finish_called", " a"] {
            assert!(check_file_name(bad).is_err(), "{bad}");
        }
    }
}
