//! Defines the reasons why a host cannot run a plan class.

use crate::Quantity;
use muster_protocol::Resource;
use std::fmt;

/// Why a host cannot run a class. It is displayed as a clause that follows an app's name.
#[derive(Clone, Debug, PartialEq)]
pub enum Unfit {
    /// No class has this name.
    Undefined(String),
    NoDevice(Resource),
    /// No coprocessor's type matches this `gpu_type_regex`.
    NoDeviceMatching(String),
    /// The host's value is below the minimum. `has` is zero if the host does not report the value.
    Below {
        quantity: Quantity,
        needs: f64,
        has: f64,
    },
    Above {
        quantity: Quantity,
        allows: f64,
        has: f64,
    },
    Excluded {
        quantity: Quantity,
        has: f64,
    },
    Lacks(HostCapability),
    /// The client's configuration forbids it.
    Disallowed(HostCapability),
    LacksCpuFeature(String),
    /// A pattern did not match. `subject` names the part of the host's description that was searched.
    Mismatch {
        subject: &'static str,
        pattern: String,
        has: String,
    },
    Preference {
        name: String,
        pattern: String,
        has: Option<String>,
    },
    WordSize {
        needs_64_bits: bool,
    },
    /// Containers under WSL cannot reach this coprocessor.
    NotInWsl(Resource),
    /// The class is for AMD GPUs without OpenCL.
    HasOpenCl,
    OtherUser,
    /// The class's `infeasible_random` refused the host at random, with this probability.
    Chance(f64),
}

/// A capability that a host either has or lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostCapability {
    Android,
    KnownSystemVersion,
    Cuda,
    Cal,
    AtiLibraries,
    AmdLibraries,
    OpenCl,
    CpuOpenCl,
    IntelCpuOpenCl,
    DoublePrecision,
    VirtualBox,
    VmAcceleration,
    Windows,
    Wsl,
    Docker,
}

impl Unfit {
    pub fn lacks_device(&self) -> bool {
        matches!(self, Unfit::NoDevice(_) | Unfit::NoDeviceMatching(_))
    }

    /// Whether installing or allowing something would help, so that the reason deserves a notice.
    /// An old client is left out: only the project's own minimum asks volunteers to upgrade.
    pub fn volunteer_can_fix(&self) -> bool {
        use {HostCapability as C, Quantity as Q};
        match self {
            Unfit::Below { quantity, .. } => matches!(
                quantity,
                Q::Memory | Q::VirtualBox | Q::WslDistro | Q::Cuda | Q::NvidiaDriver | Q::Cal | Q::OpenClDriver
            ),
            Unfit::Lacks(feature) => {
                matches!(feature, C::Cuda | C::OpenCl | C::VirtualBox | C::VmAcceleration | C::Wsl | C::Docker)
            }
            Unfit::Excluded { .. } | Unfit::Disallowed(_) | Unfit::NotInWsl(_) => true,
            _ => false,
        }
    }
}

pub(crate) fn require(condition: bool, otherwise: Unfit) -> Result<(), Unfit> {
    if condition { Ok(()) } else { Err(otherwise) }
}

impl fmt::Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Unfit::Undefined(name) => write!(f, "has the plan class {name:?}, which the project does not define"),
            Unfit::NoDevice(resource) if resource.is_generic() => {
                write!(f, "needs a coprocessor of type {resource}; this computer has none")
            }
            Unfit::NoDevice(resource) => write!(f, "needs an {resource}; this computer has none"),
            Unfit::NoDeviceMatching(pattern) => {
                write!(f, "needs a coprocessor whose type matches \"{pattern}\"; this computer has none")
            }
            Unfit::Below { quantity, needs, has } if *has == 0.0 => {
                write!(f, "needs {}; this computer reports none", quantity.describe(*needs))
            }
            Unfit::Below { quantity, needs, has } => {
                write!(f, "needs {}; this computer has {}", quantity.describe(*needs), quantity.format_value(*has))
            }
            Unfit::Above { quantity, allows, has } => {
                let has = quantity.format_value(*has);
                write!(f, "needs {} or lower; this computer has {has}", quantity.describe(*allows))
            }
            Unfit::Excluded { quantity, has } => write!(f, "does not work with {}", quantity.describe(*has)),
            Unfit::Lacks(feature) => write!(f, "needs {feature}, which this computer does not report"),
            Unfit::Disallowed(feature) => write!(f, "needs {feature}, which this computer's BOINC settings forbid"),
            Unfit::LacksCpuFeature(feature) => write!(f, "needs a CPU with {feature}, which this computer's CPU lacks"),
            Unfit::Mismatch { subject, pattern, has } => {
                write!(f, "needs {subject} that matches \"{pattern}\"; this computer has \"{has}\"")
            }
            Unfit::Preference { name, pattern, has } => {
                let has = has.as_ref().map_or("not set".into(), |has| format!("\"{has}\""));
                write!(f, "needs the project preference {name} to match \"{pattern}\"; it is {has}")
            }
            Unfit::WordSize { needs_64_bits: true } => f.write_str("needs a 64-bit system; this one is 32-bit"),
            Unfit::WordSize { needs_64_bits: false } => f.write_str("needs a 32-bit system; this one is 64-bit"),
            Unfit::NotInWsl(resource) => {
                write!(f, "needs the {resource} to be usable inside WSL; on this computer it is not")
            }
            Unfit::HasOpenCl => f.write_str("is only for AMD GPUs without OpenCL"),
            Unfit::OtherUser => f.write_str("is reserved for another account"),
            Unfit::Chance(chance) => write!(f, "is held back at random from {:.0}% of requests", 100.0 * chance),
        }
    }
}

impl fmt::Display for HostCapability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            HostCapability::Android => "Android",
            HostCapability::KnownSystemVersion => "a version number of Windows, macOS, Linux or Android",
            HostCapability::Cuda => "NVIDIA's CUDA driver",
            HostCapability::Cal => "AMD's CAL driver",
            HostCapability::AtiLibraries => "the aticalrt library",
            HostCapability::AmdLibraries => "the amdcalrt library",
            HostCapability::OpenCl => "a GPU driver with OpenCL",
            HostCapability::CpuOpenCl => "OpenCL for the CPU",
            HostCapability::IntelCpuOpenCl => "Intel's OpenCL for the CPU",
            HostCapability::DoublePrecision => "double precision in OpenCL",
            HostCapability::VirtualBox => "VirtualBox",
            HostCapability::VmAcceleration => "hardware virtualization (VT-x or AMD-V) switched on",
            HostCapability::Windows => "Windows",
            HostCapability::Wsl => "WSL",
            HostCapability::Docker => "Docker or Podman",
        })
    }
}
