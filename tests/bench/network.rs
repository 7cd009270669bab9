//! Measures what a network between the servers and PostgreSQL costs, and what further servers add.

use crate::rates::{self, Rate, SENDING_ONLY, SUBMIT_FOR_SENDING, SUBMIT_WITH_OUTPUTS};
use crate::rows::row;
use crate::setup::{BenchProject, FLEET_FLAGS};
use crate::support::project::{Backend, Project, Server};
use crate::support::relay::Relay;
use crate::throughput::{FULL_LOAD, USUAL_OUTPUT_BYTES};
use std::time::Duration;

const ROUND_TRIP: Duration = Duration::from_millis(2);
/// With this few connections, a server waits for the database and leaves the cores idle.
const CONNECTIONS_PER_WAITING_SERVER: usize = 2;

struct Workload {
    name: &'static str,
    submit: &'static str,
    serve_flags: &'static str,
    measure: fn(&Project, Vec<Server>, &str) -> Rate,
}

const WORKLOADS: [Workload; 2] = [
    Workload { name: "sent", submit: SUBMIT_FOR_SENDING, serve_flags: SENDING_ONLY, measure: rates::sending },
    Workload { name: "end-to-end", submit: SUBMIT_WITH_OUTPUTS, serve_flags: "", measure: rates::end_to_end },
];

pub fn run() {
    let full_load = format!("{FLEET_FLAGS} {FULL_LOAD}");
    for workload in WORKLOADS {
        let name = workload.name;
        let direct = row(&format!("{name} full-load direct"), || workload.run(None, 1, &full_load));
        let relayed = row(&format!("{name} full-load relayed"), || workload.run(Some(Duration::ZERO), 1, &full_load));
        let delayed = row(&format!("{name} full-load delayed"), || workload.run(Some(ROUND_TRIP), 1, &full_load));
        compare(&delayed, &direct, "direct");
        compare(&delayed, &relayed, "relayed");

        let waiting = |servers: usize| {
            let connections = servers * CONNECTIONS_PER_WAITING_SERVER;
            let load = format!("--hosts 60 --users 60 --jobs 4 --connections {connections} --duration 10");
            workload.run(Some(ROUND_TRIP), servers, &load)
        };
        let one = row(&format!("{name} waiting one-server"), || waiting(1));
        let three = row(&format!("{name} waiting three-servers"), || waiting(3));
        compare(&three, &one, "one-server");
    }
}

impl Workload {
    /// Measures one batch. With a `delay`, the servers reach the database through a relay.
    fn run(&self, delay: Option<Duration>, server_count: usize, load_flags: &str) -> Rate {
        let project = BenchProject::new(Backend::Postgres);
        project.run(self.submit);
        let direct = &project.database_url;
        if let Some(delay) = delay {
            let port = direct.rsplit([':', '/']).nth(1).unwrap();
            let relay = Relay::with_delay(port.parse().unwrap(), delay);
            let relayed = direct.replace(port, &relay.port.to_string());
            project.configure(&format!("<database_url>{relayed}</database_url>"));
        }
        let mut servers = vec![project.serve_with(self.serve_flags)];
        servers.extend((1..server_count).map(|_| project.serve_another_with(self.serve_flags)));
        (self.measure)(&project, servers, &format!("{load_flags} --output-bytes {USUAL_OUTPUT_BYTES}"))
    }
}

fn compare(rate: &Option<Rate>, base: &Option<Rate>, base_name: &str) {
    if let (Some(rate), Some(base)) = (rate, base) {
        println!("  which is {:.2} times the rate of {base_name}", rate.per_second / base.per_second);
    }
}
