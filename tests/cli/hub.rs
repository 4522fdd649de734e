//! Fetching models, from a Hub on this machine that fails in the ways that real ones do.
#![cfg(unix)]

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread;

use assert_cmd::Command;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::common::tiny_bert;
use crate::{Sandbox, embeddings, fails, succeeds};

const WEIGHTS: &str = "model.safetensors";
const COMMIT: &str = "0123456789012345678901234567890123456789";

/// What goes wrong with one request for the weights.
#[derive(Clone, Copy)]
enum Fault {
    Unavailable,
    /// An error page with the status of success.
    Page,
    FlippedBit,
    /// Half is sent, and then nothing.
    Stall,
    /// Half is sent, and the connection closes.
    Break,
}

#[derive(Clone)]
struct Hub {
    address: String,
    /// Another host, to which large files redirect.
    storage: String,
    faults: Arc<Mutex<VecDeque<Fault>>>,
    /// Each request, with its headers, in lower case.
    requests: Arc<Mutex<Vec<String>>>,
}

fn etag(name: &str) -> String {
    let bytes = fs::read(tiny_bert().join(name)).unwrap();
    match name {
        WEIGHTS => hex::encode(Sha256::digest(bytes)),
        _ => hex::encode(Sha1::digest([format!("blob {}\0", bytes.len()).into_bytes(), bytes].concat())),
    }
}

impl Hub {
    fn start(faults: &[Fault]) -> Self {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [address, storage] =
            listeners.each_ref().map(|listener| format!("http://{}", listener.local_addr().unwrap()));
        let hub = Self {
            address,
            storage,
            faults: Arc::new(Mutex::new(faults.iter().copied().collect())),
            requests: Arc::default(),
        };
        for listener in listeners {
            let hub = hub.clone();
            thread::spawn(move || {
                for stream in listener.incoming().flatten() {
                    let hub = hub.clone();
                    thread::spawn(move || hub.answer(stream));
                }
            });
        }
        hub
    }

    fn answer(&self, mut stream: TcpStream) {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let request = lines.collect::<Vec<_>>().join("\n").to_lowercase();
        self.requests.lock().unwrap().push(request.clone());
        let path = request.split(' ').nth(1).unwrap_or_default();
        let name = path.rsplit('/').next().unwrap();
        let mut send = |status: &str, headers: String, length: usize, body: &[u8]| {
            let head = format!(
                "HTTP/1.1 {status}\r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n"
            );
            let body = if request.starts_with("head") { &[] } else { body };
            let _ = stream.write_all(&[head.as_bytes(), body].concat());
        };
        let Ok(mut bytes) = fs::read(tiny_bert().join(name)) else {
            return send("404 Not Found", String::new(), 0, &[]);
        };
        let described = format!("X-Repo-Commit: {COMMIT}\r\nETag: \"{}\"\r\n", etag(name));
        match (path.contains("/resolve/"), name) {
            (true, WEIGHTS) => {
                let linked =
                    format!("X-Linked-Etag: \"{}\"\r\nX-Linked-Size: {}\r\n", etag(name), bytes.len());
                let headers =
                    format!("X-Repo-Commit: {COMMIT}\r\n{linked}Location: {}/large/{name}\r\n", self.storage);
                return send("302 Found", headers, 0, &[]);
            }
            (true, _) => {
                return send("307 Temporary Redirect", format!("Location: /small/{name}\r\n"), 0, &[]);
            }
            (false, WEIGHTS) => {}
            (false, _) => return send("200 OK", described, bytes.len(), &bytes),
        }
        let range =
            request.split_once("range: bytes=").and_then(|(_, range)| range.split('-').next()?.parse().ok());
        let status = if range.is_some() { "206 Partial Content" } else { "200 OK" };
        bytes.drain(..range.unwrap_or(0));
        let fault = self.faults.lock().unwrap().pop_front();
        match fault {
            Some(Fault::Unavailable) => send("503 Service Unavailable", String::new(), 6, b"<html>"),
            Some(Fault::Page) => send("200 OK", String::new(), 6, b"<html>"),
            Some(Fault::Stall | Fault::Break) => {
                send(status, String::new(), bytes.len(), &bytes[..bytes.len() / 2])
            }
            Some(Fault::FlippedBit) | None => {
                *bytes.last_mut().unwrap() ^= u8::from(fault.is_some());
                send(status, String::new(), bytes.len(), &bytes);
            }
        }
        if let Some(Fault::Stall) = fault {
            // Until the client gives up.
            let _ = stream.peek(&mut [0]);
        }
    }

    fn embed(&self, sandbox: &Sandbox) -> Command {
        let mut command = sandbox.command("embed --model lab/tiny --device cpu:f32");
        command
            .env_clear()
            .env("HOME", sandbox.path("home"))
            .env("HF_HOME", "~/hf")
            .env("HF_ENDPOINT", &self.address);
        command.env("HF_HUB_DOWNLOAD_TIMEOUT", "2").env("HF_TOKEN", "secret").write_stdin("ada");
        command
    }

    #[track_caller]
    fn assert_loads(&self, sandbox: &Sandbox) {
        assert_eq!(embeddings(&mut self.embed(sandbox)), embeddings(&mut sandbox.embed("ada")));
    }

    /// The requests for the weights' bytes since the last call.
    fn downloads(&self) -> Vec<String> {
        self.requests.lock().unwrap().drain(..).filter(|request| request.starts_with("get /large/")).collect()
    }
}

fn cached(sandbox: &Sandbox, name: &str) -> PathBuf {
    sandbox.path(&format!("home/hf/hub/models--lab--tiny/snapshots/{COMMIT}/{name}"))
}

#[test]
fn a_model_is_fetched_once_into_the_shared_cache_and_the_token_stays_with_the_hub() {
    let sandbox = Sandbox::new();
    let hub = Hub::start(&[]);
    fails(hub.embed(&sandbox).env("HF_HUB_OFFLINE", "True"), "HF_HUB_OFFLINE is set");
    assert!(hub.requests.lock().unwrap().is_empty());
    hub.assert_loads(&sandbox);
    assert!(hub.requests.lock().unwrap()[0].contains("authorization: bearer secret"));
    assert!(matches!(&hub.downloads()[..], [only] if !only.contains("secret")));
    assert_eq!(
        cached(&sandbox, WEIGHTS).read_link().unwrap(),
        PathBuf::from("../../blobs").join(etag(WEIGHTS))
    );
    assert!(!sandbox.path("~").exists());
    hub.assert_loads(&sandbox);
    assert!(hub.requests.lock().unwrap().is_empty());
}

#[test]
fn what_is_not_the_file_is_never_saved() {
    for (faults, expected) in [
        (
            &[Fault::Unavailable; 3][..],
            "could not fetch model.safetensors of lab/tiny: the server answered 503",
        ),
        (&[Fault::Page; 2], "checksum"),
        (&[Fault::FlippedBit; 2], "checksum"),
    ] {
        let sandbox = Sandbox::new();
        let hub = Hub::start(faults);
        fails(&mut hub.embed(&sandbox), expected);
        assert!(
            !cached(&sandbox, WEIGHTS).exists()
                && !cached(&sandbox, &format!("../../blobs/{}", etag(WEIGHTS))).exists()
        );
        hub.assert_loads(&sandbox);
    }
}

#[test]
fn a_download_goes_on_from_where_it_stalled_broke_or_ended() {
    let faults = [Fault::Stall, Fault::Break, Fault::Unavailable, Fault::Unavailable, Fault::Unavailable];
    let sandbox = Sandbox::new();
    let hub = Hub::start(&faults);
    fails(&mut hub.embed(&sandbox), "503");
    hub.downloads();
    hub.assert_loads(&sandbox);
    let length = fs::metadata(cached(&sandbox, WEIGHTS)).unwrap().len();
    let had = length / 2 + (length - length / 2) / 2;
    assert!(matches!(&hub.downloads()[..], [only] if only.contains(&format!("range: bytes={had}-"))));
}

#[test]
fn a_damaged_file_in_the_cache_is_fetched_again() {
    let sandbox = Sandbox::new();
    let hub = Hub::start(&[]);
    hub.assert_loads(&sandbox);
    for name in [WEIGHTS, "tokenizer.json", "config.json"] {
        let whole = fs::read(cached(&sandbox, name)).unwrap();
        let flipped = [&whole[..whole.len() - 1], &[whole[whole.len() - 1] ^ 1]].concat();
        for damaged in [&b"<html>503</html>"[..], &flipped] {
            fs::write(cached(&sandbox, name), damaged).unwrap();
            fails(hub.embed(&sandbox).env("HF_HUB_OFFLINE", "1"), "this file is damaged");
            hub.assert_loads(&sandbox);
            assert!(fs::read(cached(&sandbox, name)).unwrap() == whole);
        }
    }
}

#[test]
fn processes_wait_for_the_lock_and_share_one_download() {
    let sandbox = Sandbox::new();
    let hub = Hub::start(&[]);
    let locks = sandbox.path("home/hf/hub/.locks/models--lab--tiny");
    fs::create_dir_all(&locks).unwrap();
    let lock = File::create(locks.join(etag(WEIGHTS) + ".lock")).unwrap();
    lock.lock().unwrap();
    thread::scope(|scope| {
        let workers = [(); 3].map(|()| scope.spawn(|| succeeds(&mut hub.embed(&sandbox))));
        let asked =
            || hub.requests.lock().unwrap().iter().filter(|request| request.contains(WEIGHTS)).count();
        while asked() < 3 && !workers.iter().any(|worker| worker.is_finished()) {
            thread::yield_now();
        }
        assert!(hub.downloads().is_empty());
        lock.unlock().unwrap();
    });
    assert_eq!(hub.downloads().len(), 1);
}
