//! Tests the documentation: the quick start works as printed, and no link is broken.

use crate::support::project::{TestDir, expect};
use crate::support::stock_client::StockClient;
use crate::support::{assert_mentions, checkout, free_port};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Shell code that makes the quick start use this build, a free port and a client that is already running. It also ends
/// the script's background jobs on exit.
const SCRIPT_PRELUDE: &str = r#"set -e
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
cargo() { test "$*" = 'install --locked --path cli'; }
muster() { if [ "$1" = init ]; then "$MUSTER" "$@" --url "$URL"; elif [ "$1" = serve ]; then exec "$MUSTER" "$@"; else "$MUSTER" "$@"; fi; }
boinccmd() (cd "$CLIENT" && LD_LIBRARY_PATH=$LIBRARIES "$BOINCCMD" --unix_domain "${@/http:\/\/127.0.0.1:8080\//$URL}")
"#;

fn script_under(page: &str, heading: &str) -> String {
    let text = fs::read_to_string(checkout().join(page)).unwrap();
    let section = text.split_once(&format!("\n## {heading}\n")).unwrap().1;
    section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0.into()
}

#[test]
fn the_quick_start_works_as_printed() {
    let dir = TestDir::empty();
    let url = format!("http://127.0.0.1:{}/", free_port());
    let client = StockClient::start(&url);
    let mut bash = Command::new("timeout");
    bash.args(["600", "bash", "-c", &(SCRIPT_PRELUDE.to_owned() + &script_under("README.md", "Quick start"))])
        .current_dir(dir.path(""));
    bash.env_remove("MUSTER_PROJECT").env_remove("MUSTER_SERVER").envs(client.boinccmd_env());
    let printed = expect(bash.env("MUSTER", env!("CARGO_BIN_EXE_muster")).env("URL", &url), 0).0;
    assert_mentions(&printed, &["4 outputs of 4 validated", "\n181\n272\n271\n271\n"]);
}

fn pages() -> Vec<PathBuf> {
    let start = glob::Pattern::escape(checkout().to_str().unwrap());
    let found = ["README.md", "docs/**/*.md", "plan_classes/vectors/*.md", "tests/*/README.md", "examples/*/README.md"];
    found.iter().flat_map(|pattern| glob::glob(&format!("{start}/{pattern}")).unwrap()).map(Result::unwrap).collect()
}

fn anchors(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let headings = text.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    headings
        .map(|heading| {
            heading.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-")
        })
        .collect()
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let mut broken = Vec::new();
    let readme = fs::read_to_string(checkout().join("README.md")).unwrap();
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        for link in text.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|it| !it.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
        let name = page.strip_prefix(checkout()).unwrap().to_str().unwrap();
        assert!(!name.starts_with("docs/") || readme.contains(&format!("]({name})")), "the README lacks {name}");
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}
