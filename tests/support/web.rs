//! A web server for plugins to call.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

/// A web server on loopback, which keeps each request as text.
pub struct Web {
    pub origin: String,
    requests: Arc<Mutex<Vec<String>>>,
}

pub struct Reply {
    head: String,
    body: Vec<u8>,
}

impl Web {
    /// `answer` gets how many came before, and gives a status and any headers. The body is `answer`.
    pub fn start(answer: impl Fn(usize) -> String + Send + 'static) -> Self {
        Self::start_at("127.0.0.1", move |index, _| Self::build_reply(answer(index), "answer"))
    }

    /// `answer` gets the number of earlier requests, and the text of this one.
    pub fn start_at(address: &str, answer: impl Fn(usize, &str) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind((address, 0)).unwrap();
        let web = Self { origin: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = web.requests.clone();
        std::thread::spawn(move || {
            for (index, stream) in listener.incoming().enumerate() {
                let mut stream = BufReader::new(stream.unwrap());
                let mut text = String::new();
                while stream.read_line(&mut text).unwrap() > 2 {}
                let length = text.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                stream.by_ref().take(length.unwrap_or(0)).read_to_string(&mut text).unwrap();
                let Reply { head, body } = answer(index, &text);
                requests.lock().unwrap().push(text);
                let head = format!("HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
                stream.get_mut().write_all(&[head.into_bytes(), body].concat()).unwrap();
            }
        });
        web
    }

    /// `head` is the status and any headers.
    pub fn build_reply(head: impl Into<String>, body: impl Into<Vec<u8>>) -> Reply {
        Reply { head: head.into(), body: body.into() }
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    pub fn keys(&self) -> Vec<String> {
        let key =
            |text: &String| text.lines().find_map(|line| line.strip_prefix("idempotency-key: ")).unwrap().to_owned();
        self.requests().iter().map(key).collect()
    }
}
