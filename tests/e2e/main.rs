//! End-to-end tests: the real binary, over real HTTP, on both databases.
#![allow(clippy::unwrap_used, unreachable_pub)]

/// Defines the tests `NAME::sqlite` and `NAME::postgres` for each listed function, which takes a backend.
macro_rules! on_both_databases {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn sqlite() {
                super::$name(crate::support::project::Backend::Sqlite);
            }

            #[test]
            fn postgres() {
                super::$name(crate::support::project::Backend::Postgres);
            }
        }
    )*};
}

// Tests start in alphabetical order. The four slowest modules have `a_...` aliases so that they start first, and the
// other tests run alongside them.
#[path = "../simulation/mod.rs"]
mod a_simulation;
#[path = "stock_client.rs"]
mod a_stock_client;
#[path = "faults.rs"]
mod a_string_of_faults;
#[path = "site/browser.rs"]
mod a_web_browser;
mod accounts;
mod addresses;
mod answers;
mod api;
mod architecture;
mod backups;
mod buckets;
mod checking;
mod commands;
mod concurrent_rounds;
mod create_work;
mod credit;
mod daemons;
mod damaged_files;
mod databases;
mod deleting;
mod diverging;
mod downloads;
mod encodings;
mod explaining;
mod export;
mod fair_share;
mod fetching;
mod filters;
mod fuzzing;
mod held_apps;
mod importing;
mod installing;
mod large_projects;
mod life_cycle;
mod limits;
mod load;
mod manual;
mod misbehaving;
mod overload;
mod pausing;
mod privacy;
mod programs;
mod public;
mod purging;
mod remote;
mod requests;
mod rerunning;
mod resources;
mod scheduling;
mod scripts;
mod server_faults;
mod serving;
mod site;
mod snapshots;
mod splitting;
mod staging;
mod storage;
mod study;
mod submit_defaults;
mod submitting;
#[path = "../support/mod.rs"]
mod support;
mod sweeps;
mod syncing;
mod trickles;
mod upgrades;
mod uploads;
mod user_mistakes;
mod validators;
mod worker_failures;
mod wrapper;
