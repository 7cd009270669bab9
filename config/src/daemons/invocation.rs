//! Finds the program that a daemon's command runs, and its flags.

/// Programs that only start the program that follows them on the command line.
const LAUNCHERS: [&str; 15] = [
    "bash",
    "env",
    "exec",
    "ionice",
    "nice",
    "nohup",
    "perl",
    "php",
    "python",
    "ruby",
    "run_in_ops",
    "sh",
    "stdbuf",
    "time",
    "timeout",
];

/// The program that a command runs, after any launchers such as `nice`, and its arguments.
#[derive(Clone, Copy, Debug)]
pub struct Invocation<'a> {
    /// The program's file name, without its folder.
    pub name: &'a str,
    /// Whether the program is one of the PHP scripts of BOINC's web site.
    pub(super) is_in_ops: bool,
    arguments: &'a [String],
}

impl<'a> Invocation<'a> {
    pub(super) fn parse(words: &'a [String]) -> Invocation<'a> {
        let starts_another = |word: &String| {
            let name = file_name(word).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            LAUNCHERS.contains(&name) || name.is_empty() || word.starts_with('-') || word.contains('=')
        };
        let mut commands = words.split_inclusive(|word| ends_command(word));
        let words = commands.find(|words| words[0] != "cd").unwrap_or(words);
        let index = words.iter().position(|word| !starts_another(word)).unwrap_or(0);
        // A word with whitespace is a whole command, as given to `sh -c`, and not a program's name.
        let index = if words.get(index).is_some_and(|word| word.contains(char::is_whitespace)) { 0 } else { index };
        let mut leading = words.iter().take(index + 1);
        Invocation {
            name: words.get(index).map_or("", |word| file_name(word).trim_end_matches(';')),
            is_in_ops: leading.any(|word| file_name(word) == "run_in_ops" || word.contains("html/ops/")),
            arguments: words.get(index + 1..).unwrap_or_default(),
        }
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.arguments.iter().any(|word| is_flag(word, flag))
    }

    pub fn values(&self, flag: &'a str) -> impl Iterator<Item = &'a str> {
        self.arguments.windows(2).filter(move |pair| is_flag(&pair[0], flag)).map(|pair| pair[1].as_str())
    }

    /// Returns the flag's value. If the flag is repeated, the last value wins.
    pub fn value(&self, flag: &'a str) -> Option<&'a str> {
        self.values(flag).last()
    }
}

/// Returns whether `word` is the flag. BOINC's programs accept one dash or two.
fn is_flag(word: &str, flag: &str) -> bool {
    word.strip_prefix("--").or(word.strip_prefix('-')) == Some(flag)
}

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

pub(super) fn ends_command(word: &str) -> bool {
    ["|", "||", "&&"].contains(&word) || word.ends_with(';')
}

/// Returns whether `word` is a pipe or a redirection. BOINC refuses to start such a command without a shell.
pub(super) fn needs_shell(word: &str) -> bool {
    ["|", ">", ">>", "<"].contains(&word) || ["1>", "2>", "&>"].iter().any(|start| word.starts_with(start))
}
