//! A TCP relay to a loopback port, whose open connections can be made to drop all data.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

pub struct Relay {
    pub port: u16,
    /// A generation counter. A connection relays data only while the counter has the value that it had at opening.
    generation: Arc<AtomicU32>,
}

impl Relay {
    pub fn to(far_port: u16) -> Relay {
        let (listener, port) = super::taken_port();
        let generation = Arc::new(AtomicU32::new(0));
        let relay = Relay { port, generation: generation.clone() };
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let far = TcpStream::connect(("127.0.0.1", far_port)).unwrap();
                let opened = generation.load(SeqCst);
                for (from, to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                    let generation = generation.clone();
                    std::thread::spawn(move || forward(from, to, || generation.load(SeqCst) == opened));
                }
            }
        });
        relay
    }

    /// Makes the open connections drop all data without closing, as after a failover. New connections work.
    pub fn blackhole_connections(&self) {
        self.generation.fetch_add(1, SeqCst);
    }
}

fn forward(mut from: TcpStream, mut to: TcpStream, is_alive: impl Fn() -> bool) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    to.set_nodelay(true)?;
    loop {
        match (from.read(&mut buffer)?, is_alive()) {
            (0, true) => return to.shutdown(Shutdown::Write),
            (0, false) => return Ok(()),
            (length, true) => to.write_all(&buffer[..length])?,
            (_, false) => {}
        }
    }
}
