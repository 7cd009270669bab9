//! The resource options of a submission. They stay text, so that the project parses them the same way from every source.

use crate::error::ProjectError::Invalid;
use crate::error::Result;
use muster_scheduler::resources::ResourceOptions;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

type TextByKey = BTreeMap<String, String>;

macro_rules! resources {
    ($($key:ident),*) => {
        /// The resource options that were given. Receipts hold a digest of the JSON, which is a sorted map of the keys
        /// that have a value.
        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        #[serde(from = "TextByKey", into = "TextByKey")]
        pub struct Resources {
            $(pub $key: Option<String>,)*
            /// Keys that name no resource. Parsing refuses them, and suggests the nearest key.
            pub unknown: TextByKey,
        }

        impl From<TextByKey> for Resources {
            fn from(mut given: TextByKey) -> Resources {
                Resources { $($key: given.remove(stringify!($key)),)* unknown: given }
            }
        }

        impl From<Resources> for TextByKey {
            fn from(resources: Resources) -> TextByKey {
                let mut given = resources.unknown;
                $(given.extend(resources.$key.map(|text| (stringify!($key).into(), text)));)*
                given
            }
        }
    };
}

resources! {
    nodes, tasks, cores_per_task, gpus_per_task, gpu_type, exclusive, scale, max_classes, time_limit, replicas, quorum,
    urgency, bank, memory, memory_per_cpu, memory_per_gpu, default_memory_per_cpu, default_memory_per_gpu
}

impl Resources {
    /// Overrides these options with `higher`, key by key. The memory keys are one setting, so any of them replaces all
    /// the others.
    pub fn overlay(&mut self, higher: Resources) {
        let higher = TextByKey::from(higher);
        let mut merged = TextByKey::from(std::mem::take(self));
        if higher.keys().any(|key| key.contains("memory")) {
            merged.retain(|key, _| !key.contains("memory"));
        }
        merged.extend(higher);
        *self = merged.into();
    }

    pub(super) fn parse(&self) -> Result<ResourceOptions> {
        let given = TextByKey::from(self.clone());
        ResourceOptions::read(given.iter().map(|(key, text)| (key.as_str(), text.as_str()))).map_err(Invalid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use muster_scheduler::resources::RESOURCE_KEYS;

    #[test]
    fn every_resource_key_has_a_field() {
        let given = TextByKey::from(RESOURCE_KEYS.map(|key| (key.into(), String::new())));
        assert_eq!(Resources::from(given).unknown, TextByKey::new());
    }

    #[test]
    fn the_json_has_only_the_given_keys_in_sorted_order() {
        let resources: Resources = serde_json::from_str(r#"{"tasks":"2","cores":"1","bank":"b"}"#).unwrap();
        assert_eq!(serde_json::to_string(&resources).unwrap(), r#"{"bank":"b","cores":"1","tasks":"2"}"#);
    }
}
