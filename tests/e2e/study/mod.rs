//! A scientist runs a whole study.

mod groups;
mod outputs;
mod sweeps;
