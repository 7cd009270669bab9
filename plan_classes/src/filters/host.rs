//! Checks a host's owner, CPU and operating system against a plan class.

use crate::class::{CpuNeeds, OwnerNeeds, PlanClass};
use crate::{CandidateHost, HostCapability, Quantity, Unfit, require};
use muster_config::Pattern;
use muster_protocol::request::{HostProfile, dotted_version};

pub(super) fn owner(needs: &OwnerNeeds, host: &CandidateHost<'_>) -> Result<(), Unfit> {
    require(needs.user.is_none_or(|user| user == host.user), Unfit::OtherUser)?;
    let Some((name, pattern)) = &needs.preference else { return Ok(()) };
    let has = host.preference(name);
    if has.as_ref().map_or(needs.preference_may_be_absent, |has| pattern.is_match(has)) {
        return Ok(());
    }
    Err(Unfit::Preference { name: name.clone(), pattern: pattern.as_str().into(), has })
}

pub(super) fn cpu(needs: &CpuNeeds, host: &CandidateHost<'_>) -> Result<(), Unfit> {
    check_pattern(needs.vendor.as_ref(), "a CPU vendor", &host.profile.cpu_vendor)?;
    check_pattern(needs.model.as_ref(), "a CPU model", &host.profile.cpu_model)?;
    if let Some(feature) = needs.features.iter().find(|feature| !has_feature(host.profile, feature)) {
        return Err(Unfit::LacksCpuFeature(feature.clone()));
    }
    Quantity::Cores.at_least(needs.cores, host.cores)
}

fn has_feature(profile: &HostProfile, feature: &str) -> bool {
    // Early clients list the features in brackets after the model.
    let in_model = profile.cpu_model.rsplit_once('[').and_then(|(_, group)| group.split(']').next());
    let mut words = profile.cpu_features.split(' ').chain(in_model.unwrap_or_default().split(' '));
    words.any(|word| word.len() == feature.len() && word.bytes().map(|b| b.to_ascii_lowercase()).eq(feature.bytes()))
}

pub(super) fn system(class: &PlanClass, host: &CandidateHost<'_>) -> Result<(), Unfit> {
    let needs = &class.system;
    let description = &host.profile.os_version;
    check_pattern(needs.description.as_ref(), "a system version", description)?;
    if needs.version.is_set() {
        let (quantity, version) = system_version(host).ok_or(Unfit::Lacks(HostCapability::KnownSystemVersion))?;
        quantity.within(needs.version, version)?;
    }
    if needs.android.is_set() {
        require(host.profile.os_name.eq_ignore_ascii_case("android"), Unfit::Lacks(HostCapability::Android))?;
        Quantity::Android.within(needs.android, android_version(description).unwrap_or(0))?;
    }
    // A WSL app uses the libc of a distribution, which the WSL check tests instead.
    if needs.libc > 0.0 && !class.wsl {
        let libc = description.split_once("|libc ").and_then(|(_, libc)| dotted_version(libc, &[100, 1]));
        Quantity::Libc.at_least(needs.libc, libc.unwrap_or(0))?;
    }
    Ok(())
}

fn system_version(host: &CandidateHost<'_>) -> Option<(Quantity, u32)> {
    let description = host.profile.os_version.as_str();
    let kernel = if host.runs_os("Windows") {
        let version = dotted_version(description.rsplit_once('(')?.1, &[100_000_000, 1_000_000, 100, 1])?;
        return Some((Quantity::Windows, version));
    } else if host.runs_os("Darwin") || host.runs_os("Android") {
        description
    } else if host.runs_os("Linux") {
        description.split_once('[').map_or(description, |(_, kernel)| kernel)
    } else {
        return None;
    };
    // Release candidates and some distributions leave out the third number, as in 6.16-rc7-amd64.
    let version = dotted_version(kernel, &[10_000, 100, 1]).or_else(|| dotted_version(kernel, &[10_000, 100]))?;
    Some((Quantity::Kernel, version))
}

fn android_version(description: &str) -> Option<u32> {
    let (_, version) = description.split_once("(Android ")?;
    (1..=3).rev().find_map(|parts| dotted_version(version, &[10_000, 100, 1][..parts]))
}

fn check_pattern(pattern: Option<&Pattern>, subject: &'static str, text: &str) -> Result<(), Unfit> {
    match pattern.filter(|pattern| !pattern.is_match(text)) {
        Some(pattern) => Err(Unfit::Mismatch { subject, pattern: pattern.as_str().into(), has: text.into() }),
        None => Ok(()),
    }
}
