//! One simulated host: its hardware, how it misbehaves, and the instances that it runs.

use super::project::{PLATFORM, SimulatedProject};
use muster_protocol::names::instance_name;
use muster_protocol::reply::SentInstance;
use muster_protocol::request::{InstanceReport, SchedulerRequest};
use muster_protocol::{InstanceKey, Time};
use rand::RngExt;
use rand::rngs::StdRng;
use std::time::Duration;

pub const RIGHT_ANSWER: u64 = 0;
/// The operations that a job really takes, give or take a tenth.
pub const TRUE_FPOPS: f64 = 4e13;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HostBehavior {
    Honest,
    /// Every answer is wrong, each in its own way.
    WrongAnswers,
    /// Claims a thousand times its speed.
    InflatesSpeed,
    /// Holds each instance for five times as long as it ran, and claims more still.
    InflatesTime,
    /// Never contacts the server after this time.
    Vanishes(Time),
}

pub struct Volunteer {
    pub behavior: HostBehavior,
    /// The true speed of each version on this host; zero for a version that it cannot run.
    pub speeds: [f64; 3],
    /// The honest answer of each version.
    pub answers: [u64; 3],
    pub request: SchedulerRequest,
    pub received: Vec<ReceivedInstance>,
    /// The unreported instances, each with the time from which it can be reported.
    running: Vec<(Time, InstanceKey, u64, InstanceReport)>,
    /// When the host's core and its GPU are next free.
    free_at: [Time; 2],
}

pub struct ReceivedInstance {
    pub version: usize,
    /// The run time that the host was told to expect, divided by the true run time of an average job.
    pub estimate_over_truth: f64,
}

impl Volunteer {
    pub fn new(id: i64, behavior: HostBehavior, rng: &mut StdRng) -> Volunteer {
        let core = rng.random_range(2e9..6e9);
        let has_avx = rng.random_bool(0.7);
        let has_gpu = rng.random_bool(0.2);
        let gpu = if has_gpu { rng.random_range(1e11..4e11) } else { 0.0 };
        let plain = core * rng.random_range(0.4..0.8);
        // On some processors, the version that promises to be faster is much slower.
        let avx = if has_avx { plain * if rng.random_bool(0.3) { 0.5 } else { 1.6 } } else { 0.0 };
        let inflation = if behavior == HostBehavior::InflatesSpeed { 1000.0 } else { 1.0 };
        let request = format!(
            "<scheduler_request><authenticator>key</authenticator><hostid>{id}</hostid><platform_name>{PLATFORM}</platform_name>
            <core_client_major_version>8</core_client_major_version><client_cap_plan_class/>
            <cpu_req_secs>86400</cpu_req_secs><cpu_req_instances>1</cpu_req_instances>
            <time_stats><on_frac>1</on_frac><active_frac>1</active_frac></time_stats>
            <host_info><p_ncpus>1</p_ncpus><p_fpops>{}</p_fpops><p_features>{}</p_features><os_name>Linux</os_name>
            <m_nbytes>8e9</m_nbytes><d_total>1e12</d_total><d_free>1e12</d_free></host_info>
            <coprocs><coproc_cuda><count>{}</count><peak_flops>{}</peak_flops><req_secs>86400</req_secs></coproc_cuda></coprocs>
            </scheduler_request>",
            inflation * core,
            if has_avx { "sse2 avx" } else { "sse2" },
            u8::from(has_gpu),
            inflation * gpu,
        );
        Volunteer {
            behavior,
            speeds: [plain, avx, gpu * rng.random_range(0.02..0.04)],
            answers: [RIGHT_ANSWER; 3],
            request: SchedulerRequest::parse(request.as_bytes()).unwrap(),
            received: Vec::new(),
            running: Vec::new(),
            free_at: [Time(0); 2],
        }
    }

    /// Reports finished instances and takes more. Returns the time of the host's next request, if there is one.
    pub fn call(&mut self, project: &mut SimulatedProject, now: Time, rng: &mut StdRng) -> Option<Time> {
        if matches!(self.behavior, HostBehavior::Vanishes(at) if at <= now) {
            return None;
        }
        self.request.reports.clear();
        for (_, key, answer, report) in self.running.extract_if(.., |(due, ..)| *due <= now) {
            let output =
                if self.behavior == HostBehavior::WrongAnswers { rng.random_range(1..u64::MAX) } else { answer };
            project.outputs.insert(key, output);
            self.request.reports.push(report);
        }
        for task in project.serve(&self.request, now, rng).instances {
            self.start(&task, now, rng);
        }
        Some(self.running.iter().map(|(due, ..)| *due).min().unwrap_or(now + Duration::from_secs(12 * 3600)))
    }

    fn start(&mut self, task: &SentInstance, now: Time, rng: &mut StdRng) {
        let version = super::project::VERSIONS.iter().position(|&class| class == task.version.plan_class).unwrap();
        let mean_seconds = TRUE_FPOPS / self.speeds[version];
        self.received.push(ReceivedInstance {
            version,
            estimate_over_truth: task.fpops_estimate / task.version.flops / mean_seconds,
        });

        let seconds = mean_seconds * rng.random_range(0.9..1.1);
        let free_at = &mut self.free_at[version / 2];
        let (held, claimed) =
            if self.behavior == HostBehavior::InflatesTime { (5.0 * seconds, 1e9) } else { (seconds, seconds) };
        let start = now.max(*free_at);
        *free_at = start + Duration::from_secs_f64(seconds);
        let name = instance_name(&task.job_name, task.number);
        let key = InstanceKey { job: task.job_name.parse().unwrap(), number: task.number };
        let report = InstanceReport {
            name,
            client_state: 5,
            elapsed_seconds: claimed,
            cpu_seconds: claimed,
            ..InstanceReport::default()
        };
        self.running.push((start + Duration::from_secs_f64(held), key, self.answers[version], report));
    }
}
