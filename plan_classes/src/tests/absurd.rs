use super::*;
use crate::builtin::EXAMPLE_NAMES;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use std::sync::LazyLock;

const HOSTS: [&str; 5] =
    ["win11_three_vendors_wsl", "win7_hd5870", "linux_asic_fpga", "mac_m3_podman", "linux_nvidia_opencl_only"];
const VALUES: [&str; 10] =
    ["-1", "0", "1", "nan", "inf", "1e300", "-1e300", "1e-300", "4294967295", "99999999999.99999999999.9"];

static SPEC: LazyLock<String> = LazyLock::new(|| vector_file("plan_class_spec.xml"));
static FILE_CLASSES: LazyLock<PlanClasses> = LazyLock::new(|| read(&SPEC).0.unwrap());

/// Replaces some of the XML values that start with a digit, which include versions as well as numbers.
fn damage(text: &str, edits: &[(Index, &str)]) -> String {
    let mut pieces: Vec<String> = text.split('>').map(String::from).collect();
    let numeric: Vec<_> =
        (0..pieces.len()).filter(|&index| pieces[index].starts_with(|c: char| c.is_ascii_digit())).collect();
    for (index, value) in edits {
        let piece = &mut pieces[*index.get(&numeric)];
        piece.replace_range(..piece.find('<').unwrap(), value);
    }
    pieces.join(">")
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn absurd_host_numbers_give_finite_positive_usages(
        host in select(&HOSTS[..]),
        edits in prop::collection::vec((any::<Index>(), select(&VALUES[..])), 1..80),
        share in select(&VALUES[..]),
    ) {
        let request = SchedulerRequest::parse(damage(&vector_file(&format!("hosts/{host}.xml")), &edits).as_bytes()).unwrap();
        let preferences = format!("<gpu_share>{share}</gpu_share>");
        let host = CandidateHost { project_preferences: &preferences, ..candidate(&request) };
        let built_in = PlanClasses::default();
        let mut rng = StdRng::seed_from_u64(1);
        let written = SPEC.split("<name>").skip(1).map(|rest| (&*FILE_CLASSES, rest.split('<').next().unwrap()));
        for (classes, name) in written.chain(EXAMPLE_NAMES.map(|name| (&built_in, name))) {
            match classes.evaluate(name, &host, &mut rng) {
                Ok(usage) => {
                    let speeds = [usage.projected_flops, usage.peak_flops];
                    let taken = if usage.resource.is_cpu() { usage.cores } else { usage.devices };
                    prop_assert!(speeds.iter().all(|&speed| speed > 0.0 && speed < 1e17), "{name}: {usage:?}");
                    prop_assert!((0.01..=64.0).contains(&taken), "{name}: {usage:?}");
                    prop_assert!((0.0..=64.0).contains(&usage.cores) && usage.memory.is_finite(), "{name}: {usage:?}");
                }
                Err(unfit) => prop_assert!(!unfit.to_string().contains("NaN")),
            }
        }
    }
}
