//! Where a file store is: a folder, or a bucket that several servers share.

use anyhow::{Context, Result, bail, ensure};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use url::Url;

const ADDRESS_HINT: &str = "give a folder's path, file:///its/path or s3://BUCKET/PREFIX";
/// The connect and retry timeout. It is short so that, if the store is down, a client is soon told to retry.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The read timeout. It also limits the upload of one part of a file, since the answer comes only after that.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// The location of a file store.
#[derive(Clone)]
pub enum StoreLocation {
    Folder(PathBuf),
    Bucket(Url),
}

impl StoreLocation {
    /// Parses `<storage_url>`. A relative path, and the default `files`, are inside the project folder.
    pub fn parse(url: Option<&str>, project: &Path) -> Result<StoreLocation> {
        let Some(url) = url.filter(|url| url.contains("://")) else {
            return Ok(StoreLocation::Folder(project.join(url.unwrap_or("files"))));
        };
        // The error omits the URL, which may contain a secret.
        let unusable = || format!("the file store's address is unusable; {ADDRESS_HINT}");
        let url = Url::parse(url).with_context(unusable)?;
        match url.scheme() {
            "file" => url.to_file_path().ok().map(StoreLocation::Folder).with_context(unusable),
            "s3" if !url.username().is_empty() || url.password().is_some() => {
                bail!("the file store's address contains a key; put it in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
            }
            "s3" if url.host_str().is_some_and(|bucket| !bucket.is_empty()) => Ok(StoreLocation::Bucket(url)),
            _ => bail!(unusable()),
        }
    }

    pub fn folder(&self) -> Option<&Path> {
        if let StoreLocation::Folder(folder) = self { Some(folder) } else { None }
    }

    pub(super) fn open(&self) -> Result<Arc<dyn ObjectStore>> {
        match self {
            StoreLocation::Folder(folder) => {
                ensure!(
                    folder.is_dir(),
                    "the file store {self} is missing; mount it, or correct <storage_url> in config.xml"
                );
                Ok(Arc::new(LocalFileSystem::new_with_prefix(folder)?.with_fsync(true)))
            }
            StoreLocation::Bucket(url) => {
                open_bucket(url).with_context(|| format!("cannot open the file store {self}"))
            }
        }
    }
}

impl fmt::Display for StoreLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            StoreLocation::Folder(folder) => folder.display().fmt(f),
            StoreLocation::Bucket(url) => f.write_str(url[..url::Position::AfterPath].trim_end_matches('/')),
        }
    }
}

fn open_bucket(url: &Url) -> Result<Arc<dyn ObjectStore>> {
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(url.host_str().unwrap_or_default());
    let mut use_instance_role = false;
    for (name, value) in url.query_pairs() {
        match (&*name, &*value) {
            ("endpoint", _) => builder = builder.with_config(Key::S3Endpoint, value),
            ("region", _) => builder = builder.with_region(value),
            ("credentials", "instance") => use_instance_role = true,
            _ => bail!("the address cannot have {name:?}; choose from endpoint=URL, region=NAME, credentials=instance"),
        }
    }
    let has = |key| builder.get_config_value(&key).is_some();
    // Without a key, the library would query the cloud's metadata service by default.
    ensure!(
        use_instance_role || has(Key::AccessKeyId),
        "there is no key for the bucket; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or to use the cloud machine's own \
         role, add ?credentials=instance to its address"
    );
    let endpoint = builder.get_config_value(&Key::S3Endpoint).or(builder.get_config_value(&Key::Endpoint));
    let is_plain_http = endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"));
    // Plain HTTP must work on a machine that has no certificates.
    let client = ClientOptions::new().with_allow_http(is_plain_http).with_no_system_certificates(is_plain_http);
    let client = client.with_timeout_disabled().with_connect_timeout(CONNECT_TIMEOUT).with_read_timeout(READ_TIMEOUT);
    let retry = RetryConfig { max_retries: 2, retry_timeout: CONNECT_TIMEOUT, backoff: BackoffConfig::default() };
    crate::certificate::install_tls();
    // Not every server that speaks S3 can delete many files in one request.
    let bucket = builder.with_client_options(client).with_retry(retry).with_disable_bulk_delete(true).build()?;
    Ok(Arc::new(PrefixStore::new(bucket, object_store::path::Path::from_url_path(url.path())?)))
}
