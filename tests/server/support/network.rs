//! TCP proxies on loopback between the nodes of a cluster, which can cut one node off from the others.

use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::spawn;

/// Dropping it ends its proxies.
#[derive(Default)]
pub struct Network {
    state: Arc<State>,
    ports: Vec<u16>,
}

#[derive(Default)]
struct State {
    cut_off: Mutex<Option<IpAddr>>,
    healed: Condvar,
    is_over: AtomicBool,
}

impl Network {
    /// A node must make its own connections from this address, by which the proxies know it.
    pub fn source_address(node: usize) -> IpAddr {
        Ipv4Addr::new(127, 0, 0, u8::try_from(2 + node).unwrap()).into()
    }

    /// Passes all that arrives at `listener` on to a port of `node`.
    pub fn forward(&mut self, listener: TcpListener, node: usize, port: u16) {
        self.ports.push(listener.local_addr().unwrap().port());
        let state = self.state.clone();
        spawn(move || {
            for caller in listener.incoming().take_while(|_| !state.is_over.load(SeqCst)).flatten() {
                // If the node is down, the caller's connection just closes.
                _ = join(&state, caller, node, port);
            }
        });
    }

    /// As in a real partition, no connection closes: bytes to and from the node just stop arriving.
    pub fn cut_off(&self, node: usize) {
        *self.state.cut_off.lock().unwrap() = Some(Self::source_address(node));
    }

    pub fn heal(&self) {
        *self.state.cut_off.lock().unwrap() = None;
        self.state.healed.notify_all();
    }
}

fn join(state: &Arc<State>, caller: TcpStream, node: usize, port: u16) -> std::io::Result<()> {
    let ends = [caller.peer_addr()?.ip(), Network::source_address(node)];
    let callee = TcpStream::connect(("127.0.0.1", port))?;
    for (from, to) in [(caller.try_clone()?, callee.try_clone()?), (callee, caller)] {
        to.set_nodelay(true)?;
        let state = state.clone();
        spawn(move || relay(&state, ends, from, to));
    }
    Ok(())
}

fn relay(state: &State, ends: [IpAddr; 2], mut from: TcpStream, mut to: TcpStream) {
    let is_cut = |cut_off: &mut Option<IpAddr>| cut_off.is_some_and(|node| ends.contains(&node));
    let mut buffer = [0; 16 << 10];
    loop {
        let length = from.read(&mut buffer).unwrap_or(0);
        drop(state.healed.wait_while(state.cut_off.lock().unwrap(), is_cut));
        if length == 0 || to.write_all(&buffer[..length]).is_err() {
            _ = to.shutdown(Shutdown::Both);
            return;
        }
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.state.is_over.store(true, SeqCst);
        self.heal();
        // Only a connection wakes a thread that waits to accept one.
        for port in &self.ports {
            _ = TcpStream::connect(("127.0.0.1", *port));
        }
    }
}
