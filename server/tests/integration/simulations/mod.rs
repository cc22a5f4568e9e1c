//! Simulations on a whole server. The engine's own tests are in its crate.

mod command_line;
mod fleet;
mod kafka;
mod output;
mod profiles;
mod runs;

use crate::harness::*;

/// `request` is laid over a short run of households named `run`.
async fn try_start(api: &Api, request: Json) -> Reply {
    let mut whole = json!({"process_id": "run", "process_type": "household", "hours": 2});
    whole.as_object_mut().unwrap().extend(request.as_object().unwrap().clone());
    api.post("/simulations/start", whole).await
}

async fn read(api: &Api) -> Json {
    api.get("/simulations/run").await.expect(200)
}

async fn ended(api: &Api) -> Json {
    until(false, async || read(api).await["state"] == "running").await;
    read(api).await
}

async fn finish(api: &Api, request: Json) -> Json {
    try_start(api, request).await.expect(202);
    let run = ended(api).await;
    assert_eq!(run["state"], "finished", "{run}");
    run
}

async fn download(api: &Api, topic: &str) -> Vec<Json> {
    let reply = api.get(&format!("/simulations/run/events?topic={topic}")).await;
    assert_eq!(reply.status, 200, "{}", reply.text);
    reply.text.lines().map(|line| line.parse().unwrap()).collect()
}

async fn history(api: &Api) -> Vec<Json> {
    download(api, "twin-history-events").await
}
