//! Tests backing up a running project and restoring it.

use crate::support::bucket::Bucket;
use crate::support::host::Host;
use crate::support::load::Load;
use crate::support::project::{Backend, Project, Server, expect};
use crate::support::{assert_mentions, postgres, wait_until};
use muster_project::files::Hasher;
use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;
use tar::{EntryType, Header};

on_both_databases!(
    a_backup_taken_under_load_restores_into_the_other_database,
    deleters_wait_until_a_backups_hold_expires
);

type Entries = Vec<(String, Header, Vec<u8>)>;

/// Reads a backup's entries, except for the last one, which is the digest.
fn entries(backup: &Path) -> Entries {
    let read = |mut entry: tar::Entry<'_, File>| {
        let mut content = Vec::new();
        entry.read_to_end(&mut content).unwrap();
        (entry.path().unwrap().display().to_string(), entry.header().clone(), content)
    };
    let mut archive = tar::Archive::new(File::open(backup).unwrap());
    archive.entries().unwrap().map(|entry| read(entry.unwrap())).filter(|(name, ..)| name != "sha256").collect()
}

fn entry(name: &str, kind: EntryType, content: &str) -> (String, Header, Vec<u8>) {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_mode(0o644);
    header.set_mtime(0);
    (name.into(), header, content.into())
}

/// Packs the entries into a backup with a correct digest.
fn pack(entries: Entries) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (_, mut header, content) in entries.into_iter().chain([entry("sha256", EntryType::Regular, &"\n".repeat(65))]) {
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, &content[..]).unwrap();
    }
    let mut bytes = archive.into_inner().unwrap();
    let mut hasher = Hasher::default();
    let sealed = bytes.len() - 1536;
    hasher.update(&bytes[..sealed]);
    bytes[sealed..][..64].copy_from_slice(hasher.into_sha256().as_bytes());
    bytes
}

fn a_backup_taken_under_load_restores_into_the_other_database(backend: Backend) {
    let bucket = Bucket::new();
    let (from, into) = match backend {
        Backend::Sqlite => {
            (String::new(), format!("--database {} --storage {}", postgres::new_database(), bucket.url()))
        }
        Backend::Postgres => (format!("--storage {}", bucket.url()), String::new()),
    };
    let project = Project::init(backend, &from);
    project.configure("<max_inline_output>0</max_inline_output><keep_finished_days>0</keep_finished_days>");
    project.add_app("app", "true");
    project.run("app set app --assimilator true");
    (0..100).for_each(|number| project.write(&format!("own/{number}"), number.to_string()));
    project.write("large", "0123456789".repeat(1_100_000));
    project.run("submit --app app --each own --output out");
    project.run("submit --app app -n 3000 --input large --output out");
    let mut server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    let task = host.take();
    let load = Load::start(&project, "--hosts 8 --users 4 --connections 2 --jobs 2 --rate 20 --upload --duration 3600");
    let valid = |folder| project.json(&format!("-C {folder} status"))["workunits"]["validated"].as_u64().unwrap();
    wait_until("jobs to be purged", || project.sql("SELECT id FROM batches WHERE purged > 0") > 0);
    let taken = project.json("backup live.tar");
    assert_eq!(taken["missing_files"], 0);
    (0..3).for_each(|_| _ = host.call(0));
    load.finish();
    server.terminate();

    let restored = project.json(&format!("restore live.tar --into new {into} --skip-ids 0"));
    ["rows", "stored_files", "own_files", "taken_at"].iter().for_each(|key| assert_eq!(restored[key], taken[key]));
    project.run("-C new audit --contents");
    project.run("-C new backup again.tar");
    let [before, after] = ["live.tar", "again.tar"].map(|name| entries(&project.path(name)));
    assert_eq!(before.len(), after.len());
    before.iter().zip(&after).skip(1).for_each(|(a, b)| assert!(a.0 == b.0 && a.2 == b.2, "{} differs", a.0));

    // The host's RPC sequence number is now ahead of the one in the backup.
    let id = host.id;
    let at_first = valid("new");
    let server = Server::start(project.command("-C new serve"), &project.url, &project.path(""));
    host.compute(&task, "answer");
    host.call(0);
    let results = project.list(&format!("-C new result list --host {id}"));
    assert_eq!((host.id, results.len(), results[0]["outcome"].as_i64()), (id, 1, Some(1)));
    let load = Load::start(&project, "--hosts 4 --users 4 --connections 2 --seed 2 --rate 20 --upload --duration 3600");
    wait_until("more jobs to be validated", || valid("new") > at_first);
    load.finish();
    project.run("-C new audit");
    assert!(!server.log().contains("ERROR"));
}

fn deleters_wait_until_a_backups_hold_expires(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    let program = project.files("project/files/download").remove(0);
    project.write("in", "input");
    project.run("submit --app app --quorum 1 --input in --output out");
    let server = project.serve_without_workers();
    Host::of_user(&project.url, "ann").answer("answer");
    drop(server);
    ["validate", "assimilate"].iter().for_each(|worker| _ = project.run(worker));

    // Opening a pipe stalls the backup, as a store that hangs would.
    fs::remove_file(&program).unwrap();
    expect(Command::new("mkfifo").arg(&program), 0);
    let mut backup = project.command("backup stalled.tar").spawn().unwrap();
    wait_until("the hold", || project.sql("SELECT id FROM backup_holds") == 1);
    let stored = || ["download", "upload"].map(|folder| project.files(&format!("project/files/{folder}")).len());
    let start = |line: &str| {
        let log = File::create(project.path("log")).unwrap();
        let deleter = project.command(line).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        wait_until("the deleter to wait", || project.read("log").contains("waits for a backup"));
        deleter
    };
    project.run("batch retire 1 --force");
    let of_inputs = start("delete-files --input-files-only");
    let of_outputs = start("delete-files");
    assert_eq!(stored(), [2, 1]);

    backup.kill().and_then(|()| backup.wait()).unwrap();
    assert!(!project.path("stalled.tar").exists());
    project.sql("UPDATE backup_holds SET held_until = held_until - 60000");
    [of_inputs, of_outputs].iter_mut().for_each(|deleter| assert!(deleter.wait().unwrap().success()));
    assert_eq!(stored(), [1, 0]);

    fs::remove_file(program).unwrap();
    let (taken, said) = expect(&mut project.command("--json backup damaged.tar"), 0);
    assert_mentions(&(taken + &said), &["\"missing_files\":1", "lacks 1 needed file"]);
    assert_eq!(project.sql("SELECT id FROM backup_holds"), 0);
}

/// The test asks the database for its tables, so a new table is covered automatically.
#[test]
fn every_column_of_every_table_survives_the_way_to_postgres_and_back() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app");
    let tables = project.column("SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'backup_holds'");
    let listed = |table: &str, each: &str| {
        project.column(&format!("SELECT {each} FROM pragma_table_info('{table}')")).join(", ")
    };
    let extreme = "CASE type WHEN 'TEXT' THEN quote(hex(cid) || char(10, 9, 34, 39, 92, 233, 128512))
        WHEN 'BYTEA' THEN quote(x'00ff5c27')
        WHEN 'DOUBLE PRECISION' THEN cid || ' + 0.1 + 0.2' WHEN 'BOOLEAN' THEN 'TRUE' ELSE 9223372036854775807 - cid END";
    let least = "CASE WHEN NOT (pk OR \"notnull\") THEN 'NULL' WHEN type = 'TEXT' THEN quote('00') ELSE 0 END";
    for table in tables.iter().filter(|table| project.sql(&format!("SELECT 1 FROM {table}")) == 0) {
        project.sql(&format!("INSERT INTO {table} VALUES ({}), ({})", listed(table, extreme), listed(table, least)));
    }
    project.run("backup there.tar");
    project.run(&format!("restore there.tar --into there --skip-ids 0 --database {}", postgres::new_database()));
    project.run("-C there backup back.tar");
    project.run("restore back.tar --into back --skip-ids 0");
    let back = format!("sqlite://{}", project.path("back/muster.db").display());
    for table in &tables {
        let rows = format!("SELECT json_array({}) FROM {table} ORDER BY 1", listed(table, "'quote(' || name || ')'"));
        assert_eq!(postgres::try_sql(&back, &rows).unwrap(), project.column(&rows), "{table}");
    }
}

#[test]
fn the_admins_files_come_back_as_they_were_but_for_the_databases_address() {
    let project = Project::on(postgres::new_database().replace("muster@", "muster:hush@"), "");
    project.add_app("app", "true");
    project.run("submit --app app");
    let long = format!("apps/{}/données", "x".repeat(150));
    for name in [&long, "bin/run", "tmp/scratch", "stats/user.gz", "templates/tmp/kept", "muster.db"] {
        project.write(&format!("project/{name}"), name);
    }
    fs::set_permissions(project.path("project/bin/run"), Permissions::from_mode(0o750)).unwrap();
    symlink("run", project.path("project/bin/alias")).unwrap();
    symlink(project.path("gone"), project.path("project/bin/lost")).unwrap();
    fs::rename(project.path("project/keys"), project.path("vault")).unwrap();
    symlink("../vault", project.path("project/keys")).unwrap();
    project.sql("CREATE TABLE science (answer NUMERIC); UPDATE banks SET priority = '-Infinity'");
    ["older", "newer", "newer"].iter().for_each(|name| _ = project.run(&format!("backup project/{name}.tar")));
    assert!(
        entries(&project.path("project/newer.tar"))
            .iter()
            .all(|(.., content)| !content.windows(5).any(|bytes| bytes == b"hush@"))
    );

    let said = expect(&mut project.command("-C new restore project/newer.tar"), 0).1;
    assert_mentions(&said, &["bin/lost is a link to", "muster.db is left out"]);
    let mode = |name| project.path(name).symlink_metadata().unwrap().permissions().mode() & 0o777;
    let modes = ["project/newer.tar", "new/bin/run", "new/keys", "new/keys/secret", "new/config.xml"].map(mode);
    assert_eq!(modes, [0o600, 0o750, 0o700, 0o600, 0o600]);
    assert_eq!(project.path("new/bin/alias").read_link().unwrap(), Path::new("run"));
    [&long, "templates/tmp/kept"].iter().for_each(|name| assert_eq!(project.read(&format!("new/{name}")), *name));
    ["tmp", "stats", "older.tar"].iter().for_each(|name| assert!(!project.path("new").join(name).exists(), "{name}"));
    let new = format!("sqlite://{}", project.path("new/muster.db").display());
    assert_eq!(postgres::try_sql(&new, "SELECT priority FROM banks").unwrap(), ["Real(-inf)"]);
    assert_eq!(postgres::try_sql(&new, "UPDATE banks SET priority = 0").unwrap().len(), 0);
    assert_eq!(project.json("-C new submit --app app")["batch"], 1002);
}

#[test]
fn what_cannot_be_restored_is_explained_and_nothing_is_made() {
    let project = Project::with_app(Backend::Sqlite);
    let bucket = Bucket::new();
    let database = postgres::new_database();
    assert_mentions(&project.refusal("backup project/muster.db"), &["exists and is not a backup"]);
    project.run("backup good.tar");
    project.run("restore good.tar --dry-run");
    let parts = entries(&project.path("good.tar"));
    let good = fs::read(project.path("good.tar")).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    let manifest = |from: &str, to: &str| {
        let mut parts = parts.clone();
        parts[0].2 = String::from_utf8_lossy(&parts[0].2).replace(from, to).into_bytes();
        pack(parts)
    };
    let with = |more: &[_]| pack([&parts[..], more].concat());
    let mut link = entry("project/link", EntryType::Symlink, "");
    link.1.set_link_name(project.path("")).unwrap();
    let stray = |name| entry(name, EntryType::Regular, "stray");
    let into = format!("--into deep/new --database {database} --storage {}", bucket.url());
    for (backup, said) in [
        (b"text".to_vec(), "is not a backup"),
        (good[..good.len() - 512].to_vec(), "cut short or damaged"),
        (flipped, "cut short or damaged"),
        (manifest("\"layout\": 1", "\"layout\": 2"), "a newer muster"),
        (manifest("\"\n  ]", "\", \"next\"]"), "a newer muster"),
        (with(&[stray("project/../../stray")]), "outside the project"),
        (with(&[link, stray("project/link/stray")]), "its parent folder is a link"),
    ] {
        project.write("bad.tar", backup);
        assert_mentions(&project.refusal(&format!("restore bad.tar {into}")), &["nothing was restored", said]);
        assert!(!project.path("deep").exists() && !project.path("stray").exists() && bucket.objects("").is_empty());
    }
    assert_mentions(
        &project.refusal("restore bad.tar --into deep/new --storage deep/store"),
        &["its parent folder is a link"],
    );
    assert!(!project.path("deep").exists());

    project.run(&format!("restore good.tar {into}"));
    for (taken, said) in [
        ("--into project".into(), "not an empty folder"),
        (format!("--into other --database {database}"), "give an empty database"),
        (format!("--into other --storage {}", bucket.url()), "holds a project already"),
    ] {
        assert_mentions(&project.refusal(&format!("restore good.tar {taken}")), &[said]);
    }
    assert!(!project.path("other").exists());
    project.run("-C deep/new audit");
}
