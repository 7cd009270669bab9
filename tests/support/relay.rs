//! Passes TCP on to a loopback port, until it is told to fall silent.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

pub struct Relay {
    pub port: u16,
    /// A connection passes things on only while this stands where it did when that was opened.
    era: Arc<AtomicU32>,
}

impl Relay {
    pub fn to(far_port: u16) -> Relay {
        let ((listener, port), era) = (super::taken_port(), Arc::new(AtomicU32::new(0)));
        let relay = Relay { port, era: era.clone() };
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let (far, opened) = (TcpStream::connect(("127.0.0.1", far_port)).unwrap(), era.load(SeqCst));
                for (from, to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                    let era = era.clone();
                    std::thread::spawn(move || pass_on(from, to, || era.load(SeqCst) == opened));
                }
            }
        });
        relay
    }

    /// The connections that are open stay so and say nothing more, as after a failover. New ones work.
    pub fn fall_silent(&self) {
        self.era.fetch_add(1, SeqCst);
    }
}

fn pass_on(mut from: TcpStream, mut to: TcpStream, is_alive: impl Fn() -> bool) -> io::Result<()> {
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
