//! A client's folder, in which the tests act as the client.

use flate2::Compression;
use flate2::write::GzEncoder;
use muster_wrapper::{MAX_COPIED_BUNDLE_BYTES, WrapperConfig};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use tar::{EntryType, Header};
use tempfile::TempDir;

/// A second name for the channel, which the wrapper unlinks.
const CHANNEL: &str = "boinc_wrapper/channel";
/// A command for a script: it tells the test that it has come this far, and waits for `Task::release`.
pub const PAUSE: &str = "touch ../paused; until [ -e ../released ]; do sleep 0.05; done";

pub enum Item<'a> {
    File(&'a str, &'a str),
    /// A file of zeros that is too large to be copied for each task.
    Large(&'a str),
    Folder(&'a str),
    Link(&'a str, &'a str),
    HardLink(&'a str, &'a str),
}

/// Makes an archive of the items and the script `bin/run`, which runs its argument. Names are not checked.
pub fn pack(items: &[Item<'_>]) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for item in [Item::File("bin/run", "#!/bin/sh\nset -e; eval \"$1\"\n")].iter().chain(items) {
        let (name, kind, text, zeros, target) = match *item {
            Item::File(name, text) => (name, EntryType::Regular, text, 0, ""),
            Item::Large(name) => (name, EntryType::Regular, "", MAX_COPIED_BUNDLE_BYTES + 1, ""),
            Item::Folder(name) => (name, EntryType::Directory, "", 0, ""),
            Item::Link(name, target) => (name, EntryType::Symlink, "", 0, target),
            Item::HardLink(name, target) => (name, EntryType::Link, "", 0, target),
        };
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_mode(if name.starts_with("bin/") { 0o755 } else { 0o644 });
        header.set_mtime(1_000_000_000);
        header.set_size(text.len() as u64 + zeros);
        header.set_cksum();
        tar.append(&header, text.as_bytes().chain(File::open("/dev/zero").unwrap().take(zeros))).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

#[track_caller]
pub fn wait_until(what: &str, mut test: impl FnMut() -> bool) {
    let started = Instant::now();
    while !test() {
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct Host(TempDir);

impl Host {
    /// The host's project folder holds the wrapper, and the archive `one` with these items.
    pub fn with(items: &[Item<'_>]) -> Host {
        let host = Host(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        fs::create_dir_all(host.path("")).unwrap();
        fs::hard_link(env!("CARGO_BIN_EXE_muster-wrapper"), host.path("wrapper")).unwrap();
        host.download("one", &pack(items));
        host
    }

    /// Returns a path in the project folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("projects/p").join(name)
    }

    pub fn download(&self, name: &str, archive: &[u8]) {
        fs::write(self.path("part"), archive).unwrap();
        fs::rename(self.path("part"), self.path(name)).unwrap();
    }

    /// Returns the numbers of the unpacked copies.
    pub fn copies(&self) -> Vec<u32> {
        let entries = fs::read_dir(self.path("unpacked")).into_iter().flatten();
        let mut numbers = Vec::from_iter(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()));
        numbers.sort();
        numbers
    }

    /// Makes the slot of a task that runs `script` in the bundle `archive`.
    pub fn task(&self, archive: &str, script: &str) -> Task {
        fs::create_dir_all(self.0.path().join("slots")).unwrap();
        let slot = tempfile::tempdir_in(self.0.path().join("slots")).unwrap().keep();
        let config = WrapperConfig {
            program: "bin/run".into(),
            arguments: vec![script.into()],
            bundle: Some("boinc_bundle".into()),
            ..WrapperConfig::default()
        };
        fs::create_dir(slot.join("boinc_wrapper")).unwrap();
        Task { slot, config, links: vec![("boinc_bundle".into(), archive.into())], wrapper: None }
    }

    /// Starts a task whose archive `one` is a pipe, and returns once it has unpacked `bin/run` and waits for the rest.
    /// Tasks that start later find the whole archive.
    pub fn stall(&self, script: &str) -> (Task, impl FnMut(usize) + use<>) {
        let archive = fs::read(self.path("one")).unwrap();
        fs::remove_file(self.path("one")).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, self.path("one"), 0o600.into()).unwrap();
        let task = self.task("one", script).start();
        let mut pipe = Some(File::options().write(true).open(self.path("one")).unwrap());
        self.download("one", &archive);
        let mut rest = io::Cursor::new(archive);
        let mut feed = move |bytes: usize| {
            let mut piece = Vec::new();
            Read::by_ref(&mut rest).take(bytes as u64).read_to_end(&mut piece).unwrap();
            pipe.as_mut().unwrap().write_all(&piece).unwrap();
            pipe.take_if(|_| piece.len() < bytes);
        };
        feed(2000);
        wait_until("the first file", || {
            self.copies().iter().any(|n| self.path(&format!("unpacked/{n}/bin/run")).exists())
        });
        (task, feed)
    }
}

pub struct Task {
    pub slot: PathBuf,
    pub config: WrapperConfig,
    /// The names of the client's links, and of the archives that they lead to.
    pub links: Vec<(String, String)>,
    wrapper: Option<Child>,
}

impl Task {
    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.slot.join(name).parent().unwrap()).unwrap();
        fs::write(self.slot.join(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.slot.join(name)).unwrap()
    }

    pub fn start(mut self) -> Task {
        for (name, archive) in &self.links {
            self.write(name, format!("<soft_link>../../projects/p/{archive}</soft_link>\n"));
        }
        self.write(CHANNEL, [0; 8192]);
        fs::hard_link(self.slot.join(CHANNEL), self.slot.join("boinc_mmap_file")).unwrap();
        let mut command = Command::new(self.slot.join("../../projects/p/wrapper"));
        command.args(self.config.to_command_line().split(' ')).current_dir(&self.slot);
        self.wrapper = Some(command.stderr(File::create(self.slot.join("stderr.txt")).unwrap()).spawn().unwrap());
        self
    }

    pub fn request(&self, text: &str) {
        let channel = File::options().write(true).open(self.slot.join(CHANNEL)).unwrap();
        channel.write_all_at(format!("{text}\0").as_bytes(), 1).unwrap();
        channel.write_all_at(&[1], 0).unwrap();
        wait_until("the request to be taken", || fs::read(self.slot.join(CHANNEL)).unwrap()[0] == 0);
    }

    pub fn has_paused(&self) -> bool {
        self.slot.join("boinc_wrapper/paused").exists()
    }

    pub fn until_paused(self) -> Task {
        wait_until("the script to pause", || self.has_paused());
        self
    }

    pub fn release(&self) {
        self.write("boinc_wrapper/released", "");
    }

    /// Kills both of the wrapper's processes at once.
    pub fn kill(&mut self) {
        let guard = self.wrapper.as_ref().unwrap().id();
        let children = fs::read_to_string(format!("/proc/{guard}/task/{guard}/children")).unwrap();
        for id in children.split_whitespace().map(|id| id.parse().unwrap()).chain([guard as i32]) {
            let _ = rustix::process::kill_process(
                rustix::process::Pid::from_raw(id).unwrap(),
                rustix::process::Signal::KILL,
            );
        }
        self.wait();
    }

    /// Returns the wrapper's exit status, and whether it has told the client that the task is done.
    pub fn wait(&mut self) -> (Option<i32>, bool) {
        let wrapper = self.wrapper.as_mut().unwrap();
        wait_until("the wrapper to exit", || wrapper.try_wait().unwrap().is_some());
        (wrapper.wait().unwrap().code(), self.slot.join("boinc_finish_called").exists())
    }

    #[track_caller]
    pub fn succeed(mut self) -> Task {
        assert_eq!(self.wait(), (Some(0), true), "{}", self.read("stderr.txt"));
        self
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        let _ = self.wrapper.as_mut().map(|wrapper| wrapper.kill().and_then(|()| wrapper.wait()));
    }
}
