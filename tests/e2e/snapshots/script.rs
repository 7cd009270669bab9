//! Runs the files in `scripts/`, and returns a transcript to snapshot. Each line is one step:
//!
//! | Step | What the transcript gets |
//! |---|---|
//! | `muster ARGS` | The exit status, and the shape of what it prints with `--json` |
//! | `GET PATH`, `POST PATH BODY` | The status, and the shape of the answer if it is JSON |
//! | `SELECT ...` | The exact values of the first column |
//! | `misread ARGS` | What the `muster` command expected in place of a stored value that it cannot read |
//! | `UPDATE ...`, `CREATE ...` | The step itself |
//! | `run ARGS` | Nothing. The `muster` command must succeed |
//! | `write FILE TEXT` | Nothing. `\n` stands for a line break |
//! | `let NAME SELECT ...` | Nothing. Later steps can use the first value as `$NAME` |
//!
//! `$URL` is the project's URL. Requests carry an admin's token.

use super::shape::describe;
use crate::support::http;
use crate::support::project::Project;
use serde_json::Value;

pub fn read(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../tests/e2e/snapshots/scripts/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn run(project: &Project, name: &str) -> String {
    let token = project.run("token create --admin").trim().to_owned();
    let mut variables = vec![("$URL".to_owned(), project.url.clone())];
    let mut transcript = String::new();
    for line in read(name).lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let step = variables.iter().fold(line.to_owned(), |step, (name, value)| step.replace(name, value));
        let (verb, rest) = step.split_once(' ').unwrap();
        let (subject, text) = rest.split_once(' ').unwrap_or((rest, ""));
        let mut record = |outcome: String| transcript += &format!("> {line}\n{outcome}\n");
        match verb {
            "muster" => record(command(project, &token, rest)),
            "GET" => record(request(project, &token, subject, None)),
            "POST" => record(request(project, &token, subject, Some(text.as_bytes()))),
            "SELECT" => record(project.column(&step).join("\n") + "\n"),
            "misread" => record(expectation(&project.refusal(rest))),
            "UPDATE" | "CREATE" => record(project.column(&step).concat()),
            "run" => drop(project.run(rest)),
            "write" => project.write(subject, text.replace("\\n", "\n")),
            "let" => variables.push((format!("${subject}"), project.column(text).remove(0))),
            _ => panic!("{name} has an unknown step: {line}"),
        }
    }
    transcript
}

fn command(project: &Project, token: &str, arguments: &str) -> String {
    let output = project.command(&format!("--json {arguments}")).env("MUSTER_TOKEN", token).output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    // The test harness shows this only if the test fails.
    eprintln!("{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    let values: Vec<Value> = stdout.lines().map(|line| serde_json::from_str(line).expect(arguments)).collect();
    let status = format!("exit {}", output.status.code().unwrap());
    if values.is_empty() { status + "\n" } else { describe(&status, &values) }
}

/// Returns the part of serde's error that names the accepted variants or the type.
fn expectation(error: &str) -> String {
    let (_, expected) = error.split_once(", expected ").expect(error);
    format!("expected {}\n", expected.split_once(" at line").expect(error).0)
}

fn request(project: &Project, token: &str, path: &str, body: Option<&[u8]>) -> String {
    let headers = format!("Authorization: Bearer {token}\r\nContent-Type: application/json\r\n");
    let response = http::try_send(&format!("{}{path}", project.url), &headers, body).unwrap();
    let status = format!("status {}", response.status);
    match serde_json::from_slice(&response.body) {
        Ok(value) => describe(&status, &[value]),
        Err(_) => status + "\n",
    }
}
