//! A scientist's own program runs on volunteers' computers.

mod libraries;
mod platforms;
