//! Finds BOINC's templates and the files that they name.

mod cache;
mod input_resolver;
mod inputs;

pub use cache::{TEMPLATE_FOLDER, TemplateCache};
pub use input_resolver::hierarchy_path;
pub(super) use input_resolver::{InputResolver, not_staged_error};
pub use inputs::JobInput;
pub(super) use inputs::TemplateInputs;
