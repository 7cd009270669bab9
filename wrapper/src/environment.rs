//! Tells the program what it may use, in the variables that its libraries read anyway.

use crate::init_data;
use crate::slot::{TEMPORARY_FOLDER, WORKING_FOLDER};
use muster_wrapper::{PROGRESS_FILE, THREADS_WORD};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, PathBuf};
use std::{env, io};

const PROGRESS_VARIABLE: &str = "MUSTER_PROGRESS";
const THREAD_VARIABLES: [&str; 5] =
    ["MUSTER_CORES", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"];
/// By the client's name for each vendor. AMD's runtime has several that act one upon another, so only the lowest is set.
const DEVICE_VARIABLES: [(&str, &str); 3] =
    [("NVIDIA", "CUDA_VISIBLE_DEVICES"), ("ATI", "ROCR_VISIBLE_DEVICES"), ("intel_gpu", "ZE_AFFINITY_MASK")];

pub(crate) fn for_program() -> Vec<(&'static str, String)> {
    let words: Vec<_> = env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    of_resources(&words, &init_data::field("gpu_type").unwrap_or_default())
}

/// Temporary files lie in the slot, where the client counts them and removes them.
pub(crate) fn paths() -> io::Result<Vec<(&'static str, PathBuf)>> {
    let temporary = path::absolute(TEMPORARY_FOLDER)?;
    let mut variables = Vec::from(["TMPDIR", "TMP", "TEMP"].map(|name| (name, temporary.clone())));
    variables.push((PROGRESS_VARIABLE, progress_path()?));
    Ok(variables)
}

pub(crate) fn progress_path() -> io::Result<PathBuf> {
    Ok(path::absolute(WORKING_FOLDER)?.join(PROGRESS_FILE))
}

/// An entry that is in the environment of the programs started in this slot, and of no others.
pub(crate) fn marker() -> io::Result<Vec<u8>> {
    Ok([PROGRESS_VARIABLE.as_bytes(), b"=", progress_path()?.as_os_str().as_bytes()].concat())
}

fn of_resources(words: &[String], vendor: &str) -> Vec<(&'static str, String)> {
    let threads = words.iter().find_map(|word| word.strip_prefix(THREADS_WORD)).unwrap_or("1");
    let devices = words
        .windows(2)
        .filter(|pair| pair[0] == "--device")
        .map(|pair| pair[1].as_str())
        .collect::<Vec<_>>()
        .join(",");
    let mut variables = Vec::from(THREAD_VARIABLES.map(|name| (name, threads.to_owned())));
    // A task on the CPU must not take a GPU that the client has given to another.
    let is_set = |&(own, _): &(&str, &str)| own == vendor || own == "NVIDIA";
    variables.extend(
        DEVICE_VARIABLES
            .into_iter()
            .filter(is_set)
            .map(|(own, name)| (name, if own == vendor { devices.clone() } else { String::new() })),
    );
    variables.push(("MUSTER_GPUS", devices));
    variables
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(words: &str, vendor: &str) -> String {
        let words: Vec<_> = words.split(' ').map(String::from).collect();
        let shown =
            of_resources(&words, vendor).into_iter().filter(|it| it.0.contains("OMP") || it.0.contains("VISIBLE"));
        shown.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_program_sees_its_own_cores_and_gpus_and_no_others() {
        assert_eq!(check("--threads=8 --device 1 --device 3", "NVIDIA"), "OMP_NUM_THREADS=8 CUDA_VISIBLE_DEVICES=1,3");
        assert_eq!(
            check("--threads=2 --device 0", "ATI"),
            "OMP_NUM_THREADS=2 CUDA_VISIBLE_DEVICES= ROCR_VISIBLE_DEVICES=0"
        );
        assert_eq!(check("--program=a", ""), "OMP_NUM_THREADS=1 CUDA_VISIBLE_DEVICES=");
    }
}
