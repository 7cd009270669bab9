//! Invariants that each parser must keep on any input. The fuzzers and the seeded tests both call these functions, and
//! each returns whether its input was accepted.

#[allow(dead_code)]
#[path = "../../cli/src/commands/check/kinds.rs"]
mod kinds;

use muster_config::{ConfigElement, Diagnostics, decode_xml};
use muster_protocol::preferences::{ComputingPreferences, ProjectPreferences};
use muster_protocol::request::SchedulerRequest;
use muster_protocol::upload::{MAX_HEADER_BYTES, UploadCommand, UploadReply, check_name, read_command};

pub fn request(bytes: &[u8]) -> bool {
    let whole = SchedulerRequest::parse(bytes).ok();
    let start = SchedulerRequest::parse_truncated(bytes);
    for request in whole.iter().chain(&start) {
        // This checks that the request holds no NaN, the only value that differs from itself.
        assert_eq!(request, &request.clone());
        let profile = &request.profile;
        assert!((1..=4096).contains(&profile.cores) && profile.flops.is_finite() && profile.flops >= 0.0);
        assert!(
            request
                .demands
                .by_resource
                .iter()
                .all(|(_, demand)| demand.seconds >= 0.0 && demand.idle_devices <= 4096.0)
        );
        for report in &request.reports {
            assert!((1..=255).contains(&report.name.len()) && !report.name.contains(char::is_control));
            assert!(report.stderr.len() <= 64 << 10 && !report.stderr.contains('\0'));
            assert!(report.cpu_seconds.is_finite() && report.elapsed_seconds >= 0.0);
        }
        assert!(request.trickles.iter().all(|trickle| !trickle.text.contains('\0') && trickle.variety.len() <= 255));
        if let Some(xml) = &request.stored_preferences {
            _ = (ComputingPreferences::read(xml, "work"), ProjectPreferences::read(xml, "work"));
        }
    }
    // A partial request must not make an instance look lost, nor ask for work.
    assert!(
        start.is_none_or(|request| request.held.is_none() && request.demands.refuses_work && request.unread.is_some())
    );
    whole.is_some()
}

pub fn upload(bytes: &[u8]) -> bool {
    let Some((command, length)) = read_command(bytes) else { return false };
    assert!(length <= bytes.len().min(MAX_HEADER_BYTES));
    let name = match &command {
        UploadCommand::Size { name } => name,
        UploadCommand::Upload(upload) => {
            assert!(upload.size <= i64::MAX as u64 && upload.offset <= i64::MAX as u64);
            // The parsed header must not depend on the file's bytes, nor on how many of them have arrived.
            assert_eq!(read_command(&bytes[..length]).as_ref().map(|it| (&it.0, it.1)), Some((&command, length)));
            &upload.name
        }
    };
    match check_name(name) {
        Ok(()) => assert!(!name.contains(['/', '\\', '\0']) && !name.starts_with("..")),
        Err(answer) => assert_eq!(
            answer.render().matches('<').count(),
            UploadReply::Refused("why".into()).render().matches('<').count()
        ),
    }
    true
}

/// Gives the input to the parser of every kind of XML file.
pub fn config(bytes: &[u8]) -> bool {
    let fresh = || Diagnostics::new("file".into());
    let mut diagnostics = fresh();
    let Some(text) = decode_xml(bytes, &mut diagnostics) else {
        assert!(diagnostics.has_errors());
        return false;
    };
    let Some(file) = ConfigElement::read(&text, &mut diagnostics) else {
        assert!(diagnostics.has_errors());
        return false;
    };
    let lines = text.split('\n').count();
    let mut is_accepted = false;
    for kind in kinds::KINDS {
        let mut diagnostics = fresh();
        (kind.read)(&text, &mut diagnostics);
        assert!(diagnostics.iter().all(|diagnostic| diagnostic.line <= lines
            && !diagnostic.problem.is_empty()
            && !diagnostic.fix.is_empty()));
        is_accepted |= (kind.resembles)(&file) && !diagnostics.has_errors();
    }
    is_accepted
}
