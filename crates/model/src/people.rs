//! Users, API keys and what each role may do.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Problem, UserId, filter::GroupId};

/// Each role can do all that the one before it can.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// Reads everything about the fleet.
    Viewer,
    /// Also commands devices, and manages them and their products.
    Operator,
    /// Also manages users and API keys.
    Admin,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Viewer, Self::Operator, Self::Admin];

    pub fn name(self) -> &'static str {
        match self {
            Self::Viewer => "viewer",
            Self::Operator => "operator",
            Self::Admin => "admin",
        }
    }
}

impl FromStr for Role {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        (Self::ALL.into_iter().find(|role| role.name().eq_ignore_ascii_case(text)))
            .ok_or_else(|| Problem::invalid("the role must be admin, operator or viewer"))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct User {
    pub id: UserId,
    pub username: String,
    pub role: Role,
    /// The groups that the user is limited to. Null for the whole fleet.
    pub groups: Option<Vec<GroupId>>,
    pub created_at: i64,
}

#[derive(Clone, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    /// A name or an email address. Letter case is ignored.
    pub username: String,
    pub password: String,
    pub role: Role,
    /// Limits the user to seeing and commanding these groups' devices.
    pub groups: Option<Vec<GroupId>>,
}

#[derive(Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[serde(deny_unknown_fields)]
pub struct UserPatch {
    pub role: Option<Role>,
    /// A new password, which signs the user out everywhere.
    pub password: Option<String>,
    /// Null lifts the limit.
    #[serde(default, deserialize_with = "crate::fleet::present")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<i64>>))]
    pub groups: Option<Option<Vec<GroupId>>>,
}

/// A link with which one person makes their own account.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Invitation {
    pub id: i64,
    pub note: String,
    pub role: Role,
    pub groups: Option<Vec<GroupId>>,
    pub created_by: String,
    pub expires_at: i64,
    /// Only in the answer that makes it. Its page is `/join?token={token}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewInvitation {
    /// Whom it is for.
    #[serde(default)]
    pub note: String,
    pub role: Role,
    pub groups: Option<Vec<GroupId>>,
    /// The link is also mailed to this address.
    pub email: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct ApiKey {
    pub id: i64,
    pub name: String,
    pub role: Role,
    /// The groups that the key is limited to. Null for the whole fleet.
    pub groups: Option<Vec<GroupId>>,
    /// The key's first characters, to recognise it by.
    pub prefix: String,
    pub created_at: i64,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[serde(deny_unknown_fields)]
pub struct NewApiKey {
    pub name: String,
    pub role: Role,
    /// Limits the key to seeing and commanding these groups' devices.
    pub groups: Option<Vec<GroupId>>,
}

/// A new API key, which is never shown again.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct IssuedApiKey {
    #[serde(flatten)]
    pub about: ApiKey,
    pub key: String,
}

impl TryFrom<String> for Role {
    type Error = Problem;

    fn try_from(text: String) -> Result<Self, Problem> {
        text.parse()
    }
}
