//! A made-up BOINC project to import: its folder `boinc`, and its database in MariaDB.
//!
//! It has the app `sum` (3) with one version (5), and the users ada (4), bob (7) and eve (9), who own the hosts
//! numbered 40, 70 and 90. Each user's key is the first letter of their name, 32 times, and their password is `secret`.

use super::host::{Host, Output, Task, password_hash};
use super::project::{Backend, Project, TestDir};
use super::{free_port, mariadb, postgres};
use muster_protocol::md5_hex;
use muster_protocol::names::hierarchy_folder;
use muster_protocol::signing::PrivateKey;
use std::cell::Cell;

pub const USERS: [(&str, i64); 3] = [("ada", 4), ("bob", 7), ("eve", 9)];
pub const RPC_SEQNO: i64 = 17;
pub const STOCK_DAEMONS: &[&str] = &["sample_bitwise_validator --app sum", "file_deleter"];
const FANOUT: u32 = 64;
/// The app's program. It writes the finish file itself, so it needs no BOINC library.
const PROGRAM: &str = "#!/bin/sh\ncat in > out\necho \"$@\" >> out\necho 0 > boinc_finish_called\n";

pub struct BoincProject {
    pub dir: TestDir,
    pub database: mariadb::Database,
    /// The site's URL, without the project's own path.
    pub site: String,
    pub signing_key: PrivateKey,
    last_id: Cell<i64>,
}

/// An instance in the BOINC database: its `server_state`, `outcome` and `validate_state`, its user, and its upload.
#[derive(Clone, Copy)]
pub struct BoincInstance(pub [u8; 3], pub &'static str, pub Option<&'static str>);

impl BoincInstance {
    pub const UNSENT: BoincInstance = BoincInstance([2, 0, 0], "", None);

    pub fn held_by(user: &'static str) -> BoincInstance {
        BoincInstance([4, 0, 0], user, None)
    }

    pub fn returned(user: &'static str, output: &'static str) -> BoincInstance {
        BoincInstance([5, 1, 0], user, Some(output))
    }

    pub fn valid(user: &'static str, output: &'static str) -> BoincInstance {
        BoincInstance([5, 1, 1], user, Some(output))
    }
}

pub fn key_of(user: &str) -> String {
    user[..1].repeat(32)
}

fn now() -> i64 {
    muster_project::now().unix_seconds()
}

impl BoincProject {
    pub fn new(daemons: &[&str]) -> BoincProject {
        let dir = TestDir::empty();
        let database = mariadb::Database::empty();
        let old = BoincProject {
            dir,
            database,
            site: format!("http://127.0.0.1:{}", free_port()),
            signing_key: PrivateKey::generate(&mut rand::rng()).unwrap(),
            last_id: Cell::new(100),
        };
        old.write_config(daemons);
        old.database.sql(include_str!("schema.sql"));
        old.add_catalog();
        old.add_users_and_hosts();
        old.dir.write("boinc/upload/.keep", "");
        old.dir.write("boinc/html/user/index.php", "");
        old.dir.write("boinc/templates/out", output_xml("<OUTFILE_0/>", "<UPLOAD_URL/>", ""));
        old
    }

    /// Writes `config.xml` with folders that do not exist, as in a project that has been moved.
    fn write_config(&self, daemons: &[&str]) {
        let site = &self.site;
        let mariadb::Database { port, name } = &self.database;
        let daemons: String =
            daemons.iter().map(|command| format!("<daemon><cmd>{command}</cmd></daemon>\n")).collect();
        let config = format!(
            "<boinc>\n<config>\n<long_name>Sums</long_name>\n<master_url>{site}/sums/</master_url>\n\
             <db_host>127.0.0.1:{port}</db_host><db_name>{name}</db_name><db_user>boinc</db_user><db_passwd>hush</db_passwd>\n\
             <download_url>{site}/sums/download</download_url><download_dir>/gone/sums/download</download_dir>\n\
             <upload_url>{site}/sums_cgi/file_upload_handler</upload_url><upload_dir>/gone/sums/upload</upload_dir>\n\
             <uldl_dir_fanout>{FANOUT}</uldl_dir_fanout><daily_result_quota>100</daily_result_quota>\n\
             <one_result_per_user_per_wu/><msg_to_host/><enable_assignment/><max_inline_output>8B</max_inline_output>\n\
             </config>\n<daemons>\n{daemons}</daemons>\n</boinc>\n"
        );
        self.dir.write("boinc/config.xml", config);
    }

    fn add_catalog(&self) {
        let key = &self.signing_key;
        self.dir.write("boinc/keys/code_sign_public", key.public().to_text());
        self.dir.write("boinc/download/sum_1.02", PROGRAM);
        let version = format!(
            "<file_info>\n<name>sum_1.02</name>\n<url>{}/sums/download/sum_1.02</url>\n<executable/>\n\
             <file_signature>\n{}</file_signature>\n<nbytes>{}</nbytes>\n</file_info>\n<app_version>\n<app_name>sum</app_name>\n\
             <file_ref>\n<file_name>sum_1.02</file_name>\n<main_program/>\n</file_ref>\n</app_version>",
            self.site,
            key.sign(&md5_hex(PROGRAM)).unwrap(),
            PROGRAM.len()
        );
        self.database.sql(&format!(
            "INSERT INTO platform VALUES (2, '{}', 'This one', 0);
            INSERT INTO app VALUES (3, 'sum', 'Sums', 1, 0);
            INSERT INTO app_version VALUES (5, 3, 102, 2, '', '{version}', 0, 12, 1.5)",
            muster_protocol::platforms::native().unwrap()
        ));
    }

    /// Adds the users, hosts and team. Ada's password hash is in PHP's bcrypt form, and the others are plain MD5.
    fn add_users_and_hosts(&self) {
        let now = now();
        for (name, id) in USERS {
            let email = format!("{name}@example.org");
            let key = key_of(name);
            let hash = match password_hash("secret", &email) {
                hash if name == "ada" => {
                    bcrypt::hash_with_result(hash, 4).unwrap().format_for_version(bcrypt::Version::TwoY)
                }
                hash => hash,
            };
            let cpid = md5_hex(md5_hex(name) + &email);
            self.database.sql(&format!(
                "INSERT INTO user VALUES ({id}, 1e9, '{email}', '{name}', '{key}', '{hash}', 'c{id}', 0, 1, '', {id}000.25, 10, {now});
                INSERT INTO host VALUES ({id}0, 1e9, {id}, {RPC_SEQNO}, {now}, '{name}', '{cpid}', '', 4, 4e9, 0, {id}00.5)"
            ));
        }
        self.database.sql(
            "INSERT INTO team VALUES (6, 1e9, 4, 'Adders', 'adders.example.org', 'Peru', 3, 0, 1234.5);
            INSERT INTO team_delta VALUES (4, 6, 1e9, 1, 0); UPDATE user SET teamid = 6 WHERE id = 4",
        );
    }

    /// Adds a job and returns its id. The first valid instance is canonical, and each valid instance has earned 2.5.
    pub fn add_workunit(&self, name: &str, results: &[BoincInstance]) -> i64 {
        let id = self.last_id.replace(self.last_id.get() + 10);
        let now = now();
        let site = &self.site;
        let content = format!("input of {name}\n");
        let input = format!("{name}_in");
        let path = format!("download/{}/{input}", hierarchy_folder(&input, FANOUT));
        self.dir.write(&format!("boinc/{path}"), &content);
        self.dir.write(&format!("boinc/{path}.md5"), md5_hex(&content));
        let description = format!(
            "<file_info>\n<name>{input}</name>\n<url>{site}/sums/{path}</url>\n<md5_cksum>{}</md5_cksum>\n<nbytes>{}</nbytes>\n\
             </file_info>\n<workunit>\n<file_ref>\n<file_name>{input}</file_name>\n<open_name>in</open_name>\n<copy_file/>\n\
             </file_ref>\n<command_line>\n--for {name}\n</command_line>\n</workunit>",
            md5_hex(&content),
            content.len()
        );
        let canonical = results.iter().position(|it| it.0 == [5, 1, 1]).map_or(0, |number| 10 * id + number as i64);
        let mut sql = format!(
            "INSERT INTO workunit (id, create_time, appid, name, xml_doc, canonical_resultid)
            VALUES ({id}, {now}, 3, '{name}', '{description}', {canonical});"
        );
        for (&BoincInstance([state, outcome, verdict], user, uploaded), number) in results.iter().zip(0..) {
            let Task { name, outputs, .. } = task(name, number);
            let output = &outputs[0];
            let user = USERS.iter().find(|(name, _)| *name == user).map_or(0, |(_, id)| *id);
            if let Some(content) = uploaded {
                self.dir.write(
                    &format!("boinc/upload/{}/{}", hierarchy_folder(&output.name, FANOUT), output.name),
                    content,
                );
            }
            let certificate = format!("<xml_signature>\n{}\n</xml_signature>", output.signature);
            let xml = output_xml(&output.name, &format!("{site}/sums_cgi/file_upload_handler"), &certificate);
            let sent = if user == 0 { 0 } else { now - 500 };
            let credit = if verdict == 1 { 2.5 } else { 0.0 };
            sql += &format!(
                "INSERT INTO result VALUES (10 * {id} + {number}, {id}, '{name}', {state}, {outcome}, {verdict}, 10 * {user}, {user},
                    IF({user} = 4, 6, 0), 5, {sent}, {now} + 86400, {now} - 100, 100, 4e9, {credit}, '{xml}', 'said {name}', 0, DEFAULT);"
            );
        }
        self.database.sql(&sql);
        id
    }

    /// Returns a user's host, as it was when the project stopped.
    pub fn host(&self, user: &str) -> Host {
        let id = 10 * USERS.iter().find(|(name, _)| *name == user).unwrap().1;
        Host { id, sequence: RPC_SEQNO + 1, ..Host::with_key(&format!("{}/sums/", self.site), &key_of(user), user) }
    }

    /// Returns the muster project that the import will create, and the import command.
    pub fn destination(&self, backend: Backend) -> (Project, String) {
        let database_url = (backend == Backend::Postgres).then(postgres::new_database);
        let flag = database_url.as_ref().map(|url| format!("--database {url}")).unwrap_or_default();
        let command = format!("import {} --into project {flag}", self.dir.path("boinc").display());
        (Project::uninitialized(format!("{}/sums/", self.site), database_url), command)
    }

    /// Runs the import, and returns the project and the import's report.
    #[track_caller]
    pub fn import(&self, backend: Backend) -> (Project, String) {
        let (project, command) = self.destination(backend);
        let report = project.run(&command);
        (project, report)
    }
}

/// Returns an instance of a job, as its host received it.
pub fn task(workunit: &str, number: i64) -> Task {
    let name = format!("{workunit}_{number}");
    let output = Output { name: format!("{name}_r77_0"), signature: format!("{}\n.", md5_hex(&name)) };
    Task { name, job: workunit.into(), outputs: vec![output] }
}

fn output_xml(name: &str, url: &str, certificate: &str) -> String {
    format!(
        "<file_info>\n<name>{name}</name>\n<max_nbytes>1000</max_nbytes>\n<url>{url}</url>\n{certificate}\n</file_info>\n\
         <result>\n<file_ref>\n<file_name>{name}</file_name>\n<open_name>out</open_name>\n<copy_file/>\n</file_ref>\n\
         <report_immediately/>\n</result>"
    )
}
