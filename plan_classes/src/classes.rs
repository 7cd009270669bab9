//! Looks up and evaluates a project's plan classes: those in its `plan_class_spec.xml`, or else the built-in ones.

use crate::builtin::{self, BuiltinClass};
use crate::class::{JobBounds, PlanClass};
use crate::device::guess_from_name;
use crate::{CandidateHost, HostUsage, Unfit, filters, read};
use muster_config::{Diagnostics, closest_match};
use muster_protocol::Resource;
use rand::Rng;
use std::collections::{BTreeMap, BTreeSet};

/// A project's plan classes. The default is the built-in set. The empty name stands for a version without a class.
#[derive(Clone, Debug, Default)]
pub struct PlanClasses {
    file: Option<BTreeMap<String, PlanClass>>,
}

enum Definition<'a> {
    NoClass,
    FromFile(&'a PlanClass),
    Builtin(BuiltinClass),
}

impl PlanClasses {
    /// Reads a `plan_class_spec.xml`. Returns `None` if the file has any error.
    pub fn read(text: &str, diagnostics: &mut Diagnostics) -> Option<PlanClasses> {
        read::file(text, diagnostics).map(|classes| PlanClasses { file: Some(classes) })
    }

    pub fn check_defined(&self, name: &str) -> Result<(), String> {
        if self.find(name).is_some() {
            return Ok(());
        }
        let (problem, names): (_, Vec<&str>) = match &self.file {
            Some(file) => ("plan_class_spec.xml has no class", file.keys().map(String::as_str).collect()),
            None => ("there is no plan_class_spec.xml, and no built-in class", builtin::EXAMPLE_NAMES.into()),
        };
        Err(match closest_match(name, names.iter().copied()) {
            Some(suggestion) => format!("{problem} {name:?}; did you mean {suggestion:?}?"),
            None if names.is_empty() => format!("{problem} {name:?}; define it there"),
            None => format!("{problem} {name:?}; define it in that file, or use one of {}", names.join(", ")),
        })
    }

    /// Whether a version of this class would run on that resource.
    pub fn uses(&self, name: &str, resource: &Resource) -> bool {
        match self.find(name) {
            Some(Definition::FromFile(class)) => class.device.matches(resource),
            _ => self.resource(name).as_ref() == Some(resource),
        }
    }

    /// Returns the resource that a class runs on. Returns `None` only for a `gpu_type_regex` that may select different
    /// resources on different hosts.
    pub fn resource(&self, name: &str) -> Option<Resource> {
        match self.find(name) {
            Some(Definition::NoClass) => Some(Resource::CPU),
            Some(Definition::FromFile(class)) => class.device.sole_resource(),
            Some(Definition::Builtin(class)) => Some(class.resource()),
            None => Some(guess_from_name(name)),
        }
    }

    /// Returns the coprocessors that the classes name, other than the vendors' GPUs.
    pub fn coprocessors(&self) -> Vec<Resource> {
        let named = self.file.iter().flat_map(|file| file.values()).filter_map(|class| class.device.sole_resource());
        named.filter(Resource::is_generic).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn job_bounds(&self, name: &str) -> JobBounds {
        self.file.as_ref().and_then(|file| file.get(name)).map(|class| class.jobs.clone()).unwrap_or_default()
    }

    /// Applies every test of the class but its [`JobBounds`].
    pub fn evaluate(&self, name: &str, host: &CandidateHost<'_>, rng: &mut impl Rng) -> Result<HostUsage, Unfit> {
        match self.find(name).ok_or_else(|| Unfit::Undefined(name.into()))? {
            Definition::NoClass => Ok(HostUsage::on_one_core(host)),
            Definition::FromFile(class) => filters::evaluate(class, host, rng),
            Definition::Builtin(class) => class.evaluate(name, host),
        }
    }

    fn find(&self, name: &str) -> Option<Definition<'_>> {
        match &self.file {
            _ if name.is_empty() => Some(Definition::NoClass),
            Some(file) => file.get(name).map(Definition::FromFile),
            None => BuiltinClass::named(name).map(Definition::Builtin),
        }
    }
}
