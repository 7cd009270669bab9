//! The project folder: its layout, its keys, and the creation of new files in it.

mod keys;
mod layout;
mod new_files;

pub use keys::Keys;
pub use layout::{PROGRAM_FOLDER, STATS_FOLDER, WORKING_FOLDER};
pub use new_files::{CleanupGuard, write_new};
