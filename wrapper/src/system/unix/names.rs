//! The client and the program spell a file's name with the same bytes, so no name needs converting.

use std::path::Path;

pub(crate) fn rename_for_program(_folder: &Path) {}

pub(crate) fn rename_for_client(_folder: &Path) {}
