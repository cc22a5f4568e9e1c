//! What a browser sends, without one. The real one is in `end2end/`.

use muster_model::people::Role;
use reqwest::{Client, Method, RequestBuilder, redirect::Policy};

use super::{Reply, TestApp, json};

pub struct Browser {
    client: Client,
    pub origin: String,
    pub cookie: String,
}

impl Browser {
    pub const PASSWORD: &str = "a long password";

    pub fn new(app: &TestApp) -> Self {
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(Policy::none())
            .build()
            .unwrap();
        Self { client, origin: app.api.origin.clone(), cookie: String::new() }
    }

    /// Signed in as a new user, who is named after the role.
    pub async fn signed_in(app: &TestApp, role: Role) -> Self {
        app.api
            .post("/users", json!({"username": role, "password": Self::PASSWORD, "role": role}))
            .await
            .expect(201);
        let mut browser = Self::new(app);
        browser.sign_in(role.name(), Self::PASSWORD).await.expect(200);
        browser
    }

    pub async fn sign_in(&mut self, username: &str, password: &str) -> Reply {
        self.call("sign-in", &format!("username={username}&password={password}")).await
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.origin)).header("cookie", &self.cookie)
    }

    pub async fn open(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    /// Calls a server function as the wasm does.
    pub async fn call(&mut self, function: &str, form: &str) -> Reply {
        let reply = Reply::to(self.form(function, form).header("origin", &self.origin)).await;
        if let Some((cookie, _)) = reply.header("set-cookie").split_once(';') {
            self.cookie = cookie.into();
        }
        reply
    }

    /// With no `Origin`.
    pub fn form(&self, function: &str, form: &str) -> RequestBuilder {
        self.request(Method::POST, &format!("/ui/{function}"))
            .header("content-type", "application/x-www-form-urlencoded")
            .body(form.to_owned())
    }
}
