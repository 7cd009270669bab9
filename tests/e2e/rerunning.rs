//! Validated tasks can run again, and a change to a whole batch is finished whatever interrupts it.
