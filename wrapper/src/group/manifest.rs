//! The group's download: an uncompressed tar file that holds the manifest, and then each task's own inputs in order.
//!
//! The entries' names mean nothing, so each has one plain header and the file's size is known in advance.

use crate::{decode, decode_list, encode, encode_list};
use std::fmt::Write;

const TAR_BLOCK_BYTES: u64 = 512;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifest {
    /// The results never have more bytes than this.
    pub max_results_bytes: u64,
    /// No task starts once the group has run this long, and a task that itself runs this long has outgrown the group.
    pub max_seconds: Option<f64>,
    /// The disk space that each task may use. The slot needs this much again for a spare copy of the shared inputs, and
    /// room for the results.
    pub max_disk_bytes: Option<u64>,
    pub tasks: Vec<Task>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Task {
    /// The name that the task has if it is sent alone. The wrapper uses it only in messages.
    pub name: String,
    pub arguments: Vec<String>,
    /// In seconds, of which suspension takes none.
    pub time_limit: Option<f64>,
    pub inputs: Vec<TaskInput>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TaskInput {
    /// The input's path in the task's folder.
    pub name: String,
    /// The size of its entry in the download.
    pub size: u64,
    pub kind: InputKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InputKind {
    File,
    Executable,
    /// The entry is a gzipped tar file.
    Folder,
}

impl InputKind {
    const ALL: [InputKind; 3] = [InputKind::File, InputKind::Executable, InputKind::Folder];

    fn keyword(self) -> &'static str {
        match self {
            InputKind::File => "file",
            InputKind::Executable => "executable",
            InputKind::Folder => "folder",
        }
    }
}

impl Manifest {
    /// Returns the size of the download, with the two empty blocks that end a tar file.
    pub fn download_size(&self) -> u64 {
        let inputs = self.tasks.iter().flat_map(|task| &task.inputs).map(|input| input.size);
        let sizes = inputs.chain([self.to_text().len() as u64]);
        sizes.map(|size| TAR_BLOCK_BYTES + size.next_multiple_of(TAR_BLOCK_BYTES)).sum::<u64>() + 2 * TAR_BLOCK_BYTES
    }

    /// The first line holds the limits. Each task then has a line, which its inputs' lines follow.
    pub fn to_text(&self) -> String {
        let seconds = optional_word(self.max_seconds);
        let mut text = format!("group {} {seconds} {}\n", self.max_results_bytes, optional_word(self.max_disk_bytes));
        for task in &self.tasks {
            let time_limit = optional_word(task.time_limit);
            let _ = writeln!(text, "task {} {time_limit} {}", encode(&task.name), encode_list(&task.arguments));
            for input in &task.inputs {
                let _ = writeln!(text, "{} {} {}", input.kind.keyword(), encode(&input.name), input.size);
            }
        }
        text
    }

    pub fn parse(text: &str) -> Option<Manifest> {
        let mut lines = text.lines().map(|line| Vec::from_iter(line.split(' ')));
        let ["group", results, seconds, disk] = lines.next()?[..] else { return None };
        let mut manifest = Manifest {
            max_results_bytes: results.parse().ok()?,
            max_seconds: seconds.parse().ok(),
            max_disk_bytes: disk.parse().ok(),
            tasks: Vec::new(),
        };
        for words in lines {
            match words[..] {
                ["task", name, time_limit, arguments] => manifest.tasks.push(Task {
                    name: decode(name),
                    arguments: decode_list(arguments),
                    time_limit: time_limit.parse().ok(),
                    inputs: Vec::new(),
                }),
                [keyword, name, size] => {
                    let kind = InputKind::ALL.into_iter().find(|kind| kind.keyword() == keyword)?;
                    let input = TaskInput { name: decode(name), size: size.parse().ok()?, kind };
                    manifest.tasks.last_mut()?.inputs.push(input);
                }
                _ => return None,
            }
        }
        Some(manifest)
    }
}

fn optional_word(number: Option<impl ToString>) -> String {
    number.map_or("-".into(), |number| number.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_survives() {
        let inputs = InputKind::ALL.map(|kind| TaskInput { name: "a b/é\n".into(), size: 513, kind }).into();
        let arguments = ["", "a b,\r\n%"].map(String::from).into();
        let task = Task { name: "fold_1".into(), arguments, time_limit: Some(0.5), inputs };
        let manifest = Manifest {
            max_results_bytes: 9,
            max_seconds: None,
            max_disk_bytes: Some(7),
            tasks: vec![task, Task::default()],
        };
        assert_eq!(manifest.download_size(), (2 + 3 * 3 + 2) * 512);
        assert_eq!(Manifest::parse(&manifest.to_text()), Some(manifest));
    }
}
