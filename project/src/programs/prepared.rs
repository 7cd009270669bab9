//! Turns the description of a program into the files and settings of a version, for each of its platforms.

use super::contents::Contents;
use super::environment::{BuiltEnvironment, Recipe};
use super::formats::{Format, Role};
use super::libraries::{self, GlibcNeed, Libraries};
use super::program::Program;
use super::target::{System, Target};
use super::{ProgramSpec, Wrapper, bundle, markers, platforms};
use crate::error::ProjectError::Invalid;
use crate::error::{Result, bail, ensure};
use crate::files::archive::Tree;
use crate::files::source::{FileSource, NamedFile, check_distinct_file_names};
use muster_protocol::files::{ArchiveRole, Package, SignedFile, WrapperKind};
use muster_protocol::names::check_input_name;
use std::path::Path;

const WRAPPER_NAME: &str = "wrapper";
const BUNDLE_NAME: &str = "boinc_bundle";
const LIBRARIES_NAME: &str = "boinc_libraries";
const ENVIRONMENT_NAME: &str = "boinc_environment";

/// All that one platform's hosts are sent for a program. Archives are temporary files, which last as long as this.
#[derive(Clone, Debug)]
pub struct PreparedProgram {
    pub platform: String,
    pub wrapper: Option<NamedFile>,
    pub wrapper_kind: WrapperKind,
    /// The program, or the archive that holds it.
    pub program: NamedFile,
    /// The other files that were given, and then the libraries and archives that come along.
    pub extras: Vec<NamedFile>,
    /// If `program` is an archive, the path of the program in it.
    pub run: Option<String>,
    /// The command of the environment that runs the program, and its options.
    pub interpreter: Vec<String>,
    pub checkpoints: Vec<String>,
    /// The names of the shared libraries that were found on this computer and come along.
    pub libraries: Vec<String>,
    /// The libraries of GPU drivers, without which the program does not start.
    pub drivers: Vec<String>,
    pub glibc: Option<GlibcNeed>,
    pub warnings: Vec<String>,
}

/// Returns what to send to each platform. It fails unless the program suits them all.
pub async fn prepare(spec: ProgramSpec) -> Result<Vec<PreparedProgram>> {
    let wrapper_kind = match &spec.wrapper {
        Wrapper::Boinc(path) => markers::boinc_wrapper_kind(path).await?,
        _ => WrapperKind::Muster,
    };
    let mut programs = tokio::task::spawn_blocking(move || prepare_files(&spec, wrapper_kind)).await??;
    for prepared in programs.iter_mut().filter(|prepared| prepared.wrapper.is_none()) {
        let NamedFile { name, source } = &prepared.program;
        if !markers::uses_boinc_api(source).await? {
            prepared.warnings.push(format!("{name} {}; if so, add it again with --wrap", markers::NO_API_WARNING));
        }
    }
    Ok(programs)
}

impl PreparedProgram {
    /// Returns all files, in the order of [`Package::files`].
    pub fn files(&self) -> impl Iterator<Item = &NamedFile> {
        self.wrapper.iter().chain([&self.program]).chain(&self.extras)
    }

    /// Describes the version. `signed` has an item for each of [`PreparedProgram::files`].
    pub fn package(&self, mut signed: Vec<SignedFile>) -> Package {
        let executable = |file: SignedFile| SignedFile { executable: file.file.archive.is_none(), ..file };
        let wrapper = self.wrapper.as_ref().map(|_| executable(signed.remove(0)));
        let has_muster_wrapper = wrapper.is_some() && self.wrapper_kind == WrapperKind::Muster;
        Package {
            wrapper,
            wrapper_kind: self.wrapper_kind,
            wrapper_revision: if has_muster_wrapper { WrapperKind::REVISION } else { 0 },
            run: self.run.clone(),
            interpreter: self.interpreter.clone(),
            checkpoints: self.checkpoints.clone(),
            min_glibc: self.glibc.as_ref().map(|need| need.version),
            ..Package::new(executable(signed.remove(0)), signed)
        }
    }

    /// Only muster's wrapper unpacks archives, and only Linux finds libraries outside the program's folder. Without that
    /// wrapper, the client has the loader search the task's folder.
    fn add_libraries(&mut self, found: Libraries, contents: &Contents) -> Result<()> {
        let has_muster_wrapper = self.wrapper.is_some() && self.wrapper_kind == WrapperKind::Muster;
        let is_archived = has_muster_wrapper && System::of(&self.platform) == Some(System::Linux);
        let mut tree = Tree::default();
        for (name, path) in found.taken {
            if is_archived {
                tree.add_file(&name, &path);
            } else if contents.resolve(&name).is_none() {
                check_input_name(&name).map_err(Invalid)?;
                self.extras.push(NamedFile { name: name.clone(), source: FileSource::Path(path) });
            } else {
                continue;
            }
            self.libraries.push(name);
        }
        check_distinct_file_names([&self.program].into_iter().chain(&self.extras).map(|file| file.name.as_str()))?;
        if is_archived && !self.libraries.is_empty() {
            let source = tree.pack(ArchiveRole::Libraries, None)?;
            self.extras.push(NamedFile { name: LIBRARIES_NAME.into(), source });
        }
        self.drivers = Vec::from_iter(found.drivers);
        self.glibc = found.glibc;
        Ok(())
    }

    /// If the program is a command of the environment and has no bundle, the environment is the main file.
    fn add_environment(&mut self, BuiltEnvironment { source, contents }: BuiltEnvironment, is_main_file: bool) {
        let archive = NamedFile { name: ENVIRONMENT_NAME.into(), source };
        if is_main_file {
            self.program = archive;
        } else {
            self.extras.push(archive);
        }
        let newest = self.glibc.as_ref().map(|need| need.version);
        if let Some(version) = contents.min_glibc.filter(|&version| Some(version) > newest) {
            self.glibc = Some(GlibcNeed { version, file: "the environment".into() });
        }
        self.warnings.extend(contents.warnings);
    }
}

/// Does all the work that blocks.
fn prepare_files(spec: &ProgramSpec, wrapper_kind: WrapperKind) -> Result<Vec<PreparedProgram>> {
    check_options(spec)?;
    let (program, contents) = read_files(spec, wrapper_kind)?;
    let checkpoints = checked_checkpoints(spec, &contents)?;
    let recipe = spec.environment.as_deref().map(Recipe::read).transpose()?;
    let has_environment = recipe.is_some();
    let is_wrapped = !matches!(spec.wrapper, Wrapper::None);

    // Every platform is checked before anything is packed.
    let mut wrappers = Vec::new();
    for platform in platforms::choose(&program.file.name, &program.format, &spec.platforms, &spec.wrapper)? {
        program.check_platform(&platform, is_wrapped, has_environment)?;
        let wrapper = wrapper_file(&spec.wrapper, &platform)?;
        contents.bundle.iter().try_for_each(|tree| tree.check_names(Some(&platform)))?;
        wrappers.push((platform, wrapper));
    }
    let mut checked = Vec::new();
    for (platform, wrapper) in wrappers {
        let mut supplied = spec.system_libraries.clone();
        let mut interpreter = Vec::new();
        let environment = recipe.as_ref().map(|recipe| recipe.build(&platform, &spec.build_context)).transpose()?;
        if let Some(environment) = &environment {
            supplied.extend(environment.contents.libraries.iter().cloned());
            interpreter = program.interpreter_in(environment)?;
        }
        let part = platforms::part_for(program.format.binaries(), &platform);
        let target = Target::of(&platform).map(|target| part.map_or(target, |part| part.target));
        let found = libraries::find(&contents, &program.file.name, target, &supplied)?;
        let mut warnings = Vec::from_iter(foreign_programs_warning(&contents, &platform));
        if !has_environment {
            warnings.extend(program.interpreter_warning());
        }
        if let Some(missing) = found.describe_missing() {
            bail!(Invalid, "{missing}");
        }
        checked.push((platform, wrapper, found, warnings, environment, interpreter));
    }

    let (main_file, extras) = match &contents.bundle {
        Some(tree) => {
            let source = tree.pack(ArchiveRole::Bundle, None)?;
            (NamedFile { name: BUNDLE_NAME.into(), source }, &contents.files[..])
        }
        None if program.is_command => (program.file.clone(), &contents.files[..]),
        None => (program.file.clone(), &contents.files[1..]),
    };
    let mut programs = Vec::new();
    for (platform, wrapper, found, warnings, environment, interpreter) in checked {
        let mut prepared = PreparedProgram {
            platform,
            wrapper,
            wrapper_kind,
            program: main_file.clone(),
            extras: extras.to_vec(),
            run: (contents.bundle.is_some() || program.is_command).then(|| program.file.name.clone()),
            interpreter,
            checkpoints: checkpoints.clone(),
            libraries: Vec::new(),
            drivers: Vec::new(),
            glibc: None,
            warnings,
        };
        prepared.add_libraries(found, &contents)?;
        if let Some(environment) = environment {
            prepared.add_environment(environment, program.is_command && contents.bundle.is_none());
        }
        programs.push(prepared);
    }
    Ok(programs)
}

fn check_options(spec: &ProgramSpec) -> Result<()> {
    let uses = [("--bundle", spec.bundle.is_some()), ("--env", spec.environment.is_some())];
    let mut uses = uses.into_iter().chain([("--checkpoint", !spec.checkpoints.is_empty())]);
    match (uses.find(|(_, is_used)| *is_used), &spec.wrapper) {
        (Some((flag, _)), Wrapper::None) => bail!(Invalid, "{flag} needs muster's wrapper; add --wrap"),
        (Some((flag, _)), Wrapper::Boinc(_)) => bail!(Invalid, "{flag} needs muster's wrapper; leave out --wrapper"),
        _ => Ok(()),
    }
}

/// Reads the program and all that is given with it, and checks their names.
fn read_files(spec: &ProgramSpec, wrapper_kind: WrapperKind) -> Result<(Program, Contents)> {
    let mut files = spec.files.clone();
    if let (None, Some(NamedFile { source: FileSource::Path(path), .. })) = (&spec.bundle, files.first()) {
        ensure!(!path.is_dir(), Invalid, "{0} is a folder; send it with --bundle {0} --run PROGRAM", path.display());
    }
    files.iter().try_for_each(|file| file.check("file"))?;
    let tree = spec.bundle.as_deref().map(Tree::read).transpose()?;
    if let Some(command) = spec.command(tree.as_ref()) {
        return Ok((Program::command(command), Contents::read(files, tree)?));
    }
    let Some((folder, tree)) = spec.bundle.as_ref().zip(tree) else {
        let first = files.first_mut().ok_or_else(|| Invalid("name the program".into()))?;
        let mut program = Program::read(first.clone())?;
        program.file.name = program.runnable_name();
        first.name.clone_from(&program.file.name);
        if wrapper_kind != WrapperKind::Muster {
            let source = FileSource::Embedded(wrapper_kind.job_xml(&program.file.name).into());
            files.push(NamedFile { name: WrapperKind::JOB_FILE.into(), source });
        }
        return Ok((program, Contents::read(files, None)?));
    };

    let program = Program::read(bundle::find_program(folder, &tree, spec.run.as_deref())?)?;
    let name = &program.file.name;
    let path = folder.join(name);
    let runnable_name = program.runnable_name();
    ensure!(runnable_name == *name, Invalid, "Windows cannot run {}; rename it to {runnable_name}", path.display());
    ensure!(
        !program.needs_permission(spec.environment.is_some()) || program.file.source.is_executable(),
        Invalid,
        "{} is not executable; if it is the program, use chmod +x, or --env for a script in Python or R. As for the \
         bundle, {}",
        path.display(),
        bundle::candidates(&tree, name)
    );
    Ok((program, Contents::read(files, Some(tree))?))
}

/// Returns the checkpoints' names, once they and the files are known to fit into one folder.
fn checked_checkpoints(spec: &ProgramSpec, contents: &Contents) -> Result<Vec<String>> {
    let plain = spec.checkpoints.iter().map(|name| name.trim_start_matches("./").trim_end_matches('/').to_owned());
    let checkpoints = crate::distinct(plain);
    for name in &checkpoints {
        check_input_name(name).map_err(|reason| Invalid(format!("in --checkpoint, {reason}")))?;
    }
    let names = || contents.files.iter().map(|file| &file.name).chain(&checkpoints).map(String::as_str);
    check_distinct_file_names(names())?;
    contents.bundle.iter().try_for_each(|tree| bundle::check_no_collision(tree, names()))?;
    Ok(checkpoints)
}

fn wrapper_file(wrapper: &Wrapper, platform: &str) -> Result<Option<NamedFile>> {
    let source = match wrapper {
        Wrapper::None => return Ok(None),
        Wrapper::Muster(wrapper_for) => FileSource::Embedded(platforms::find_wrapper(*wrapper_for, platform)?),
        Wrapper::Boinc(path) => {
            check_boinc_wrapper(path, platform)?;
            FileSource::Path(path.clone())
        }
    };
    Ok(Some(NamedFile { name: WRAPPER_NAME.into(), source }))
}

fn check_boinc_wrapper(path: &Path, platform: &str) -> Result<()> {
    let Format::Compiled(parts) = Format::of_path(path, WRAPPER_NAME)? else { return Ok(()) };
    ensure!(
        platforms::part_for(&parts, platform).is_some(),
        Invalid,
        "{} is built for {}; give --wrapper BOINC's wrapper for {platform}",
        path.display(),
        platforms::targets_text(&parts)
    );
    Ok(())
}

/// Returns a warning if a script comes with compiled programs, and none of them runs on the platform. They may be data.
fn foreign_programs_warning(contents: &Contents, platform: &str) -> Option<String> {
    let mut programs = contents.binaries.iter().filter(|given| given.binary.role == Role::Program);
    let first = programs.clone().next()?;
    programs.all(|given| !platforms::runs_on(&given.binary, platform)).then(|| {
        format!(
            "{} is built for {}, so the script cannot run it on {platform}; check --platform",
            first.name, first.binary.target
        )
    })
}
