use std::net::SocketAddr;

use reqwest::{Client, Method, RequestBuilder, header::HeaderMap};

use super::{Json, json};

#[derive(Clone)]
pub struct Api {
    client: Client,
    pub origin: String,
    pub key: Option<String>,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        Self {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            text: response.text().await.unwrap(),
        }
    }

    /// The body, as JSON if it is that.
    #[track_caller]
    pub fn expect(self, status: u16) -> Json {
        assert_eq!(self.status, status, "{}", self.text);
        serde_json::from_str(&self.text).unwrap_or(Json::String(self.text))
    }

    #[track_caller]
    pub fn expect_problem(self, status: u16, mentions: &str) {
        assert_eq!(self.header("content-type"), "application/problem+json", "{}", self.text);
        super::assert_mentions(&self.expect(status)["detail"], mentions);
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

impl Api {
    pub fn new(address: SocketAddr, key: Option<String>) -> Self {
        Self {
            client: Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
            origin: format!("http://{address}"),
            key,
        }
    }

    /// `path` is under `/api/v1`.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}/api/v1{path}", self.origin));
        self.key.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Json) -> Reply {
        Reply::to(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn put(&self, path: &str, body: Json) -> Reply {
        Reply::to(self.request(Method::PUT, path).json(&body)).await
    }

    pub async fn patch(&self, path: &str, body: Json) -> Reply {
        Reply::to(self.request(Method::PATCH, path).json(&body)).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, path)).await
    }

    /// A path outside the API, such as `/readyz`.
    pub async fn root(&self, path: &str) -> Reply {
        Reply::to(self.client.get(format!("{}{path}", self.origin))).await
    }

    pub async fn until_ready(&self) {
        super::until("ready\n", async || self.root("/readyz").await.text).await;
    }

    pub async fn system(&self) -> Json {
        self.get("/system").await.expect(200)
    }

    /// Works with the database down too.
    pub async fn is_up(&self, part: &str) -> bool {
        self.metric(&format!("muster_service_up{{part=\"{part}\"}}")).await == 1
    }

    pub async fn metric(&self, name: &str) -> u64 {
        let text = self.root("/metrics").await.text;
        text.lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
            .unwrap()
    }

    pub async fn shadow(&self, device: &str) -> Json {
        self.get(&format!("{device}/shadow")).await.expect(200)
    }

    pub async fn desire(&self, device: &str, desired: Json) -> Json {
        self.patch(&format!("{device}/shadow"), json!({"desired": desired})).await.expect(200)
    }

    pub async fn is_online(&self, device: &str) -> bool {
        self.get(device).await.expect(200)["online"] == true
    }

    /// The first page of one of a device's lists.
    pub async fn list(&self, device: &str, list: &str) -> Vec<Json> {
        self.get(&format!("{device}/{list}")).await.expect(200)["items"].as_array().unwrap().clone()
    }

    /// Oldest first.
    pub async fn statuses(&self, device: &str) -> Json {
        self.list(device, "commands")
            .await
            .iter()
            .rev()
            .map(|command| command["status"].clone())
            .collect()
    }

    /// Every page of history. `query` starts with the property's name.
    pub async fn points(&self, device: &str, query: &str) -> Vec<(i64, Json)> {
        let (mut points, mut cursor) = (Vec::new(), String::new());
        loop {
            let page =
                self.get(&format!("{device}/history?property={query}{cursor}")).await.expect(200);
            points.extend(
                serde_json::from_value::<Vec<(i64, Json)>>(page["points"].clone()).unwrap(),
            );
            let Some(next) = page["next"].as_str() else { return points };
            cursor = format!("&cursor={next}");
        }
    }

    pub async fn values(&self, device: &str, query: &str) -> Json {
        self.points(device, query).await.into_iter().map(|(_, value)| value).collect()
    }
}
