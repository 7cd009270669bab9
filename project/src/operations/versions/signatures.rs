//! Signs a version's files with the project's key, or reads signatures made on the machine that keeps the key.

use crate::Project;
use crate::error::ProjectError::Invalid;
use crate::error::{Context, ProjectError, Result, ensure};
use crate::files::hash_file;
use crate::files::source::{FileSource, NamedFile};
use muster_config::read_small_text;
use muster_protocol::files::SignedFile;
use muster_protocol::signing::{PrivateKey, PublicKey};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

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

/// Signs the files, the first of which is the program. If they must be signed elsewhere, any file that muster supplies
/// is written beside the program.
pub(super) async fn sign_files(project: &Project, files: &[&NamedFile]) -> Result<Vec<SignedFile>> {
    let signer = project.keys.code_signer()?;
    let public = PublicKey::parse(&project.keys.code_sign_text)?;
    let mut signed = Vec::new();
    let mut unsigned = Vec::new();
    for (index, file) in files.iter().enumerate() {
        // A file's origin is the path that it was read from. A file that muster supplies has none.
        let beside_program = || format!("{}.{}", files[0].source.origin().unwrap_or(files[0].name.clone()), file.name);
        let path = file.source.origin().unwrap_or_else(beside_program);
        let download = hash_file(&file.name, &file.source).await?;
        let signature = match &signer {
            Some(signer) => Some(signer.sign(&download.md5)?),
            None => {
                read_small_text(format!("{path}.sig")).ok().filter(|signature| public.verify(signature, &download.md5))
            }
        };
        let executable = index == 0 || is_executable(&file.source);
        match signature {
            Some(signature) => signed.push(SignedFile { file: download, signature, executable }),
            None => {
                if let FileSource::Embedded(bytes) = &file.source {
                    fs::write(&path, bytes).with_context(|| format!("cannot write {path}"))?;
                }
                unsigned.push(shlex::try_quote(&path).map_err(ProjectError::internal)?.into_owned());
            }
        }
    }
    ensure!(
        unsigned.is_empty(),
        Invalid,
        "keys/code_sign_private is not here, and some files have no .sig that matches them and this project; where the key \
         is, run `muster sign --key code_sign_private {}`, put each .sig beside its file, and add the version again",
        unsigned.join(" ")
    );
    Ok(signed)
}

fn is_executable(source: &FileSource) -> bool {
    matches!(source, FileSource::Path(path) if path.metadata().is_ok_and(|file| file.permissions().mode() & 0o100 != 0))
}
