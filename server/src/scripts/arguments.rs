//! Builds the arguments that BOINC gives a script, from the same data as the script's JSON file.

use super::words::Role;
use serde_json::Value;

/// Returns the script's words with their tokens expanded. A script without tokens gets its role's default ones.
pub(super) fn expanded(role: Role, script: &[String], facts: &Value) -> Vec<String> {
    let Some((program, own)) = script.split_first() else { return Vec::new() };
    let (tokens, usual) = role.tokens();
    let mut words = vec![program.clone()];
    let is_token = |word: &String| tokens.contains(&word.as_str());
    for word in own {
        words.extend(if is_token(word) { expand(role, word, facts) } else { vec![word.clone()] });
    }
    if !own.iter().any(is_token) {
        words.extend(usual.iter().flat_map(|token| expand(role, token, facts)));
    }
    words
}

/// Returns the words for a failed job: the script without its tokens, then `--error` and the job's details.
pub(super) fn of_failure(role: Role, script: &[String], facts: &Value) -> Vec<String> {
    let Some((program, own)) = script.split_first() else { return Vec::new() };
    let mut words = vec![program.clone()];
    words.extend(own.iter().filter(|word| !role.tokens().0.contains(&word.as_str())).cloned());
    words.push("--error".into());
    words.extend(["error_mask", "name", "id", "batch"].map(|key| text(&facts[key])));
    words
}

fn expand(role: Role, token: &str, facts: &Value) -> Vec<String> {
    // For an assimilator, `files2` means the files with their names, not the files of a second instance.
    let (token, result) = match token.strip_suffix('2').filter(|_| role == Role::Compare) {
        Some(token) => (token, &facts["results"][1]),
        None => (token, &facts["results"][0]),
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
        "wu_id" => vec![text(&facts["id"])],
        "wu_name" => vec![text(&facts["name"])],
        _ => vec![text(&facts["batch"])],
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
