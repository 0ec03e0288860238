//! An HTTP server on loopback that answers as a test scripts it, and remembers what it was asked.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::protobuf;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With its query.
    pub path: String,
    pub headers: BTreeMap<String, String>,
    /// Protobuf is turned into JSON.
    pub body: String,
    pub at: Instant,
    /// How many requests for the same path came before it.
    pub repeat: usize,
}

impl Request {
    pub fn authorization(&self) -> Option<&str> {
        self.headers.get("authorization").map(String::as_str)
    }

    pub fn is_blob(&self) -> bool {
        self.path.contains("/blobs/")
    }

    /// The server's own URL.
    pub fn origin(&self) -> String {
        format!("http://{}", self.headers["host"])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Closes the connection with no reply.
    HangUp,
    /// Never replies.
    Silence,
    /// Sends half of the body and closes.
    CutOff,
    /// The same, having announced no length.
    CutOffUnannounced,
    /// Sends half of the body and no more.
    Stall,
    /// Follows the body with zeros for ever.
    Endless,
    /// Announces no length, and closes after the body.
    Unannounced,
    /// Waits before it replies.
    LateHead(Duration),
    /// Waits in the middle of the body.
    LateEnd(Duration),
}

pub struct Reply {
    status: u16,
    headers: String,
    pub body: Vec<u8>,
    fault: Option<Fault>,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: String::new(), body: body.into(), fault: None }
    }

    pub fn redirect(location: &str) -> Self {
        Self::new(307, "").header("location", location)
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self }
    }

    pub fn fault(self, fault: Fault) -> Self {
        Self { fault: Some(fault), ..self }
    }

    /// Tells whether the connection can take another request.
    fn send(self, stream: &mut TcpStream, has_body: bool) -> io::Result<bool> {
        let Self { status, headers, body, fault } = self;
        let framing = match fault {
            Some(Fault::CutOffUnannounced | Fault::Endless | Fault::Unannounced) => {
                "connection: close".into()
            }
            _ => format!("content-length: {}", body.len()),
        };
        let head = format!("HTTP/1.1 {status} Scripted\r\n{headers}{framing}\r\n\r\n");
        let body = if has_body { body } else { Vec::new() };
        let whole = [head.as_bytes(), &body].concat();
        let (first_half, second_half) = whole.split_at(head.len() + body.len() / 2);
        if let Some(Fault::LateHead(delay)) = fault {
            thread::sleep(delay);
        }
        stream.write_all(match fault {
            None | Some(Fault::Endless | Fault::Unannounced | Fault::LateHead(_)) => &whole,
            Some(Fault::HangUp | Fault::Silence) => &[],
            Some(_) => first_half,
        })?;
        if let Some(Fault::LateEnd(delay)) = fault {
            thread::sleep(delay);
            stream.write_all(second_half)?;
        }
        match fault {
            Some(Fault::Endless) => io::copy(&mut io::repeat(0), stream)?,
            Some(Fault::Silence | Fault::Stall) => io::copy(stream, &mut io::sink())?,
            _ => 0,
        };
        Ok(matches!(fault, None | Some(Fault::LateHead(_) | Fault::LateEnd(_))))
    }
}

pub struct Server {
    pub host: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { host: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let shared = (Arc::new(script), server.requests.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (script, log) = shared.clone();
                thread::spawn(move || converse(stream, &*script, &log));
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// The requests whose path holds `part`.
    pub fn asked(&self, part: &str) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.path.contains(part)).collect()
    }

    /// For this server as the cluster, with the namespace `ns`. Every entry is named `it`.
    pub fn kubeconfig(&self, user: Value) -> Value {
        json!({
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it", "namespace": "ns"}}],
            "clusters": [{"name": "it", "cluster": {"server": format!("http://{}", self.host)}}],
            "users": [{"name": "it", "user": user}],
        })
    }

    pub fn image(&self) -> String {
        format!("{}/team/demo:v1", self.host)
    }
}

fn converse(
    stream: TcpStream,
    script: &dyn Fn(&Request) -> Reply,
    log: &Mutex<Vec<Request>>,
) -> io::Result<()> {
    const TLS_HANDSHAKE: u8 = 0x16;

    let mut stream = BufReader::new(stream);
    if stream.fill_buf()?.first() == Some(&TLS_HANDSHAKE) {
        return Reply::new(400, "").send(stream.get_mut(), true).map(drop);
    }
    while let Some(mut request) = read_request(&mut stream) {
        let mut log = log.lock().unwrap();
        request.repeat = log.iter().filter(|earlier| earlier.path == request.path).count();
        log.push(request.clone());
        drop(log);
        if !script(&request).send(stream.get_mut(), request.method != "HEAD")? {
            break;
        }
    }
    Ok(())
}

fn read_request(stream: &mut BufReader<TcpStream>) -> Option<Request> {
    let mut lines = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let mut words = first.split(' ').map(str::to_owned);
    let pair = |line: String| line.split_once(": ").map(|(k, v)| (k.to_lowercase(), v.to_owned()));
    let headers: BTreeMap<_, _> = lines.filter_map(pair).collect();
    let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    let mut body = Vec::new();
    stream.take(length).read_to_end(&mut body).ok().filter(|read| *read as u64 == length)?;
    let body = if headers.get("content-type").is_some_and(|value| value == protobuf::MEDIA_TYPE) {
        protobuf::to_json(&body)
    } else {
        String::from_utf8(body).ok()?
    };
    let (method, path) = (words.next()?, words.next()?);
    Some(Request { method, path, headers, body, at: Instant::now(), repeat: 0 })
}
