//! As much HTTP as the CLIs use: one request per connection, and a reply that ends when it closes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn new(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self(BufReader::new(stream)))
    }

    /// The path, without its query, and the body.
    pub fn read_request(&mut self) -> Result<(String, Vec<u8>)> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            ensure!(self.0.read_until(b'\n', &mut head)? > 0, "the client hung up");
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&head)?;

        let target = request.path.context("the request has no path")?;
        let path = target.split_once('?').map_or(target, |(path, _query)| path);
        let length =
            match request.headers.iter().find(|h| h.name.eq_ignore_ascii_case("content-length")) {
                Some(header) => str::from_utf8(header.value)?.parse()?,
                None => 0,
            };
        let mut body = vec![0; length];
        self.0.read_exact(&mut body)?;
        Ok((path.to_owned(), body))
    }

    pub fn respond(
        &mut self,
        status: u16,
        headers: &[(String, String)],
        body: &Value,
    ) -> Result<()> {
        self.send_head(status, "application/json", headers)?;
        self.send(&body.to_string())
    }

    pub fn start_stream(&mut self) -> Result<()> {
        self.send_head(200, "text/event-stream", &[])
    }

    pub fn send(&mut self, text: &str) -> Result<()> {
        Ok(self.0.get_mut().write_all(text.as_bytes())?)
    }

    fn send_head(
        &mut self,
        status: u16,
        content_type: &str,
        headers: &[(String, String)],
    ) -> Result<()> {
        self.send(&format!("HTTP/1.1 {status} Mock\r\ncontent-type: {content_type}\r\n"))?;
        for (name, value) in headers {
            self.send(&format!("{name}: {value}\r\n"))?;
        }
        self.send("connection: close\r\n\r\n")
    }
}
