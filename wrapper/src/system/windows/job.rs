//! A job object holds a process and all its descendants, none of which can leave it.

use super::{check, own};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::{io, mem, ptr};
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, IsProcessInJob, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JOBOBJECTINFOCLASS, JobObjectBasicAccountingInformation, JobObjectBasicProcessIdList,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};

const MAX_LISTED_PROCESSES: usize = 4096;
const TICKS_PER_SECOND: f64 = 1e7;

/// `JOBOBJECT_BASIC_PROCESS_ID_LIST`, with room for its list.
#[repr(C)]
struct ProcessIdList {
    assigned: u32,
    listed: u32,
    ids: [usize; MAX_LISTED_PROCESSES],
}

/// Windows kills the job's processes when this value is dropped, or when the wrapper ends in any way.
pub(super) struct Job(OwnedHandle);

impl Job {
    pub(super) fn new() -> io::Result<Job> {
        // SAFETY: both pointers may be null, and the call returns a new handle.
        let job = Job(unsafe { own(CreateJobObjectW(ptr::null(), ptr::null())) }?);
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        // The second flag keeps a crash from showing a dialog, even if the program has changed its error mode.
        limits.BasicLimitInformation.LimitFlags =
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
        let class = JobObjectExtendedLimitInformation;
        let size = size_of_val(&limits) as u32;
        // SAFETY: the structure is the one that belongs to the class, and the call is told its size.
        check(unsafe { SetInformationJobObject(job.handle(), class, (&raw const limits).cast(), size) })?;
        Ok(job)
    }

    pub(super) fn add(&self, process: HANDLE) -> io::Result<()> {
        // SAFETY: the call takes only handles, which it checks.
        check(unsafe { AssignProcessToJobObject(self.handle(), process) })
    }

    pub(super) fn contains(&self, process: &OwnedHandle) -> bool {
        let mut is_member = 0;
        // SAFETY: the call writes one integer.
        unsafe { IsProcessInJob(process.as_raw_handle(), self.handle(), &raw mut is_member) };
        is_member != 0
    }

    pub(super) fn process_ids(&self) -> Vec<u32> {
        // SAFETY: the structure holds only integers.
        let list: ProcessIdList = unsafe { self.query(JobObjectBasicProcessIdList) };
        list.ids.iter().take(list.listed as usize).map(|&id| id as u32).collect()
    }

    /// Returns the CPU time of all the processes, running or ended.
    pub(super) fn cpu_seconds(&self) -> f64 {
        // SAFETY: the structure holds only integers.
        let totals: JOBOBJECT_BASIC_ACCOUNTING_INFORMATION = unsafe { self.query(JobObjectBasicAccountingInformation) };
        (totals.TotalUserTime + totals.TotalKernelTime) as f64 / TICKS_PER_SECOND
    }

    /// Returns the most memory that the processes have had committed at one time.
    pub(super) fn peak_memory(&self) -> u64 {
        // SAFETY: the structure holds only integers.
        let limits: JOBOBJECT_EXTENDED_LIMIT_INFORMATION = unsafe { self.query(JobObjectExtendedLimitInformation) };
        limits.PeakJobMemoryUsed as u64
    }

    /// Begins to end all the processes, and does not wait for them.
    pub(super) fn terminate(&self) {
        // SAFETY: the call takes no pointer.
        unsafe { TerminateJobObject(self.handle(), 1) };
    }

    /// Returns zeros if the call fails.
    ///
    /// # Safety
    ///
    /// Any bytes must be a valid `T`.
    unsafe fn query<T>(&self, class: JOBOBJECTINFOCLASS) -> T {
        // SAFETY: the call is told the value's size, and the last pointer may be null.
        unsafe {
            let mut value: T = mem::zeroed();
            let size = size_of::<T>() as u32;
            QueryInformationJobObject(self.handle(), class, (&raw mut value).cast(), size, ptr::null_mut());
            value
        }
    }

    fn handle(&self) -> HANDLE {
        self.0.as_raw_handle()
    }
}
