//! The flags that say where a new project keeps its data.

#[derive(clap::Args)]
pub(super) struct DataLocations {
    /// An empty PostgreSQL database, as postgres://USER:PASSWORD@HOST/NAME [default: SQLite, in DIR]
    #[arg(long, value_name = "URL")]
    database: Option<String>,
    /// Where inputs and outputs are stored: a folder, or s3://BUCKET/PREFIX?endpoint=URL with a key in
    /// AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY [default: in DIR]
    #[arg(long, value_name = "URL")]
    storage: Option<String>,
}

impl DataLocations {
    /// Returns the URLs of the database and of the file store.
    pub(super) fn urls(self) -> std::io::Result<(Option<String>, Option<String>)> {
        Ok((self.database, self.storage.map(make_absolute).transpose()?))
    }
}

/// Makes a relative path absolute. Otherwise the project would resolve it from its own folder, not the user's current
/// one.
fn make_absolute(location: String) -> std::io::Result<String> {
    match location.contains("://") {
        true => Ok(location),
        false => std::path::absolute(location).map(|path| path.to_string_lossy().into_owned()),
    }
}
