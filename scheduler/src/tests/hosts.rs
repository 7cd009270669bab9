//! Builds scheduler requests for tests. The first of two elements with one name counts, so additions go in front.

use super::*;
use muster_protocol::request::SchedulerRequest;

/// A builder for a scheduler request.
#[derive(Clone, Debug)]
pub(super) struct TestRequest {
    /// The host's id. The host belongs to user `id / 10`.
    pub(super) id: i64,
    top: String,
    info: String,
    devices: String,
}

/// Builds a request for no work, from client 8.0.2 on a host with four cores of 4 GFLOPS and 8 GiB.
pub(super) fn host(id: i64) -> TestRequest {
    TestRequest { id, top: String::new(), info: String::new(), devices: String::new() }
}

/// Builds a request from host 10, which has one NVIDIA GPU of 1000 GFLOPS, with this many idle cores and GPUs.
pub(super) fn idle_host(cores: u32, gpus: u32) -> TestRequest {
    host(10).cpu(0.0, cores).device("nvidia", 1, 0.0, gpus)
}

impl TestRequest {
    pub(super) fn with(self, xml: &str) -> TestRequest {
        TestRequest { top: format!("{xml}{}", self.top), ..self }
    }

    pub(super) fn set(self, name: &str, value: impl std::fmt::Display) -> TestRequest {
        self.with(&format!("<{name}>{value}</{name}>"))
    }

    pub(super) fn info(self, name: &str, value: impl std::fmt::Display) -> TestRequest {
        TestRequest { info: format!("<{name}>{value}</{name}>{}", self.info), ..self }
    }

    pub(super) fn with_id(self, id: i64) -> TestRequest {
        TestRequest { id, ..self }
    }

    pub(super) fn cpu(self, seconds: f64, idle: u32) -> TestRequest {
        self.set("cpu_req_secs", seconds).set("cpu_req_instances", idle)
    }

    pub(super) fn device(self, kind: &str, count: u32, seconds: f64, idle: u32) -> TestRequest {
        let (tag, details) = match kind {
            "nvidia" => ("coproc_cuda", "<peak_flops>1e12</peak_flops><drvVersion>55054</drvVersion>".into()),
            "amd" => ("coproc_ati", "<peak_flops>1e12</peak_flops>".into()),
            _ => ("coproc", format!("<type>{kind}</type>")),
        };
        let asked =
            format!("<count>{count}</count><req_secs>{seconds}</req_secs><req_instances>{idle}</req_instances>");
        TestRequest { devices: format!("{}<{tag}>{details}{asked}</{tag}>", self.devices), ..self }
    }

    pub(super) fn holding(self, names: &[&str]) -> TestRequest {
        self.set(
            "other_results",
            names.iter().map(|name| format!("<other_result><name>{name}</name></other_result>")).collect::<String>(),
        )
    }

    pub(super) fn reporting(self, name: &str, exit_status: i32) -> TestRequest {
        let state = if exit_status == 0 { 5 } else { 3 };
        self.set("result", format!("<name>{name}</name><state>{state}</state><exit_status>{exit_status}</exit_status>"))
    }

    /// Puts the host on the anonymous platform, with one version of the app `a`.
    pub(super) fn anonymous(self, more: &str) -> TestRequest {
        let version = format!(
            "<app_version>{more}<app_name>a</app_name><version_num>7</version_num><platform>{LINUX}</platform></app_version>"
        );
        self.set("platform_name", "anonymous").set("app_versions", version)
    }

    pub(super) fn request(&self) -> SchedulerRequest {
        let TestRequest { id, top, info, devices } = self;
        let text = format!(
            "<scheduler_request>{top}<hostid>{id}</hostid><platform_name>{LINUX}</platform_name>
            <core_client_major_version>8</core_client_major_version><core_client_release>2</core_client_release>
            <client_cap_plan_class>1</client_cap_plan_class><coprocs>{devices}</coprocs>
            <time_stats><on_frac>1</on_frac><active_frac>1</active_frac><gpu_active_frac>1</gpu_active_frac></time_stats>
            <host_info>{info}<domain_name>pc</domain_name><host_cpid>cpid{id}</host_cpid><p_ncpus>4</p_ncpus>
                <p_fpops>4e9</p_fpops><p_vendor>AuthenticAMD</p_vendor><p_model>Ryzen</p_model><os_name>Linux</os_name>
                <m_nbytes>8589934592</m_nbytes><d_total>1e15</d_total><d_free>1e15</d_free></host_info>
            </scheduler_request>"
        );
        SchedulerRequest::parse(text.as_bytes()).unwrap()
    }
}
