//! `muster man-pages`: writes a manual page for each command.

use crate::context::Context;
use crate::output::counted;
use anyhow::{Context as _, Result};
use clap::Command;
use clap::builder::Resettable;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use serde::Serialize;
use std::fs;
use std::path::{Path, PathBuf};

/// Write a manual page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster man-pages --to ~/.local/share/man/man1")]
pub(crate) struct ManPages {
    /// The folder to write the pages to; it is created if needed
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
}

#[derive(Serialize)]
struct WrittenPages {
    pages: u64,
}

impl ManPages {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let mut muster = crate::definition().disable_help_subcommand(true);
        muster.build();
        let pages = write_pages(&muster, None, &self.to).with_context(|| {
            format!("cannot write to {}; give --to a folder that you can write to", self.to.display())
        })?;
        let text = format!("Wrote {} to {}.", counted(pages, "page"), self.to.display());
        context.output.result(WrittenPages { pages }, text)
    }
}

/// Writes the pages of `command` and its subcommands. Returns the number of pages written.
fn write_pages(command: &Command, parent: Option<&str>, folder: &Path) -> Result<u64> {
    let name = command.get_display_name().unwrap_or(command.get_name());
    fs::create_dir_all(folder)?;
    fs::write(folder.join(format!("{name}.1")), page(command, name, parent)?)?;
    let shown = command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set());
    Ok(1 + shown.map(|subcommand| write_pages(subcommand, Some(name), folder)).sum::<Result<u64>>()?)
}

fn page(command: &Command, name: &str, parent: Option<&str>) -> Result<Vec<u8>> {
    // By default clap_mangen lists every option in the synopsis without its value, and reflows the examples.
    let usage = command.clone().render_usage().to_string();
    let usage = usage.trim_start_matches("Usage:").to_owned();
    let mut page = Vec::new();
    Man::new(command.clone().override_usage(usage).after_help(Resettable::Reset))
        .title(name.to_uppercase())
        // An empty date would be omitted, and the source would then be read as the date.
        .date("\"\"")
        .source(concat!("muster ", env!("CARGO_PKG_VERSION")))
        .render(&mut page)?;

    let mut footer = Roff::new();
    footer.control("SH", ["EXAMPLES"]).control("nf", []);
    for line in crate::help::examples(command) {
        footer.text([roman(line)]);
    }
    footer.control("fi", []);
    if let Some(parent) = parent {
        footer.control("SH", ["SEE ALSO"]).text([bold(parent), roman("(1)")]);
    }
    footer.to_writer(&mut page)?;
    Ok(page)
}
