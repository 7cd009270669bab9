//! Tells the program which cores and GPUs it may use, in environment variables that common libraries read.

use crate::slot::{TEMPORARY_FOLDER, WORKING_FOLDER};
use crate::{init_data, system};
use muster_wrapper::{PROGRESS_FILE, PROGRESS_VARIABLE, THREADS_FLAG};
use std::path::{self, PathBuf};
use std::{env, io};

const THREAD_VARIABLES: [&str; 6] = [
    "MUSTER_CORES",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "RAYON_NUM_THREADS",
];
/// The variable that selects devices, by the client's name for each vendor. AMD's runtime has several variables that
/// filter one another, so only the lowest-level one is set.
const DEVICE_VARIABLES: [(&str, &str); 3] =
    [("NVIDIA", "CUDA_VISIBLE_DEVICES"), ("ATI", "ROCR_VISIBLE_DEVICES"), ("intel_gpu", "ZE_AFFINITY_MASK")];

pub(crate) fn for_program() -> Vec<(&'static str, String)> {
    let args: Vec<_> = env::args_os().map(|arg| arg.to_string_lossy().into_owned()).collect();
    resource_variables(&args, &init_data::field("gpu_type").unwrap_or_default())
}

/// Returns the variables that hold paths. Temporary files go in the slot, where the client counts and removes them.
pub(crate) fn path_variables() -> io::Result<Vec<(&'static str, PathBuf)>> {
    let temporary = path::absolute(TEMPORARY_FOLDER)?;
    let mut variables = Vec::from(["TMPDIR", "TMP", "TEMP"].map(|name| (name, temporary.clone())));
    variables.push((PROGRESS_VARIABLE, progress_path()?));
    Ok(variables)
}

pub(crate) fn progress_path() -> io::Result<PathBuf> {
    Ok(path::absolute(WORKING_FOLDER)?.join(PROGRESS_FILE))
}

fn resource_variables(args: &[String], vendor: &str) -> Vec<(&'static str, String)> {
    let threads = args.iter().find_map(|arg| arg.strip_prefix(THREADS_FLAG)).unwrap_or("1");
    let devices =
        args.windows(2).filter(|pair| pair[0] == "--device").map(|pair| pair[1].as_str()).collect::<Vec<_>>().join(",");
    let mut variables = Vec::from(THREAD_VARIABLES.map(|name| (name, threads.to_owned())));
    for (variable_vendor, name) in DEVICE_VARIABLES {
        if variable_vendor == vendor {
            variables.push((name, devices.clone()));
        } else if variable_vendor == "NVIDIA" {
            // An instance on the CPU must not use a GPU that the client has given to another instance.
            variables.push((name, system::NO_CUDA_DEVICES.into()));
        }
    }
    variables.push(("MUSTER_GPUS", devices));
    variables
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(args: &str, vendor: &str) -> String {
        let args: Vec<_> = args.split(' ').map(String::from).collect();
        let shown = resource_variables(&args, vendor)
            .into_iter()
            .filter(|(name, _)| name.contains("OMP") || name.contains("VISIBLE"));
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
