use std::fmt;

use redis::sentinel::SentinelClient;
use redis::{Client, ConnectionInfo, IntoConnectionInfo};
use tokio::sync::Mutex;

use crate::error::{Result, require};

/// Where Redis is, in redis-rs's own settings: address, database, password, TLS and protocol.
///
/// A [`Client`] and a [`SentinelClient`] convert to it.
pub struct Server(pub(super) Source);

pub(super) enum Source {
    Single(ConnectionInfo),
    Sentinel(Mutex<SentinelClient>),
    Cluster(Vec<ConnectionInfo>),
}

impl Server {
    /// A cluster, from some of its nodes: the URLs that `ClusterClient::new` takes, or the `ConnectionInfo`s of
    /// [`Client`]s. The other nodes are reached with the same settings.
    pub fn cluster(nodes: impl IntoIterator<Item: IntoConnectionInfo>) -> Result<Self> {
        let nodes = nodes.into_iter().map(IntoConnectionInfo::into_connection_info);
        let seeds = nodes.collect::<Result<Vec<_>, _>>()?;
        require(!seeds.is_empty(), "a cluster needs the address of at least one node")?;
        Ok(Self(Source::Cluster(seeds)))
    }
}

impl From<Client> for Server {
    fn from(client: Client) -> Self {
        Self::from(&client)
    }
}

impl From<&Client> for Server {
    fn from(client: &Client) -> Self {
        Self(Source::Single(client.get_connection_info().clone()))
    }
}

impl From<SentinelClient> for Server {
    fn from(client: SentinelClient) -> Self {
        Self(Source::Sentinel(Mutex::new(client)))
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Source::Single(node) => write!(f, "Server({})", node.addr()),
            Source::Sentinel(_) => write!(f, "Server(Sentinel)"),
            Source::Cluster(_) => write!(f, "Server(cluster)"),
        }
    }
}
