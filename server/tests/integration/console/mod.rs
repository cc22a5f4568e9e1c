//! A fleet's daily work.

mod bulk;
mod dashboards;
mod lists;
mod models;
mod reprocess;
mod rollups;
mod tenants;
mod uptime;

use crate::harness::*;

fn path_of(name: &str) -> String {
    format!("/products/thermo/devices/{name}")
}

/// Of every page.
async fn names(api: &Api, query: &str) -> Vec<String> {
    let (mut names, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = api.get(&format!("/devices?limit=2&{query}{cursor}")).await.expect(200);
        names.extend(
            page["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(|device| device["name"].as_str().unwrap().to_owned()),
        );
        let Some(next) = page["next"].as_str() else { return names };
        cursor = format!("&cursor={next}");
    }
}

async fn report(api: &Api, name: &str, message: Json) -> Reply {
    api.post(&format!("{}/reports", path_of(name)), message).await
}

async fn new_group(api: &Api, name: &str, members: &[&str]) -> i64 {
    let id = api.post("/groups", json!({"name": name})).await.expect(201)["id"].as_i64().unwrap();
    for member in members {
        api.put(&format!("{}/groups/{id}", path_of(member)), json!({})).await.expect(204);
    }
    id
}
