//! Tests what is packed and what is refused.

use super::{Tree, inspect_folder};
use crate::files::source::FileSource;
use muster_protocol::files::ArchiveRole;
use std::process::Command;
use tempfile::TempDir;

const LINUX: Option<&str> = Some("x86_64-pc-linux-gnu");
const MACOS: Option<&str> = Some("arm64-apple-darwin");
const WINDOWS: Option<&str> = Some("windows_x86_64");

/// Runs a script in the subfolder `tree` of a new folder.
pub(super) fn make(script: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let script = format!("mkdir tree; cd tree; umask 022; {script}");
    assert!(Command::new("sh").args(["-ec", &script]).current_dir(&folder).status().unwrap().success());
    folder
}

fn pack(tree: &Tree, role: ArchiveRole) -> (Vec<u8>, u64) {
    let FileSource::Archive(packed) = tree.pack(role, None).unwrap() else { panic!("not an archive") };
    (std::fs::read(&packed.path).unwrap(), packed.archive.unpacked_size)
}

fn pack_script(script: &str, role: ArchiveRole) -> Vec<u8> {
    pack(&Tree::read(&make(script).path().join("tree")).unwrap(), role).0
}

fn list(archive: &[u8]) -> Vec<String> {
    let describe = |entry: std::io::Result<tar::Entry<'_, _>>| {
        let entry = entry.unwrap();
        let target = entry.link_name().unwrap().map(|target| format!(" {}", target.display())).unwrap_or_default();
        format!("{} {:o}{target}", entry.path().unwrap().display(), entry.header().mode().unwrap())
    };
    tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries().unwrap().map(describe).collect()
}

fn refusal(script: &str, platform: Option<&str>) -> Option<String> {
    let folder = make(script);
    let checked = Tree::read(&folder.path().join("tree")).and_then(|tree| tree.check_names(platform));
    checked.err().map(|error| error.refusal().unwrap().to_owned())
}

#[test]
fn modes_empty_folders_and_links_are_kept_and_absolute_links_become_relative() {
    let script = "mkdir bin empty; touch bin/p d; chmod 4750 bin/p; ln -s $PWD/d bin/z; ln -s z bin/chain; ln -s ../tree/bin round";
    assert_eq!(
        list(&pack_script(script, ArchiveRole::Bundle)),
        ["bin 755", "bin/chain 777 z", "bin/p 750", "bin/z 777 ../d", "d 644", "empty 755", "round 777 bin"]
    );
}

#[test]
fn only_an_environment_depends_on_its_files_times() {
    let scripts = ["echo 1 > a; echo 2 > b", "echo 2 > b; echo 1 > a; touch -t 201001010000 a"];
    let are_same = |role| pack_script(scripts[0], role) == pack_script(scripts[1], role);
    assert!(are_same(ArchiveRole::Bundle) && !are_same(ArchiveRole::Environment));
}

#[test]
fn files_can_be_added_and_left_out() {
    let folder = make("mkdir -p .git/x; touch .git/x/y a; ln -s .git/x l; ln -s a m; echo new > ../new");
    let new = folder.path().join("new");
    let mut tree = Tree::read(&folder.path().join("tree")).unwrap();
    tree.retain(|name| name != ".git");
    tree.add_file("a", &new);
    tree.add_file("lib/b", &new);
    assert_eq!((tree.resolve("m"), tree.resolve("lib"), tree.files().count()), (Some(new.as_path()), None, 2));
    assert_eq!(list(&pack(&tree, ArchiveRole::Bundle).0), ["a 644", "lib 755", "lib/b 644", "m 777 a"]);
    tree.add_file("../c", &new);
    assert!(tree.pack(ArchiveRole::Bundle, None).is_err());
}

#[test]
fn what_no_host_could_use_is_refused_by_name() {
    for (script, message) in [
        ("touch ../x; ln -s ../x out", "tree/out -> ../x leads out of the folder"),
        ("mkdir d; ln -s .. d/up; ln -s d/up/.. out", "tree/out -> d/up/.. leads out of the folder"),
        ("ln -s absent l", "tree/l -> absent leads to nothing"),
        ("ln -s a b; ln -s b a", "tree/a -> b goes round in a loop"),
        ("mkfifo pipe", "tree/pipe is a pipe"),
        ("touch $(printf 'a\\377')", "not UTF-8"),
        ("mkdir keys; touch keys/secret keys/code_sign_public", "keys/secret is a project's secret key"),
    ] {
        let refusal = refusal(script, LINUX).unwrap();
        assert!(refusal.contains(message), "{refusal}");
    }
}

fn read_given(script: &str) -> Result<String, String> {
    let folder = make(script);
    let tree = Tree::read_given(&folder.path().join("tree")).map_err(|error| error.to_string())?;
    Ok(Vec::from_iter(tree.files().map(|(name, _)| name)).join(" "))
}

#[test]
fn a_users_folder_is_sent_without_its_history_and_what_it_ignores() {
    let files = "mkdir -p .git d/.svn d/out .venv; touch .git/c d/.svn/e d/.git d/out/f d/a.log a.log out .Rprofile";
    assert_eq!(
        read_given(&format!("{files}; touch .env.example")).unwrap(),
        ".Rprofile .env.example a.log d/a.log d/out/f out"
    );
    let files = format!("{files}; touch .env d/.env; ln -s /bin/sh .venv/python; ln -s .. d/up");
    for (lines, expected) in [
        (r"\357\273\277.env\r\n# Results\r\n\r\n.venv \r\nout/\r\n*.log", ".Rprofile out"),
        (r".*\n!/.env\n./a.log\nd/*\n!d/a.log", ".env d/a.log out"),
        (r".env\n.venv\nd\n!.git", ".Rprofile .git/c a.log out"),
    ] {
        assert_eq!(read_given(&format!("{files}; printf '{lines}' > .musterignore")).unwrap(), expected, "{lines}");
    }
}

#[test]
fn a_secret_in_a_users_folder_is_refused() {
    for (script, message) in [
        ("mkdir d; touch d/.env.local", "add the line d/.env.local to"),
        ("mkdir .aws", "tree/.aws seems to hold a password"),
        ("echo '-----BEGIN OPENSSH PRIVATE KEY-----' > deploy", "tree/deploy seems"),
        (r#"printf %s '{"key": "-----BEGIN PRIVATE KEY-----\nMII"}' > account.json"#, "tree/account.json seems"),
        ("touch .env; ln -s .env l; echo .env > .musterignore", "tree/l leads to .env, which is not sent"),
        ("echo 'a[' > .musterignore", "\"a[\" is not a pattern"),
    ] {
        let refusal = read_given(script).unwrap_err();
        assert!(refusal.contains(message), "{refusal}");
    }
}

#[test]
fn a_name_is_refused_only_for_the_platforms_that_cannot_hold_it() {
    let long = "d".repeat(120);
    let long_through_link = format!("mkdir d {long}; touch d/{long}; ln -s ../d {long}/l");
    for (script, message, suits_macos) in [
        ("mkdir d; touch d/É d/é", "differ only in case", false),
        ("touch 10:30", "Windows forbids", true),
        ("touch aux.c", "Windows reserves", true),
        ("touch 'a '", "Windows drops a space", true),
        ("mkdir a b; ln -s ../b a/l; ln -s ../a b/l", "leads back to a folder", true),
        (&long_through_link, "has 243 characters", true),
    ] {
        assert_eq!([LINUX, MACOS].map(|platform| refusal(script, platform).is_none()), [true, suits_macos], "{script}");
        for refusal in [WINDOWS, None].map(|platform| refusal(script, platform).unwrap()) {
            assert!(refusal.contains(message), "{refusal}");
        }
    }
}

#[test]
fn an_upload_is_measured_as_its_folder_would_be() {
    let folder = make("mkdir d; head -c 10000 /dev/zero > d/a; ln -s d l; tar czf ../by_tar .");
    let (archive, size) = pack(&Tree::read(&folder.path().join("tree")).unwrap(), ArchiveRole::Folder);
    assert_eq!(size, 2 * (4096 + 3 * 4096));
    for upload in [archive, std::fs::read(folder.path().join("by_tar")).unwrap()] {
        assert_eq!(inspect_folder("in", &upload[..]).unwrap().unpacked_size, size);
    }
}

#[test]
fn a_bad_upload_is_refused() {
    let doubling = "mkdir d0; echo > d0/a; for n in $(seq 40); do mkdir d$n; ln -s ../d$((n-1)) d$n/a; ln -s ../d$((n-1)) d$n/b; done";
    for (script, message) in [
        ("echo text > ../upload", "not a whole gzipped tar file"),
        ("seq 100000 > a; tar czf whole a; head -c 9999 whole > ../upload", "not a whole gzipped tar file"),
        ("touch ../a; tar czPf ../upload ../a", "not a path inside"),
        ("ln -s /etc l; tar czf ../upload l", "leads out of the folder"),
        ("touch a; ln a b; tar czf ../upload a b", "--hard-dereference"),
        ("touch a A; tar czf ../upload .", "differ only in case"),
        ("touch a; (tar cf - a; head -c 2000000 /dev/zero) | gzip > ../upload", "too long"),
        (&format!("{doubling}; tar czf ../upload ."), "more than 1.0 TiB"),
    ] {
        let upload = std::fs::read(make(script).path().join("upload")).unwrap();
        let refusal = inspect_folder("in", &upload[..]).unwrap_err();
        assert!(refusal.contains(message), "{script}: {refusal}");
    }
}
