//! A scientist runs a whole study.

mod answers;
mod groups;
mod outputs;
mod sweeps;
