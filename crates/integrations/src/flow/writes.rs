//! Steps that write to Muster. In a trial each checks what it can, and writes nothing.

use std::sync::Arc;

use indexmap::IndexMap;
use muster_model::{
    DeviceAddress, JsonObject,
    ack::{self, Acknowledgement},
    command::{ShadowPatch, Ttl},
    excerpt, limits, time,
};
use muster_platform::{Actor, DeviceEntry, Platform, Saving};

use super::{Flow, reads::address, text::required};
use crate::{
    data::{self, Data, Val},
    definition::{Desire, Report, SaveDevices, SaveMode},
    failure::{Failure, Outcome},
    reference::Known,
    typing::Reading,
};

/// What a record may hold. The rest of a batch's keys would let it speak for other devices.
const RECORD_KEYS: [&str; 5] = ["timestamp", "properties", "events", "generation", "seq"];

#[derive(PartialEq, Eq, Hash)]
pub struct Wish {
    device: DeviceAddress,
    values: String,
    ttl_seconds: Option<u64>,
}

fn without_nulls(value: &Val) -> Val {
    data::object(
        value
            .members()
            .filter(|(_, member)| !member.is_null())
            .map(|(key, member)| (key, member.clone())),
    )
}

/// An item is a record as devices send it, or else has its properties beside `device` and `timestamp`.
/// Ingest would store one with a time that it cannot use at the time of receipt, so that is refused here.
fn record_of(item: &Val, place: &str, reading: &Reading, now_ms: i64) -> Result<Val, String> {
    if item.get("properties").is_some_and(|given| !matches!(given, Val::Obj(_) | Val::Null)) {
        return Err(format!("properties in {place} must be an object"));
    }
    let time = item.get("timestamp").filter(|time| !time.listed().is_empty());
    let time_ms =
        time.map(|time| reading.time_ms(time, &format!("timestamp in {place}"))).transpose()?;
    if let Some(time_ms) = time_ms.filter(|time_ms| !time::is_plausible(*time_ms, now_ms)) {
        return Err(format!(
            "timestamp in {place} is {}, which is before 2000 or in the future",
            time::rfc3339(time_ms)
        ));
    }
    let is_own = |key: &str| RECORD_KEYS.contains(&key);
    let given = || item.members().filter(|(key, value)| key != "device" && !value.is_null());
    let beside = given().filter(|(key, _)| !is_own(key)).map(|(key, value)| (key, value.clone()));
    let inside = item
        .get("properties")
        .into_iter()
        .flat_map(Data::members)
        .filter(|(_, value)| !value.is_null());
    let properties = data::object(inside.map(|(key, value)| (key, value.clone())).chain(beside));
    let rest = given()
        .filter(|(key, _)| is_own(key) && key != "properties" && key != "timestamp")
        .map(|(key, value)| (key, value.clone()));
    if properties.members().next().is_none()
        && item.get("events").is_none_or(|events| events.listed().is_empty())
    {
        return Err(format!("{place} has no property and no event"));
    }
    let time = time_ms.map(|time_ms| ("timestamp".into(), data::integer(time_ms)));
    Ok(data::object(rest.chain(time).chain([("properties".into(), properties)])))
}

/// Messages of records that keep within a message's limits.
fn batches(records: &[Val]) -> Vec<(usize, String)> {
    let mut batches: Vec<(usize, String)> = Vec::new();
    for record in records.iter().map(Data::json) {
        match batches.last_mut() {
            Some((count, json))
                if *count < limits::RECORDS_PER_MESSAGE
                    && json.len() + record.len() < limits::MESSAGE_BYTES / 2 =>
            {
                json.extend([",", &record]);
                *count += 1;
            }
            _ => batches.push((1, record)),
        }
    }
    batches.into_iter().map(|(count, json)| (count, format!("{{\"records\":[{json}]}}"))).collect()
}

impl Flow<'_> {
    /// A time limit must not cut a change between its commit and what follows from it.
    async fn to_its_end<
        T: Send + 'static,
        F: Future<Output = muster_platform::Result<T>> + Send + 'static,
    >(
        &self,
        write: impl FnOnce(Arc<Platform>, Actor) -> F,
    ) -> Outcome<T> {
        let writing =
            self.hub.tasks.spawn(write(self.hub.platform.clone(), self.actor().await?.clone()));
        Ok(writing.await.map_err(|cause| Failure::internal(cause.to_string()))??)
    }

    async fn bounded(&self, program: &str, known: Known<'_>) -> Outcome<Val> {
        let value = self.evaluate(program, known).await?;
        let too_large = || {
            Failure::new(413, format!("one step writes at most {} MiB", limits::BODY_BYTES >> 20))
        };
        value.size_within(limits::BODY_BYTES).ok_or_else(too_large)?;
        match value.items().iter().find(|item| !matches!(item, Val::Obj(_))) {
            Some(other) => Err(Failure::invalid(format!(
                "{} cannot be written: it must be an object",
                excerpt(&other.json())
            ))),
            None => Ok(value),
        }
    }

    pub(super) async fn save_devices(&self, save: &SaveDevices, known: Known<'_>) -> Outcome<Val> {
        let (list, product) =
            (self.bounded(&save.from, known).await?, required(&save.product, known)?);
        let is_list = matches!(list, Val::Arr(_));
        let entries = data::compute(list.is_heavy(), move || {
            let read = |(number, item)| {
                let refuse = |cause| {
                    Failure::invalid(format!("no device was saved: item {number}: {cause}"))
                };
                without_nulls(item).read_as::<DeviceEntry>().map_err(refuse)
            };
            (1..).zip(list.items()).map(read).collect::<Outcome<Vec<_>>>()
        });
        let (entries, is_trial) = (entries.await?, self.is_trial());
        let saving = Saving {
            creates: save.mode != SaveMode::Update,
            updates: save.mode != SaveMode::Create,
        };
        let saved = self.to_its_end(|platform, actor| async move {
            platform.save_devices(&actor, &product, entries, saving, is_trial).await
        });
        let saved = saved.await?;
        self.note(|| {
            format!("Not written. It would create {} and update {}.", saved.created, saved.updated)
        });
        let mut devices = saved.devices.into_iter().map(|device| {
            let credentials = match device.credentials {
                Some(new) => [new.username, new.password, new.secret].map(data::text),
                None if is_trial => [""; 3].map(data::text),
                None => Default::default(),
            };
            let about =
                [data::text(device.name), data::text(device.label), data::of(&device.effect)?];
            let keys = ["name", "label", "effect", "username", "password", "secret"];
            Ok(data::object(keys.into_iter().zip(about.into_iter().chain(credentials))))
        });
        if is_list { devices.collect() } else { devices.next().unwrap_or(Ok(Val::Null)) }
    }

    /// Every device is found before anything is sent.
    pub(super) async fn report(&self, report: &Report, known: Known<'_>) -> Outcome<Val> {
        let (list, mut records) =
            (self.bounded(&report.from, known).await?, IndexMap::<_, Vec<_>>::new());
        let device =
            if report.device.trim().is_empty() { "{$item.device}" } else { &report.device };
        let reading = Reading { zone: self.consumer.zone.clone(), ..Reading::default() };
        for (number, item) in (1..).zip(list.items()) {
            let device =
                address(&required(device, Known { input: item, item: Some(item), ..known })?)?;
            let record = record_of(item, &format!("item {number}"), &reading, self.hub.now_ms());
            records.entry(device).or_default().push(
                record.map_err(|cause| Failure::invalid(format!("nothing was stored: {cause}")))?,
            );
            tokio::task::coop::consume_budget().await;
        }
        let mut sendings = Vec::new();
        for (device, records) in records {
            sendings.push((
                self.hub.platform.reporter_in_reach(self.actor().await?, &device).await?,
                device,
                records,
            ));
        }
        let total = list.items().len();
        let answer = |warnings: Vec<String>| {
            Ok(data::object([
                ("stored", total.into()),
                ("warnings", warnings.into_iter().map(data::text).collect()),
            ]))
        };
        if self.is_trial() {
            self.note(|| {
                format!(
                    "Not written. It would submit {total} records for {} devices.",
                    sendings.len()
                )
            });
            return answer(Vec::new());
        }
        let sent = self.to_its_end(|platform, _| async move {
            let messages = sendings.iter().flat_map(|(reporter, device, records)| {
                batches(records)
                    .into_iter()
                    .map(move |(count, message)| (reporter, device, count, message))
            });
            let (mut messages, mut sent) = (Vec::from_iter(messages).into_iter(), Sent::default());
            // Together, so that they share commits.
            while messages.len() > 0 {
                let mut round = Vec::new();
                for (reporter, device, count, message) in
                    messages.by_ref().take(limits::EACH_CONCURRENCY as usize * 4)
                {
                    let reporting = platform.report(reporter, message.into());
                    round.push(async move { (device, count, reporting.await) });
                }
                for (device, count, acknowledgement) in futures_util::future::join_all(round).await
                {
                    sent.add(device, count, acknowledgement);
                }
            }
            Ok(sent)
        });
        match sent.await? {
            Sent { refused: 0, warnings, .. } => answer(warnings),
            Sent { refused, reasons, passing, .. } => Err(Failure::new(
                passing.unwrap_or(400),
                format!(
                    "{refused} of {total} records were refused, and {} stored: {}",
                    total.saturating_sub(refused),
                    reasons.join("; ")
                ),
            )),
        }
    }

    pub(super) async fn wish(&self, desire: &Desire, known: Known<'_>) -> Outcome<Wish> {
        let (device, values) = (
            address(&required(&desire.device, known)?)?,
            self.bounded(&desire.values, known).await?,
        );
        // A field that a checked body lacks is null, and must not withdraw what is desired.
        let values = without_nulls(&values).json();
        if values == "{}" {
            return Err(Failure::invalid("there is no value to set"));
        }
        self.count_read(values.len())?;
        Ok(Wish { device, values, ttl_seconds: desire.ttl_seconds })
    }

    pub(super) async fn desire(&self, wish: &Wish) -> Outcome<Val> {
        let desired: JsonObject = serde_json::from_str(&wish.values)
            .map_err(|cause| Failure::invalid(cause.to_string()))?;
        let (device, ttl_seconds) = (
            wish.device.clone(),
            wish.ttl_seconds.map_or_else(Ttl::default, |seconds| Ttl(Some(seconds))),
        );
        let answer = data::object([
            ("device", data::text(device.to_string())),
            ("desired", data::of(&desired)?),
        ]);
        if self.is_trial() {
            self.hub.platform.device(self.actor().await?, &device).await?;
            self.note(|| "Not written. The device is not told.".into());
            return Ok(answer);
        }
        let patch = ShadowPatch { desired, version: None, ttl_seconds };
        self.to_its_end(|platform, actor| async move {
            platform.patch_shadow(&actor, &device, patch).await
        })
        .await?;
        Ok(answer)
    }
}

#[derive(Default)]
struct Sent {
    refused: usize,
    /// The status of a refusal that sending again may mend, such as the tenant's quota.
    passing: Option<u16>,
    reasons: Vec<String>,
    warnings: Vec<String>,
}

impl Sent {
    fn add(
        &mut self,
        device: &DeviceAddress,
        count: usize,
        acknowledgement: muster_platform::Result<Acknowledgement>,
    ) {
        let acknowledgement = acknowledgement.unwrap_or_else(|problem| {
            self.passing = Some(problem.kind.http_status());
            Acknowledgement::failed(None, ack::Failure::retryable("", problem.message))
        });
        let streams = acknowledgement.acks.unwrap_or_default();
        let whole =
            acknowledgement.error.iter().chain(streams.iter().flat_map(|stream| &stream.error));
        let whole = Vec::from_iter(whole.map(|failure| failure.message.clone()));
        let rejected = streams
            .iter()
            .flat_map(|stream| &stream.rejected)
            .map(|rejected| rejected.reason.clone());
        let conflicts = streams.iter().flat_map(|stream| &stream.conflicts);
        let single = Vec::from_iter(rejected.chain(
            conflicts.map(|conflict| format!("seq {} is stored with other content", conflict.seq)),
        ));
        self.refused += if whole.is_empty() { single.len() } else { count };
        let of_device = |text| format!("{device}: {text}");
        self.reasons.extend(whole.into_iter().chain(single).map(of_device));
        self.warnings.extend(acknowledgement.warnings.into_iter().map(of_device));
        self.reasons.truncate(limits::REASONS_PER_MESSAGE);
        self.warnings.truncate(limits::REASONS_PER_MESSAGE);
    }
}
