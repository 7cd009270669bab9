//! Tests shell completions, manual pages, and the `PATH` on which scripts find muster.

use crate::support::assert_mentions;
use crate::support::project::{Backend, Project, TestDir, expect};
use std::path::Path;
use std::process::Command;

/// Returns the commands that `muster GROUP --help` lists.
fn subcommands(dir: &TestDir, group: &str) -> Vec<String> {
    let help = dir.run(&format!("{group} --help"));
    let first_heading = if group.is_empty() { "A project:" } else { "Commands:" };
    let listed = help.lines().skip_while(|line| *line != first_heading).take_while(|line| *line != "Options:");
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).map(str::to_owned).collect()
}

/// Returns every command, such as `muster batch`, with its subcommands.
fn all_commands(dir: &TestDir) -> Vec<(String, Vec<String>)> {
    let mut found = Vec::new();
    let mut waiting = vec![String::new()];
    while let Some(command) = waiting.pop() {
        let members = subcommands(dir, &command);
        waiting.extend(members.iter().map(|member| format!("{command} {member}")));
        found.push((format!("muster{command}"), members));
    }
    assert!(found.iter().any(|(command, _)| command == "muster plan-class eval"), "{found:?}");
    found
}

#[test]
fn bash_completes_every_command() {
    let dir = TestDir::empty();
    dir.write("muster.bash", dir.run("completions bash"));
    let offers = |line: &str| {
        let script = r#"source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
            _muster muster "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
        let mut bash = Command::new("bash");
        let offered = expect(bash.args(["-c", script]).arg(dir.path("muster.bash")).args(line.split(' ')), 0).0;
        offered.split_whitespace().map(str::to_owned).collect::<Vec<_>>()
    };
    for (command, members) in all_commands(&dir) {
        let offered = offers(&format!("{command} "));
        assert!(members.iter().chain([&"--help".into()]).all(|it| offered.contains(it)), "{command}: {offered:?}");
    }
    assert_eq!(offers("muster demo --exit"), ["--exit-when-done"]);
    assert_eq!(offers("muster completions f"), ["fish"]);
}

#[test]
fn every_command_has_a_manual_page() {
    let dir = TestDir::empty();
    let page = |command: &str| format!("man/man1/{}.1", command.replace(' ', "-"));
    let written = dir.json("man-pages --to man/man1");
    let commands = all_commands(&dir);
    assert_eq!(written["pages"], commands.len());
    for (command, _) in commands {
        assert_mentions(&dir.read(&page(&command)).replace("\\-", "-"), &[&command, ".SH EXAMPLES"]);
    }
    assert_mentions(
        &dir.read(&page("muster batch fetch")).replace("\\-", "-"),
        &[".TH MUSTER-BATCH-FETCH 1 \"\" \"muster ", "--to <DIR>", "\nmuster batch fetch 1 --to results\n"],
    );
    assert_mentions(&dir.refusal(&format!("man-pages --to {}", page("muster"))), &["muster.1", "--to"]);
}

#[test]
fn musters_folder_moves_forward_in_a_scripts_path_only_if_it_must() {
    let project = Project::with_app(Backend::Sqlite);
    project.write_script("more.sh", r#"printf %s "$PATH" > ../path; muster submit --app app --allow-infeasible"#);
    project.write_script("older/muster", "exit 1");
    let path_of_script = |path: &str, cushion: u32| {
        project.run(&format!("app set app --generator ./more.sh --cushion {cushion}"));
        expect(project.command("generate").env("PATH", path), 0);
        project.read("project/path").split_once("/project/bin:").unwrap().1.to_owned()
    };
    let binary_folder = Path::new(env!("CARGO_BIN_EXE_muster")).canonicalize().unwrap();
    let binary_folder = binary_folder.parent().unwrap().display();
    let usual = format!("{}:{binary_folder}:/usr/bin", project.path("venv").display());
    assert_eq!(path_of_script(&usual, 1), usual);
    let stale = format!("{}:{usual}", project.path("older").display());
    assert_eq!(path_of_script(&stale, 3), format!("{binary_folder}:{stale}"));
}
