//! Answers that differ, and answers that are empty, are named with what a submitter needs to mend them.
