//! A scientist runs a whole study.

mod answers;
mod groups;
mod housekeeping;
mod mending;
mod outputs;
mod portal;
mod python;
mod stages;
mod sweeps;
