//! Defines the quantities that a plan class can bound, and formats their values for messages.

use crate::Unfit;
use muster_protocol::units::size_text;

/// A quantity that a class can bound. Values are encoded as in `plan_class_spec.xml`, except that memory is in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Client,
    Cores,
    Memory,
    /// The version of Darwin or of the Linux kernel.
    Kernel,
    Windows,
    Android,
    Libc,
    VirtualBox,
    WslDistro,
    GpuMemory,
    GpuSpeed,
    ComputeCapability,
    Cuda,
    NvidiaDriver,
    Cal,
    CalTarget,
    Metal,
    OpenCl,
    OpenClDriver,
}

impl Quantity {
    /// Describes a value of this quantity as a phrase that can follow "needs".
    pub(crate) fn describe(self, value: f64) -> String {
        let (before, after) = match self {
            Quantity::Client => ("BOINC ", ""),
            Quantity::Cores => ("", " usable CPUs"),
            Quantity::Memory => ("", " of usable RAM"),
            Quantity::Kernel => ("kernel ", ""),
            Quantity::Windows => ("Windows ", ""),
            Quantity::Android => ("Android ", ""),
            Quantity::Libc => ("libc ", ""),
            Quantity::VirtualBox => ("VirtualBox ", ""),
            Quantity::WslDistro => ("version ", " of BOINC's WSL distribution"),
            Quantity::GpuMemory => ("", " of GPU memory"),
            Quantity::GpuSpeed => ("a GPU of ", ""),
            Quantity::ComputeCapability => ("CUDA compute capability ", ""),
            Quantity::Cuda => ("a driver for CUDA ", ""),
            Quantity::NvidiaDriver => ("NVIDIA driver ", ""),
            Quantity::Cal => ("AMD CAL driver ", ""),
            Quantity::CalTarget => ("AMD CAL target ", ""),
            Quantity::Metal => ("Metal ", ""),
            Quantity::OpenCl => ("OpenCL ", ""),
            Quantity::OpenClDriver => ("OpenCL driver ", ""),
        };
        format!("{before}{}{after}", self.format_value(value))
    }

    pub(crate) fn format_value(self, value: f64) -> String {
        let n = value as u64;
        match self {
            Quantity::Cores | Quantity::WslDistro | Quantity::CalTarget | Quantity::Metal => value.to_string(),
            Quantity::Memory => size_text(n),
            // Cards fall a few MiB short of round sizes, which a figure in GiB would hide.
            Quantity::GpuMemory => format!("{} MiB", n >> 20),
            Quantity::GpuSpeed => format!("{:.1} GFLOPS", value / 1e9),
            Quantity::Client | Quantity::Kernel | Quantity::Android | Quantity::VirtualBox => {
                format!("{}.{}.{}", n / 10_000, n / 100 % 100, n % 100)
            }
            // The encoding has room for four digits of the build number. From Windows 10 on it has five, and spills
            // into the minor version.
            Quantity::Windows if n >= 1_000_000_000 => format!("{}.0.{}", n / 100_000_000, n / 100 % 1_000_000),
            Quantity::Windows => format!("{}.{}.{}", n / 100_000_000, n / 1_000_000 % 100, n / 100 % 10_000),
            Quantity::Libc | Quantity::ComputeCapability | Quantity::OpenCl => format!("{}.{}", n / 100, n % 100),
            Quantity::NvidiaDriver | Quantity::OpenClDriver => format!("{}.{:02}", n / 100, n % 100),
            Quantity::Cuda => format!("{}.{}", n / 1000, n % 1000 / 10),
            Quantity::Cal => format!("{}.{}.{}", n / 10_000_000, n / 10_000 % 1000, n % 10_000),
        }
    }

    pub(crate) fn at_least(self, needs: impl Into<f64>, has: impl Into<f64>) -> Result<(), Unfit> {
        let needs = needs.into();
        let has = has.into();
        if has < needs { Err(Unfit::Below { quantity: self, needs, has }) } else { Ok(()) }
    }

    pub(crate) fn within(self, bounds: Bounds, has: impl Into<f64>) -> Result<(), Unfit> {
        let has = has.into();
        if bounds.max > 0.0 && has > bounds.max {
            return Err(Unfit::Above { quantity: self, allows: bounds.max, has });
        }
        self.at_least(bounds.min, has)
    }

    /// Checks the bounds, but passes a host that does not report the value, which is then zero.
    pub(crate) fn within_if_known(self, bounds: Bounds, has: u32) -> Result<(), Unfit> {
        if has == 0 { Ok(()) } else { self.within(bounds, has) }
    }
}

/// A lower and an upper bound. Both are inclusive, and zero means no bound.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Bounds {
    pub(crate) min: f64,
    pub(crate) max: f64,
}

impl Bounds {
    pub(crate) fn at_least(min: impl Into<f64>) -> Bounds {
        Bounds { min: min.into(), max: 0.0 }
    }

    pub(crate) fn is_set(self) -> bool {
        self != Bounds::default()
    }
}
