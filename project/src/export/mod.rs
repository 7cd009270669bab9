//! The statistics export, in the format of BOINC's `db_dump`. It is read from one snapshot and never held in memory.

mod publish;
mod records;
mod stamp;
mod table_writer;

pub use stamp::is_due;

use crate::Project;
use crate::error::{Context, ProjectError, Result, ensure};
use crate::observer::{WorkerCounts, WorkerObserver};
use muster_config::{Compression, DUMP_FILE, Diagnostics, DumpFile, DumpOrder, DumpSpec, DumpTable};
use muster_db::{CreditHolder, Session};
use muster_protocol::xml::RecordWriter;
use publish::ExportDraft;
use records::RecordFormatter;
use stamp::Stamp;
use std::path::{Path, PathBuf};
use std::time::Instant;
use table_writer::TableWriter;
use tokio_util::sync::CancellationToken;

const SUMMARY_FILE: &str = "tables.xml";
const SPEC_COPY_FILE: &str = "db_dump.xml";
const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n";

#[derive(Clone, Default, PartialEq)]
pub struct DumpOptions {
    /// The dump spec. The default is the project's own file, or else the built-in spec.
    pub spec: Option<PathBuf>,
    pub folder: Option<PathBuf>,
}

pub async fn dump(
    project: &Project,
    options: &DumpOptions,
    dry_run: bool,
    observer: &dyn WorkerObserver,
    stop: &CancellationToken,
) -> Result<WorkerCounts> {
    let spec = load_spec(project, options, observer)?;
    let folder = options.folder.clone().unwrap_or_else(|| project.stats_folder());
    let write_error = || format!("cannot write the export in {}", folder.display());
    let draft = if dry_run { None } else { Some(ExportDraft::begin(&folder, stop).await.with_context(write_error)?) };
    let mut session = project.database.snapshot().await?;
    let config = project.config();
    let started = Instant::now();
    let stamp = Stamp::next(project, &mut session, &config.export).await?;
    let is_served = !dry_run && options.folder.is_none();
    let stamp = is_served.then_some(stamp);
    let totals = session.export_totals().await?;
    let apps = session.apps().await?;
    let records = RecordFormatter { options: config.export, apps: &apps, now: crate::now() };
    let folder_of_draft = draft.as_ref().map(ExportDraft::folder);
    let mut export =
        Export { session, records, escape_bytes: spec.escape_bytes, folder: folder_of_draft, observer, stop };

    let rows = |file: &DumpFile| match file.table {
        DumpTable::Users => totals.users,
        DumpTable::Teams => totals.teams,
        DumpTable::Hosts => totals.hosts,
        DumpTable::DeletedUsers => totals.erased_users,
        DumpTable::DeletedHosts => totals.erased_hosts,
    };
    observer.add_expected(spec.files.iter().map(rows).sum());
    let mut counts = WorkerCounts::new();
    for file in &spec.files {
        let (root, count) = export.write_table(file).await.with_context(write_error)?;
        counts.insert(root, count);
    }
    if config.export.credit_by_app {
        export.write_app_credit(CreditHolder::User).await.with_context(write_error)?;
        export.write_app_credit(CreditHolder::Team).await.with_context(write_error)?;
    }
    let summary = DECLARATION.to_owned() + &records.summary(&mut RecordWriter::new(spec.escape_bytes), &totals).take();
    drop(export);
    // An early export replaces one with data that a volunteer has withdrawn, so the old one is not archived.
    let is_early = stamp.as_ref().is_some_and(Stamp::is_early);
    let archive = if is_early { None } else { spec.archive_folder.as_ref().map(|name| project.folder.join(name)) };
    if let Some(draft) = draft {
        let texts = [(SPEC_COPY_FILE, spec.text.as_str()), (SUMMARY_FILE, summary.as_str())];
        draft.publish(&texts, &spec, archive.as_deref()).with_context(write_error)?;
    }
    if let Some(stamp) = stamp {
        stamp.store(project, started.elapsed()).with_context(write_error)?;
    }
    Ok(counts)
}

fn load_spec(project: &Project, options: &DumpOptions, observer: &dyn WorkerObserver) -> Result<DumpSpec> {
    let project_spec = Some(project.folder.join(DUMP_FILE)).filter(|path| path.symlink_metadata().is_ok());
    let Some(path) = options.spec.clone().or(project_spec) else {
        return DumpSpec::read(DumpSpec::DEFAULT_XML, &mut Diagnostics::new(String::new()))
            .context("the built-in dump spec is invalid");
    };
    let (spec, warnings) = muster_config::load(&path, DumpSpec::read)?;
    warnings.iter().for_each(|warning| observer.warn(format_args!("{warning}")));
    Ok(spec)
}

struct Export<'a> {
    session: Session,
    records: RecordFormatter<'a>,
    escape_bytes: bool,
    /// The folder to write into, or `None` in a dry run.
    folder: Option<&'a Path>,
    observer: &'a dyn WorkerObserver,
    stop: &'a CancellationToken,
}

impl Export<'_> {
    /// Writes one table. Returns the name of its root element and its number of records.
    async fn write_table(&mut self, file: &DumpFile) -> Result<(&'static str, u64)> {
        let root = match file.table {
            DumpTable::Users => "users",
            DumpTable::Teams => "teams",
            DumpTable::Hosts => "hosts",
            DumpTable::DeletedUsers => "users_deleted",
            DumpTable::DeletedHosts => "hosts_deleted",
        };
        let mut writer = TableWriter::new(self.folder, file, DECLARATION, root);
        let mut xml = RecordWriter::new(self.escape_bytes);
        let session = &mut self.session;
        let records = self.records;
        let &DumpFile { order, detail, .. } = file;
        let mut put = |xml: &mut RecordWriter, starts_record: bool| {
            ensure!(!self.stop.is_cancelled(), Internal, "it was interrupted");
            self.observer.advance(starts_record.into());
            Ok(writer.write(&xml.take(), starts_record)?)
        };
        match file.table {
            DumpTable::Users => session.each_user(order, |user| put(records.user(&mut xml, &user), true)).await?,
            DumpTable::Hosts => {
                session.each_host(order, |host| put(records.host(&mut xml, &host, detail), true)).await?
            }
            DumpTable::Teams => {
                let mut current = None;
                let take = |team: muster_db::TeamListing, founder, member: Option<_>| {
                    if current != Some(team.team.id) {
                        if current.replace(team.team.id).is_some() {
                            put(xml.line("</team>"), false)?;
                        }
                        put(records.team_head(&mut xml, &team, founder), true)?;
                    }
                    member.map_or(Ok(()), |member| put(records.user(&mut xml, &member), false))
                };
                session.each_team(order, detail, take).await?;
                if current.is_some() {
                    put(xml.line("</team>"), false)?;
                }
            }
            DumpTable::DeletedUsers | DumpTable::DeletedHosts => {
                let kind = if file.table == DumpTable::DeletedUsers { CreditHolder::User } else { CreditHolder::Host };
                session.each_erasure(kind, |id, cpid| put(records::deleted(&mut xml, kind, id, &cpid), true)).await?;
            }
        }
        Ok((root, writer.finish()?))
    }

    /// Writes `user_work.gz` or `team_work.gz`: each user's or team's credit for each app.
    async fn write_app_credit(&mut self, holder: CreditHolder) -> Result<()> {
        let kind = holder.name();
        let records = self.records;
        let root = format!("{kind}s");
        let file = DumpFile {
            table: DumpTable::Users,
            name: format!("{kind}_work"),
            order: DumpOrder::Id,
            compression: Compression::Gzip,
            detail: false,
            records_per_file: None,
        };
        let mut writer = TableWriter::new(self.folder, &file, "", &root);
        let mut xml = RecordWriter::default();
        let mut current = None;
        let take = |id, settings: Option<_>, credit| {
            if settings.is_none_or(|settings| records.may_list(&settings)) {
                if current != Some(id) {
                    if current.replace(id).is_some() {
                        xml.line(format_args!("</{kind}>"));
                    }
                    xml.line(format_args!("<{kind}>")).field("id", id);
                }
                writer.write(&records.app_credit(&mut xml, &credit).take(), false)?;
            }
            Ok::<_, ProjectError>(())
        };
        self.session.each_app_credit(holder, take).await?;
        writer.write(&current.map(|_| format!("</{kind}>\n")).unwrap_or_default(), false)?;
        Ok(writer.finish().map(drop)?)
    }
}
