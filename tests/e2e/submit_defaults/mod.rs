//! A submission does what was asked, or is refused with the cause.

mod restarts;
