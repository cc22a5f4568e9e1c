//! Accounts in Mosquitto's dynamic security plugin.
//!
//! Before 2.1 an access rule cannot name the user, so each device has a role of its own. It lies
//! between two that all share: one keeps each channel one-way, and one denies everything else.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, bail};
use muster_model::{
    DeviceAddress, Json,
    topic::{self, Downlink, Uplink},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{Account, mappings::Logins, outlet::Outlet};

const COMMANDS: &str = "$CONTROL/dynamic-security/v1";
pub const ANSWERS: &str = "$CONTROL/dynamic-security/v1/response";

const SERVER_ROLE: &str = "muster-server";
const ONE_WAY_ROLE: &str = "muster-one-way";
const FENCE_ROLE: &str = "muster-fence";
const DEVICE_ROLE_PREFIX: &str = "muster-device-";

const SEND: &str = "publishClientSend";
const RECEIVE: &str = "publishClientReceive";
const SUBSCRIBE: &str = "subscribePattern";

const PAGE: usize = 1000;

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Rule {
    acltype: String,
    topic: String,
    allow: bool,
}

#[derive(Serialize, Deserialize)]
struct Role {
    rolename: String,
    #[serde(default)]
    textname: String,
    #[serde(default)]
    acls: BTreeSet<Rule>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Membership {
    rolename: String,
    #[serde(default)]
    priority: i32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Client {
    username: String,
    textname: String,
    clientid: Option<String>,
    disabled: bool,
    roles: BTreeSet<Membership>,
    groups: Vec<Json>,
}

fn rules(
    kinds: &[&str],
    topics: impl IntoIterator<Item = impl ToString>,
    allow: bool,
) -> Vec<Rule> {
    let rules = |topic: String| {
        kinds.iter().map(move |kind| Rule { acltype: (*kind).into(), topic: topic.clone(), allow })
    };
    topics.into_iter().map(|topic| topic.to_string()).flat_map(rules).collect()
}

fn shared_roles() -> [Role; 3] {
    let (up, down) = (Uplink::ALL.map(Uplink::filter), Downlink::ALL.map(Downlink::filter));
    let role = |name: &str, rules: Vec<Vec<Rule>>| Role {
        rolename: name.into(),
        textname: "muster".into(),
        acls: rules.into_iter().flatten().collect(),
    };
    [
        role(ONE_WAY_ROLE, vec![rules(&[SEND], &down, false), rules(&[RECEIVE], &up, false)]),
        role(
            FENCE_ROLE,
            vec![rules(&[SEND, RECEIVE, SUBSCRIBE], ["#", "$SYS/#", "$CONTROL/#"], false)],
        ),
        role(
            SERVER_ROLE,
            vec![
                // Any topic may become a mapping's, and Mosquitto disconnects a client whose rights change.
                rules(&[SEND, RECEIVE, SUBSCRIBE], ["#"], true),
                rules(&[RECEIVE, SUBSCRIBE], ["$SYS/#"], true),
                rules(&[SUBSCRIBE], ["$share/#"], true),
            ],
        ),
    ]
}

fn device_role(address: &DeviceAddress, installation: &str, mapped: &Logins) -> Role {
    let topics = mapped
        .get(address)
        .map_or_else(|| vec![topic::all_of(address)], |topics| topics.allowed.to_vec());
    let acls = rules(&[SEND, RECEIVE, SUBSCRIBE], topics, true).into_iter().collect();
    Role { rolename: format!("{DEVICE_ROLE_PREFIX}{address}"), textname: mark(installation), acls }
}

fn memberships(address: &DeviceAddress) -> BTreeSet<Membership> {
    let by_priority =
        [FENCE_ROLE.into(), format!("{DEVICE_ROLE_PREFIX}{address}"), ONE_WAY_ROLE.into()];
    by_priority
        .into_iter()
        .zip(1..)
        .map(|(rolename, priority)| Membership { rolename, priority })
        .collect()
}

/// Starts the description of all that an installation has made, and may therefore delete.
fn mark(installation: &str) -> String {
    format!("muster {installation} ")
}

fn command(name: &str, details: impl Serialize) -> Json {
    let mut command = json!(details);
    command["command"] = name.into();
    command
}

/// Returns the data of each answer. Something that was not found is no error.
async fn run(outlet: &Outlet, mut commands: Vec<Json>) -> Result<Vec<Json>> {
    let mark = format!("muster-{:016x}", rand::random::<u64>());
    commands.iter_mut().for_each(|command| command["correlationData"] = mark.as_str().into());
    let answer = outlet.ask(COMMANDS, &json!({"commands": commands}), mark).await?;
    let responses =
        answer["responses"].as_array().filter(|responses| responses.len() == commands.len());
    let data = |(response, command): (&Json, &Json)| {
        let name = command["command"].as_str().unwrap_or_default();
        match response["error"].as_str() {
            Some(error)
                if !(error.ends_with("not found")
                    && (name.starts_with("delete") || name.starts_with("get"))) =>
            {
                bail!("it answers {name} with: {error}")
            }
            _ => Ok(response["data"].clone()),
        }
    };
    responses
        .context("the dynamic security plugin gave an incomplete answer")?
        .iter()
        .zip(&commands)
        .map(data)
        .collect()
}

/// Makes or repairs the shared roles, and gives Muster's user its own. False if that user's rights changed.
pub async fn prepare_roles(outlet: &Outlet, username: &str) -> Result<bool> {
    let roles = shared_roles();
    let mut questions: Vec<_> =
        roles.iter().map(|role| command("getRole", json!({"rolename": role.rolename}))).collect();
    questions.push(command("getClient", json!({"username": username})));
    let mut answers = run(outlet, questions).await?;
    let me: Client = answers
        .pop()
        .and_then(|data| Client::deserialize(&data["client"]).ok())
        .unwrap_or_default();
    let mut changes = Vec::new();
    for (role, answer) in roles.iter().zip(answers) {
        match Role::deserialize(&answer["role"]) {
            Ok(found) if found.acls == role.acls => {}
            Ok(_) => changes.push(command("modifyRole", role)),
            Err(_) => changes.push(command("createRole", role)),
        }
    }
    if !me.roles.iter().any(|role| role.rolename == SERVER_ROLE) {
        changes.push(command(
            "addClientRole",
            json!({"username": username, "rolename": SERVER_ROLE, "priority": 1}),
        ));
    }
    if changes.is_empty() {
        return Ok(true);
    }
    tracing::info!("setting up Muster's roles in Mosquitto");
    match run(outlet, changes).await {
        // The answer is lost with the connection.
        Err(_) if outlet.has_ended() => Ok(false),
        outcome => outcome.map(|_| false),
    }
}

pub async fn apply(
    outlet: &Outlet,
    installation: &str,
    mapped: &Logins,
    accounts: &[Account],
) -> Result<()> {
    let mut commands = Vec::new();
    for Account { address, credential } in accounts {
        let role = device_role(address, installation, mapped);
        // Starting afresh undoes any drift, and disconnects whoever had the old password.
        commands.push(command("deleteClient", json!({"username": address})));
        commands.push(command("deleteRole", json!({"rolename": role.rolename})));
        if let Some(credential) = credential {
            let textname = mark(installation) + &credential.fingerprint;
            commands.push(command("createRole", role));
            commands.push(command("createClient", json!({"username": address, "password": credential.password, "textname": textname, "roles": memberships(address)})));
        }
    }
    run(outlet, commands).await.map(drop)
}

pub async fn list(
    outlet: &Outlet,
    installation: &str,
    mapped: &Logins,
) -> Result<HashMap<DeviceAddress, Option<String>>> {
    let (mark, mut accounts) = (mark(installation), HashMap::new());
    let mut sound_roles = BTreeSet::new();
    for role in list_all::<Role>(outlet, "listRoles", "roles")
        .await?
        .into_iter()
        .filter(|role| role.textname == mark)
    {
        let Some(Ok(address)) = role.rolename.strip_prefix(DEVICE_ROLE_PREFIX).map(str::parse)
        else {
            continue;
        };
        if role.acls == device_role(&address, installation, mapped).acls {
            sound_roles.insert(address.clone());
        }
        accounts.insert(address, None);
    }
    for client in list_all::<Client>(outlet, "listClients", "clients").await? {
        let (Some(fingerprint), Ok(address)) =
            (client.textname.strip_prefix(&mark), client.username.parse())
        else {
            continue;
        };
        let is_sound = sound_roles.contains(&address)
            && client.roles == memberships(&address)
            && client.groups.is_empty()
            && client.clientid.is_none()
            && !client.disabled;
        accounts.insert(address, is_sound.then(|| fingerprint.into()));
    }
    Ok(accounts)
}

async fn list_all<T: DeserializeOwned>(outlet: &Outlet, name: &str, key: &str) -> Result<Vec<T>> {
    let mut all = Vec::new();
    loop {
        let question = command(name, json!({"verbose": true, "count": PAGE, "offset": all.len()}));
        let page = Vec::<T>::deserialize(
            &run(outlet, vec![question]).await?.pop().unwrap_or_default()[key],
        )?;
        let is_last = page.len() < PAGE;
        all.extend(page);
        if is_last {
            return Ok(all);
        }
    }
}
