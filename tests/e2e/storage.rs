//! The space that batches take, submitters' quotas, and the disks' reserve.
