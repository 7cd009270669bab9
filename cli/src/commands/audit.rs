//! `muster audit`: checks that the ledger, totals, states and files agree.

use crate::context::Context;
use anyhow::{Result, ensure};
use muster_db::InvariantViolation;
use serde::Serialize;

#[derive(Serialize)]
struct AuditReport<'a> {
    ok: bool,
    breaches: &'a [InvariantViolation],
}

pub(super) async fn run(context: &Context, contents: bool) -> Result<()> {
    let violations = muster_project::operations::audit(context.project().await?, contents).await?;
    let line = |InvariantViolation { problem, count, example }: &_| format!("{problem}: {count}, such as {example}");
    let text = match violations.is_empty() {
        true => "The ledger, totals, states and files agree.".into(),
        false => violations.iter().map(line).collect::<Vec<_>>().join("\n"),
    };
    context.output.result(AuditReport { ok: violations.is_empty(), breaches: &violations }, text)?;
    ensure!(
        violations.is_empty(),
        "the audit failed; nothing was changed. To replace a lost or damaged input or program, run `muster repair \
         FILE` with a good copy. To compute a lost output again, run `muster batch retry BATCH --task N`. Copy the \
         project before any other repair"
    );
    Ok(())
}
