//! Signs a version's files with the project's key, or takes signatures that were made where the key is kept.

use super::{NamedFile, Source};
use crate::{Hasher, Project};
use anyhow::{Context, Result, anyhow, ensure};
use muster_config::read_small_text;
use muster_protocol::signing::{PrivateKey, PublicKey};
use std::fs;
use std::path::{Path, PathBuf};

/// Writes `FILE.sig` for each, and returns those paths.
pub async fn sign_offline(key: &Path, files: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let text = read_small_text(key).with_context(|| format!("cannot read the key {}", key.display()))?;
    let advice = "give the project's keys/code_sign_private";
    let key =
        PrivateKey::parse(&text).map_err(|why| anyhow!("{} is no private key: {why}; {advice}", key.display()))?;
    let mut written = Vec::new();
    for file in files {
        let path = file.with_added_extension("sig");
        let signature = key.sign(&md5_of(&Source::Path(file.clone())).await?)?;
        fs::write(&path, signature).with_context(|| format!("cannot write {}", path.display()))?;
        written.push(path);
    }
    Ok(written)
}

/// Each file's MD5 and signature. A file that muster supplies is put beside the program if it must be signed elsewhere.
pub(super) async fn signatures(
    project: &Project,
    program: &NamedFile,
    files: &[&NamedFile],
) -> Result<Vec<(String, String)>> {
    let (signer, public) = (project.keys.code_signer()?, PublicKey::parse(&project.keys.code_sign_text)?);
    let (mut signed, mut unsigned) = (Vec::new(), Vec::new());
    for file in files {
        let beside_program = || format!("{}.{}", program.source.origin().unwrap_or(program.name.clone()), file.name);
        let (path, md5) = (file.source.origin().unwrap_or_else(beside_program), md5_of(&file.source).await?);
        let signature = match &signer {
            Some(signer) => Some(signer.sign(&md5)?),
            None => read_small_text(format!("{path}.sig")).ok().filter(|it| public.accepts(it, &md5)),
        };
        match signature {
            Some(signature) => signed.push((md5, signature)),
            None => {
                if let Source::Embedded(bytes) = &file.source {
                    fs::write(&path, bytes).with_context(|| format!("cannot write {path}"))?;
                }
                unsigned.push(shlex::try_quote(&path)?.into_owned());
            }
        }
    }
    ensure!(
        unsigned.is_empty(),
        "keys/code_sign_private is not here, and some files have no .sig that fits them and this project; where the key \
         is, run `muster sign --key code_sign_private {}`, put each .sig beside its file, and add the version again",
        unsigned.join(" ")
    );
    Ok(signed)
}

async fn md5_of(source: &Source) -> Result<String> {
    Ok(Hasher::of(source.pieces().await?).await?.describe("").md5)
}
