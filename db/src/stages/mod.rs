//! Stores stages. A *stage* is a submission whose jobs wait for other batches, which are its *parents*.

pub(crate) mod plan;
pub(crate) mod records;
pub(crate) mod releasing;
pub(crate) mod reviews;
