//! Reads the files that a program's owner gives, and checks what does not depend on the platform.

use super::contents::Contents;
use super::program::Program;
use super::{ProgramSpec, Wrapper, bundle};
use crate::error::ProjectError::Invalid;
use crate::error::{Result, bail, ensure};
use crate::files::archive::Tree;
use crate::files::source::{FileSource, NamedFile, check_distinct_file_names};
use muster_protocol::files::WrapperKind;
use muster_protocol::names::check_input_name;

/// The program and the other files that its owner gave, after the checks that apply to every platform.
pub(super) struct GivenProgram {
    pub(super) program: Program,
    pub(super) contents: Contents,
    pub(super) checkpoints: Vec<String>,
}

impl GivenProgram {
    pub(super) fn read(spec: &ProgramSpec, wrapper_kind: WrapperKind) -> Result<GivenProgram> {
        check_options(spec)?;
        let (program, contents) = read_files(spec, wrapper_kind)?;
        let checkpoints = checked_checkpoints(spec, &contents)?;
        Ok(GivenProgram { program, contents, checkpoints })
    }

    /// Whether the program is neither in a bundle nor a command of the environment. It is then the first of
    /// `contents.files`.
    pub(super) fn is_plain_file(&self) -> bool {
        self.contents.bundle.is_none() && !self.program.is_command
    }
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
    for file in &files {
        if let FileSource::Path(path) = &file.source {
            ensure!(
                !path.is_dir(),
                Invalid,
                "{} is a folder; put it in one folder with the program, and send that with --bundle DIR --run PROGRAM",
                path.display()
            );
        }
    }
    files.iter().try_for_each(|file| file.check("file"))?;
    let tree = spec.bundle.as_deref().map(Tree::read_given).transpose()?;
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

/// Returns the checkpoints' names, after checking that no checkpoints or files collide in a task's folder.
fn checked_checkpoints(spec: &ProgramSpec, contents: &Contents) -> Result<Vec<String>> {
    let plain = spec.checkpoints.iter().map(|name| name.trim_start_matches("./").trim_end_matches('/').to_owned());
    let checkpoints = crate::distinct(plain);
    for name in &checkpoints {
        check_input_name(name).map_err(|reason| Invalid(format!("in --checkpoint, {reason}")))?;
    }
    let names = contents.files.iter().map(|file| &file.name).chain(&checkpoints).map(String::as_str);
    check_distinct_file_names(names)?;
    if let Some(tree) = &contents.bundle {
        bundle::check_no_collision(tree, contents.files.iter().map(|file| file.name.as_str()), "rename one")?;
        let advice = "if that is a checkpoint from your own run, delete it or list it in the bundle's .musterignore";
        bundle::check_no_collision(tree, checkpoints.iter().map(String::as_str), advice)?;
    }
    Ok(checkpoints)
}
