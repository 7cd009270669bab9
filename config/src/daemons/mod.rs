//! The `<daemons>` and `<tasks>` of `config.xml`. A periodic task is a daemon with a period.

mod invocation;
mod period;
mod programs;
#[cfg(test)]
mod tests;

pub use invocation::Invocation;
pub use programs::{DaemonAction, DaemonKind};

use crate::diagnostic::closest_match;
use crate::options::OptionReader;
use crate::{ConfigElement, Diagnostics};
use std::time::Duration;

/// The lists beside `<config>`, each with the name of its entries.
pub(crate) const LISTS: [(&str, &str); 2] = [("daemons", "daemon"), ("tasks", "task")];
/// Options that muster ignores. Only BOINC's start script needs them, to know what is running.
const IGNORED_OPTIONS: &[&str] = &["lock_file", "pid_file", "silent_start"];

#[derive(Clone, Debug, PartialEq)]
pub struct Daemon {
    pub line: usize,
    pub command: String,
    /// The command as a shell would split it. Never empty.
    pub words: Vec<String>,
    /// How often a periodic task runs. `None` for a daemon that runs continuously.
    pub period: Option<Duration>,
    /// The server that runs the daemon. `None` means any server, and also replaces the project's main `<host>`.
    pub host: Option<String>,
    pub disabled: bool,
    pub use_shell: bool,
    /// Whether the periodic task runs even while the daemons are stopped.
    pub always_run: bool,
    pub output: Option<String>,
}

impl Daemon {
    /// Reads the daemons and periodic tasks of a `config.xml`, ignoring whether its options are valid or complete.
    pub fn read_all(text: &str, diagnostics: &mut Diagnostics) -> Option<Vec<Daemon>> {
        Some(Daemon::read_lists(&ConfigElement::read_inside(text, "boinc", diagnostics)?, diagnostics))
    }

    pub(crate) fn read_lists(top: &ConfigElement, diagnostics: &mut Diagnostics) -> Vec<Daemon> {
        let main_host = top
            .child("config")
            .and_then(|options| options.child("host"))
            .map(|host| Daemon::short_host_name(host.text()));
        let mut daemons = Vec::new();
        for (list, entry) in LISTS {
            let lists = top.children.iter().filter(|child| child.name == list);
            lists.clone().for_each(|list| list.warn_of_stray_text(diagnostics));
            for child in lists.flat_map(|list| &list.children) {
                if child.name == entry {
                    daemons.extend(Daemon::read(child, diagnostics));
                    continue;
                }
                let fix = match closest_match(&child.name, [entry]) {
                    Some(name) => format!("did you mean <{name}>?"),
                    None => format!("<{list}> holds only <{entry}> elements"),
                };
                diagnostics.warning(child.line, format!("muster does not act on <{}>", child.name), fix);
            }
        }
        for daemon in daemons.iter_mut().filter(|daemon| daemon.host == main_host) {
            daemon.host = None;
        }
        daemons
    }

    fn read(entry: &ConfigElement, diagnostics: &mut Diagnostics) -> Option<Daemon> {
        let is_task = entry.name == "task";
        let line = entry.line;
        let mut options = OptionReader::new(entry, diagnostics);
        // A command that was copied from a page may have no-break spaces between its words.
        let command = options.text("cmd").map(|command| command.replace("\r\n", "\n").replace('\u{a0}', " "));
        let host = options.text("host").map(|host| Daemon::short_host_name(&host));
        let output = options.text("output");
        let disabled = options.flag("disabled");
        let use_shell = options.flag("use_shell");
        let always_run = is_task && options.flag("always_run");
        let period = is_task.then(|| options.take("period"));
        options.warn_of_unknown(IGNORED_OPTIONS);

        let words = command.as_ref().and_then(|command| shlex::split(&command.replace("\\\n", " ")));
        let Some((command, words)) = command.clone().zip(words).filter(|(_, words)| !words.is_empty()) else {
            let (problem, fix) = match command {
                Some(_) => ("has an incomplete <cmd>", "close its quotes"),
                None => ("has no <cmd>", "add the command, or remove the entry"),
            };
            let report = if disabled { Diagnostics::warning } else { Diagnostics::error };
            report(diagnostics, line, format!("this <{}> {problem}", entry.name), fix);
            return None;
        };
        let mut daemon = Daemon { line, command, words, period: None, host, disabled, use_shell, always_run, output };
        if let Some(period) = period {
            daemon.period = Some(period::read(period, &daemon, diagnostics));
        }
        daemon.warn_of_shell_syntax(diagnostics);
        Some(daemon)
    }

    fn warn_of_shell_syntax(&self, diagnostics: &mut Diagnostics) {
        let name = self.invocation().name;
        let has_more = self.words.iter().any(|word| invocation::ends_command(word));
        match self.action() {
            DaemonAction::BuiltIn(_) if has_more && self.use_shell => {
                let problem = format!("{name} is built in, so the other commands of this <cmd> are not run either");
                diagnostics.warning(self.line, problem, "give them an entry of their own");
            }
            DaemonAction::Dropped(programs::NEEDS_SHELL) => {
                let problem = format!("{name} is not run, since its <cmd> has a pipe or a redirection");
                diagnostics.warning(self.line, problem, "add <use_shell/>");
            }
            _ => {}
        }
    }

    pub fn invocation(&self) -> Invocation<'_> {
        Invocation::parse(&self.words)
    }

    /// Returns a host name in lower case and without its domain, since BOINC also ignores the domain.
    pub fn short_host_name(name: &str) -> String {
        name.split('.').next().unwrap_or_default().to_lowercase()
    }
}
