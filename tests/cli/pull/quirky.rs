//! Registries that bend the protocol, for us and for other clients to pull from.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::image::{Image, gzip};
use crate::server::{Fault, Reply, Request, Server};
use crate::support::Scratch;

pub const PASSWORD: &str = "hunter2";
/// `ORIGIN` stands for the server's own URL.
pub const BEARER: &str = r#"Bearer realm="ORIGIN/token",service="test""#;
/// With the empty one, nothing says how to log in.
pub const CHALLENGES: [&str; 3] = [BEARER, r#"Basic realm="a""#, ""];
pub const SLOPPY_CHALLENGES: [&str; 5] = [
    r#"Basic realm="a" service=host:5000"#,
    "Basic realm=My Registry",
    r#"Bearer realm="ORIGIN/token",service=host:5000"#,
    r#"Bearer realm="ORIGIN/token" service="test""#,
    r#"Bearer realm="ORIGIN/token",service="tést","#,
];
pub const GUEST_STATUSES: [u16; 5] = [400, 403, 404, 429, 503];
/// The status and the challenge for an expired token.
pub const EXPIRIES: [(u16, &str); 4] =
    [(401, r#"Basic realm="harbor""#), (401, BEARER), (401, ""), (403, "")];
pub const STEPS: [Step; 3] = [Step::Token, Step::Manifest, Step::Blob];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Token,
    Manifest,
    Blob,
}

impl Step {
    pub fn includes(self, request: &Request) -> bool {
        match self {
            Self::Token => request.path.starts_with("/token"),
            Self::Manifest => request.path.contains("/manifests/"),
            Self::Blob => request.is_blob(),
        }
    }
}

/// A folder with docker's `config.json`.
pub fn auth_file(server: &Server, password: &str) -> Scratch {
    let folder = Scratch::demo();
    let login = json!({"auth": BASE64_STANDARD.encode(format!("user:{password}"))});
    folder.write("config.json", json!({"auths": {&server.host: login}}).to_string());
    folder
}

pub fn has_password(request: &Request) -> bool {
    let header = format!("Basic {}", BASE64_STANDARD.encode(format!("user:{PASSWORD}")));
    request.authorization() == Some(&header) || request.body.contains(PASSWORD)
}

pub fn challenge(request: &Request, text: &str) -> Reply {
    refusal(request, 401, text)
}

fn refusal(request: &Request, status: u16, challenge: &str) -> Reply {
    let reply = Reply::new(status, "");
    if challenge.is_empty() {
        return reply;
    }
    reply.header("www-authenticate", &challenge.replace("ORIGIN", &request.origin()))
}

/// Gives `token` for the right password.
pub fn grant(request: &Request, token: &str) -> Reply {
    if has_password(request) { token_reply(token) } else { Reply::new(401, "") }
}

fn token_reply(token: &str) -> Reply {
    Reply::new(200, json!({"token": token, "access_token": token}).to_string())
}

/// A registry that wants a token, which anyone gets. `script` may change each reply.
fn public(
    image: Image,
    script: impl Fn(&Request, Reply) -> Reply + Send + Sync + 'static,
) -> Server {
    image.serve_with(move |request, reply| match request.authorization() {
        _ if Step::Token.includes(request) => script(request, token_reply("guest")),
        Some(_) => script(request, reply),
        None => challenge(request, BEARER),
    })
}

/// Is as slow for each request of `step`, however often it is asked.
pub fn slow_cache(step: Step, fault: Fault) -> Server {
    public(
        Image::demo(),
        move |request, reply| {
            if step.includes(request) { reply.fault(fault) } else { reply }
        },
    )
}

/// Answers guests with `status` from the step `first` on. Only `/v2/` gives its `challenge` to them.
pub fn refusing_guests(status: u16, first: Step, text: &'static str) -> Server {
    Image::demo().serve_with(move |request, reply| {
        let wants_token = text.starts_with("Bearer");
        let is_guest = matches!(request.authorization(), None | Some("Bearer guest"));
        let is_user = if wants_token {
            request.authorization() == Some("Bearer user")
        } else {
            has_password(request)
        };
        let is_closed = STEPS.iter().any(|step| *step >= first && step.includes(request));

        if request.path == "/v2/" {
            if text.is_empty() || is_user { reply } else { challenge(request, text) }
        } else if Step::Token.includes(request) && (!is_guest || request.method == "POST") {
            grant(request, "user")
        } else if is_guest && is_closed {
            refusal(request, status, if status == 401 { text } else { "" })
        } else if Step::Token.includes(request) {
            token_reply("guest")
        } else if is_guest || is_user {
            reply
        } else {
            challenge(request, text)
        }
    })
}

/// The first token serves only the manifest.
pub fn expiring_tokens(status: u16, text: &'static str) -> Server {
    Image::demo().serve_with(move |request, reply| match request.authorization() {
        _ if Step::Token.includes(request) => grant(request, &request.repeat.to_string()),
        Some("Bearer 0") if request.is_blob() => refusal(request, status, text),
        Some(header) if header.starts_with("Bearer ") => reply,
        _ => challenge(request, BEARER),
    })
}

fn with_encoding(reply: Reply, has_length: bool) -> Reply {
    let reply = reply.header("content-encoding", "gzip");
    if has_length { reply } else { reply.fault(Fault::Unannounced) }
}

/// Compresses every reply, unasked.
pub fn compressing(image: Image, has_length: bool) -> Server {
    public(image, move |request, mut reply| {
        if request.method == "HEAD" {
            return reply;
        }
        reply.body = gzip(&reply.body);
        with_encoding(reply, has_length)
    })
}

/// Says that each reply is encoded, and sends it as it is.
pub fn labelling(image: Image, has_length: bool) -> Server {
    image.serve_with(move |_, reply| with_encoding(reply, has_length))
}

/// Redirects to blobs with a signature, which any other spelling breaks.
pub fn signing_redirects() -> Server {
    const FOLDER: &str = "/store/it's/%2e%2e/%7e";
    const QUERY: &str = "?disposition=filename*=UTF-8''a&signature=%2b+/=|{}";
    Image::demo().serve_with(|request, reply| {
        if request.is_blob() {
            let digest = request.path.rsplit('/').next().unwrap();
            Reply::redirect(&format!("{}{FOLDER}/{digest}{QUERY}", request.origin()))
        } else if request.path.starts_with("/v2/")
            || (request.path.starts_with(FOLDER) && request.path.ends_with(QUERY))
        {
            reply
        } else {
            Reply::new(403, "")
        }
    })
}

pub fn with_config_type(media_type: Value) -> Image {
    let mut image = Image::demo();
    image.top["config"]["mediaType"] = media_type;
    image
}

/// A frame that declares its window and not its size, as one from a pipe does.
pub fn zstd(bytes: &[u8], window_log: u32) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(window_log).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
