//! A throw-away S3 server on loopback, which checks signatures.

use hyper_util::rt::TokioIo;
use s3s::auth::SimpleAuth;
use s3s::service::S3ServiceBuilder;
use std::path::PathBuf;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

pub const CREDENTIALS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "tester"), ("AWS_SECRET_ACCESS_KEY", "no-secret")];

pub struct Bucket {
    runtime: Option<Runtime>,
    folder: TempDir,
    port: u16,
}

impl Bucket {
    pub fn new() -> Bucket {
        let mut bucket = Bucket { runtime: None, folder: tempfile::tempdir().unwrap(), port: super::free_port() };
        std::fs::create_dir(bucket.folder.path().join("bucket")).unwrap();
        bucket.start();
        bucket
    }

    pub fn url(&self) -> String {
        format!("s3://bucket/our/project?endpoint=http://127.0.0.1:{}", self.port)
    }

    /// Returns the files of the objects whose keys start with `folder`.
    pub fn objects(&self, folder: &str) -> Vec<PathBuf> {
        let found = glob::glob(&format!("{}/bucket/our/project/{folder}/**/*", self.folder.path().display())).unwrap();
        found.map(Result::unwrap).filter(|path| path.is_file()).collect()
    }

    pub fn start(&mut self) {
        let mut service = S3ServiceBuilder::new(s3s_fs::FileSystem::new(self.folder.path()).unwrap());
        service.set_auth(SimpleAuth::from_single(CREDENTIALS[0].1, CREDENTIALS[1].1));
        let service = service.build();
        let runtime = Builder::new_multi_thread().enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind(("127.0.0.1", self.port))).unwrap();
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                let http = hyper::server::conn::http1::Builder::new();
                tokio::spawn(http.serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        self.runtime = Some(runtime);
    }

    /// Stops the server, which cuts its connections and refuses new ones.
    pub fn stop(&mut self) {
        self.runtime = None;
    }
}
