//! Submitters: their shares, tokens, quotas and receipts.

pub(crate) mod accounts;
pub(crate) mod api_tokens;
pub(crate) mod receipts;
pub(crate) mod shares;
pub(crate) mod storage_quotas;
