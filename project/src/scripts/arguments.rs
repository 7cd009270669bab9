//! Builds the arguments that BOINC gives a script, from the same data as the script's JSON file.

use super::parse::ScriptRole;
use serde_json::Value;

/// Returns the script's words with their tokens expanded. A script without tokens gets its role's default ones.
pub(super) fn expand_tokens(role: ScriptRole, script: &[String], job_json: &Value) -> Vec<String> {
    let Some((program, arguments)) = script.split_first() else { return Vec::new() };
    let (tokens, default_tokens) = role.tokens();
    let mut argv = vec![program.clone()];
    let is_token = |word: &String| tokens.contains(&word.as_str());
    for word in arguments {
        argv.extend(if is_token(word) { expand_token(role, word, job_json) } else { vec![word.clone()] });
    }
    if !arguments.iter().any(is_token) {
        argv.extend(default_tokens.iter().flat_map(|token| expand_token(role, token, job_json)));
    }
    argv
}

/// Returns the words for a failed job: the script without its tokens, then `--error` and the job's details.
pub(super) fn for_failed_job(role: ScriptRole, script: &[String], job_json: &Value) -> Vec<String> {
    let Some((program, arguments)) = script.split_first() else { return Vec::new() };
    let mut argv = vec![program.clone()];
    argv.extend(arguments.iter().filter(|word| !role.tokens().0.contains(&word.as_str())).cloned());
    argv.push("--error".into());
    argv.extend(["error_mask", "name", "id", "batch"].map(|key| text(&job_json[key])));
    argv
}

fn expand_token(role: ScriptRole, token: &str, job_json: &Value) -> Vec<String> {
    // For an assimilator, `files2` means the files with their names, not the files of a second instance.
    let (token, result) = match token.strip_suffix('2').filter(|_| role == ScriptRole::Compare) {
        Some(token) => (token, &job_json["results"][1]),
        None => (token, &job_json["results"][0]),
    };
    let files = |keys: &[&str]| {
        let outputs = result["outputs"].as_array().into_iter().flatten();
        outputs.flat_map(|output| keys.iter().map(|&key| text(&output[key]))).collect()
    };
    match token {
        "files" => files(&["path"]),
        "files2" => files(&["path", "name"]),
        "result_id" => vec![text(&result["id"])],
        "runtime" => vec![format!("{:.6}", result["elapsed_time"].as_f64().unwrap_or_default())],
        "wu_id" => vec![text(&job_json["id"])],
        "wu_name" => vec![text(&job_json["name"])],
        _ => vec![text(&job_json["batch"])],
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
