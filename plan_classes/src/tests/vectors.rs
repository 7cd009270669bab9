use super::*;
use serde_json::{Value, json};
use std::collections::HashMap;

fn outcome(classes: &PlanClasses, name: &str, request: &SchedulerRequest) -> Value {
    let bounds = classes.job_bounds(name);
    match evaluate(classes, name, request) {
        Ok(usage) if bounds.jobs.contains(&5000) && bounds.batches.contains(&40) => json!({
            "eligible": true,
            "resource": usage.resource,
            "avg_ncpus": usage.cores,
            "gpu_usage": usage.devices,
            "gpu_ram": usage.gpu_memory,
            "mem_usage": usage.memory,
            "projected_flops": usage.projected_flops,
            "peak_flops": usage.peak_flops,
            "cmdline": usage.arguments,
        }),
        _ => json!({ "eligible": false }),
    }
}

fn check(classes: &PlanClasses, file: &str) {
    let mut requests = HashMap::new();
    let mut wrong = Vec::new();
    for line in vector_file(file).lines() {
        let expected: Value = serde_json::from_str(line).unwrap();
        let [host, name] = ["host", "plan_class"].map(|key| expected[key].as_str().unwrap());
        let request = requests.entry(host.to_owned()).or_insert_with(|| sample(host));
        let agrees = |(key, got): (&String, &Value)| match (got.as_f64(), expected[key].as_f64()) {
            (Some(got), Some(expected)) => (got - expected).abs() <= 1e-9 * expected,
            _ => *got == expected[key],
        };
        if !outcome(classes, name, request).as_object().unwrap().iter().all(agrees) {
            wrong.push(format!("{line}\n    got {:?}", evaluate(classes, name, request)));
        }
    }
    assert_eq!(requests.len(), 25);
    assert!(wrong.is_empty(), "{} disagree:\n{}", wrong.len(), wrong.join("\n"));
}

#[test]
fn written_classes_agree_with_every_vector() {
    let (classes, found) = read(&vector_file("plan_class_spec.xml"));
    check(&classes.unwrap_or_else(|| panic!("{found:#?}")), "expected.jsonl");
}

#[test]
fn built_in_classes_agree_with_every_vector() {
    check(&PlanClasses::default(), "expected-builtin.jsonl");
}
