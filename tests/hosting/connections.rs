//! Clients that stall.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::support::{Hosting, Place, wait_until};

/// Opens a connection to the test's server, and sends `text`.
fn send_text(hosting: &Hosting, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&hosting.url["http://".len()..]).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

/// Sends the head of a request, and none of the `body_length` bytes that it declares.
fn send_head(hosting: &Hosting, request_line: &str, body_length: usize) -> TcpStream {
    let headers = format!("Host: test\r\nAuthorization: Bearer {}\r\nContent-Length: {body_length}", hosting.token);
    send_text(hosting, &format!("{request_line} HTTP/1.1\r\n{headers}\r\n\r\n"))
}

fn count_staged_uploads(hosting: &Hosting) -> usize {
    glob::glob(hosting.place.path(".batchbox/tenants/acme/.upload-*").to_str().unwrap()).unwrap().count()
}

#[test]
fn stalled_heads_bodies_and_downloads_time_out() {
    let place = Place::new();
    place.write("batchbox.toml", "idle-timeout = \"2s\"");
    let hosting = Hosting::at(place, "", "");
    // The file is sparse, and larger than the buffers of a socket.
    let large_path = hosting.place.path(".batchbox/tenants/acme/large");
    std::fs::File::create(&large_path).unwrap().set_len(1 << 30).unwrap();
    let is_download_open = || {
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", hosting.server.as_ref().unwrap().id())).unwrap();
        descriptors.flatten().any(|descriptor| descriptor.path().read_link().is_ok_and(|path| path == large_path))
    };

    let mut download = send_head(&hosting, "GET /api/files/large", 0);
    let mut status_line = [0; 12];
    download.read_exact(&mut status_line).unwrap();
    assert_eq!(&status_line, b"HTTP/1.1 200");
    let heads = [send_text(&hosting, ""), send_text(&hosting, "GET /healthz HTTP/1.1\r\nHo")];
    let bodies =
        ["PUT /api/files/new.csv", "POST /api/plugins", "POST /api/check"].map(|line| send_head(&hosting, line, 100));
    for stream in bodies {
        let response = std::io::read_to_string(stream).unwrap();
        assert!(response.starts_with("HTTP/1.1 408") && response.contains("`idle-timeout` of 2s"), "{response}");
    }
    for stream in heads {
        std::io::read_to_string(stream).expect("the server closes the connection");
    }
    wait_until(|| !is_download_open());
    assert_eq!(count_staged_uploads(&hosting), 0);
    assert!(!hosting.place.has(".batchbox/tenants/acme/new.csv"));
}

#[test]
fn a_tenant_has_a_limited_number_of_uploads_and_requests_in_progress() {
    let hosting = Hosting::new("");
    let other_token = hosting.tenant("other", "");
    let uploads: Vec<_> = (0..64).map(|n| send_head(&hosting, &format!("PUT /api/files/{n}"), 100)).collect();
    wait_until(|| count_staged_uploads(&hosting) == 64);
    let (status, body) = hosting.api(&hosting.token, "PUT /api/files/more", "x");
    assert!(status == 429 && body.contains("limit of 64 uploads"), "{status} {body}");
    assert_eq!(hosting.api(&hosting.token, "GET /api/executions", "").0, 200);
    assert_eq!(hosting.api(&other_token, "PUT /api/files/more", "x").0, 200);

    let mut requests: Vec<_> = (0..128).map(|_| send_head(&hosting, "POST /api/check", 100)).collect();
    // A probe may take the permit of one of those, so each adds another.
    wait_until(|| {
        requests.push(send_head(&hosting, "POST /api/check", 100));
        hosting.api(&hosting.token, "GET /api/me", "").1.contains("limit of 128 requests")
    });
    assert_eq!(hosting.api(&other_token, "GET /api/me", "").0, 200);
    drop((uploads, requests));
    wait_until(|| hosting.api(&hosting.token, "PUT /api/files/more", "x").0 == 200);
    wait_until(|| hosting.api(&hosting.token, "GET /api/me", "").0 == 200);
}
