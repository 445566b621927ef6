//! Serves one trace to this machine's browser.
//!
//! | `/TOKEN/…` | Gives |
//! |---|---|
//! | | The page |
//! | `report/VERSION` | Its data, or `null` if that version is the latest |
//! | `rows/VERSION/FIRST/END/FROM/TO/PIXELS` | Those rows between two ticks, or `null` if that version is gone |

use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use oxhttp::Server;
use oxhttp::model::header::HOST;
use oxhttp::model::uri::Authority;
use oxhttp::model::{Body, Method, Request, Response, StatusCode};
use ppamltracer_analysis::Explorer;

use crate::error::Result;
use crate::render::page::displayable;
use crate::render::report_page;

/// Each connection has a thread until it has been silent this long. Their number has no limit, since stalled ones would
/// use it up.
const PATIENCE: Duration = Duration::from_secs(30);
const HTML: &str = "text/html; charset=utf-8";
const JSON: &str = "application/json";
const TEXT: &str = "text/plain; charset=utf-8";

/// The trace as it stood at one time.
pub struct Snapshot {
    pub version: u64,
    /// The page's data.
    pub report: String,
    pub explorer: Explorer,
}

/// The last snapshots whose reports have been sent. A page asks for their rows, though the trace may have moved on meanwhile.
#[derive(Default)]
struct Sent(Mutex<Vec<Arc<Snapshot>>>);

impl Sent {
    /// Returns its report.
    fn add<'a>(&self, snapshot: &'a Arc<Snapshot>) -> &'a str {
        let mut sent = self.0.lock().expect("a reader has panicked");
        if sent.last().is_none_or(|last| last.version < snapshot.version) {
            *sent = sent.pop().into_iter().chain([snapshot.clone()]).collect();
        }
        &snapshot.report
    }

    fn get(&self, version: u64) -> Option<Arc<Snapshot>> {
        self.0.lock().expect("a reader has panicked").iter().find(|snapshot| snapshot.version == version).cloned()
    }
}

/// Returns the page's address. Other users of this machine cannot guess its token.
pub fn serve(shown: Arc<Mutex<Arc<Snapshot>>>, port: Option<u16>) -> Result<String> {
    let mut secret = [0; 16];
    getrandom::fill(&mut secret).map_err(|error| format!("cannot make a token: {error}"))?;
    let token = format!("{:032x}", u128::from_le_bytes(secret));
    // The server does not say which port it got.
    let free_port = || Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port());
    let port = port.map_or_else(free_port, std::io::Result::Ok)?;
    let address = format!("http://{}:{port}/{token}/", Ipv4Addr::LOCALHOST);
    let sent = Sent::default();
    let server = Server::new(move |request| {
        let snapshot = shown.lock().expect("a reader has panicked").clone();
        let (status, kind, body) = answer(request, &token, &snapshot, &sent);
        let headers = [
            ("Content-Type", kind),
            ("Connection", "close"),
            ("Cache-Control", "no-store"),
            ("Referrer-Policy", "no-referrer"),
            ("X-Content-Type-Options", "nosniff"),
            ("X-Frame-Options", "DENY"),
        ];
        let response = headers.into_iter().fold(Response::builder(), |it, (name, value)| it.header(name, value));
        response.status(status).body(Body::from(body)).expect("the headers are ours")
    });
    let server = server.bind((Ipv4Addr::LOCALHOST, port)).with_global_timeout(PATIENCE);
    server.spawn().map_err(|error| format!("cannot listen on port {port}: {error}"))?;
    Ok(address)
}

/// Another site's page could otherwise reach us under its own name. Any port will do, since SSH may forward it.
fn is_for_this_machine(request: &Request<Body>) -> bool {
    let host = request.headers().get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    host.is_some_and(|it| ["127.0.0.1", "localhost", "[::1]"].contains(&it.host()))
}

/// Takes as long wherever they differ.
fn is_same(given: &str, token: &str) -> bool {
    given.len() == token.len() && given.bytes().zip(token.bytes()).fold(0, |bits, (a, b)| bits | (a ^ b)) == 0
}

fn answer(
    request: &Request<Body>,
    token: &str,
    snapshot: &Arc<Snapshot>,
    sent: &Sent,
) -> (StatusCode, &'static str, String) {
    let mut path = request.uri().path().split('/').skip(1);
    if !is_for_this_machine(request) || !path.next().is_some_and(|given| is_same(given, token)) {
        return (
            StatusCode::FORBIDDEN,
            TEXT,
            "Use the whole address that `ppamltracer view` has printed.\n".to_owned(),
        );
    }
    let (what, numbers) = (path.next(), path.map(|word| word.parse().ok()).collect::<Option<Vec<u64>>>());
    let json = match (request.method(), what, numbers.as_deref()) {
        (&Method::GET, Some(""), Some([])) => return (StatusCode::OK, HTML, report_page(sent.add(snapshot), true)),
        (&Method::GET, Some("report"), Some(&[version])) if version == snapshot.version => "null".to_owned(),
        (&Method::GET, Some("report"), Some([_])) => sent.add(snapshot).to_owned(),
        (&Method::GET, Some("rows"), Some(&[version, first, end, from, to, pixels])) => {
            let latest = (version == snapshot.version).then(|| snapshot.clone());
            let Some(snapshot) = latest.or_else(|| sent.get(version)) else {
                return (StatusCode::OK, JSON, "null".to_owned());
            };
            match snapshot.explorer.rows(first as usize..end as usize, from..to, pixels) {
                Ok(rows) => displayable(&rows).to_string(),
                Err(error) => return (StatusCode::INTERNAL_SERVER_ERROR, TEXT, error.to_string()),
            }
        }
        _ => return (StatusCode::NOT_FOUND, TEXT, "There is no such page.\n".to_owned()),
    };
    (StatusCode::OK, JSON, json)
}
