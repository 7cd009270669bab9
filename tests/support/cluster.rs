//! Several servers that share nothing but a database and a bucket, behind a load balancer.

use super::free_port;
use super::project::{Project, Server, expect};
use std::net::SocketAddr;
use std::process::Command;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};

pub struct Cluster {
    pub servers: Vec<Server>,
    addresses: Vec<SocketAddr>,
    _balancer: Runtime,
}

impl Cluster {
    /// Starts `size` servers. Each has a folder of its own, with a copy of the project's settings and keys.
    pub fn start(project: &Project, size: usize) -> Cluster {
        let addresses: Vec<_> = (0..size).map(|_| SocketAddr::from(([127, 0, 0, 1], free_port()))).collect();
        let _balancer = start_load_balancer(project.url.split('/').nth(2).unwrap(), addresses.clone());
        let mut cluster = Cluster { servers: Vec::new(), addresses, _balancer };
        for number in 0..size {
            let copy = format!("machine{number}");
            expect(Command::new("cp").args(["-a", "project", &copy]).current_dir(project.path("")), 0);
            cluster.servers.push(cluster.serve(project, number));
        }
        cluster
    }

    pub fn serve(&self, project: &Project, number: usize) -> Server {
        let address = self.addresses[number];
        let serve = project.command(&format!("-C machine{number} serve --listen {address}"));
        Server::start(serve, &format!("http://{address}/test/"), &project.path(""))
    }
}

/// Starts a round-robin load balancer, which skips servers that refuse the connection.
fn start_load_balancer(address: &str, servers: Vec<SocketAddr>) -> Runtime {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let listener = runtime.block_on(TcpListener::bind(address)).unwrap();
    runtime.spawn(async move {
        for turn in (0..servers.len()).cycle() {
            let mut client = listener.accept().await.unwrap().0;
            let in_turn = [&servers[turn..], &servers[..turn]].concat();
            tokio::spawn(async move {
                let mut server = TcpStream::connect(&in_turn[..]).await?;
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            });
        }
    });
    runtime
}
