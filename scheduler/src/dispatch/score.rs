//! Scores how well a queue's jobs suit a host.

use crate::versions::{SendPurpose, VersionQuery};
use crate::{Queue, RequestContext};
use muster_model::App;
use std::cmp::Ordering;

impl RequestContext<'_> {
    /// Returns the score that orders the queues of one batch, highest first.
    pub(super) fn score(&mut self, app: &App, queue: &Queue, purpose: SendPurpose<'_>) -> i64 {
        let is_wanted =
            |id: &&u32| self.inputs.config().dispatch.keywords && self.inputs.effective_host.keywords.yes.contains(id);
        let kept = self.state.sticky_files.as_ref().filter(|_| app.settings.locality);
        let has_input = kept.is_some_and(|kept| queue.layout.sticky_names().any(|name| kept.contains(&name)));
        i64::from(queue.priority())
            + i64::from(queue.lane.class.is_some() || queue.lane.version.is_some() || queue.lane.kind.is_some())
            + queue.attributes.keywords.iter().filter(is_wanted).count() as i64
            + 10 * i64::from(has_input)
            + 10 * i64::from(self.inputs.is_accelerated(app, queue))
            + self.size_score(app, queue, purpose).unwrap_or(0)
    }

    fn size_score(&mut self, app: &App, queue: &Queue, purpose: SendPurpose<'_>) -> Option<i64> {
        let uses_sizes = self.inputs.config().dispatch.size_classes && app.settings.size_classes > 1;
        let size = if uses_sizes { queue.attributes.size_class? } else { return None };
        let (matched, _) = self.choose_version(&VersionQuery::new(app, queue, purpose)).ok()?;
        let effective = matched.flops * self.state.budget.availability(&matched.usage.resource);
        Some(match size.cmp(&self.inputs.round.catalog.speeds.size_class(app.id, effective)?) {
            Ordering::Equal => 5,
            Ordering::Greater => -2,
            Ordering::Less => -1,
        })
    }
}
