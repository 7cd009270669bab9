//! A scientist runs a whole study.

mod outputs;
mod sweeps;
