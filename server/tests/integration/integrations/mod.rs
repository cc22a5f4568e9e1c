//! Integration endpoints, called as outside systems call them.

mod authentication;
mod bodies;
mod building;
mod clients;
mod exports;
mod isolation;
mod statuses;
mod steps;
mod upstreams;
mod writes;

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode, Uri},
};
use muster::Options;
use reqwest::{Client, Method, RequestBuilder};

use crate::harness::*;

fn local() -> Options {
    Options { allow_networks: Some("127.0.0.1".into()), ..Options::default() }
}

async fn started() -> TestApp {
    TestApp::with_options(local()).await.furnished(json!({})).await.0
}

/// A consumer, as its admin and as its caller.
#[derive(Clone)]
struct Consumer {
    admin: Api,
    client: Client,
    /// Under the management API.
    path: String,
    url: String,
    key: String,
}

impl Consumer {
    async fn new(app: &TestApp, name: &str, mut settings: Json) -> Self {
        settings["name"] = name.into();
        app.api.post("/consumers", settings).await.expect(201);
        let path = format!("/consumers/{name}");
        let key = app.api.post(&format!("{path}/keys"), json!({"name": "main"})).await.expect(201);
        let client = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self {
            admin: app.api.clone(),
            client,
            path,
            url: String::new(),
            key: key["key"].as_str().unwrap().into(),
        }
        .on(app)
    }

    /// After a restart, which changes the port.
    fn on(self, app: &TestApp) -> Self {
        Self {
            admin: app.api.clone(),
            url: self.path.replace("/consumers", &format!("{}/x", app.api.origin)),
            ..self
        }
    }

    /// Its path is its name unless given.
    async fn draft(&self, name: &str, mut endpoint: Json) -> String {
        if endpoint["path"].is_null() {
            endpoint["path"] = name.into();
        }
        let path = format!("{}/endpoints/{name}", self.path);
        self.admin.put(&path, endpoint).await.expect(200);
        path
    }

    async fn try_to_publish(&self, name: &str, endpoint: Json) -> Reply {
        self.admin
            .post(&format!("{}/publication", self.draft(name, endpoint).await), json!({}))
            .await
    }

    async fn publish(&self, name: &str, endpoint: Json) {
        self.try_to_publish(name, endpoint).await.expect(200);
    }

    /// After a trial, so that its documents have the answer's shape.
    async fn publish_tried(&self, name: &str, endpoint: Json, trial: Json) {
        let path = self.draft(name, endpoint).await;
        let run = self.admin.post(&format!("{path}/trial?keep=true"), trial).await.expect(200);
        assert_eq!(run["error"], Json::Null);
        self.admin.post(&format!("{path}/publication"), json!({})).await.expect(200);
    }

    fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path).header("x-api-key", &self.key)
    }

    async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    async fn send(&self, path: &str, content_type: &str, body: impl Into<reqwest::Body>) -> Reply {
        Reply::to(self.request(Method::POST, path).header("content-type", content_type).body(body))
            .await
    }

    async fn post(&self, path: &str, body: Json) -> Reply {
        self.send(path, "application/json", body.to_string()).await
    }

    /// Newest first.
    async fn log(&self, query: &str) -> Json {
        self.admin.get(&format!("{}/requests?{query}", self.path)).await.expect(200)["items"].take()
    }
}

fn program(program: &str) -> Json {
    json!({"steps": [{"name": "only", "type": "reshape", "program": program}]})
}

fn template(name: &str) -> Json {
    json!(
        muster_integrations::templates().unwrap().into_iter().find(|one| one.name == name).unwrap()
    )
}

/// An HTTP service that notes its calls. It answers with a status, a content type and a body.
struct Upstream {
    url: String,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Upstream {
    async fn start<F>(answer: impl Fn(Call) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output = (u16, &'static str, String)> + Send,
    {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, calls) = (
            format!("http://{}", listener.local_addr().unwrap()),
            Arc::<Mutex<Vec<Call>>>::default(),
        );
        let noted = calls.clone();
        let handler = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let call = Call { uri, headers, body };
            noted.lock().unwrap().push(call.clone());
            let (status, content_type, body) = answer(call).await;
            (
                StatusCode::from_u16(status).unwrap(),
                [("content-type", content_type), ("location", "/elsewhere")],
                body,
            )
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
        Self { url, calls }
    }

    /// Answers with the status that its path is, and otherwise with 200.
    async fn obliging() -> Self {
        Self::start(async |call: Call| {
            (
                call.uri.path()[1..].parse().unwrap_or(200),
                "application/json",
                r#"{"inner": "detail"}"#.into(),
            )
        })
        .await
    }

    fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }

    fn take_uris(&self) -> Vec<String> {
        self.take_calls().iter().map(|call| call.uri.to_string()).collect()
    }
}
