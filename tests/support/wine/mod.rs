//! Runs a played task under Wine, with a small Windows program in the place of the client.

use super::played_task::PlayedTask;
use super::project::{TestDir, expect};
use super::tools::{MINGW, WINE};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;

static PROGRAM: LazyLock<Vec<u8>> = LazyLock::new(|| compile(include_str!("program.c"), &["-municode"]));
static CLIENT: LazyLock<Vec<u8>> = LazyLock::new(|| compile(include_str!("client.c"), &[]));
static MISSING_DLL: LazyLock<Vec<u8>> = LazyLock::new(|| compile(include_str!("bcryptprimitives.c"), &["-shared"]));

/// Returns an ordinary Windows program, which `program.c` describes.
pub fn program() -> &'static [u8] {
    &PROGRAM
}

fn compile(source: &str, flags: &[&str]) -> Vec<u8> {
    let dir = TestDir::empty();
    dir.write("source.c", source);
    let mut gcc = Command::new(&MINGW.path);
    gcc.args(["-Wall", "-Wextra", "-Werror", "-s", "source.c", "-o", "built.exe"]).args(flags);
    expect(gcc.env("LD_LIBRARY_PATH", &MINGW.libraries).current_dir(dir.path("")), 0);
    fs::read(dir.path("built.exe")).unwrap()
}

/// A Windows computer of a test's own. All its processes end with this value.
pub struct Wine(TestDir);

impl Wine {
    pub fn start() -> Wine {
        let wine = Wine(TestDir::empty());
        wine.0.write("client.exe", &*CLIENT);
        wine.0.write("drive_c/windows/system32/bcryptprimitives.dll", &*MISSING_DLL);
        // Wine's own set-up copies 600 MB and starts services. Programs without windows need only links to its DLLs.
        let system = wine.0.path("drive_c/windows/system32");
        let usr = WINE.path.ancestors().nth(3).unwrap();
        let builtin = fs::read_dir(usr.join("lib/x86_64-linux-gnu/wine/x86_64-windows")).unwrap();
        for path in builtin.map(|entry| entry.unwrap().path()).chain([usr.join("x86_64-w64-mingw32/lib/zlib1.dll")]) {
            let link = system.join(path.file_name().unwrap());
            if !link.exists() {
                symlink(&path, link).unwrap();
            }
        }
        fs::create_dir(wine.0.path("dosdevices")).unwrap();
        symlink("../drive_c", wine.0.path("dosdevices/c:")).unwrap();
        symlink("/", wine.0.path("dosdevices/z:")).unwrap();
        // The server outlasts the last program by five minutes, unless it is killed first.
        assert!(wine.command("wineserver64").arg("-p300").status().unwrap().success());
        wine
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(WINE.path.with_file_name(program));
        command.env_clear().env("LD_LIBRARY_PATH", &WINE.libraries);
        // Debian's Wine cannot find its server if `TMPDIR` ends with a slash.
        let folder: PathBuf = self.0.path("").components().collect();
        command.envs(["WINEPREFIX", "HOME", "TMPDIR"].map(|name| (name, &folder)));
        // Wine's C library lacks functions that numpy calls, so a program gets the one beside it, if there is one.
        let overrides = "wineboot.exe=d;ucrtbase=n,b";
        command.envs([("LANG", "C.UTF-8"), ("WINEDEBUG", "-all"), ("WINEDLLOVERRIDES", overrides)]);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    /// Fills the task's slot, and starts a client that starts its wrapper.
    pub fn start_task(&self, task: &PlayedTask) -> WindowsClient {
        task.fill_slot();
        let mut wine = self.command("wine64");
        wine.arg(self.0.path("client.exe")).args([task.main_program(), task.command_line()]);
        wine.stderr(Stdio::inherit());
        let mut process =
            wine.current_dir(task.data_folder()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut client = WindowsClient { answers: BufReader::new(process.stdout.take().unwrap()), process };
        client.order("status");
        client
    }
}

impl Drop for Wine {
    fn drop(&mut self) {
        let _ = self.command("wineserver64").arg("--kill").status();
    }
}

/// Returns the name by which Windows programs know a file.
pub fn windows_path(path: &Path) -> String {
    format!("Z:{}", path.display()).replace('/', "\\")
}

/// A running `client.c`, which describes its orders.
pub struct WindowsClient {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl WindowsClient {
    #[track_caller]
    pub fn order(&mut self, order: &str) -> String {
        writeln!(self.process.stdin.as_ref().unwrap(), "{order}").unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        assert!(!answer.starts_with("cannot") && (answer.ends_with('\n') || order == "die"), "{order}: {answer:?}");
        answer.trim().into()
    }

    /// Waits for the wrapper to exit, and returns its status.
    #[track_caller]
    pub fn await_exit(mut self) -> i32 {
        self.order("wait").parse().unwrap()
    }
}

impl Drop for WindowsClient {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
