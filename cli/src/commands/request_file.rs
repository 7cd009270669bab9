//! Reads a scheduler request that a client saved as a file.

use muster_config::{Diagnostic, Diagnostics};
use muster_protocol::request::SchedulerRequest;
use std::path::Path;

const MAX_REQUEST_FILE_BYTES: usize = 128 << 20;
const LOCATION_HINT: &str = "a client keeps its last request as sched_request_*.xml in its data folder";

pub(super) fn read(path: &Path) -> Result<SchedulerRequest, Diagnostics> {
    let mut diagnostics = Diagnostics::new(path.display().to_string());
    read_into(path, &mut diagnostics).ok_or(diagnostics)
}

pub(super) fn check(path: &Path) -> Vec<Diagnostic> {
    let mut diagnostics = Diagnostics::new(path.display().to_string());
    if let Some(request) = read_into(path, &mut diagnostics) {
        let platform = request.profile.platforms.first().map_or("", String::as_str);
        for (element, value) in [("authenticator", request.account_key.as_str()), ("platform_name", platform)] {
            if value.is_empty() || muster_config::placeholder_in(value).is_some() {
                let problem =
                    format!("the request's <{element}> is missing or an unfilled placeholder, so it would get no work");
                diagnostics.warning(0, problem, LOCATION_HINT);
            }
        }
    }
    diagnostics.iter().cloned().collect()
}

fn read_into(path: &Path, diagnostics: &mut Diagnostics) -> Option<SchedulerRequest> {
    let bytes = muster_config::read_bytes(path, MAX_REQUEST_FILE_BYTES, diagnostics)?;
    // A client mixes encodings in one request, so bytes that do not decode are parsed as the server would parse them.
    let text = muster_config::decode(&bytes, &mut Diagnostics::new(String::new()));
    let fix =
        format!("{LOCATION_HINT}; if you edit it, keep its tags in lower case without spaces, and save it as UTF-8");
    SchedulerRequest::parse(&text.map_or(bytes, String::into_bytes))
        .map_err(|error| diagnostics.error(0, format!("the file is not a scheduler request: {error}"), fix))
        .ok()
}
