//! `relata data`, against a server on this machine.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use relata::data::{Dataset, RemoteFile};
use sha2::{Digest, Sha256};

use crate::{Sandbox, fails};

/// Serves these paths until the tests end, and returns its address.
pub fn serve(files: HashMap<String, Vec<u8>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let request: Vec<_> = BufReader::new(&stream)
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            let path = &request[0].split(' ').nth(1).unwrap()[1..];
            let (status, body) = files.get(path).map_or(("404 Not Found", &[][..]), |body| ("200 OK", body));
            let head =
                format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            let _ = stream.write_all(&[head.as_bytes(), body].concat());
        }
    });
    address
}

#[test]
fn files_are_verified_fetched_once_and_never_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let content = b"some data".to_vec();
    let file = RemoteFile {
        source: "a/b".into(),
        target: "x/y.txt".into(),
        bytes: 9,
        sha256: hex::encode(Sha256::digest(&content)),
    };
    let dataset = Dataset { files: vec![file] };
    let path = folder.path().join("x/y.txt");
    let fetch = |served: &[&[u8]]| {
        let server = serve(served.iter().map(|body| ("a/b".into(), body.to_vec())).collect());
        dataset.fetch(&server, folder.path(), |_| {}).map_err(|error| error.to_string())
    };

    for wrong in [&b"some date"[..], b"some", b"some data and more"] {
        assert!(fetch(&[wrong]).unwrap_err().contains("does not have the checksum"));
        assert!(!path.exists());
    }
    fetch(&[&content]).unwrap();
    assert_eq!(fs::read(&path).unwrap(), content);
    fetch(&[]).unwrap();

    fs::write(&path, "my edits").unwrap();
    assert!(fetch(&[&content]).unwrap_err().contains("differs from the published file"));
    assert_eq!(fs::read(&path).unwrap(), b"my edits");
}

#[test]
fn a_missing_file_is_named() {
    let arguments = format!("data fewrel --out fetched --server {}", serve(HashMap::new()));
    fails(&mut Sandbox::new().command(&arguments), "/data/CFRLFewRel/rel_index.npy: the server answered 404");
}
