//! A mail server on loopback that keeps what it is sent.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::mpsc::{Receiver, Sender, channel};

pub struct MailServer {
    pub port: u16,
    received: Receiver<String>,
}

impl MailServer {
    pub fn start() -> MailServer {
        let (listener, port) = super::taken_port();
        let (keep, received) = channel();
        std::thread::spawn(move || {
            listener.incoming().flatten().try_for_each(|stream| handle_smtp_session(&stream, &keep))
        });
        MailServer { port, received }
    }

    /// Waits for the next message, and returns all that its sender said, with soft line breaks removed.
    pub fn next(&self) -> String {
        self.received.recv_timeout(super::HANG_TIMEOUT).unwrap().replace("=\n", "").replace("=3D", "=")
    }
}

fn handle_smtp_session(mut stream: &TcpStream, keep: &Sender<String>) -> std::io::Result<()> {
    stream.write_all(b"220 test\r\n")?;
    let mut said = String::new();
    let mut is_in_message = false;
    for line in BufReader::new(stream).lines().map_while(Result::ok) {
        said += &format!("{line}\n");
        let reply = match line.split(' ').next().unwrap_or_default() {
            "." => keep.send(std::mem::take(&mut said)).map_or("554 closed", |()| "250 kept"),
            _ if is_in_message => continue,
            "EHLO" => "250-test\r\n250 AUTH PLAIN",
            "AUTH" => "235 welcome",
            "DATA" => "354 go on",
            "QUIT" => "221 bye",
            _ => "250 fine",
        };
        is_in_message = reply.starts_with("354");
        stream.write_all(format!("{reply}\r\n").as_bytes())?;
    }
    Ok(())
}
