//! Signs a version's files with the project's key, or reads signatures made on the machine that keeps the key.

use crate::Project;
use crate::error::ProjectError::Invalid;
use crate::error::{Context, ProjectError, Result, ensure};
use crate::files::hash_file;
use crate::files::source::{FileSource, NamedFile};
use crate::programs::PreparedProgram;
use futures::TryStreamExt;
use muster_config::read_small_text;
use muster_protocol::files::SignedFile;
use muster_protocol::signing::{PrivateKey, PublicKey};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use tokio::io::AsyncWriteExt;

/// Writes `FILE.sig` for each file, and returns the signatures' paths.
pub async fn sign_offline(key: &Path, files: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let text = read_small_text(key).with_context(|| format!("cannot read the key {}", key.display()))?;
    let advice = "give the project's keys/code_sign_private";
    let key = PrivateKey::parse(&text)
        .map_err(|error| Invalid(format!("{} is not a private key: {error}; {advice}", key.display())))?;
    let mut written = Vec::new();
    for file in files {
        let path = file.with_added_extension("sig");
        let no_name = "";
        let md5 = hash_file(no_name, &FileSource::Path(file.clone())).await?.md5;
        fs::write(&path, key.sign(&md5)?).with_context(|| format!("cannot write {}", path.display()))?;
        written.push(path);
    }
    Ok(written)
}

/// Signs files that all lie on this computer.
pub(super) async fn sign_files(project: &Project, files: &[NamedFile]) -> Result<Vec<SignedFile>> {
    let mut signer = Signer::new(project)?;
    let mut signed = Vec::new();
    for file in files {
        signed.push(signer.sign(file, None).await?);
    }
    signer.finish().map(|()| signed)
}

/// Signs each program's files. If they must be signed elsewhere, those that muster supplies are written beside the
/// program.
pub(super) async fn sign_programs(project: &Project, programs: &[PreparedProgram]) -> Result<Vec<Vec<SignedFile>>> {
    let mut signer = Signer::new(project)?;
    let mut all = Vec::new();
    for prepared in programs {
        let program = copy_prefix(&prepared.program)?;
        let mut signed = Vec::new();
        for file in prepared.files() {
            let is_given = matches!(file.source, FileSource::Path(_)) && !prepared.libraries.contains(&file.name);
            let is_platforms_own = programs.len() > 1 && file.name != prepared.program.name;
            let platform = if is_platforms_own { format!(".{}", prepared.platform) } else { String::new() };
            let copy = (!is_given).then(|| format!("{program}{platform}.{}", file.name.replace('/', "_")));
            signed.push(signer.sign(file, copy).await?);
        }
        all.push(signed);
    }
    signer.finish().map(|()| all)
}

/// Returns the path from which the paths of a program's supplied files are made. Those of a bundle lie outside it.
fn copy_prefix(program: &NamedFile) -> Result<String> {
    let origin = PathBuf::from(program.source.origin().unwrap_or_else(|| program.name.clone()));
    let path = if origin.file_name().is_some() { origin.components().collect() } else { origin.canonicalize()? };
    Ok(path.display().to_string())
}

struct Signer {
    /// `None` if the key is kept on another machine.
    key: Option<PrivateKey>,
    public: PublicKey,
    /// The paths of the files that are yet to be signed there.
    unsigned: BTreeSet<String>,
}

impl Signer {
    fn new(project: &Project) -> Result<Signer> {
        let public = PublicKey::parse(&project.keys.code_sign_text)?;
        Ok(Signer { key: project.keys.code_signer()?, public, unsigned: BTreeSet::new() })
    }

    /// `copy` is where a file that muster supplies is written to be signed. The result is of use only if
    /// [`Signer::finish`] succeeds.
    async fn sign(&mut self, file: &NamedFile, copy: Option<String>) -> Result<SignedFile> {
        let download = hash_file(&file.name, &file.source).await?;
        let path = copy.clone().or_else(|| file.source.origin()).unwrap_or_default();
        let signature = match &self.key {
            Some(key) => Some(key.sign(&download.md5)?),
            None => read_small_text(format!("{path}.sig")).ok().filter(|text| self.public.verify(text, &download.md5)),
        };
        if signature.is_none() && !self.unsigned.contains(&path) {
            if copy.is_some() {
                write_copy(&file.source, &path).await.with_context(|| format!("cannot write {path}"))?;
            }
            self.unsigned.insert(path);
        }
        let executable = file.source.is_executable();
        Ok(SignedFile { file: download, signature: signature.unwrap_or_default(), executable })
    }

    fn finish(self) -> Result<()> {
        let paths = shlex::try_join(self.unsigned.iter().map(String::as_str)).map_err(ProjectError::internal)?;
        ensure!(
            self.unsigned.is_empty(),
            Invalid,
            "keys/code_sign_private is not here, and some files have no .sig that matches them and this project; where \
             the key is, run `muster sign --key code_sign_private {paths}`, put each .sig beside its file, and add the \
             version again"
        );
        Ok(())
    }
}

async fn write_copy(source: &FileSource, path: &str) -> Result<()> {
    let mut pieces = source.open_stream().await?;
    let mut copy = tokio::fs::File::create(path).await?;
    while let Some(piece) = pieces.try_next().await? {
        copy.write_all(&piece).await?;
    }
    Ok(copy.flush().await?)
}
