//! The demo's app: an ordinary program that knows nothing of BOINC.

use std::process::ExitCode;

fn main() -> ExitCode {
    match muster_primes::answer(&std::env::args().skip(1).collect::<Vec<_>>()) {
        Ok(count) => {
            println!("{count}");
            ExitCode::SUCCESS
        }
        Err(usage) => {
            eprintln!("{usage}");
            ExitCode::FAILURE
        }
    }
}
