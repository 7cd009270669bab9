//! What the commands that rename and remove apps, submitters and banks have in common.

use super::parse_name;
use crate::context::Context;
use anyhow::Result;
use serde::Serialize;

#[derive(clap::Args)]
pub(crate) struct Rename {
    /// The present name
    pub(super) name: String,
    /// The new name
    #[arg(value_parser = parse_name)]
    pub(super) new_name: String,
}

#[derive(Serialize)]
struct Report<'a> {
    name: &'a str,
}

impl Rename {
    pub(super) fn report(&self, context: &Context, kind: &str) -> Result<()> {
        let Rename { name, new_name } = self;
        context.output.result(Report { name: new_name }, format_args!("Renamed the {kind} {name} to {new_name}."))
    }
}

pub(super) fn report_removal(context: &Context, kind: &str, name: &str) -> Result<()> {
    context.output.result(Report { name }, format_args!("Removed the {kind} {name}."))
}
