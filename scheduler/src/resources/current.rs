//! Completes the options that change a batch with what its jobs already ask for.

use super::{ResourceOptions, Scale, gpu_type_name};
use muster_validator::{JobAttributes, MemoryRequest, Shape, Size};

impl ResourceOptions {
    /// Returns these options with each one that was not given set to what jobs with these attributes have. A new scale
    /// replaces the whole size, and new counts replace a scale. `states_exclusive` says whether `exclusive` was given.
    pub fn over(mut self, current: &JobAttributes, states_exclusive: bool) -> ResourceOptions {
        self.time_limit = self.time_limit.or(current.time_limit);
        if self.memory.or(self.memory_per_core).or(self.memory_per_gpu).is_none() {
            match current.memory {
                Some(MemoryRequest::PerTask(bytes)) => self.memory = Some(bytes),
                Some(MemoryRequest::PerCore(bytes)) => self.memory_per_core = Some(bytes),
                Some(MemoryRequest::PerGpu(bytes)) => self.memory_per_gpu = Some(bytes),
                None => {}
            }
        }
        let Some(Shape { size, exclusive, gpu_type }) = &current.shape else { return self };
        let gpu_type = gpu_type.as_ref().filter(|_| self.gpus != Some(0));
        self.gpu_type = self.gpu_type.or(gpu_type.map(gpu_type_name));
        if self.scales.is_some() {
            return self;
        }
        let takes_whole_host = self.exclusive && !exclusive;
        self.exclusive |= *exclusive && !states_exclusive;
        match *size {
            // As in a submission, a task that becomes exclusive gets the whole host unless a count is given with it.
            _ if takes_whole_host => {}
            Size::Counts { cores, gpus } => {
                self.cores = self.cores.or(cores);
                self.gpus = self.gpus.or(gpus.filter(|_| gpu_type.is_some()));
            }
            size if self.cores.or(self.gpus).is_none() => self.scales = Some(Some(vec![Scale { size, nodes: None }])),
            Size::Gpus(gpus) => self.gpus = self.gpus.or(Some(gpus)),
            Size::Part(_) => {}
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resources::ResourceRequest;

    fn options(text: &str) -> ResourceOptions {
        ResourceOptions::read(text.split(' ').filter_map(|pair| pair.split_once('='))).unwrap()
    }

    /// Checks that a change to a batch submitted with `first` gives what a submission with `same_as` gives.
    #[track_caller]
    fn check(first: &str, change: &str, same_as: &str) {
        let resolve = |options: ResourceOptions| {
            let ResourceRequest { shape, memory, time_limit, .. } = options.resolve(&[]).unwrap().remove(0);
            JobAttributes { shape, memory, time_limit, ..JobAttributes::default() }
        };
        let changed = options(change).over(&resolve(options(first)), change.contains("exclusive"));
        assert_eq!(resolve(changed), resolve(options(same_as)));
    }

    #[test]
    fn a_change_keeps_what_it_does_not_name() {
        check("", "time_limit=1h", "time_limit=1h");
        check(
            "gpus_per_task=2 gpu_type=amd time_limit=1h",
            "cores_per_task=4",
            "gpus_per_task=2 gpu_type=amd time_limit=1h cores_per_task=4",
        );
        check(
            "cores_per_task=4 memory_per_cpu=1G",
            "gpus_per_task=1",
            "cores_per_task=4 memory_per_cpu=1G gpus_per_task=1",
        );
        check("scale=1_2_node memory=1G", "memory_per_cpu=2G", "scale=1_2_node memory_per_cpu=2G");
        check("scale=2_gpus", "cores_per_task=3", "cores_per_task=3 gpus_per_task=2");
    }

    #[test]
    fn a_change_replaces_what_it_contradicts() {
        check("gpu_type=nvidia cores_per_task=2", "gpus_per_task=0", "gpus_per_task=0 cores_per_task=2");
        check("cores_per_task=2", "scale=1_4_node", "scale=1_4_node");
        check("cores_per_task=2", "exclusive=true", "exclusive=true");
        check("exclusive=true cores_per_task=2", "exclusive=false", "cores_per_task=2");
    }
}
