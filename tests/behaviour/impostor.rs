//! A port on which something else than the center answers.

use std::{
    io::{self, Read, Write},
    net::TcpListener,
    thread,
};

/// Listens on loopback, and gives its address. It answers a few connections with `answer`.
pub fn answering(answer: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut client in listener.incoming().take(8).flatten() {
            let _ = client.read(&mut [0; 4096]).and_then(|_| client.write_all(answer.as_bytes()));
            let _ = client.shutdown(std::net::Shutdown::Write);
            let _ = io::copy(&mut client, &mut io::sink());
        }
    });
    address
}

pub const WEB_SERVER: &str = "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n";
