//! A scientist's own program runs on volunteers' computers.

mod checkpoints;
mod environments;
mod folders;
mod libraries;
mod long_tasks;
mod platforms;
mod prebuilt;
mod trying;
mod windows;
