//! Moves the files of groups: streams a group's download from its jobs, and splits its upload into their outputs.

mod download;
mod upload;

pub use download::GroupDownload;
pub use upload::split_results;
