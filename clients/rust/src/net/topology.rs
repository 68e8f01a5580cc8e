//! The primaries' addresses and slots, as the servers tell them.

use redis::{ConnectionAddr, ConnectionInfo, Value};

use crate::error::{Error, Result, parse};

#[derive(Default, PartialEq)]
pub(super) struct Topology {
    pub primaries: Vec<ConnectionAddr>,
    /// First slot, last slot, and the owner's index in `primaries`.
    pub ranges: Vec<(u16, u16, usize)>,
}

impl Topology {
    pub fn single(primary: &ConnectionInfo) -> Self {
        Self { primaries: vec![primary.addr().clone()], ranges: Vec::new() }
    }

    /// From the replies of `asked`. CLUSTER SLOTS has the addresses that clients are meant to use, and only
    /// CLUSTER NODES has the primaries without slots.
    pub fn of_cluster(asked: &ConnectionAddr, slots: Value, nodes: &str) -> Result<Self> {
        let mut owned =
            parse::<Vec<Value>>(slots)?.into_iter().map(slot_range).collect::<Result<Vec<_>>>()?;
        owned.sort();
        let uses_names = owned.iter().any(|(.., host, _)| is_name(host));
        let mut topology = Self::default();
        for (first, last, host, port) in owned {
            let owner = topology.add(sibling(asked, &host, port));
            topology.ranges.push((first, last, owner));
        }
        let mut slotless: Vec<_> = nodes.lines().filter_map(|line| slotless(line, uses_names)).collect();
        slotless.sort_unstable();
        for (host, port) in slotless {
            topology.add(sibling(asked, host, port));
        }
        Ok(topology)
    }

    fn add(&mut self, primary: ConnectionAddr) -> usize {
        self.primaries.iter().position(|known| *known == primary).unwrap_or_else(|| {
            self.primaries.push(primary);
            self.primaries.len() - 1
        })
    }
}

fn slot_range(range: Value) -> Result<(u16, u16, String, u16)> {
    if let Value::Array(fields) = range
        && let [first, last, Value::Array(primary), ..] = fields.as_slice()
        && let [host, port, ..] = primary.as_slice()
    {
        let host = parse::<Option<String>>(host.clone())?.unwrap_or_default();
        return Ok((parse(first.clone())?, parse(last.clone())?, host, parse(port.clone())?));
    }
    Err(Error::unexpected_reply("CLUSTER SLOTS"))
}

fn is_name(host: &str) -> bool {
    !host.is_empty() && host.parse::<std::net::IpAddr>().is_err()
}

/// The address in a line of CLUSTER NODES, if that is a live primary without slots.
fn slotless(line: &str, uses_names: bool) -> Option<(&str, u16)> {
    let mut fields = line.split(' ');
    let (address, flags) = (fields.nth(1)?, fields.next()?);
    let has = |flag| flags.split(',').any(|set| set == flag);
    let has_slots = fields.skip(5).any(|slots| !slots.starts_with('['));
    if !has("master") || has("fail") || has("handshake") || has("noaddr") || has_slots {
        return None;
    }
    let (ip, port) = host_and_port(address.split('@').next()?)?;
    let name = address.split(',').nth(1).filter(|name| uses_names && !name.is_empty());
    Some((name.unwrap_or(ip), port))
}

pub(super) fn host_and_port(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    Some((host.trim_matches(['[', ']']), port.parse().ok()?))
}

/// The address of a node that `known` has named, with the same TLS settings. No host means the same host.
pub(super) fn sibling(known: &ConnectionAddr, new_host: &str, new_port: u16) -> ConnectionAddr {
    let mut address = known.clone();
    if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut address {
        *port = new_port;
        if !new_host.is_empty() {
            new_host.clone_into(host);
        }
    }
    address
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_live_primaries_without_slots_are_taken_from_cluster_nodes() {
        let line = |flags, slots| format!("id ::1:7000@17000,shard-a {flags} - 0 0 1 connected{slots}");
        assert_eq!(slotless(&line("myself,master", ""), false), Some(("::1", 7000)));
        assert_eq!(slotless(&line("master", " [5-<-id]"), true), Some(("shard-a", 7000)));
        assert_eq!(slotless(&line("master", " 0-99"), false), None);
        assert_eq!(slotless(&line("master,fail", ""), false), None);
        assert_eq!(slotless(&line("slave", ""), false), None);
        assert_eq!(slotless("", false), None);
    }

    #[test]
    fn a_malformed_slot_range_is_an_error() {
        let slots = Value::Array(vec![Value::Array(vec![Value::Int(0)])]);
        assert!(Topology::of_cluster(&ConnectionAddr::Tcp("a".into(), 1), slots, "").is_err());
    }
}
