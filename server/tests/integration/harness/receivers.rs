//! Where notices arrive: a real SMTP server, and an HTTP server that answers as it is told.

use std::{
    process::Stdio,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode, Uri},
};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    net::TcpListener,
    process::{Child, ChildStdout, Command},
    sync::watch,
};

use super::{Json, PATIENCE, until};

pub struct Mailbox {
    pub url: String,
    lines: Lines<BufReader<ChildStdout>>,
    _server: Child,
}

impl Mailbox {
    pub async fn start() -> Self {
        let mut server = Command::new("/usr/bin/python3")
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/harness/mail_server.py"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
        let port = lines.next_line().await.unwrap().expect("aiosmtpd did not start");
        Self { url: format!("smtp://127.0.0.1:{port}"), lines, _server: server }
    }

    /// Its `to`, `headers` and `text`.
    pub async fn next(&mut self) -> Json {
        let line =
            tokio::time::timeout(PATIENCE, self.lines.next_line()).await.expect("no mail came");
        line.unwrap().unwrap().parse().unwrap()
    }
}

#[derive(Clone)]
pub struct Call {
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Call {
    pub fn json(&self) -> Json {
        serde_json::from_slice(&self.body).unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}

pub struct Hook {
    pub url: String,
    /// `None` holds each request until there is one.
    pub status: watch::Sender<Option<u16>>,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Hook {
    pub async fn start() -> Self {
        Self::on_port(0).await
    }

    pub async fn on_port(port: u16) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let ((status, told), calls) =
            (watch::channel(Some(200)), Arc::<Mutex<Vec<Call>>>::default());
        let noted = calls.clone();
        let answer = move |uri: Uri, headers, body| {
            // As many an error page does.
            let echo = uri.to_string();
            noted.lock().unwrap().push(Call { uri, headers, body });
            let mut told = told.clone();
            async move {
                let status = told.wait_for(Option::is_some).await.ok().and_then(|status| *status);
                (
                    StatusCode::from_u16(status.unwrap_or(503)).unwrap(),
                    [("location", "/elsewhere")],
                    echo,
                )
            }
        };
        let router =
            Router::new().fallback(answer).layer(axum::extract::DefaultBodyLimit::disable());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, status, calls }
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    pub async fn until_calls(&self, count: usize) -> Vec<Call> {
        until(count, async || self.calls().len()).await;
        self.calls()
    }

    /// Each notice's event and message, with repeats of a message dropped by its id.
    pub fn notices(&self) -> Vec<String> {
        let mut calls = self.calls();
        calls.dedup_by_key(|call| call.header("webhook-id").to_owned());
        let notices =
            calls.iter().flat_map(|call| call.json()["notices"].as_array().unwrap().clone());
        notices
            .map(|notice| {
                format!(
                    "{}: {}",
                    notice["event"].as_str().unwrap(),
                    notice["message"].as_str().unwrap()
                )
            })
            .collect()
    }
}
