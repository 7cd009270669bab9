//! `muster completions`: prints a shell completion script.

use crate::context::Context;
use anyhow::Result;
use clap_complete::Shell;
use serde::Serialize;

/// Print a shell completion script for muster
#[derive(clap::Args)]
#[command(after_help = "Examples:
  muster completions bash > ~/.local/share/bash-completion/completions/muster
  muster completions zsh > ~/.zfunc/_muster
  muster completions fish > ~/.config/fish/completions/muster.fish")]
pub(crate) struct Completions {
    /// The shell to write the script for
    shell: Shell,
}

#[derive(Serialize)]
struct CompletionScript<'a> {
    script: &'a str,
}

impl Completions {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::definition(), "muster", &mut script);
        let script = String::from_utf8(script)?;
        context.output.result(CompletionScript { script: &script }, script.trim_end())
    }
}
