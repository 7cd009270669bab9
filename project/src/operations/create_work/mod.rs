//! Makes jobs from BOINC's templates, for `create-work` and the remote submission RPCs.

mod commit;
mod prepare;
mod request;

pub use commit::{MAX_JOBS_PER_TRANSACTION, batch_closed_error};
pub use request::{CreatedJob, CreatedWork, InvalidJob, JobRequest, RemoteSubmitInfo, WorkRequest};

use crate::Project;
use crate::error::ProjectError::{Conflict, Invalid};
use crate::error::{ProjectError, Result};
use crate::operations::templates::InputResolver;
use muster_db::Submitter;
use prepare::{JobChecker, PreparedJob};
use std::collections::HashSet;

/// Creates the request's jobs, checking all of them before storing any. `locate` words the error for an invalid
/// job, since only the caller knows where the job came from.
pub async fn create_work(
    project: &Project,
    submitter: &Submitter,
    request: &WorkRequest,
    locate: impl Fn(InvalidJob) -> ProjectError,
) -> Result<CreatedWork> {
    let app = project.app(&request.app).await?;
    let mut checker = JobChecker::new(project, submitter, request.remote.as_ref().map(|remote| remote.user), &app);
    let mut skipped = Vec::new();
    let mut refuse = |index, error| {
        if !request.skip_invalid {
            return Err(locate(InvalidJob { index, error }));
        }
        skipped.push(InvalidJob { index, error });
        Ok(())
    };

    let taken = taken_names(project, request).await?;
    let mut names = HashSet::new();
    let mut checked = Vec::new();
    for (index, job) in request.jobs.iter().enumerate() {
        let name = &job.name;
        checker.look_up_target(job).await?;
        match checker.check(index, job) {
            Err(error) => refuse(index, error)?,
            Ok(prepared) if job.broadcast => checked.push(prepared),
            Ok(_) if taken.contains(name) => refuse(index, name_taken_error(name))?,
            Ok(_) if !names.insert(name) => {
                refuse(index, Invalid(format!("two tasks are called {name:?}; rename one")))?
            }
            Ok(prepared) => checked.push(prepared),
        }
    }

    let required = Vec::from_iter(checked.iter().flat_map(|job| job.request.template_inputs().staged()));
    let resolver = InputResolver::resolve(project, &required).await?;
    let mut jobs = Vec::with_capacity(checked.len());
    for job in checked {
        match job.request.template_inputs().downloads(&resolver) {
            Ok(inputs) => jobs.push(PreparedJob { inputs, ..job }),
            Err(error) => refuse(job.index, error)?,
        }
    }

    let remote_batch = request.remote.as_ref().map(|remote| &remote.batch);
    let created = commit::store_jobs(project, submitter, &app, remote_batch, &jobs, &resolver).await?;
    let mut warnings = Vec::from_iter(checker.warnings);
    warnings.extend(resolver.remove_originals(jobs.iter().flat_map(|job| job.request.template_inputs().staged())));
    Ok(CreatedWork { jobs: created, skipped, warnings })
}

async fn taken_names(project: &Project, request: &WorkRequest) -> Result<HashSet<String>> {
    // A database may reject a query for a name that contains a NUL.
    let names = request.jobs.iter().map(|job| job.name.as_str()).filter(|name| !name.contains('\0'));
    let mut session = project.database.read().await?;
    let mut taken = HashSet::new();
    for names in Vec::from_iter(names).chunks(crate::transactions::JOBS_PER_COMMIT) {
        taken.extend(session.job_names_among(names).await?);
    }
    Ok(taken)
}

fn name_taken_error(name: &str) -> ProjectError {
    Conflict(format!("there is a task called {name:?} already; choose another name"))
}
