//! Polls one Modbus TCP unit, and writes desired values to it.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use muster_model::{Json, JsonObject, excerpt, topic::Uplink};
use tokio::{net::TcpStream, sync::mpsc, time::MissedTickBehavior};
use tokio_modbus::{client, prelude::*};

use super::{Context, OnFault};
use crate::{
    commands::{Command, pass_up},
    reading::Reading,
    settings::modbus::{Register, Table, Unit},
};

const PATIENCE: Duration = Duration::from_secs(3);

/// The outer error is the connection's, and the inner one that of a single register.
type Outcome<T> = Result<Result<T>>;

enum Change {
    Coil(u16, bool),
    Words(u16, Vec<u16>),
}

pub async fn poll(
    context: Context,
    unit: Unit,
    mut commands: mpsc::Receiver<Command>,
) -> Result<()> {
    let mut due = tokio::time::interval(Duration::from_secs_f64(unit.every_seconds));
    due.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut connection, mut has_missed_command) = (None, false);
    loop {
        let command = tokio::select! {
            _ = due.tick() => None,
            Some(command) = commands.recv() => Some(command),
        };
        match visit(&context, &unit, &mut connection, command.as_ref()).await {
            Ok(faults) => {
                context.note_fault((!faults.is_empty()).then(|| faults.join("; ")));
                if std::mem::take(&mut has_missed_command) {
                    pass_up(&context.upward, Uplink::CommandGet, String::new());
                }
            }
            Err(cause) => {
                (connection, has_missed_command) = (None, has_missed_command || command.is_some());
                context.note_fault(Some(format!("{}: {cause}", unit.address)));
            }
        }
    }
}

/// Reads after it writes, since only a report confirms a desired value. Returns the registers' faults.
async fn visit(
    context: &Context,
    unit: &Unit,
    connection: &mut Option<client::Context>,
    command: Option<&Command>,
) -> Result<Vec<String>> {
    let link = match connection {
        Some(link) => link,
        None => connection.insert(tcp::attach_slave(
            within(TcpStream::connect(&unit.address)).await??,
            Slave(unit.unit),
        )),
    };
    if let Some(command) = command.filter(|command| !command.has_expired())
        && let Err(cause) = obey(link, unit, command).await?
    {
        command.refuse(&context.upward, &format!("{cause:#}"));
    }
    let (mut properties, mut faults) = (JsonObject::new(), Vec::new());
    for register in &unit.registers {
        match read(link, register).await? {
            Ok(value) => drop(properties.insert(register.property.clone(), value)),
            Err(cause) => faults.push(format!("{}: {cause}", register.property)),
        }
    }
    if !properties.is_empty() {
        let report = JsonObject::from_iter([("properties".into(), properties.into())]);
        let reading = Reading::new(report, Some(&unit.device), context.clock.now())
            .map_err(|cause| anyhow!(cause))?;
        context.store(vec![reading], OnFault::Wait).await?;
    }
    Ok(faults)
}

async fn read(link: &mut client::Context, register: &Register) -> Outcome<Json> {
    let (address, words) = (register.address, register.words());
    let flag =
        |bits: Vec<bool>| bits.first().copied().map(Json::Bool).context("the unit gave no bit");
    let answer = match register.table {
        Table::Holding => within(link.read_holding_registers(address, words))
            .await??
            .map(|words| register.decode(words)),
        Table::Input => within(link.read_input_registers(address, words))
            .await??
            .map(|words| register.decode(words)),
        Table::Coil => within(link.read_coils(address, 1)).await??.map(flag),
        Table::Discrete => within(link.read_discrete_inputs(address, 1)).await??.map(flag),
    };
    Ok(answer.unwrap_or_else(|exception| Err(exception.into())))
}

/// Nothing is written unless every value fits.
async fn obey(link: &mut client::Context, unit: &Unit, command: &Command) -> Outcome<()> {
    let Some(desired) = &command.message.request.desired else {
        return Ok(Err(anyhow!("a Modbus unit has no methods")));
    };
    let changes = match desired
        .iter()
        .map(|(name, value)| change(unit, name, value).with_context(|| excerpt(name)))
        .collect::<Result<Vec<_>>>()
    {
        Ok(changes) => changes,
        Err(cause) => return Ok(Err(cause)),
    };
    for change in changes {
        let written = match change {
            Change::Coil(address, is_on) => {
                within(link.write_single_coil(address, is_on)).await??
            }
            Change::Words(address, words) if words.len() == 1 => {
                within(link.write_single_register(address, words[0])).await??
            }
            Change::Words(address, words) => {
                within(link.write_multiple_registers(address, &words)).await??
            }
        };
        if let Err(exception) = written {
            return Ok(Err(exception.into()));
        }
    }
    Ok(Ok(()))
}

fn change(unit: &Unit, name: &str, value: &Json) -> Result<Change> {
    let register = unit
        .registers
        .iter()
        .find(|register| register.property == name)
        .context("it has no register")?;
    ensure!(register.writable, "its register is not writable");
    Ok(match register.table {
        Table::Coil => {
            Change::Coil(register.address, value.as_bool().context("a coil takes true or false")?)
        }
        _ => Change::Words(register.address, register.encode(value)?),
    })
}

async fn within<T>(exchange: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(PATIENCE, exchange).await.ok().context("the unit does not answer")
}
