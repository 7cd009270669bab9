//! Simulates a disk that fills up on demand. Mounting a real one would need root.

use super::project::{Project, Server};

pub struct FillableDisk<'a>(&'a Project);

impl<'a> FillableDisk<'a> {
    pub fn under(project: &'a Project) -> FillableDisk<'a> {
        super::build_library(include_str!("writes.c"), &project.path("full_disk.so"));
        FillableDisk(project)
    }

    pub fn serve(&self) -> Server {
        let project = self.0;
        let mut serve = self.0.command("serve");
        serve.env("LD_PRELOAD", project.path("full_disk.so"));
        serve.env("FULL_DISK", project.path("project").canonicalize().unwrap());
        Server::start(serve, &project.url, &project.path(""))
    }

    pub fn fill(&self) {
        self.0.write("project/full", "");
    }

    pub fn clear(&self) {
        std::fs::remove_file(self.0.path("project/full")).unwrap();
    }
}
