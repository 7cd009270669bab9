//! Just enough HTTP to send what a well-behaved library would not, such as half a body.

use std::io::{self, BufRead, Read, Write};
use std::net::{Shutdown, TcpStream};

pub struct Response {
    pub status: u16,
    pub headers: String,
    pub body: Vec<u8>,
}

impl Response {
    /// Returns a header's value in lower case, or an empty string if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

#[track_caller]
pub fn get(url: &str) -> Response {
    try_send(url, "", None).unwrap()
}

#[track_caller]
pub fn post(url: &str, body: &[u8]) -> Response {
    try_send(url, "", Some(body)).unwrap()
}

/// Sends a GET, or a POST if there is a body. `headers` are whole lines.
pub fn try_send(url: &str, headers: &str, body: Option<&[u8]>) -> io::Result<Response> {
    let mut stream = send_head(url, headers, body.map(<[u8]>::len))?;
    stream.write_all(body.unwrap_or_default())?;
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes)?;
    let end = bytes.windows(4).position(|four| four == b"\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    let headers = String::from_utf8_lossy(&bytes[..end]).to_lowercase();
    let body = if headers.contains("transfer-encoding: chunked") {
        decode_chunked(&bytes[end + 4..])?
    } else {
        bytes.split_off(end + 4)
    };
    Ok(Response { status: headers[9..12].parse().unwrap(), headers, body })
}

fn decode_chunked(mut chunks: &[u8]) -> io::Result<Vec<u8>> {
    let mut whole = Vec::new();
    loop {
        let mut line = String::new();
        chunks.read_line(&mut line)?;
        match u64::from_str_radix(line.trim(), 16).map_err(|_| io::ErrorKind::UnexpectedEof)? {
            0 => return Ok(whole),
            length => chunks.by_ref().take(length).read_to_end(&mut whole)?,
        };
        chunks.read_line(&mut line)?;
    }
}

/// Announces all of `body`, sends all but its last `withheld` bytes, and hangs up.
pub fn post_cut_off(url: &str, body: &[u8], withheld: usize) {
    let mut stream = send_head(url, "", Some(body.len())).unwrap();
    stream.write_all(&body[..body.len() - withheld]).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    // The server may either answer or just close the connection.
    let _ = stream.read_to_end(&mut Vec::new());
}

/// Connects, and sends only the request line and the headers.
pub fn send_head(url: &str, headers: &str, length: Option<usize>) -> io::Result<TcpStream> {
    let (port, path) = url.strip_prefix("http://127.0.0.1:").and_then(|rest| rest.split_once('/')).unwrap();
    let mut stream = TcpStream::connect(("127.0.0.1", port.parse().unwrap()))?;
    stream.set_read_timeout(Some(super::HANG_TIMEOUT))?;
    stream.set_nodelay(true)?;
    let (method, length) = length.map_or(("GET", String::new()), |n| ("POST", format!("Content-Length: {n}\r\n")));
    let head = format!("{method} /{path} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n{length}{headers}\r\n");
    stream.write_all(head.as_bytes())?;
    Ok(stream)
}

/// Returns the content of every `<name>` in `xml`. It uses plain search, so that tests do not rely on the server's own
/// parser.
pub fn all<'a>(xml: &'a str, name: &str) -> Vec<&'a str> {
    let open = format!("<{name}>");
    let close = format!("</{name}>");
    xml.split(&open).skip(1).filter_map(|rest| Some(rest.split_once(&close)?.0.trim())).collect()
}

/// Returns the content of the first `<name>` in `xml`, or an empty string if there is none.
pub fn first<'a>(xml: &'a str, name: &str) -> &'a str {
    all(xml, name).first().copied().unwrap_or_default()
}
