//! Requests and class files go in; a usage or a reason comes out.

mod vectors;

use crate::{Candidate, Classes, Unfit, Usage};
use muster_config::Diagnostics;
use muster_protocol::UserId;
use muster_protocol::request::Request;
use rand::SeedableRng;
use rand::rngs::StdRng;

const PREFERENCES: &str = "<project_preferences><project_specific><flavour>mint</flavour>\
    <gpu_share>0.5</gpu_share></project_specific></project_preferences>";

/// The host of a request, in a project whose median CPU does 4 GFLOPS and whose 95th percentile does 6.
fn candidate(request: &Request) -> Candidate<'_> {
    let profile = &request.profile;
    Candidate {
        profile,
        platform: &profile.platforms[0],
        cores: request.capacity.cores.min(64),
        memory: request.capacity.memory,
        cpu_flops: if profile.flops > 0.0 { profile.flops.min(1.1 * 6e9) } else { 4e9 },
        user: UserId(42),
        project_preferences: PREFERENCES,
    }
}

fn evaluate(classes: &Classes, name: &str, request: &Request) -> Result<Usage, Unfit> {
    classes.evaluate(name, &candidate(request), &mut StdRng::seed_from_u64(1))
}

fn read(text: &str) -> (Option<Classes>, Vec<String>) {
    let mut found = Diagnostics::new("spec.xml".into());
    let classes = Classes::read(text, &mut found);
    (classes, found.iter().map(ToString::to_string).collect())
}

fn vector_file(name: &str) -> String {
    std::fs::read_to_string(format!("{}/vectors/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn sample(host: &str) -> Request {
    Request::parse(vector_file(&format!("hosts/{host}.xml")).as_bytes()).unwrap()
}
