//! The registers, beside history, the ledger, the shadows and the reconciliation reports.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result};
use muster_model::{RangeSet, stream::StreamAccount};
use reqwest::Method;
use serde_json::{Value, from_value, json};

use crate::{
    senders::Register,
    site::{GATEWAYS, PRODUCT, Site},
};

#[derive(Default)]
pub struct Findings {
    pub acknowledged: usize,
    pub lost: usize,
    pub doubled: usize,
    /// A gateway may or may not have taken these.
    pub unanswered: usize,
    pub stored_unanswered: usize,
    pub faults: Vec<String>,
}

pub async fn compare(site: &Site, registers: &[Register]) -> Result<Findings> {
    while !matches!(is_settled(site, registers).await, Ok(true)) {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    let (mut findings, mut stored) = (Findings::default(), HashMap::new());
    for register in registers {
        let count = findings.check_history(site, register).await?;
        findings.check_ledger(site, register, count).await?;
        *stored.entry(register.gateway).or_default() += count;
    }
    for gateway in GATEWAYS {
        findings
            .check_report(
                site,
                gateway,
                registers,
                stored.get(&Some(gateway)).copied().unwrap_or(0),
            )
            .await?;
    }
    Ok(findings)
}

async fn get(site: &Site, device: &str, rest: &str) -> Result<Value> {
    site.call(Method::GET, &format!("/products/{PRODUCT}/devices/{device}/{rest}"), "").await
}

/// Whether each gateway has said, after its last record, that its queue is empty, and nothing lags.
async fn is_settled(site: &Site, registers: &[Register]) -> Result<bool> {
    for register in registers.iter().filter(|register| register.gateway.is_some()) {
        let Some((generation, seq)) =
            register.records.iter().rev().find_map(|sent| sent.identity.as_ref())
        else {
            continue;
        };
        if !streams(site, register)
            .await?
            .iter()
            .any(|stream| stream.generation == *generation && stream.accepted >= *seq)
        {
            return Ok(false);
        }
    }
    for gateway in GATEWAYS {
        let report = get(site, gateway, "reconciliation").await?;
        if report["totals"]["queued"] != 0 || report["backlog"]["waiting"] != 0 {
            return Ok(false);
        }
    }
    let system = site.call(Method::GET, "/system", "").await?;
    Ok(system["projections"]
        .as_array()
        .into_iter()
        .flatten()
        .all(|projection| projection["lag"] == 0))
}

async fn streams(site: &Site, register: &Register) -> Result<Vec<StreamAccount>> {
    Ok(from_value(get(site, &register.name, "streams?limit=1000").await?["items"].take())?)
}

impl Findings {
    /// Returns how many records it has.
    async fn check_history(
        &mut self,
        site: &Site,
        Register { name, records, .. }: &Register,
    ) -> Result<usize> {
        let (mut copies, mut cursor) = (vec![0_usize; records.len()], Some(String::new()));
        while let Some(from) = cursor {
            let mut page =
                get(site, name, &format!("history?property=n&limit=100000{from}")).await?;
            for (time_ms, value) in from_value::<Vec<(i64, usize)>>(page["points"].take())? {
                match records.get(value) {
                    Some(sent) if sent.time_ms == time_ms => copies[value] += 1,
                    _ => self
                        .faults
                        .push(format!("{name} has {value} at {time_ms}, which it never sent")),
                }
            }
            cursor = page["next"].as_str().map(|next| format!("&cursor={next}"));
        }
        let count = |wanted: fn(bool, usize) -> bool| {
            records
                .iter()
                .zip(&copies)
                .filter(|(sent, copies)| wanted(sent.is_acknowledged, **copies))
                .count()
        };
        let (lost, doubled) = (
            count(|is_acknowledged, copies| is_acknowledged && copies == 0),
            count(|_, copies| copies > 1),
        );
        if lost + doubled > 0 {
            self.faults.push(format!(
                "{name}'s history lacks {lost} acknowledged records, and has {doubled} twice"
            ));
        }
        (self.lost, self.doubled) = (self.lost + lost, self.doubled + doubled);
        self.acknowledged += count(|is_acknowledged, _| is_acknowledged);
        self.unanswered += count(|is_acknowledged, _| !is_acknowledged);
        self.stored_unanswered += count(|is_acknowledged, copies| !is_acknowledged && copies > 0);
        let (shown, newest) = (
            get(site, name, "shadow").await?["reported"]["n"].take(),
            copies.iter().rposition(|copies| *copies > 0),
        );
        if shown != json!(newest) {
            self.faults
                .push(format!("{name}'s shadow has {shown}, and its newest record {newest:?}"));
        }
        Ok(copies.iter().sum())
    }

    async fn check_ledger(
        &mut self,
        site: &Site,
        register: &Register,
        stored: usize,
    ) -> Result<()> {
        let (streams, mut missing) =
            (streams(site, register).await?, HashMap::<&str, RangeSet>::new());
        for (generation, seq) in register.records.iter().filter_map(|sent| sent.identity.as_ref()) {
            missing.entry(generation).or_default().insert(*seq..=*seq);
        }
        for stream in &streams {
            missing
                .get_mut(stream.generation.as_str())
                .into_iter()
                .for_each(|seqs| seqs.subtract(&stream.committed));
        }
        let committed: u64 = streams.iter().map(|stream| stream.committed.count()).sum();
        let is_open = |stream: &StreamAccount| {
            stream.committed.count() != stream.accepted || stream.conflicts > 0
        };
        if !missing.values().all(RangeSet::is_empty)
            || streams.iter().any(is_open)
            || !missing.is_empty() && committed != stored as u64
        {
            self.faults.push(format!(
                "{}'s ledger does not agree with its {stored} records: {}",
                register.name,
                json!(streams)
            ));
        }
        Ok(())
    }

    async fn check_report(
        &mut self,
        site: &Site,
        gateway: &str,
        registers: &[Register],
        stored: usize,
    ) -> Result<()> {
        let mut rows = vec!["device,generation,seq,time,n".into()];
        for Register { name, records, .. } in
            registers.iter().filter(|register| register.gateway == Some(gateway))
        {
            rows.extend(records.iter().enumerate().filter_map(|(value, sent)| {
                let (generation, seq) = sent.identity.as_ref()?;
                Some(format!("{name},{generation},{seq},{},{value}", sent.time_ms))
            }));
        }
        let path = format!("/products/{PRODUCT}/devices/{gateway}/reconciliation/verify");
        let mut report = site.call(Method::POST, &path, rows.join("\n")).await?;
        let said = json!([
            report["verdict"],
            report["totals"]["committed"],
            report["verification"]["register"]["matched"]
        ]);
        let expected = json!(["complete", stored, rows.len() - 1]);
        if said != expected {
            report
                .as_object_mut()
                .context("the report is no object")?
                .retain(|key, _| ["totals", "verification"].contains(&key.as_str()));
            self.faults.push(format!(
                "{gateway}'s report says {said}, and the register {expected}: {:.2000}",
                report.to_string()
            ));
        }
        Ok(())
    }
}
