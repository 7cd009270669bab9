//! The line with which Linux's `/proc` describes a process or a thread. The wrapper and `muster try` both read it.

pub struct ProcStat {
    pub state: char,
    pub parent: i32,
    /// This includes the CPU time of the descendants that have ended and been waited for.
    pub cpu_ticks: u64,
    pub resident_pages: u64,
}

impl ProcStat {
    pub fn parse(line: &[u8]) -> Option<ProcStat> {
        let line = String::from_utf8_lossy(line);
        // The second field is the name, which may itself hold spaces and brackets.
        let fields = Vec::from_iter(line.rsplit_once(')')?.1.split_whitespace());
        // Fields are numbered as in proc(5).
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        Some(ProcStat {
            state: fields.first()?.chars().next()?,
            parent: number(4)?.try_into().ok()?,
            cpu_ticks: number(14)? + number(15)? + number(16)? + number(17)?,
            resident_pages: number(24)?,
        })
    }
}
