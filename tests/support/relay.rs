//! A TCP relay to a loopback port, which can add a network's delay, and whose open connections can be made to drop all
//! data.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

pub struct Relay {
    pub port: u16,
    /// A generation counter. A connection relays data only while the counter has the value that it had at opening.
    generation: Arc<AtomicU32>,
}

impl Relay {
    pub fn to(far_port: u16) -> Relay {
        Relay::with_delay(far_port, Duration::ZERO)
    }

    /// Adds `delay` to each round trip. Only one direction is delayed, which costs half as much CPU time as both.
    pub fn with_delay(far_port: u16, delay: Duration) -> Relay {
        let (listener, port) = super::taken_port();
        let generation = Arc::new(AtomicU32::new(0));
        let relay = Relay { port, generation: generation.clone() };
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let far = TcpStream::connect(("127.0.0.1", far_port)).unwrap();
                let opened = generation.load(SeqCst);
                let outward = (near.try_clone().unwrap(), far.try_clone().unwrap(), delay);
                for (from, to, delay) in [outward, (far, near, Duration::ZERO)] {
                    let generation = generation.clone();
                    std::thread::spawn(move || forward(from, to, delay, || generation.load(SeqCst) == opened));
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

fn forward(mut from: TcpStream, mut to: TcpStream, delay: Duration, is_alive: impl Fn() -> bool) -> io::Result<()> {
    let mut buffer = [0; 64 << 10];
    to.set_nodelay(true)?;
    let delayed = if delay.is_zero() { None } else { Some(start_delayed_writer(to.try_clone()?)) };
    loop {
        let length = from.read(&mut buffer)?;
        match &delayed {
            _ if !is_alive() => {}
            Some(writer) => writer.send((Instant::now() + delay, buffer[..length].into())).map_err(io::Error::other)?,
            None => pass_on(&mut to, &buffer[..length])?,
        }
        if length == 0 {
            return Ok(());
        }
    }
}

/// Starts a thread that writes each piece when it is due. Reading goes on meanwhile, so the delay limits no rate.
fn start_delayed_writer(mut to: TcpStream) -> Sender<(Instant, Vec<u8>)> {
    let (writer, pieces) = channel::<(Instant, Vec<u8>)>();
    std::thread::spawn(move || {
        pieces.iter().try_for_each(|(due, piece)| {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            pass_on(&mut to, &piece)
        })
    });
    writer
}

/// Writes a piece of the stream. An empty piece is its end.
fn pass_on(to: &mut TcpStream, piece: &[u8]) -> io::Result<()> {
    if piece.is_empty() { to.shutdown(Shutdown::Write) } else { to.write_all(piece) }
}
