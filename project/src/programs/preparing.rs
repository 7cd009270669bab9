//! Turns the description of a program into the files and settings of a version, for each of its platforms.

use super::contents::Contents;
use super::environment::Recipe;
use super::formats::Role;
use super::given::GivenProgram;
use super::prepared::PreparedProgram;
use super::target::Target;
use super::wrappers::wrapper_file;
use super::{ProgramSpec, Wrapper, libraries, markers, platforms};
use crate::error::Result;
use crate::files::source::NamedFile;
use muster_protocol::files::{ArchiveRole, WrapperKind};

/// The name of the archive that holds a bundle: a folder that is sent whole, usually with the program in it.
const BUNDLE_NAME: &str = "boinc_bundle";

/// Returns the files and settings to send to each platform. It fails if any of the platforms cannot run the program.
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

/// Does all the work that blocks. The quick checks come first for every platform, and the slow steps after them.
fn prepare_files(spec: &ProgramSpec, wrapper_kind: WrapperKind) -> Result<Vec<PreparedProgram>> {
    let given = GivenProgram::read(spec, wrapper_kind)?;
    let recipe = spec.environment.as_deref().map(Recipe::read).transpose()?;
    let mut programs = Vec::new();
    for platform in platforms::choose(&given.program.file.name, &given.program.format, &spec.platforms, &spec.wrapper)?
    {
        programs.push(begin(spec, &given, platform, wrapper_kind)?);
    }
    for prepared in &mut programs {
        add_dependencies(prepared, spec, &given, recipe.as_ref())?;
    }
    if let Some(tree) = &given.contents.bundle {
        let bundle = NamedFile { name: BUNDLE_NAME.into(), source: tree.pack(ArchiveRole::Bundle, None)? };
        programs.iter_mut().for_each(|prepared| prepared.program = bundle.clone());
    }
    Ok(programs)
}

/// Checks that the platform can run the program. Returns its wrapper and the files that its owner gave, to which
/// `add_dependencies` adds the rest.
fn begin(
    spec: &ProgramSpec,
    given: &GivenProgram,
    platform: String,
    wrapper_kind: WrapperKind,
) -> Result<PreparedProgram> {
    let GivenProgram { program, contents, checkpoints } = given;
    let is_wrapped = !matches!(spec.wrapper, Wrapper::None);
    let has_environment = spec.environment.is_some();
    program.check_platform(&platform, is_wrapped, has_environment)?;
    let wrapper = wrapper_file(&spec.wrapper, &platform)?;
    contents.bundle.iter().try_for_each(|tree| tree.check_names(Some(&platform)))?;
    let mut warnings = Vec::from_iter(foreign_programs_warning(contents, &platform));
    if !has_environment {
        warnings.extend(program.interpreter_warning());
    }
    Ok(PreparedProgram {
        platform,
        wrapper,
        wrapper_kind,
        program: program.file.clone(),
        // A program that is a plain file is the first of the files, and is not repeated among the extras.
        extras: contents.files[usize::from(given.is_plain_file())..].to_vec(),
        run: (!given.is_plain_file()).then(|| program.file.name.clone()),
        interpreter: Vec::new(),
        checkpoints: checkpoints.clone(),
        libraries: Vec::new(),
        drivers: Vec::new(),
        glibc: None,
        warnings,
    })
}

/// Adds the conda environment that `recipe` describes, and the shared libraries that neither it nor the hosts supply.
fn add_dependencies(
    prepared: &mut PreparedProgram,
    spec: &ProgramSpec,
    GivenProgram { program, contents, .. }: &GivenProgram,
    recipe: Option<&Recipe>,
) -> Result<()> {
    let environment = recipe.map(|recipe| recipe.build(&prepared.platform, &spec.build_context)).transpose()?;
    let mut supplied = spec.system_libraries.clone();
    if let Some(environment) = &environment {
        supplied.extend(environment.contents.libraries.iter().cloned());
        prepared.interpreter = program.interpreter_in(environment)?;
    }
    let part = platforms::part_for(program.format.binaries(), &prepared.platform);
    let target = Target::of(&prepared.platform).map(|target| part.map_or(target, |part| part.target));
    prepared.add_libraries(libraries::find(contents, &program.file.name, target, &supplied)?, contents)?;
    if let Some(environment) = environment {
        prepared.add_environment(environment, program.is_command && contents.bundle.is_none());
    }
    Ok(())
}

/// Returns a warning if a script comes with compiled programs, and none of them runs on the platform. This is not an
/// error, because the script may use them only as data.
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
