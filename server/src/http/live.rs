//! The event stream that tells a page when to fetch again. Each event is only the server's time.

use std::{convert::Infallible, time::Duration};

use axum::{
    Extension,
    extract::{Query, State},
    response::{IntoResponse, Sse, sse::Event},
};
use futures_util::{StreamExt, stream};
use muster_app::server::Visit;
use serde::Deserialize;

use super::{Answer, Context};

/// Also when nothing changes, so that charts move on and a dead link is noticed.
const AT_LEAST_EVERY: Duration = Duration::from_secs(5);
const DEVICE_AT_MOST_EVERY: Duration = Duration::from_millis(250);
const FLEET_AT_MOST_EVERY: Duration = Duration::from_millis(700);

#[derive(Deserialize)]
pub struct Scope {
    device: Option<String>,
    /// The token of a shared dashboard, in place of a session.
    link: Option<String>,
}

pub async fn signals(
    State(context): State<Context>,
    Extension(visit): Extension<Visit>,
    Query(Scope { device, link }): Query<Scope>,
) -> Answer<impl IntoResponse> {
    let (platform, device) = (&context.platform, device.and_then(|device| device.parse().ok()));
    let (changes, pause) = match &link {
        Some(token) => (platform.watch_shared(token).await?, FLEET_AT_MOST_EVERY),
        None => match platform.watch(visit.signed_in()?, device.as_ref()).await {
            Ok(changes) if device.is_some() => (changes, DEVICE_AT_MOST_EVERY),
            // The page of a device that does not exist waits for it to be made.
            _ => (platform.watch(visit.signed_in()?, None).await?, FLEET_AT_MOST_EVERY),
        },
    };
    let (clock, stamp) = (platform.clock.clone(), visit.stamp());
    let later =
        stream::unfold((changes, visit, link), move |(mut changes, visit, link)| async move {
            tokio::time::sleep(pause).await;
            let changed = async {
                // With no device to watch, nothing holds the other end.
                if changes.changed().await.is_err() {
                    std::future::pending::<()>().await;
                }
            };
            let _ = tokio::time::timeout(AT_LEAST_EVERY, changed).await;
            let goes_on = match &link {
                Some(token) => visit.platform.check_link(token).await.is_ok(),
                None => visit.is_unchanged().await,
            };
            goes_on.then_some(((), (changes, visit, link)))
        });
    let event =
        move |()| Ok::<_, Infallible>(Event::default().data(clock.now_ms().to_string()).id(&stamp));
    let events = stream::iter([()]).chain(later).map(event);
    Ok((
        [("x-accel-buffering", "no")],
        Sse::new(events.take_until(context.stopping.cancelled_owned())),
    ))
}
