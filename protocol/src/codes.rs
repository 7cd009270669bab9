//! State and exit codes that the stock client reports.

/// The `state` of a reported instance.
pub mod client_state {
    pub(crate) const FAILED: i32 = 3;
    pub(crate) const UPLOADED: i32 = 5;
    pub const ABORTED: i32 = 6;
    pub const UPLOAD_FAILED: i32 = 7;
}

/// The values of a reported `exit_status` that come from the client and not from the program.
pub mod exit_status {
    pub const DOWNLOAD_FAILED: i32 = -186;
    pub const UPLOAD_FAILED: i32 = -187;
    pub const NO_FINISH_FILE: i32 = -226;
    pub const DISK_LIMIT: i32 = 196;
    pub const TIME_LIMIT: i32 = 197;
    pub const MEMORY_LIMIT: i32 = 198;
    pub const NOT_STARTED_IN_TIME: i32 = 200;
    pub const ABORTED_BY_PROJECT: i32 = 202;
    pub const ABORTED_BY_VOLUNTEER: i32 = 203;
}

/// The codes with which the client's message says what is wrong with an output.
pub mod file_error {
    pub const TOO_BIG: i32 = -131;
    pub const NOT_FOUND: i32 = -161;
}
