//! A task on a host for which there is no stock client here. The test plays the client, and lays out its folders.

use super::host::{Host, Task};
use super::http::{self, all, first};
use super::project::{Project, TestDir};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

/// The client's data folder has a space in its name, as on macOS.
const DATA_FOLDER: &str = "BOINC Data";
const PROJECT_FOLDER: &str = "projects/test";

pub struct PlayedTask {
    dir: TestDir,
    host: Host,
    task: Task,
    reply: String,
}

impl PlayedTask {
    /// Asks for one task as a new host of this platform, and downloads its files.
    pub fn receive(project: &Project, platform: &str) -> PlayedTask {
        let name = format!("user{}", project.list("user list").len());
        let user = project.json(&format!("user add {name}@example.org"));
        let mut host = Host::with_key(&project.url, user["key"].as_str().unwrap(), &name);
        host.extra = format!("<alt_platform><name>{platform}</name></alt_platform>\n");
        let reply = host.call(1);
        let task = host.held.first().unwrap_or_else(|| panic!("no task came: {reply}")).clone();
        assert_eq!(first(first(&reply, "app_version"), "platform"), platform);
        let dir = TestDir::empty();
        for file in all(&reply, "file_info").into_iter().filter(|file| !file.contains("<xml_signature>")) {
            let name = format!("{DATA_FOLDER}/{PROJECT_FOLDER}/{}", first(file, "name"));
            dir.write(&name, http::get(first(file, "url")).body);
            fs::set_permissions(dir.path(&name), Permissions::from_mode(0o755)).unwrap();
        }
        PlayedTask { dir, host, task, reply }
    }

    pub fn data_folder(&self) -> PathBuf {
        self.dir.path(DATA_FOLDER)
    }

    pub fn in_slot(&self, name: &str) -> PathBuf {
        // A Windows client reads the UTF-8 of a name in its code page, which for these tests agrees with Latin-1.
        let is_windows = self.reply.contains("<platform>windows");
        let name = if is_windows { name.bytes().map(char::from).collect() } else { name.to_owned() };
        self.data_folder().join("slots/0").join(name)
    }

    /// Returns the path of the wrapper in the data folder.
    pub fn main_program(&self) -> String {
        let main = all(&self.reply, "file_ref").into_iter().find(|file| file.contains("<main_program"));
        format!("{PROJECT_FOLDER}/{}", first(main.unwrap(), "file_name"))
    }

    pub fn command_line(&self) -> String {
        format!("{} {}", first(&self.reply, "command_line"), first(&self.reply, "cmdline"))
    }

    /// Copies or links the files that the slot lacks, as the client does before each start.
    pub fn fill_slot(&self) {
        let _ = fs::remove_file(self.in_slot("boinc_temporary_exit"));
        let sections = [first(&self.reply, "app_version"), first(&self.reply, "workunit")];
        for file in sections.into_iter().flat_map(|section| all(section, "file_ref")) {
            let source = format!("{PROJECT_FOLDER}/{}", first(file, "file_name"));
            let path = self.in_slot(all(file, "open_name").first().unwrap_or(&first(file, "file_name")));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            match (path.exists(), file.contains("<copy_file")) {
                (true, _) => {}
                (false, true) => _ = fs::copy(self.data_folder().join(source), path).unwrap(),
                (false, false) => fs::write(path, format!("<soft_link>../../{source}</soft_link>\n")).unwrap(),
            }
        }
    }

    pub fn is_finished(&self) -> bool {
        self.in_slot("boinc_finish_called").exists()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.in_slot("stderr.txt")).unwrap_or_default()).into_owned()
    }

    /// Reports the wrapper's exit status. After a success, it first uploads the outputs.
    #[track_caller]
    pub fn report(&mut self, status: i32) {
        if status == 0 {
            assert!(self.is_finished(), "{}", self.stderr());
            for (output, name) in self.task.outputs.iter().zip(all(first(&self.reply, "result"), "open_name")) {
                assert_eq!(self.host.upload(&output.upload(&fs::read(self.in_slot(name)).unwrap(), 0)).0, 0);
            }
        }
        let stderr = self.stderr();
        self.host.finish(&self.task, status, &stderr);
        self.host.call(0);
    }
}

impl Drop for PlayedTask {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- a played task's stderr\n{}", self.stderr());
        }
    }
}
