//! Loopback ports that stay ours while the program that listens on them is down.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result};

/// Below the kernel's range for outgoing connections, so that none of those can take a port before it is bound.
const PORTS: Range<u32> = 15_000..30_000;

/// A free TCP port on 127.0.0.1. Displays as `127.0.0.1:PORT`.
pub struct Port {
    address: SocketAddr,
    /// Holding the UDP port of the same number keeps other testbeds away, in any process, until this one ends.
    _claim: UdpSocket,
}

impl Port {
    /// Finds and reserves a port.
    pub fn reserve() -> Result<Self> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let count = PORTS.end - PORTS.start;
        let first = std::process::id() % count * 101;
        PORTS
            .map(|_| PORTS.start + (first + NEXT.fetch_add(1, Ordering::Relaxed)) % count)
            .find_map(|number| {
                let address = SocketAddr::from((Ipv4Addr::LOCALHOST, u16::try_from(number).ok()?));
                let claim = UdpSocket::bind(address).ok()?;
                TcpListener::bind(address).ok().map(|_| Self { address, _claim: claim })
            })
            .context("no free port on loopback")
    }

    /// The address.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}
