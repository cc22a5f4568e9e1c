//! The event stream that tells a page when to fetch again. Each event is only the server's time.

use std::{convert::Infallible, time::Duration};

use axum::{
    Extension,
    extract::{Query, State},
    response::{IntoResponse, Sse, sse::Event},
};
use futures_util::{StreamExt, stream};
use muster_app::server::Visit;
use muster_model::ProblemKind;
use serde::Deserialize;

use super::{Answer, Context};

/// Also when nothing changes, so that charts move on and a dead link is noticed.
const AT_LEAST_EVERY: Duration = Duration::from_secs(5);
const DEVICE_AT_MOST_EVERY: Duration = Duration::from_millis(250);
const FLEET_AT_MOST_EVERY: Duration = Duration::from_millis(700);

#[derive(Deserialize)]
pub struct Scope {
    device: Option<String>,
}

pub async fn signals(
    State(context): State<Context>,
    Extension(visit): Extension<Visit>,
    Query(scope): Query<Scope>,
) -> Answer<impl IntoResponse> {
    let actor = visit
        .actor
        .as_ref()
        .ok_or_else(|| ProblemKind::Unauthenticated.because("sign in first"))?;
    let device = scope.device.and_then(|device| device.parse().ok());
    let (changes, pause) = match context.platform.watch(actor, device.as_ref()).await {
        Ok(changes) if device.is_some() => (changes, DEVICE_AT_MOST_EVERY),
        // The page of a device that does not exist waits for it to be made.
        _ => (context.platform.watch(actor, None).await?, FLEET_AT_MOST_EVERY),
    };
    let later = stream::unfold((changes, visit), move |(mut changes, visit)| async move {
        tokio::time::sleep(pause).await;
        let _ = tokio::time::timeout(AT_LEAST_EVERY, changes.changed()).await;
        visit.is_still_signed_in().await.then_some(((), (changes, visit)))
    });
    let clock = context.platform.clock.clone();
    let events = stream::iter([()])
        .chain(later)
        .map(move |()| Ok::<_, Infallible>(Event::default().data(clock.now_ms().to_string())));
    Ok((
        [("x-accel-buffering", "no")],
        Sse::new(events.take_until(context.stopping.cancelled_owned())),
    ))
}
