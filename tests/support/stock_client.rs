//! The stock BOINC client in a private folder, kept from contacting anything but loopback.

use super::host::password_hash;
use super::http::{all, first};
use super::tools::BOINC;
use super::{eventually, fake_gpus, free_port, wait_until};
use muster_protocol::md5_hex;
use rustix::process::{Pid, Signal, kill_process_group};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

const PASSWORD: &str = "control";
const ERR_IN_PROGRESS: &str = "-204";
/// Tasks keep the normal priority, because at the lowest they would get almost no time beside the other tests.
const OPTIONS: &str = "<dont_contact_ref_site>1</dont_contact_ref_site>\n<no_priority_change>1</no_priority_change>\n\
    <skip_cpu_benchmarks>1</skip_cpu_benchmarks>\n<allow_multiple_clients>1</allow_multiple_clients>\n\
    <fetch_on_update>1</fetch_on_update>\n<max_file_xfers>16</max_file_xfers>\n\
    <max_file_xfers_per_project>16</max_file_xfers_per_project>\n<ncpus>4</ncpus>\n";
const NO_DEVICES: &str = "<no_gpus>1</no_gpus>\n";
const MINER_ASIC: &str = "<coproc>\n<type>miner_asic</type>\n<count>1</count>\n<non_gpu>1</non_gpu>\n</coproc>\n";
const PREFERENCES: &str = "<global_preferences>\n<run_on_batteries>1</run_on_batteries>\n\
    <run_if_user_active>1</run_if_user_active>\n<run_gpu_if_user_active>1</run_gpu_if_user_active>\n\
    <suspend_cpu_usage>0</suspend_cpu_usage>\n<max_ncpus_pct>100</max_ncpus_pct>\n\
    <ram_max_used_busy_pct>90</ram_max_used_busy_pct>\n<ram_max_used_idle_pct>90</ram_max_used_idle_pct>\n\
    <disk_max_used_pct>100</disk_max_used_pct>\n<disk_min_free_gb>0.01</disk_min_free_gb>\n\
    <work_buf_min_days>0.1</work_buf_min_days>\n</global_preferences>\n";

pub struct StockClient {
    url: String,
    control: BufReader<UnixStream>,
    client_process: ClientProcess,
}

struct ClientProcess {
    command: Command,
    process: Child,
    folder: TempDir,
}

impl StockClient {
    pub fn start(url: &str) -> StockClient {
        StockClient::launch(url, false, false, &[])
    }

    /// Starts a client that fetches notices. Its requests for the project list and for a newer version stay switched
    /// off or go to a closed port.
    pub fn start_reading_notices(url: &str) -> StockClient {
        StockClient::launch(url, false, true, &[])
    }

    /// Starts a client with one fake GPU each from NVIDIA, AMD and Intel, and a generic coprocessor called
    /// `miner_asic`.
    pub fn start_with_devices(url: &str) -> StockClient {
        StockClient::launch(url, true, false, &[])
    }

    /// Starts a client whose own environment has these variables too.
    pub fn start_with_variables(url: &str, variables: &[(&str, &Path)]) -> StockClient {
        StockClient::launch(url, false, false, variables)
    }

    fn launch(url: &str, with_devices: bool, reads_notices: bool, variables: &[(&str, &Path)]) -> StockClient {
        let folder = tempfile::tempdir().unwrap();
        let mut devices = NO_DEVICES;
        let mut libraries = BOINC.libraries.clone();
        if with_devices {
            let drivers = folder.path().join("drivers");
            fake_gpus::install(&drivers);
            (devices, libraries) = (MINER_ASIC, format!("{}:{libraries}", drivers.display()));
        }
        // Nothing listens here. As the proxy for all but loopback, it makes any outside address fail at once.
        let dead_end = format!("http://127.0.0.1:{}/", free_port());
        let outside = ["client_download_url", "client_version_check_url", "network_test_url"];
        let outside: String = outside.map(|name| format!("<{name}>{dead_end}</{name}>\n")).concat();
        for (name, content) in [
            ("cc_config.xml", format!("<cc_config>\n<options>\n{OPTIONS}{devices}</options>\n</cc_config>\n")),
            ("nvc_config.xml", format!("<nvc_config>\n{outside}</nvc_config>\n")),
            ("global_prefs_override.xml", PREFERENCES.into()),
            ("gui_rpc_auth.cfg", PASSWORD.into()),
        ] {
            fs::write(folder.path().join(name), content).unwrap();
        }
        let log = File::create(folder.path().join("client.log")).unwrap();
        let mut command = Command::new(&BOINC.path);
        command
            .arg("--dir")
            .arg(folder.path())
            .args((!reads_notices).then_some("--no_info_fetch"))
            .args(["--skip_cpu_benchmarks", "--gui_rpc_unix_domain"])
            .args(["--sched_retry_delay_min", "1", "--sched_retry_delay_max", "2"])
            .args(["--pers_retry_delay_min", "1", "--pers_retry_delay_max", "2"])
            .current_dir(&folder)
            .env_clear()
            .envs([("PATH", "/usr/bin:/bin"), ("all_proxy", &dead_end), ("no_proxy", "127.0.0.1")])
            .env("LD_LIBRARY_PATH", libraries.trim_end_matches(':'))
            .envs(fake_gpus::ENVIRONMENT)
            .envs(variables.iter().copied())
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        let mut client_process = ClientProcess { process: command.spawn().unwrap(), command, folder };
        let mut client = StockClient { url: url.into(), control: client_process.connect(), client_process };
        client.authorize();
        client
    }

    fn authorize(&mut self) {
        let proof = md5_hex(first(&self.call("auth1", &[]), "nonce").to_owned() + PASSWORD);
        assert!(self.call("auth2", &[("nonce_hash", &proof)]).contains("<authorized/>"));
    }

    /// Kills the client without warning, adds XML to the options in `cc_config.xml`, and starts the client again.
    pub fn restart_with_option(&mut self, option: &str) {
        let path = self.path("cc_config.xml");
        let running = &mut self.client_process;
        running.process.kill().and_then(|()| running.process.wait()).unwrap();
        fs::write(&path, fs::read_to_string(&path).unwrap().replace("</options>", &format!("{option}\n</options>")))
            .unwrap();
        running.process = running.command.spawn().unwrap();
        self.control = running.connect();
        self.authorize();
    }

    /// Returns the path of a file in the client's data folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.client_process.folder.path().join(name)
    }

    /// Returns the variables with which a script can run the real `boinccmd` against this client.
    pub fn boinccmd_env(&self) -> [(&'static str, OsString); 3] {
        [
            ("BOINCCMD", BOINC.path.with_file_name("boinccmd").into()),
            ("LIBRARIES", BOINC.libraries.clone().into()),
            ("CLIENT", self.client_process.folder.path().into()),
        ]
    }

    pub fn set_cores(&mut self, cores: u32) {
        let path = self.client_process.folder.path().join("cc_config.xml");
        fs::write(&path, fs::read_to_string(&path).unwrap().replace("<ncpus>4<", &format!("<ncpus>{cores}<"))).unwrap();
        self.call("read_cc_config", &[]);
    }

    /// Does what BOINC Manager's wizard does for a newcomer.
    pub fn sign_up_and_attach(&mut self, user: &str) {
        let url = self.url.clone();
        let email = format!("{user}@example.org");
        assert!(self.call_and_wait("get_project_config", &[("url", &url)]).contains("<project_config>"));
        let hash = password_hash("secret", &email);
        let account = [("url", &*url), ("email_addr", &email), ("passwd_hash", &hash), ("user_name", user)];
        let key = first(&self.call_and_wait("create_account", &account), "authenticator").to_owned();
        self.attach(&key);
    }

    /// Does what BOINC Manager's wizard does for a user who already has an account.
    pub fn log_in_and_attach(&mut self, user: &str) {
        let url = self.url.clone();
        let email = format!("{user}@example.org");
        let account = [("url", &*url), ("email_addr", &email), ("passwd_hash", &password_hash("secret", &email))];
        let key = first(&self.call_and_wait("lookup_account", &account), "authenticator").to_owned();
        self.attach(&key);
    }

    pub fn attach(&mut self, key: &str) {
        self.call_and_wait("project_attach", &[("project_url", &self.url.clone()), ("authenticator", key)]);
    }

    /// Presses the client's Update button whenever it is idle, which skips its back-offs of many minutes.
    pub fn update_if_idle(&mut self) {
        let tasks = self.call("get_results", &[]);
        let tasks = all(&tasks, "result");
        let has_business = tasks.is_empty() || tasks.iter().any(|task| task.contains("<ready_to_report/>"));
        if has_business && first(&self.call("get_project_status", &[]), "sched_rpc_pending") == "0" {
            self.call("project_update", &[("project_url", &self.url.clone())]);
        }
    }

    pub fn work_until(clients: &mut [StockClient], what: &str, mut done: impl FnMut() -> bool) {
        wait_until(what, || {
            clients.iter_mut().for_each(StockClient::update_if_idle);
            done()
        });
    }

    pub fn log(&self) -> String {
        self.client_process.log()
    }

    /// Returns the client's state file, as it was last saved.
    pub fn state(&self) -> String {
        fs::read_to_string(self.client_process.folder.path().join("client_state.xml")).unwrap_or_default()
    }

    pub fn call(&mut self, operation: &str, arguments: &[(&str, &str)]) -> String {
        let arguments: String = arguments.iter().map(|(name, value)| format!("<{name}>{value}</{name}>\n")).collect();
        let body = match arguments.is_empty() {
            true => format!("<{operation}/>"),
            false => format!("<{operation}>\n{arguments}</{operation}>"),
        };
        let request = format!("<boinc_gui_rpc_request>\n{body}\n</boinc_gui_rpc_request>\n\x03");
        self.control.get_mut().write_all(request.as_bytes()).unwrap();
        let mut reply = Vec::new();
        assert_ne!(self.control.read_until(3, &mut reply).unwrap(), 0, "the client hung up");
        String::from_utf8_lossy(&reply).into_owned()
    }

    fn call_and_wait(&mut self, operation: &str, arguments: &[(&str, &str)]) -> String {
        self.call(operation, arguments);
        let poll = format!("{operation}_poll");
        let reply = eventually(operation, || {
            Some(self.call(&poll, &[])).filter(|it| first(it, "error_num") != ERR_IN_PROGRESS)
        });
        assert!(matches!(first(&reply, "error_num"), "" | "0"), "{operation}: {reply}");
        reply
    }
}

impl ClientProcess {
    fn connect(&mut self) -> BufReader<UnixStream> {
        BufReader::new(eventually("the client to start", || {
            assert_eq!(self.process.try_wait().unwrap(), None, "the client exited");
            UnixStream::connect(self.folder.path().join("boinc_socket")).ok()
        }))
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join("client.log")).unwrap_or_default()).into_owned()
    }
}

impl Drop for ClientProcess {
    fn drop(&mut self) {
        // The process group includes the programs that the client runs.
        let _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("--- a stock client's log\n{}", self.log());
        }
    }
}
